"""Whether two shapes are samples of one surface.

After registration, a point of one sample is as close to the other sample as to the rest of its own if the surfaces
are the same. All tests below compare those two distances, so they adapt to the density and the noise of the data.
"""

import math

import numpy as np
from scipy.spatial import KDTree

from pointfold.transforms.matching.kernel import PLANE_POINT_COUNT
from pointfold.transforms.matching.registration import (
    Registration,
    apply_transform,
    refine_registration,
    register_coarsely,
)
from pointfold.transforms.matching.shapes import NEIGHBOR_COUNT, Shape, find_neighbors, fit_planes

MIN_POINT_COUNT = 256  # Fewer points cannot tell a resampled copy from another shape of its kind.
_MAX_COARSE_COST = 0.8  # In neighborhood radii. A copy has about 0.5.
_MAX_UNCOVERED_FRACTION = 0.03  # A copy has about 2 ** -NEIGHBOR_COUNT.
# A score is a mean relative excess times the square root of the point count. A copy has about 0, give or take 1.
_MAX_CHAMFER_SCORE = 2.2
_MAX_RESIDUAL_SCORE = 4.0
_DETAIL_QUERY_COUNT = 2048
_RESIDUAL_FLOOR = 0.003  # In RMS radii. Smaller residuals are rounding errors.


def is_same_surface(source: Shape, target: Shape, registration: Registration | None = None) -> bool:
    """Return whether `source` and `target` differ only by rotation, translation, scale and sampling.

    `registration` is the result of `register_coarsely(source, target)`, if the caller has it.
    """
    point_count = min(len(source), len(target))
    if point_count < MIN_POINT_COUNT:
        return False
    registration = registration or register_coarsely(source, target)
    if registration.costs[0] > _MAX_COARSE_COST * target.neighborhood_radius:
        return False
    source_points = apply_transform(refine_registration(source, target, registration), source.points[:, :point_count])
    target_points = np.ascontiguousarray(target.points[:, :point_count])
    chamfer_scores = []
    residual_scores = []
    for points, other_points in (source_points, target_points), (target_points, source_points):
        own_neighbors = find_neighbors(points, points, NEIGHBOR_COUNT + 1)[:, 1:]
        other_neighbors = find_neighbors(points, other_points, PLANE_POINT_COUNT)
        own_radii = np.linalg.norm(points - points[:, own_neighbors[:, -1]], axis=0)
        other_distances = np.linalg.norm(points - other_points[:, other_neighbors[:, 0]], axis=0)
        if np.mean(other_distances > own_radii) > _MAX_UNCOVERED_FRACTION:  # One shape has a part that the other lacks.
            return False
        own_distances = np.linalg.norm(points - points[:, own_neighbors[:, 0]], axis=0)
        chamfer_scores.append((other_distances.mean() / own_distances.mean() - 1) * math.sqrt(point_count))
        other_residuals = _compute_log_residuals(points, other_points, other_neighbors)
        own_residuals = _compute_log_residuals(points, points, own_neighbors)
        residual_scores.append(np.mean(other_residuals - own_residuals) * math.sqrt(point_count))
    # Where one sample is noisier, only the residual score of its own points is unbiased, and it is the lower one.
    return bool(np.mean(chamfer_scores) <= _MAX_CHAMFER_SCORE and min(residual_scores) <= _MAX_RESIDUAL_SCORE)


def is_same_in_detail(source: Shape, target: Shape, source_points: np.ndarray, target_points: np.ndarray) -> bool:
    """Return whether two shapes that pass `is_same_surface` also cover each other at a higher resolution.

    `source_points` and `target_points` are their (3, N) results of `sample_dense_points`.
    """
    point_count = min(source_points.shape[1], target_points.shape[1])
    transform = refine_registration(source, target, register_coarsely(source, target))
    source_tree = KDTree(apply_transform(transform, source_points[:, :point_count]).T)
    target_tree = KDTree(target_points[:, :point_count].T)
    for tree, other_tree in (source_tree, target_tree), (target_tree, source_tree):
        queries = tree.data[:_DETAIL_QUERY_COUNT]
        own_radii = tree.query(queries, [NEIGHBOR_COUNT + 1])[0][:, 0]
        if np.mean(other_tree.query(queries)[0] > own_radii) > _MAX_UNCOVERED_FRACTION:
            return False
    return True


def _compute_log_residuals(queries: np.ndarray, points: np.ndarray, neighbor_indices: np.ndarray) -> np.ndarray:
    """Return the (Q,) log distance of each of the `queries` to the plane through its neighbors among `points`."""
    centers, normals = fit_planes(points, neighbor_indices)
    return np.log(np.abs(((queries - centers) * normals).sum(0)) + _RESIDUAL_FLOOR)
