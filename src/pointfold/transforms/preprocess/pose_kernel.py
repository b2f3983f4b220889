"""Numba helpers that rotate, center and scale one cloud's (N, 3) float32 points."""

import numpy as np

from pointfold.runtime import simd
from pointfold.runtime.jit import jit_helper
from pointfold.runtime.simd import LANES, load, splat, store

_YAW_COUNT = 64  # Candidates within 90 degrees.
_YAWS = np.arange(_YAW_COUNT) * (np.pi / 2 / _YAW_COUNT)
YAW_COSINES = np.cos(_YAWS).astype(np.float32)
YAW_SINES = np.sin(_YAWS).astype(np.float32)


@jit_helper
def find_min_area_yaw(points: np.ndarray) -> np.ndarray:
    """Return the (3, 3) rotation about z that minimizes the bounding rectangle of `points`, with its long side on x.

    Unlike principal axes, this is stable for square objects and does not depend on density.
    """
    lengths = np.empty(_YAW_COUNT, np.float32)
    widths = np.empty(_YAW_COUNT, np.float32)
    for offset in range(0, _YAW_COUNT, LANES):
        cosines = load(YAW_COSINES, offset)
        sines = load(YAW_SINES, offset)
        min_x = min_y = splat(np.inf)
        max_x = max_y = splat(-np.inf)
        for i in range(len(points)):
            x = cosines * points[i, 0] + sines * points[i, 1]
            y = cosines * points[i, 1] - sines * points[i, 0]
            min_x, max_x = simd.minimum(min_x, x), simd.maximum(max_x, x)
            min_y, max_y = simd.minimum(min_y, y), simd.maximum(max_y, y)
        store(lengths, offset, max_x - min_x)
        store(widths, offset, max_y - min_y)
    best_index = 0
    for i in range(_YAW_COUNT):
        if lengths[i] * widths[i] < lengths[best_index] * widths[best_index]:
            best_index = i
    cos, sin = np.float64(YAW_COSINES[best_index]), np.float64(YAW_SINES[best_index])
    if widths[best_index] > lengths[best_index]:
        cos, sin = -sin, cos
    return np.array(((cos, sin, 0.0), (-sin, cos, 0.0), (0.0, 0.0, 1.0)))


@jit_helper
def transform_points(points: np.ndarray, matrix: np.ndarray) -> None:
    """Multiply each of `points` by the (3, 3) `matrix`, in place."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = matrix.ravel()  # With these and a flat array, the loop is vectorized.
    values = points.ravel()
    for i in range(len(points)):
        x, y, z = values[3 * i], values[3 * i + 1], values[3 * i + 2]
        values[3 * i] = xx * x + xy * y + xz * z
        values[3 * i + 1] = yx * x + yy * y + yz * z
        values[3 * i + 2] = zx * x + zy * y + zz * z


@jit_helper
def fit_unit_ball(points: np.ndarray, use_centroid: bool) -> tuple[tuple[float, float, float], float]:
    """Center `points` and scale the farthest to radius 1, in place. Return their former center and radius.

    The center is the centroid if `use_centroid`, and else that of the bounding box, which does not depend on density.
    """
    values = points.ravel()
    center = _compute_box_center(values)
    if use_centroid:
        x = y = z = 0.0
        for i in range(len(points)):
            x, y, z = x + points[i, 0], y + points[i, 1], z + points[i, 2]
        center = x / len(points), y / len(points), z / len(points)
    max_bits = 0  # Non-negative floats have the order of their bits, and an integer maximum is vectorized.
    for i in range(len(points)):
        x, y, z = values[3 * i] - center[0], values[3 * i + 1] - center[1], values[3 * i + 2] - center[2]
        max_bits = max(max_bits, np.float64(x * x + y * y + z * z).view(np.int64))
    radius = np.sqrt(np.int64(max_bits).view(np.float64)) if max_bits else 1.0
    for i in range(len(points)):
        values[3 * i] = (values[3 * i] - center[0]) * (1 / radius)
        values[3 * i + 1] = (values[3 * i + 1] - center[1]) * (1 / radius)
        values[3 * i + 2] = (values[3 * i + 2] - center[2]) * (1 / radius)
    return center, radius


@jit_helper
def _compute_box_center(values: np.ndarray) -> tuple[float, float, float]:
    """Return the center of the bounding box of the flat (N, 3) float32 `values`. A vector holds five whole points."""
    vector_low, vector_high = splat(np.inf), splat(-np.inf)
    offset = 0
    while offset + LANES <= len(values):
        vector_low = simd.minimum(load(values, offset), vector_low)
        vector_high = simd.maximum(load(values, offset), vector_high)
        offset += LANES - 1
    bounds = np.empty((2, LANES), np.float32)
    simd.store_each(bounds, 0, (vector_low, vector_high))
    for lane in range(3, LANES - 1):
        bounds[0, lane % 3] = min(bounds[0, lane % 3], bounds[0, lane])
        bounds[1, lane % 3] = max(bounds[1, lane % 3], bounds[1, lane])
    for i in range(offset, len(values)):
        bounds[0, i % 3] = min(bounds[0, i % 3], values[i])
        bounds[1, i % 3] = max(bounds[1, i % 3], values[i])
    return (bounds[0, 0] + bounds[1, 0]) / 2, (bounds[0, 1] + bounds[1, 1]) / 2, (bounds[0, 2] + bounds[1, 2]) / 2
