"""Tests that distinguish land above a cliff or a wall from roofs and crowns, which are also raised.

Land continues past the border of the scene. It also spans the scene, has a low wall, or has no planar faces.
"""

import numpy as np

from pointfold.inference.instances.sample import compute_quantile
from pointfold.ops.graphs import label_components
from pointfold.ops.kd_tree import find_nearest_neighbors
from pointfold.ops.planes import fit_local_planes

_DIAGONALS = np.array([[1, 1, -1, -1], [1, -1, 1, -1]])
_BORDER_MARGIN = 0.1  # of the scene's extent
_MIN_AREA_FRACTION = 0.1
_MAX_WALL_HEIGHT = 0.04  # of a terrace, relative to its length
_MIN_SMOOTH_FRACTION = 0.6
_MAX_FACE_COUNT = 4  # of a roof
_MAX_NORMAL_DISTANCE = 0.03  # within a face
_MIN_FACE_FRACTION = 0.6
_NORMAL_SAMPLE_SIZE = 128
_NEIGHBOR_COUNT = 9
_MAX_ROCK_SLOPE = 2.0
_MIN_ROCK_SIZE = 80  # columns
_MIN_BORDER_SIZE = 4  # columns
_MIN_INTERIOR_FRACTION = 0.5
_MIN_ROCK_RESIDUAL = 0.04  # at the first decile, in column widths. A roof has planar faces.
_MAX_ROCK_RESIDUAL = 0.25  # at the median, in column widths. A crown is rougher.
_MAX_ROCK_SLOPE_COSINE = 0.8  # at the median


def is_plateau(nodes: np.ndarray, is_member: np.ndarray, normals: np.ndarray, wall_height: float) -> bool:
    """Return whether the raised, smooth part `is_member` of the (V, 3) `nodes` is land.

    `normals` are the (M, 3) unit normals where the part is smooth. `wall_height` is its mean step above its neighbors.
    """
    positions = nodes[:, :2]
    extents = np.ptp(positions[is_member], axis=0)
    is_large = bool(is_member.mean() > _MIN_AREA_FRACTION)
    if is_large and np.all(extents > (1 - _BORDER_MARGIN) * np.ptp(positions, axis=0)):
        return True
    projections = positions @ _DIAGONALS
    corner_distances = projections.max(0) - projections[is_member].max(0)
    corner_count = np.count_nonzero(corner_distances < _BORDER_MARGIN * np.ptp(projections, axis=0))
    if corner_count >= 2 and wall_height < _MAX_WALL_HEIGHT * extents.max():
        return True
    is_smooth = len(normals) > _MIN_SMOOTH_FRACTION * np.count_nonzero(is_member)
    return bool(is_large and corner_count >= 1 and is_smooth and not _has_planar_faces(normals))


def _has_planar_faces(normals: np.ndarray) -> bool:
    """Return whether most of the (M, 3) unit `normals` have one of `_MAX_FACE_COUNT` directions."""
    normals = normals[np.linspace(0, len(normals) - 1, _NORMAL_SAMPLE_SIZE).astype(int)]
    is_parallel = np.abs(normals @ normals.T) > np.cos(_MAX_NORMAL_DISTANCE)
    is_remaining = np.ones(len(normals), bool)
    for _ in range(_MAX_FACE_COUNT):
        is_remaining &= ~is_parallel[(is_parallel & is_remaining).sum(1).argmax()]
    return bool(1 - is_remaining.mean() > _MIN_FACE_FRACTION)


def find_rock(lowest: np.ndarray, widths: np.ndarray, is_ground: np.ndarray) -> np.ndarray:
    """Return the indices of the columns on steep, uneven, continuous surfaces that reach the border of the scene.

    `lowest` holds the (V, 3) lowest points of the columns, and `widths` their (V,) widths.
    Columns in the (V,) mask `is_ground` are not searched.
    """
    indices = np.flatnonzero(~is_ground)
    if len(indices) < _MIN_ROCK_SIZE:
        return indices[:0]
    positions = lowest * (1, 1, 0)
    nodes = lowest[indices]
    node_widths = widths[indices]
    neighbors, distances = find_nearest_neighbors(positions, positions[indices], _NEIGHBOR_COUNT)
    planes, residuals = fit_local_planes(lowest, neighbors)
    node_indices = np.full(len(lowest), -1, np.int32)
    node_indices[indices] = np.arange(len(indices))
    is_link = np.abs(nodes[:, 2:] - lowest[neighbors, 2]) < _MAX_ROCK_SLOPE * distances
    parts = label_components(np.where(is_link, node_indices[neighbors], -1), np.zeros(len(nodes), np.int32))
    is_interior = (np.append(parts, -1)[node_indices[neighbors]] == parts[:, None]).all(1)
    border_distances = np.minimum(nodes - lowest.min(0), lowest.max(0) - nodes)[:, :2].min(1)

    sizes = np.bincount(parts)
    is_rock = sizes >= _MIN_ROCK_SIZE
    is_rock &= np.bincount(parts, border_distances < node_widths) >= _MIN_BORDER_SIZE
    is_rock &= np.bincount(parts, is_interior) > _MIN_INTERIOR_FRACTION * sizes
    for part in np.flatnonzero(is_rock):
        is_member = is_interior & (parts == part)
        relative_residuals = residuals[is_member] / node_widths[is_member]
        is_rock[part] = (
            compute_quantile(relative_residuals, 0.1) > _MIN_ROCK_RESIDUAL
            and compute_quantile(relative_residuals) < _MAX_ROCK_RESIDUAL
            and compute_quantile(np.abs(planes[is_member, 2])) < _MAX_ROCK_SLOPE_COSINE
        )
    return np.asarray(indices[is_rock[parts]])
