"""Fixed features for checking labels. Nothing is pretrained, so no model has seen the dataset's labels before."""

import numpy as np

from pointfold.transforms.matching.descriptor import compute_invariants, compute_shell_weights
from pointfold.transforms.matching.shapes import Shape

_QUANTILES = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
_HEIGHT_BIN_COUNT = 8
_AZIMUTH_ORDERS = np.arange(1, 5)[:, None]


def compute_invariant_features(shape: Shape) -> np.ndarray:
    """Return a float32 vector that describes `shape` in any pose."""
    points = shape.points
    radii = np.linalg.norm(points, axis=0)
    plane_offsets = np.abs((points * shape.normals).sum(0))
    alignments = plane_offsets / (radii + 1e-6)
    shells = compute_shell_weights(points)
    features = [
        compute_invariants(points, shells),
        compute_invariants(points, _compute_bin_weights(alignments, 3)),
        # The harmonics of even degree do not depend on a normal's sign, and describe how the faces are oriented.
        compute_invariants(shape.normals, np.ones((1, len(shape)), np.float32))[2::2],
        np.sqrt(shells @ _compute_bin_weights(alignments, 4).T / len(shape)).ravel(),
        np.quantile([radii, plane_offsets, *np.abs(points)], _QUANTILES, axis=1).ravel(),
        np.sqrt(shape.variances),
        (shape.normals**2).mean(1),
        np.log([shape.neighborhood_radius * len(shape) ** 0.5 + 1e-3, shape.radius + 1e-12]),
    ]
    return np.concatenate(features, dtype=np.float32)


def compute_upright_features(shape: Shape) -> np.ndarray:
    """Return a float32 vector that describes `shape` at any yaw about its up axis."""
    horizontal_axes = np.linalg.svd(shape.up[None])[2][1:]
    to_complex = horizontal_axes[0] + 1j * horizontal_axes[1]
    heights = shape.up @ shape.points
    positions = to_complex @ shape.points
    distances = np.abs(positions)
    levels = _compute_bin_weights((heights - heights.min()) / (np.ptp(heights) + 1e-6), _HEIGHT_BIN_COUNT)
    slopes = _compute_bin_weights((shape.up @ shape.normals) ** 2, 2)
    rings = _compute_bin_weights(distances / (distances.max() + 1e-6), 3)
    harmonics = levels @ (distances * (positions / (distances + 1e-6)) ** _AZIMUTH_ORDERS).T / len(shape)
    # The yaw that aligns most vertical faces with an axis gives the width and the depth.
    aligned = positions * np.exp(-0.25j * np.angle(((to_complex @ shape.normals) ** 4).sum()))
    depths, widths = sorted((aligned.real, aligned.imag), key=np.std)
    features = [
        np.sqrt((levels[:, None] * slopes).reshape(-1, len(shape)) @ rings.T / len(shape)).ravel(),
        np.sqrt(np.abs(harmonics)).ravel(),
        (levels @ np.abs([depths, widths]).T / (levels.sum(1, keepdims=True) + 1)).ravel(),
        np.quantile([heights, distances, np.abs(depths), np.abs(widths)], _QUANTILES, axis=1).ravel(),
    ]
    return np.concatenate(features, dtype=np.float32)


def _compute_bin_weights(fractions: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the (`bin_count`, N) linear interpolation weights of (N,) `fractions` from 0 to 1."""
    return np.asarray(np.maximum(1 - np.abs(fractions * (bin_count - 1) - np.arange(bin_count)[:, None]), 0))
