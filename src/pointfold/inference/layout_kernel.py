"""Numba kernels that measure the overall layout of a cloud's (N, 3) float32 sample, which lies in the unit ball."""

import numpy as np

from pointfold.ops.geometry.kernel import compute_principal_axes, gather_transposed
from pointfold.runtime.jit import jit_helper, jit_kernel

_RASTER_SIZE = 50  # Cells per side, including an empty border.
_CELLS_PER_SIDE = 12  # Of a square footprint. Each cell then has about 7 of 1024 points.
_BLOCKS_PER_SIDE = 6
_PROBE_COUNT = 32
# Twice the thresholds of `is_bare_plane`, which measures along the up axis and not along the flattest direction.
_MAX_SHEET_THICKNESS = 0.01
_MAX_NOISE_F_STATISTIC = 4.4


@jit_helper
def _measure_thicknesses(points: np.ndarray, ptr: np.ndarray, thicknesses: np.ndarray) -> None:
    """Fill the (B,) `thicknesses` with about what `fit_ground_plane` gives along each cloud's flattest direction."""
    for cloud in range(len(ptr) - 1):
        x = y = z = xx = xy = xz = yy = yz = zz = 0.0
        sample = points[ptr[cloud] : ptr[cloud + 1]]
        for i in range(len(sample)):
            px, py, pz = np.float64(sample[i, 0]), np.float64(sample[i, 1]), np.float64(sample[i, 2])
            x, y, z = x + px, y + py, z + pz
            xx, xy, xz = xx + px * px, xy + px * py, xz + px * pz
            yy, yz, zz = yy + py * py, yz + py * pz, zz + pz * pz
        weight = 1 / len(sample)
        xx, xy, xz = xx - x * x * weight, xy - x * y * weight, xz - x * z * weight
        yy, yz, zz = yy - y * y * weight, yz - y * z * weight, zz - z * z * weight
        # With eigenvalues a >= b >> c, the determinant is a b c, and the principal minors add up to about a b.
        determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
        minor_sum = max(xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz, 1e-20)
        thicknesses[cloud] = np.sqrt(max(determinant, 0.0) / (12 * minor_sum**1.5))


@jit_kernel
def find_plane_candidates(points: np.ndarray, ptr: np.ndarray, max_thickness: float) -> np.ndarray:
    """Return the (B,) mask of the clouds that may be bare planes. Flat objects with a clear relief are not."""
    thicknesses = np.empty(len(ptr) - 1)
    _measure_thicknesses(points, ptr, thicknesses)
    is_candidate = thicknesses <= max_thickness
    for cloud in range(len(thicknesses)):
        if is_candidate[cloud] and thicknesses[cloud] > _MAX_SHEET_THICKNESS:
            sample = points[ptr[cloud] : ptr[cloud + 1]]
            axes = compute_principal_axes(gather_transposed(sample, np.arange(len(sample))), np.int64(0), len(sample))
            coordinates = np.empty((3, len(sample)), np.float32)
            side, aspect_ratio, _, _ = fit_ground_plane(sample, axes, coordinates)
            elongation = np.sqrt(aspect_ratio)
            _, f_statistic, _ = measure_height_noise(coordinates, side * elongation, side / elongation)
            is_candidate[cloud] = f_statistic < _MAX_NOISE_F_STATISTIC
    return is_candidate


@jit_kernel
def fit_ground_plane(points: np.ndarray, axes: np.ndarray, out: np.ndarray) -> tuple[float, float, float, float]:
    """Fit a plane to the heights of `points`. The rows of the (3, 3) `axes` are two horizontal directions and up.

    The (3, N) `out` receives each point's centered coordinates along the footprint's long and short principal axes,
    and its height above the plane. Returns the side of a square with the footprint's area, the footprint's aspect
    ratio, the plane's slope, and the thickness: the RMS height above the plane as a fraction of that side.
    """
    point_count = len(points)
    for axis in range(3):
        ax, ay, az = axes[axis, 0], axes[axis, 1], axes[axis, 2]
        total = 0.0
        for i in range(point_count):
            out[axis, i] = ax * points[i, 0] + ay * points[i, 1] + az * points[i, 2]
            total += out[axis, i]
        for i in range(point_count):
            out[axis, i] -= total / point_count
    xx = xy = yy = xz = yz = 0.0
    for i in range(point_count):
        x, y, z = out[0, i], out[1, i], out[2, i]
        xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
        xz, yz = xz + x * z, yz + y * z
    determinant = max(xx * yy - xy * xy, 1e-20)
    slope_x = (xz * yy - yz * xy) / determinant
    slope_y = (yz * xx - xz * xy) / determinant
    yaw = np.arctan2(2 * xy, xx - yy) / 2
    cos, sin = np.cos(yaw), np.sin(yaw)
    squared_height_sum = 0.0
    for i in range(point_count):
        x, y = out[0, i], out[1, i]
        out[0, i], out[1, i] = cos * x + sin * y, cos * y - sin * x
        out[2, i] -= slope_x * x + slope_y * y
        squared_height_sum += out[2, i] ** 2
    side = np.sqrt(12 * np.sqrt(determinant) / point_count)
    aspect_ratio = ((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)) / np.sqrt(determinant)
    return side, aspect_ratio, np.hypot(slope_x, slope_y), np.sqrt(squared_height_sum / point_count) / side


@jit_kernel
def measure_height_noise(coordinates: np.ndarray, length: float, width: float) -> tuple[float, float, float]:
    """Test whether the heights in the (3, N) `coordinates` of `fit_ground_plane` are independent of position.

    The footprint, of `length` and `width`, is divided into blocks. Returns the heights' kurtosis; the larger of the
    between-block F statistics of the height and of its magnitude, which is about 1 for noise; and the fraction of
    the blocks that have points.
    """
    point_count = coordinates.shape[1]
    blocks = np.zeros((_BLOCKS_PER_SIDE**2, 3))  # The point count, and the sums of height and of magnitude.
    magnitude = variance = fourth_moment = 0.0
    for i in range(point_count):
        row = int(min(max(coordinates[0, i] / length + 0.5, 0), 0.999) * _BLOCKS_PER_SIDE)
        column = int(min(max(coordinates[1, i] / width + 0.5, 0), 0.999) * _BLOCKS_PER_SIDE)
        height = coordinates[2, i]
        blocks[row * _BLOCKS_PER_SIDE + column, 0] += 1
        blocks[row * _BLOCKS_PER_SIDE + column, 1] += height
        blocks[row * _BLOCKS_PER_SIDE + column, 2] += abs(height)
        magnitude += abs(height) / point_count
        variance += height**2 / point_count
        fourth_moment += height**4 / point_count
    block_count = 0
    height_score = magnitude_score = 0.0
    for index in range(len(blocks)):
        count = blocks[index, 0]
        if count > 0:
            block_count += 1
            height_score += blocks[index, 1] ** 2 / count / (variance + 1e-30)
            magnitude_score += (blocks[index, 2] - count * magnitude) ** 2 / count / (variance - magnitude**2 + 1e-30)
    f_statistic = max(height_score, magnitude_score) / block_count
    return fourth_moment / (variance**2 + 1e-60), f_statistic, block_count / len(blocks)


@jit_kernel
def measure_relief(coordinates: np.ndarray, side: float, rms_height: float) -> tuple[float, float, float, float, float]:
    """Rasterize the lowest and highest surfaces of the (3, N) `coordinates` of `fit_ground_plane`.

    Returns the occupied area as a fraction of `side` squared; the fraction of the occupied cells whose four neighbors
    are occupied; the mean height of a cell's column, in units of `rms_height`; and the fractions of the lowest and of
    the highest surface that are smooth.
    """
    cell_size = max(side / _CELLS_PER_SIDE, 2 / (_RASTER_SIZE - 4))
    min_x = min_y = 0.0
    for i in range(coordinates.shape[1]):
        min_x, min_y = min(min_x, coordinates[0, i]), min(min_y, coordinates[1, i])
    lowest = np.full((_RASTER_SIZE, _RASTER_SIZE), 9.0, np.float32)
    highest = np.full((_RASTER_SIZE, _RASTER_SIZE), -9.0, np.float32)
    for i in range(coordinates.shape[1]):
        row = int((coordinates[0, i] - min_x) / cell_size) + 1
        column = int((coordinates[1, i] - min_y) / cell_size) + 1
        lowest[row, column] = min(lowest[row, column], coordinates[2, i])
        highest[row, column] = max(highest[row, column], coordinates[2, i])

    cell_count = interior_count = line_count = smooth_lowest_count = smooth_highest_count = 0
    column_height_sum = 0.0
    for row in range(1, _RASTER_SIZE - 1):
        for column in range(1, _RASTER_SIZE - 1):
            if lowest[row, column] > highest[row, column]:
                continue
            cell_count += 1
            column_height_sum += highest[row, column] - lowest[row, column]
            cell_line_count = 0
            for i, j in ((1, 0), (0, 1)):
                if max(lowest[row - i, column - j], lowest[row + i, column + j]) < 9:
                    cell_line_count += 1
                    smooth_lowest_count += _compute_curvature(lowest, row, column, i, j) < 0.3 * rms_height
                    smooth_highest_count += _compute_curvature(highest, row, column, i, j) < 0.3 * rms_height
            line_count += cell_line_count
            interior_count += cell_line_count == 2
    return (
        cell_count / _CELLS_PER_SIDE**2,
        interior_count / max(cell_count, 1),
        column_height_sum / max(cell_count, 1) / (rms_height + 1e-9),
        smooth_lowest_count / max(line_count, 1),
        smooth_highest_count / max(line_count, 1),
    )


@jit_kernel
def measure_tail_sparsity(points: np.ndarray, max_tail_fraction: float) -> float:
    """Return how many times wider the spacing of the outermost `points` is than that of all of them.

    Those are the points beyond 70% of the largest distance from the centroid. The result is 0 if there are fewer than
    8 of them, or more than `max_tail_fraction`.
    """
    x = y = z = 0.0
    for i in range(len(points)):
        x, y, z = x + points[i, 0], y + points[i, 1], z + points[i, 2]
    x, y, z = x / len(points), y / len(points), z / len(points)
    squared_distances = np.empty(len(points))
    for i in range(len(points)):
        squared_distances[i] = (points[i, 0] - x) ** 2 + (points[i, 1] - y) ** 2 + (points[i, 2] - z) ** 2
    tail_indices = np.flatnonzero(squared_distances > 0.7**2 * squared_distances.max())
    if not 8 <= len(tail_indices) <= max_tail_fraction * len(points):
        return 0.0
    # The sample is in hash order, so its first points are a random subset.
    tail_spacing = _compute_spacing(points, tail_indices[:_PROBE_COUNT])
    return tail_spacing / _compute_spacing(points, np.arange(min(_PROBE_COUNT, len(points))))


@jit_helper
def _compute_curvature(surface: np.ndarray, row: int, column: int, i: int, j: int) -> float:
    """Return the absolute second difference of `surface` at a cell, in the direction (i, j)."""
    return abs(surface[row - i, column - j] + surface[row + i, column + j] - 2 * surface[row, column])


@jit_helper
def _compute_spacing(points: np.ndarray, probe_indices: np.ndarray) -> float:
    """Return the geometric mean distance from the points at `probe_indices` to their nearest neighbors."""
    log_sum = 0.0
    for probe in probe_indices:
        x, y, z = points[probe, 0], points[probe, 1], points[probe, 2]
        min_squared_distance = np.float32(4)
        for i in range(len(points)):
            dx, dy, dz = points[i, 0] - x, points[i, 1] - y, points[i, 2] - z
            if i != probe:
                min_squared_distance = min(min_squared_distance, dx * dx + dy * dy + dz * dz)
        log_sum += np.log(min_squared_distance + 1e-12) / 2
    return np.exp(log_sum / len(probe_indices))
