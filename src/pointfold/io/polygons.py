"""Triangulation of polygon meshes. Each triangle records the index of its polygon."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pointfold.core.cloud import Cloud, check_vertex_indices
from pointfold.core.errors import ReadError
from pointfold.io.columns import Fields

MAX_CONCAVE_CORNERS = 2000  # Ear clipping takes quadratic time.
_MAX_FIXED_NAME_LENGTH = 32


@dataclass(frozen=True)
class RaggedArray:
    """Rows of different lengths: `counts` has each row's length, and `values` the concatenated rows."""

    counts: np.ndarray
    values: np.ndarray


def repeat_names(names: Sequence[str], counts: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return a text field in which each of `names` is repeated by its entry in `counts`.

    A fixed-width array pads every row to the longest name, so long names give an object array.
    """
    dtype = str if max(map(len, names)) <= _MAX_FIXED_NAME_LENGTH else object
    return np.repeat(np.array(names, dtype), counts)


def build_mesh(
    points: np.ndarray, fields: Fields, corners: RaggedArray, polygon_fields: Fields, header: Any = None
) -> Cloud:
    """Return a cloud whose faces are the triangulated polygons, in file order.

    `points` is (N, 3), and `fields` has N rows. `corners` has a row of vertex indices for each of P polygons,
    and `polygon_fields` has P rows. A polygon with fewer than three corners gives no triangle.
    """
    corner_counts = corners.counts.astype(np.int64, copy=False)
    vertex_indices = corners.values.astype(np.int64)
    check_vertex_indices(vertex_indices, len(points))
    triangle_counts = np.maximum(corner_counts - 2, 0)
    polygon_indices = np.repeat(np.arange(len(corner_counts)), triangle_counts)
    if not len(polygon_indices):
        return Cloud(points, fields, header=header)
    if np.all(corner_counts == 3):
        faces = vertex_indices.reshape(-1, 3)
    else:
        faces = _triangulate_polygons(points, RaggedArray(corner_counts, vertex_indices), polygon_indices)
    face_fields = {name: values[polygon_indices] for name, values in polygon_fields.items()}
    return Cloud(points, fields, faces, polygon_indices, face_fields, header=header)


def _triangulate_polygons(points: np.ndarray, corners: RaggedArray, polygon_indices: np.ndarray) -> np.ndarray:
    """Return (F, 3) triangles: a fan for each polygon, or its clipped ears where a fan would leave its outline."""
    corner_offsets = np.cumsum(corners.counts) - corners.counts
    triangle_counts = np.maximum(corners.counts - 2, 0)
    triangle_offsets = np.cumsum(triangle_counts) - triangle_counts
    first_corners = corner_offsets[polygon_indices]
    second_corners = first_corners + 1 + np.arange(len(polygon_indices)) - triangle_offsets[polygon_indices]
    faces = corners.values[np.column_stack([first_corners, second_corners, second_corners + 1])]
    with np.errstate(all="ignore"):
        a, b, c = points[faces.T]
        face_normals = np.cross(b - a, c - a)
        polygon_normals = np.column_stack(
            [np.bincount(polygon_indices, component, len(corners.counts)) for component in face_normals.T]
        )
        # A fan over a concave polygon can have triangles whose normals oppose the polygon's.
        expected_normals = polygon_normals[polygon_indices]
        tolerances = 1e-12 * np.einsum("ij,ij->i", expected_normals, expected_normals)
        is_inverted = np.einsum("ij,ij->i", face_normals, expected_normals) < -tolerances
        for index in np.unique(polygon_indices[is_inverted]):
            outline = corners.values[corner_offsets[index] :][: corners.counts[index]]
            ears = _clip_ears(points[outline], polygon_normals[index])
            faces[triangle_offsets[index] :][: len(ears)] = outline[ears]
    return np.asarray(faces)


def _clip_ears(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Return (K - 2, 3) triangles, as row indices into the (K, 3) `outline` of a polygon with that `normal`."""
    corner_count = len(outline)
    if corner_count > MAX_CONCAVE_CORNERS:
        raise ReadError(f"a concave polygon has {corner_count:,} corners; the limit is {MAX_CONCAVE_CORNERS:,}")
    # Project to the complex plane, counterclockwise.
    axis = int(np.abs(normal).argmax())
    projected = outline[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * outline[:, (axis + 2) % 3]
    remaining = list(range(corner_count))
    ears = []
    position = 0
    failure_count = 0
    while len(remaining) > 2:
        candidate = [remaining[(position + offset) % len(remaining)] for offset in (-1, 0, 1)]
        # A self-intersecting polygon may have no ear. After two passes without one, every candidate is accepted.
        if failure_count <= 2 * corner_count:
            if not _is_ear(projected[candidate], projected[remaining]):
                position += 1
                failure_count += 1
                continue
            failure_count = 0
        ears.append(candidate)
        remaining.remove(candidate[1])
    return np.array(ears)


def _is_ear(triangle: np.ndarray, outline: np.ndarray) -> bool:
    """Return whether the complex `triangle` is counterclockwise and contains no other corner of `outline`."""
    edges = triangle[[1, 2, 0]] - triangle
    if not (edges[0].conj() * edges[1]).imag >= 0:
        return False
    offsets = outline - triangle[:, None]
    is_inside = ((edges.conj()[:, None] * offsets).imag >= 0).all(axis=0)
    return not (is_inside & (offsets != 0).all(axis=0)).any()
