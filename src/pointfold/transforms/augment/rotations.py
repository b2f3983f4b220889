"""Random rotations for augmentation. The order of the calls to `next_uniform` determines a seeded run."""

from collections.abc import Callable

import numpy as np

UniformSource = Callable[[], np.ndarray]  # Each call returns (B,) new numbers in [0, 1).

_X_AXIS, _Y_AXIS, _Z_AXIS = np.eye(3)


def build_rotations(axes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return the (B, 3, 3) rotations by (B,) `angles` in radians about the (3,) or (B, 3) unit `axes`."""
    cross_matrices = np.cross(np.eye(3), axes[..., None, :])
    sines = np.sin(angles)[:, None, None]
    cosines = np.cos(angles)[:, None, None]
    return np.eye(3) + sines * cross_matrices + (1 - cosines) * (cross_matrices @ cross_matrices)


def sample_directions(next_uniform: UniformSource) -> np.ndarray:
    """Return (B, 3) unit vectors, uniform on the sphere."""
    z = 2 * next_uniform() - 1
    azimuth = 2 * np.pi * next_uniform()
    horizontal_radius = np.sqrt(1 - z**2)
    return np.stack([horizontal_radius * np.cos(azimuth), horizontal_radius * np.sin(azimuth), z], 1)


def sample_pose_ambiguities(next_uniform: UniformSource, error_probability: float, orientation: str) -> np.ndarray:
    """Return (B, 3, 3) rotations among the poses that canonicalization under `orientation` cannot distinguish.

    Each kind of canonicalization error is added with `error_probability`. "aligned" gives the (3, 3) identity.
    """
    if orientation == "aligned":
        return np.eye(3)
    yaw = _sample_axis_flips(next_uniform, error_probability) + 0.05 * (2 * next_uniform() - 1)
    error_angle = 2 * np.pi * next_uniform() * (next_uniform() < error_probability)
    if orientation == "upright":
        return build_rotations(_Z_AXIS, yaw + error_angle)
    roll = _sample_axis_flips(next_uniform, error_probability)
    perturbations = build_rotations(sample_directions(next_uniform), error_angle + 0.2 * next_uniform())
    return perturbations @ build_rotations(_Z_AXIS, yaw) @ build_rotations(_X_AXIS, roll)


def sample_misorientations(next_uniform: UniformSource) -> np.ndarray:
    """Return the (B, 3, 3) rotations that a wrong up axis causes in a canonicalized object of any yaw."""
    is_inverted = next_uniform() < 0.3
    is_axis_aligned = is_inverted | (next_uniform() < 0.3)
    aligned_yaw = np.pi / 2 * np.floor(4 * next_uniform()) * ~is_inverted
    yaw = np.where(is_axis_aligned, aligned_yaw, 2 * np.pi * next_uniform())
    tilts = build_rotations(_X_AXIS, np.where(is_inverted, np.pi, np.pi / 2)) @ build_rotations(_Z_AXIS, yaw)
    final_yaw = np.pi / 2 * np.floor(4 * next_uniform()) * ~is_inverted
    return build_rotations(_Z_AXIS, final_yaw) @ tilts


def apply_uniform_rotations(matrices: np.ndarray, next_uniform: UniformSource, orientation: str) -> np.ndarray:
    """Return the (B, 3, 3) `matrices`, each preceded by a uniformly random rotation that `orientation` allows."""
    if orientation == "aligned":
        return matrices
    matrices = matrices @ build_rotations(_Z_AXIS, 2 * np.pi * next_uniform())
    if orientation == "upright":
        return matrices
    matrices = matrices @ build_rotations(_Y_AXIS, np.arccos(2 * next_uniform() - 1))
    return matrices @ build_rotations(_Z_AXIS, 2 * np.pi * next_uniform())


def _sample_axis_flips(next_uniform: UniformSource, error_probability: float) -> np.ndarray:
    """Return (B,) angles that reverse two axes half of the time, and swap them with `error_probability`."""
    return np.pi * (next_uniform() < 0.5) + np.pi / 2 * (next_uniform() < error_probability)
