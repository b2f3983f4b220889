"""Registration of two shapes from any relative pose."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pointfold.transforms.matching import kernel
from pointfold.transforms.matching.shapes import Shape

_SPIN_COUNT = 24  # Rotations about each principal axis, for a shape whose other two variances are about equal.
_RANDOM_ROTATION_COUNT = 1500  # For a shape whose three variances are about equal.
_COVARIANCE_TOLERANCE = 3.0  # The squared sampling error of a covariance matrix is up to about this / point count.
_MIN_START_ANGLE = np.radians(20)  # ICP takes closer starts to the same minimum.
_MAX_COST_RATIO = 1.25  # A start whose cost exceeds the best one's by more is not refined.


class _Stage(NamedTuple):
    start_count: int
    source_point_count: int
    step_count: int
    residual_scale: float  # In RMS radii.


_COARSE_STAGES = (_Stage(10_000, 32, 0, 1.0), _Stage(32, 96, 0, 1.0), _Stage(8, 96, 3, 0.15))
_FINE_STAGES = (_Stage(6, 512, 3, 0.04), _Stage(2, 1024, 4, 0.01))


class Registration(NamedTuple):
    """Similarity transforms from the `points` of one shape to those of another, best first."""

    transforms: np.ndarray  # (R, 3, 4) matrices [scaled rotation | translation].
    costs: np.ndarray  # (R,) as `kernel.refine_transforms` defines them.


def register_coarsely(source: Shape, target: Shape) -> Registration:
    """Return approximate transforms from `source` to `target`, from each rotation that aligns their covariances."""
    rotations, squared_entries = _build_rotations()
    agreements = squared_entries @ np.outer(target.variances, source.variances).ravel()
    tolerance = _COVARIANCE_TOLERANCE / min(len(source), len(target))
    rotations = rotations[2 * (agreements.max() - agreements) <= tolerance]
    transforms = np.concatenate([rotations, np.zeros((len(rotations), 3, 1))], axis=2)
    return _run_stages(source, target, transforms, _COARSE_STAGES)


def refine_registration(source: Shape, target: Shape, registration: Registration) -> np.ndarray:
    """Return the best (3, 4) transform from `source` to `target` that ICP reaches from a coarse `registration`."""
    transforms = registration.transforms[registration.costs <= _MAX_COST_RATIO * registration.costs[0]]
    return np.asarray(_run_stages(source, target, transforms, _FINE_STAGES).transforms[0])


def apply_transform(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return (3, N) float32 `points` under the (3, 4) `transform`."""
    return np.ascontiguousarray(transform[:, :3] @ points + transform[:, 3:], np.float32)


def _run_stages(source: Shape, target: Shape, transforms: np.ndarray, stages: tuple[_Stage, ...]) -> Registration:
    for stage in stages:
        transforms = _select_starts(transforms, stage)
        costs = np.empty(len(transforms))
        points = np.ascontiguousarray(source.points[:, : stage.source_point_count])
        kernel.refine_transforms(
            points, target.points, target.normals, stage.step_count, stage.residual_scale, transforms, costs
        )
        order = np.argsort(costs)
        transforms = transforms[order]
    return Registration(transforms, costs[order])


def _select_starts(transforms: np.ndarray, stage: _Stage) -> np.ndarray:
    """Return the first `stage.start_count` of `transforms`. For ICP, skip those that are close to an earlier one."""
    if stage.step_count:
        rotations = transforms[:, :, :3].reshape(-1, 9)
        rotations = rotations / np.linalg.norm(rotations, axis=1, keepdims=True)
        is_close = 3 * rotations @ rotations.T > 1 + 2 * np.cos(_MIN_START_ANGLE)
        transforms = transforms[is_close.argmax(0) == np.arange(len(transforms))]
    return transforms[: stage.start_count]


@cache
def _build_rotations() -> tuple[np.ndarray, np.ndarray]:
    """Return the (R, 3, 3) initial rotations between two principal frames, and their (R, 9) squared entries."""
    angles = np.arange(_SPIN_COUNT) * 2 * np.pi / _SPIN_COUNT
    spins = Rotation.from_rotvec((angles[:, None, None] * np.eye(3)).reshape(-1, 3)).as_matrix()
    permuted_spins = (Rotation.create_group("O").as_matrix()[:, None] @ spins).reshape(-1, 3, 3)
    _, distinct_indices = np.unique(np.rint(permuted_spins * 1000).astype(int), axis=0, return_index=True)
    random_rotations = Rotation.random(_RANDOM_ROTATION_COUNT, np.random.default_rng(0)).as_matrix()
    rotations = np.concatenate([permuted_spins[distinct_indices], random_rotations])
    return rotations, rotations.reshape(-1, 9) ** 2
