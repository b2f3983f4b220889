"""Deterministic sampling of a mesh's surface, in proportion to area."""

from dataclasses import dataclass

import numpy as np

from pointfold.core.cloud import Cloud

_SORT_DIRECTION = np.array([0.5773, 0.7071, 0.4082])  # Oblique, so that the projections of vertices seldom tie.
_R2_INCREMENTS = np.array([0.7548776662466927, 0.5698402909980532])  # Of a low-discrepancy sequence in the square.
_SEQUENCE_OFFSET = 0.4637


@dataclass(frozen=True)
class SurfaceSample:
    """S points on a mesh's triangles."""

    faces: np.ndarray  # (S,) the index of each point's triangle.
    corners: np.ndarray  # (S, 3) the indices of that triangle's vertices.
    weights: np.ndarray  # (S, 3) barycentric coordinates.

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """Return the (S, k) values at the points, given the (N, k) `values` at the vertices."""
        return np.einsum("sc,sck->sk", self.weights, values[self.corners]).astype(values.dtype)

    def find_nearest_vertices(self) -> np.ndarray:
        """Return the (S,) index of the vertex with the largest weight at each point."""
        return self.corners[np.arange(len(self.corners)), self.weights.argmax(1)]


def sample_surface(cloud: Cloud, point_count: int, face_mask: np.ndarray | None = None) -> SurfaceSample | None:
    """Return `point_count` points on the triangles of `cloud`, or None if they have no area.

    The (F,) bool `face_mask` restricts the sample to some triangles.
    """
    if cloud.faces is None:
        return None
    areas = cloud.compute_face_areas()
    if face_mask is not None:
        areas = areas * face_mask
    face_indices = np.flatnonzero(areas > 0)
    if not len(face_indices):
        return None

    # Triangles and their corners are sorted geometrically, so that their order in the file does not matter.
    origin = cloud.points[cloud.faces[face_indices[0], 0]]
    projections = (cloud.points - origin) @ _SORT_DIRECTION
    face_indices = face_indices[np.argsort(projections[cloud.faces[face_indices]].sum(1))]
    cumulative_areas = np.cumsum(areas[face_indices])
    positions = np.arange(point_count) + _SEQUENCE_OFFSET
    faces = face_indices[np.searchsorted(cumulative_areas, positions / point_count * cumulative_areas[-1])]
    corners = cloud.faces[faces]
    corners = np.take_along_axis(corners, np.argsort(projections[corners], 1), 1)

    in_square = positions[:, None] * _R2_INCREMENTS % 1
    in_triangle = np.where(in_square.sum(1, keepdims=True) > 1, 1 - in_square, in_square)
    return SurfaceSample(faces, corners, np.column_stack([1 - in_triangle.sum(1), in_triangle]))


def compute_polygon_centers(cloud: Cloud, values: np.ndarray) -> np.ndarray:
    """Return (F, k) values at the centroid of each triangle's polygon, given the (N, k) `values` at the vertices."""
    assert cloud.faces is not None
    centers = values[cloud.faces].mean(1)
    if cloud.polygons is None or not values.shape[1]:
        return centers
    areas = cloud.compute_face_areas() + 1e-100
    weighted_sums = np.stack([np.bincount(cloud.polygons, areas * column) for column in centers.T], 1)
    polygon_centers = weighted_sums[cloud.polygons] / np.bincount(cloud.polygons, areas)[cloud.polygons, None]
    return polygon_centers.astype(values.dtype)
