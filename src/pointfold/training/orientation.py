"""Detecting training shapes that share no up axis.

Two measures rank +z among random directions for each shape. If poses are random, +z is like any other direction, so
both ranks are uniform from 0 to 1 whatever the shapes are. If shapes are upright, at least one of them is low:

- the profile rank, because similar shapes of one class have similar distributions of height;
- the symmetry rank, because most objects have a vertical mirror plane, which makes a principal axis horizontal.
"""

import numpy as np

from pointfold.datasets.store import ObjectStore

_MAX_CLOUD_COUNT = 256
_MIN_CLOUDS_PER_CLASS = 16  # In the sample, if the class has that many.
_MIN_CLOUD_COUNT = 10
_PROFILE_POINT_COUNT = 256
_DIRECTION_COUNT = 64
_NEIGHBOR_COUNT = 3
_QUANTILES = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
_MIN_PROFILE_SPREAD = 0.06  # In radii. A rounder shape looks the same from every direction, and is no evidence.
# Random poses have mean ranks of 0.5. Those of the upright benchmark datasets are at most 0.2.
_MAX_UPRIGHT_RANK = 0.25
_MIN_RANDOM_RANK = 0.33
_MIN_CONCLUSIVE_COUNT = 100  # With this many clouds, the profile ranks alone decide.


def has_random_poses(store: ObjectStore) -> bool:
    """Return whether +z is plainly no common up axis of the clouds in `store`. Too few clouds give False."""
    profile_ranks, symmetry_ranks = compute_up_ranks(store)
    if len(profile_ranks) < _MIN_CLOUD_COUNT:
        return False
    if symmetry_ranks.mean() > _MIN_RANDOM_RANK:
        return bool(profile_ranks.mean() > _MAX_UPRIGHT_RANK)
    # Shapes that are axis-aligned, but with different axes up, are still symmetric.
    return len(profile_ranks) >= _MIN_CONCLUSIVE_COUNT and bool(profile_ranks.mean() > _MIN_RANDOM_RANK)


def compute_up_ranks(store: ObjectStore) -> tuple[np.ndarray, np.ndarray]:
    """Return the profile ranks and the symmetry ranks of +z, for a sample of the clouds in `store`."""
    rng = np.random.default_rng(0)
    directions = rng.standard_normal((1 + _DIRECTION_COUNT, 3))
    directions[0] = 0, 0, 1
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    profile_ranks = []
    symmetry_ranks = []
    for cloud_indices in _sample_classes(store.index["category"], rng):
        clouds = [cloud[0].numpy() for cloud in store.load_batch(cloud_indices).split_clouds()]
        profiles = np.stack([_compute_profiles(points[:_PROFILE_POINT_COUNT], directions) for points in clouds])
        asymmetries = np.stack([_compute_asymmetries(points, directions) for points in clouds])
        is_anisotropic = np.sqrt(profiles.var(1).mean(1)) > _MIN_PROFILE_SPREAD
        profile_ranks += _rank_first_column(_compute_profile_distances(profiles))[is_anisotropic].tolist()
        symmetry_ranks += _rank_first_column(asymmetries)[is_anisotropic].tolist()
    return np.array(profile_ranks), np.array(symmetry_ranks)


def _sample_classes(class_indices: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return at least two random clouds of each of some classes, and about `_MAX_CLOUD_COUNT` at most in all."""
    classes = np.flatnonzero(np.bincount(class_indices) > 1)
    class_size = max(_MAX_CLOUD_COUNT // max(len(classes), 1), _MIN_CLOUDS_PER_CLASS)
    samples: list[np.ndarray] = []
    for class_index in rng.permutation(classes):
        if sum(map(len, samples)) >= _MAX_CLOUD_COUNT:
            break
        samples.append(rng.permutation(np.flatnonzero(class_indices == class_index))[:class_size])
    return samples


def _compute_profiles(points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return (D, Q) quantiles of the heights of the (N, 3) `points` above their mean, along the (D, 3) `directions`."""
    heights = np.sort(directions @ (points - points.mean(0)).T, axis=1)
    return heights[:, (_QUANTILES * len(points)).astype(np.int64)]


def _compute_profile_distances(profiles: np.ndarray) -> np.ndarray:
    """Return the (B, D) distance of each of the (B, D, Q) `profiles` to the nearest +z profile of a similar shape."""
    invariants = np.hstack([profiles.mean(1), profiles.std(1)])
    shape_distances = np.linalg.norm(invariants[:, None] - invariants, axis=2)
    np.fill_diagonal(shape_distances, np.inf)
    neighbors = np.argsort(shape_distances, axis=1)[:, : min(_NEIGHBOR_COUNT, len(profiles) - 1)]
    return np.linalg.norm(profiles[:, None] - profiles[neighbors, :1], axis=3).min(1)


def _compute_asymmetries(points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return (D,) values that are 0 for those of `directions` that are perpendicular to a principal axis."""
    centered = points - points.mean(0)
    _, axes = np.linalg.eigh(centered.T @ centered)
    return np.abs(directions @ axes).prod(1)


def _rank_first_column(values: np.ndarray) -> np.ndarray:
    return (values[:, 1:] < values[:, :1]).mean(1)
