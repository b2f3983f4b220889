"""A depth-buffered scanline rasterizer. Sorting triangles by depth would misdraw the large ones of CAD models."""

from collections.abc import Iterator

import numpy as np

_CHUNK_SIZE = 2**18  # Spans or fragments that are processed at once.


def rasterize_triangles(corners: np.ndarray, resolution: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the nearest triangle at each pixel of a square image.

    Args:
        corners: (F, 3, 3) column, row and z of each corner. Pixel centers are at integers, and a larger z is nearer.
        resolution: The image's width and height in pixels.

    Returns:
        The (resolution, resolution) triangle indices, with -1 for the background, and their z, with -inf.
    """
    corners = np.take_along_axis(corners, np.argsort(corners[:, :, 1], axis=1)[..., None], axis=1)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    is_edge_on = np.abs(normals[:, 2]) < 1e-9
    gradients = -normals[:, :2] / np.where(is_edge_on, 1, normals[:, 2])[:, None]  # dz/dcolumn and dz/drow
    first_rows = _to_pixel(corners[:, 0, 1], resolution)
    row_counts = np.where(is_edge_on, 0, _to_pixel(corners[:, 2, 1], resolution) - first_rows)

    face_buffer = np.full(resolution**2, -1)
    z_buffer = np.full(resolution**2, -np.inf)
    for face_indices, row_offsets in _iter_ranges(row_counts):
        rows = first_rows[face_indices] + row_offsets
        top, middle, bottom = corners[face_indices].swapaxes(0, 1)
        is_upper_half = (rows < middle[:, 1])[:, None]
        long_edge = _intersect_edges(top, bottom, rows)
        short_edge = _intersect_edges(
            np.where(is_upper_half, top, middle), np.where(is_upper_half, middle, bottom), rows
        )
        first_columns = _to_pixel(np.minimum(long_edge, short_edge), resolution)
        column_counts = _to_pixel(np.maximum(long_edge, short_edge), resolution) - first_columns
        column_gradients, row_gradients = gradients[face_indices].T
        first_z = top[:, 2] + (first_columns - top[:, 0]) * column_gradients + (rows - top[:, 1]) * row_gradients
        first_pixels = rows * resolution + first_columns
        for span_indices, column_offsets in _iter_ranges(column_counts):
            pixels = first_pixels[span_indices] + column_offsets
            z = first_z[span_indices] + column_offsets * column_gradients[span_indices]
            np.maximum.at(z_buffer, pixels, z)
            is_nearest = z == z_buffer[pixels]
            face_buffer[pixels[is_nearest]] = face_indices[span_indices[is_nearest]]
    return face_buffer.reshape(resolution, resolution), z_buffer.reshape(resolution, resolution)


def interpolate_corner_values(corners: np.ndarray, values: np.ndarray, face_buffer: np.ndarray) -> np.ndarray:
    """Return (P, k) values at the P covered pixels of `face_buffer`, in row-major order.

    `corners` is as for `rasterize_triangles`, which gives `face_buffer`. `values` is (F, 3, k).
    """
    rows, columns = np.nonzero(face_buffer >= 0)
    face_indices = face_buffer[rows, columns]
    x = corners[face_indices, :, 0] - columns[:, None]
    y = corners[face_indices, :, 1] - rows[:, None]
    # A corner's barycentric weight is the area that the pixel spans with the opposite edge.
    weights = np.abs(x[:, [1, 2, 0]] * y[:, [2, 0, 1]] - x[:, [2, 0, 1]] * y[:, [1, 2, 0]])
    weights /= weights.sum(axis=1, keepdims=True)
    return np.asarray(np.einsum("pc,pck->pk", weights, values[face_indices]))


def _to_pixel(coordinates: np.ndarray, resolution: int) -> np.ndarray:
    """Return the first pixel index at or after each coordinate, from 0 to `resolution`."""
    return np.asarray(np.ceil(coordinates).clip(0, resolution), np.int64)


def _intersect_edges(starts: np.ndarray, ends: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the column at which each edge, from (S, 3) `starts` to `ends`, crosses its row."""
    fractions = (rows - starts[:, 1]) / (ends[:, 1] - starts[:, 1])
    return np.asarray(starts[:, 0] + fractions * (ends[:, 0] - starts[:, 0]))


def _iter_ranges(counts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield every pair (i, j) with 0 <= j < counts[i], as two arrays of about `_CHUNK_SIZE` entries."""
    starts = np.cumsum(counts) - counts
    boundaries = np.flatnonzero(np.diff(starts // _CHUNK_SIZE)) + 1
    for chunk in np.split(np.arange(len(counts)), boundaries):
        indices = np.repeat(chunk, counts[chunk])
        if len(indices):
            yield indices, np.arange(len(indices)) + starts[chunk[0]] - starts[indices]
