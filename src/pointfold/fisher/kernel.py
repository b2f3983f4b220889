"""The Numba kernel of `fisher_vectors` on a grid.

On a grid, a point's posterior is the product of three one-dimensional softmaxes, so it comes from
three small tables. Points are sorted along a Hilbert curve and processed in blocks of sixteen, and
each cell skips the blocks whose posteriors are all below a threshold.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pointfold.fisher.reduction_kernel import CELL_STRIDE, accumulate_sums, reduce_accumulators, write_vector
from pointfold.ops.geometry.kernel import allocate_aligned, counting_argsort, gather_transposed, pad_to_lanes
from pointfold.runtime import simd
from pointfold.runtime.jit import jit_helper, jit_inline, jit_kernel
from pointfold.runtime.simd import LANES, Lanes, load, maximum, minimum, splat, store, where
from pointfold.runtime.threads import run_cloud_kernel

_TILE_BLOCKS = 64  # A tile's tables stay in the CPU's cache, and a set of its blocks fits in an int64.
_TILE_SIZE = _TILE_BLOCKS * LANES
_ROW_STRIDE = _TILE_SIZE + LANES  # The padding keeps the rows of a table from sharing cache sets.
_MIN_DENSE_SIGMA = 0.2  # Gaussians of this width have a significant posterior for every point.
# The signed square root magnifies a truncated posterior. The error stays below 1e-4 if that posterior is at most
# twice this fraction of its channel's L1 norm. A cloud with a smaller norm than assumed is encoded again.
_TRUNCATION_THRESHOLD = 1e-10
_TYPICAL_CHANNEL_NORM = 10.0

# Along one axis: the maximum, minimum and sum of γu, and then those of γ(u² - 1).
_AxisStatistics = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]


def _compute_hilbert_indices(level_count: int) -> np.ndarray:
    """Return each cell's index along a Hilbert curve through a cube of side 2 ** level_count, by Skilling's method."""
    coordinates = np.indices((2**level_count,) * 3)
    bits = 2 ** np.arange(level_count - 1, 0, -1)
    for bit in bits:
        for axis in range(3):
            is_set = coordinates[axis] & bit > 0
            swapped_bits = np.where(is_set, 0, (coordinates[0] ^ coordinates[axis]) & (bit - 1))
            coordinates[axis] ^= swapped_bits
            coordinates[0] ^= np.where(is_set, bit - 1, swapped_bits)
    coordinates = np.bitwise_xor.accumulate(coordinates)
    inverted_bits = np.zeros_like(coordinates[0])
    for bit in bits:
        inverted_bits ^= (coordinates[2] & bit > 0) * (bit - 1)
    coordinates ^= inverted_bits
    indices = np.zeros_like(coordinates[0])
    for axis in range(3):
        for level in range(level_count):
            indices |= (coordinates[axis] >> level & 1) << (3 * level + 2 - axis)
    return indices


_HILBERT_INDICES = _compute_hilbert_indices(4).astype(np.int16)


def run_grid_kernel(points: np.ndarray, ptr: np.ndarray, grid: int, sigma: float, raw: bool) -> np.ndarray:
    """Return the (B, 20, grid³) vectors of the float32 clouds `points[ptr[b] : ptr[b + 1]]`."""
    vectors = np.empty((len(ptr) - 1, 20, grid**3), np.float32)
    run_cloud_kernel(encode_fisher, points, ptr, grid, sigma, raw, vectors)
    return vectors


@jit_kernel
def encode_fisher(
    start_cloud: int, end_cloud: int, points: np.ndarray, ptr: np.ndarray, grid: int, sigma: float, raw: bool,
    vectors: np.ndarray,
) -> None:  # fmt: skip
    """Fill the (B, 20, grid³) `vectors` for clouds `start_cloud:end_cloud`."""
    tables = allocate_aligned((3 * grid + 5) * _ROW_STRIDE)
    block_maxima = allocate_aligned(3 * grid * _TILE_BLOCKS)
    accumulators = allocate_aligned(LANES * CELL_STRIDE)
    block_maxima[:] = accumulators[:] = 0
    statistics = allocate_aligned(20 * pad_to_lanes(grid**3))
    sums = np.empty(len(statistics))
    grid_centers = np.empty(grid, np.float32)  # In units of sigma.
    for i in range(grid):
        grid_centers[i] = ((2 * i + 1) / grid - 1) / sigma
    is_dense = sigma >= _MIN_DENSE_SIGMA
    for cloud in range(start_cloud, end_cloud):
        cloud_points = points[ptr[cloud] : ptr[cloud + 1]]
        point_count = len(cloud_points)
        order = np.arange(point_count) if is_dense else _argsort_by_hilbert_index(cloud_points)
        assumed_norm = 0.0 if is_dense else _TYPICAL_CHANNEL_NORM
        for _ in range(2):
            threshold = assumed_norm * _TRUNCATION_THRESHOLD
            for start in range(0, point_count, _TILE_SIZE):
                row_indices = order[start : start + _TILE_SIZE]
                xyz = gather_transposed(cloud_points, row_indices)
                block_count = xyz.shape[1] // LANES
                merge = start > 0
                _fill_tables(xyz, len(row_indices), grid_centers, sigma, threshold, tables, block_maxima)
                _reduce_tile(
                    tables, block_maxima, block_count, grid_centers, threshold, merge, accumulators, statistics
                )
                if point_count > _TILE_SIZE:  # A float32 sum would drift over thousands of tiles.
                    accumulate_sums(statistics, sums, merge)
            min_channel_norm = write_vector(statistics, point_count, raw, vectors[cloud])
            if 2 * min_channel_norm >= assumed_norm:
                break
            assumed_norm = min_channel_norm if min_channel_norm > 0.1 else 0.0


@jit_helper
def _argsort_by_hilbert_index(points: np.ndarray) -> np.ndarray:
    """Return the order of `points` along a Hilbert curve through a 16³ grid, so that each block is compact."""
    coordinates = points.ravel()
    cells = np.empty(points.size, np.uint8)
    for i in range(len(coordinates)):
        cells[i] = min(max(coordinates[i] * np.float32(8) + np.float32(8), np.float32(0)), np.float32(15))
    buckets = np.empty(len(points), np.int32)
    for row in range(len(points)):
        buckets[row] = _HILBERT_INDICES[cells[3 * row], cells[3 * row + 1], cells[3 * row + 2]] >> 1
    return counting_argsort(buckets, np.int64(2048))[0]


@jit_helper
def _fill_tables(
    xyz: np.ndarray, point_count: int, grid_centers: np.ndarray, sigma: float, threshold: float, tables: np.ndarray,
    block_maxima: np.ndarray,
) -> None:  # fmt: skip
    """Fill `tables` for one tile, and `block_maxima` with each block's largest posterior in each row.

    `tables` has a row of posteriors for each axis and grid center, then rows of x, y and z in units of
    `sigma`, a row that is 1 for a point and 0 for padding, and last a row of scratch memory.
    """
    grid = len(grid_centers)
    for block in range(xyz.shape[1] // LANES):
        position_offset = 3 * grid * _ROW_STRIDE + block * LANES
        # The padding repeats a point. That leaves max and min unchanged, but it must not be summed.
        is_point = simd.lane_indices() < point_count - block * LANES
        store(tables, position_offset + 3 * _ROW_STRIDE, where(is_point, 1.0, 0.0))
        for axis in range(3):
            position = load(xyz, axis * xyz.shape[1] + block * LANES) * (1 / sigma)
            store(tables, position_offset + axis * _ROW_STRIDE, position)
            offset = axis * grid * _ROW_STRIDE + block * LANES
            min_square = splat(np.inf)
            for i in range(grid):
                u = position - grid_centers[i]
                square = u * u
                store(tables, offset + i * _ROW_STRIDE, square)
                min_square = minimum(square, min_square)
            weight_sum = splat(0.0)
            for i in range(grid):
                exponent = (min_square - load(tables, offset + i * _ROW_STRIDE)) * (0.5 / np.log(2.0))
                weight = simd.exp2(maximum(exponent, -100.0))
                store(tables, offset + i * _ROW_STRIDE, weight)
                weight_sum += weight
            inverse_sum = 1.0 / weight_sum
            for i in range(grid):
                posterior = load(tables, offset + i * _ROW_STRIDE) * inverse_sum
                posterior = where(posterior < threshold / 100, 0.0, posterior)  # So that no product is denormal.
                block_maxima[(axis * grid + i) * _TILE_BLOCKS + block] = simd.reduce_max(posterior)
                store(tables, offset + i * _ROW_STRIDE, posterior)


@jit_helper
def _reduce_tile(
    tables: np.ndarray, block_maxima: np.ndarray, block_count: int, grid_centers: np.ndarray, threshold: float,
    merge: bool, accumulators: np.ndarray, statistics: np.ndarray,
) -> None:  # fmt: skip
    """Write one tile's `statistics`. With `merge`, maxima and minima include those of the earlier tiles."""
    grid = len(grid_centers)
    all_blocks = -1 if block_count == _TILE_BLOCKS else (1 << block_count) - 1
    cell = 0
    for i in range(grid):
        for j in range(grid, 2 * grid):
            for k in range(2 * grid, 3 * grid):
                active_blocks = 0
                for block in range(0, _TILE_BLOCKS, LANES):
                    upper_bound = _multiply_rows(block_maxima, _TILE_BLOCKS, i, j, k, block)
                    active_blocks |= simd.mask_to_bits(upper_bound > threshold) << block
                active_blocks &= all_blocks
                # The terms of a skipped point are zero, which takes part in max and min.
                minima = splat(np.inf if active_blocks == all_blocks else 0.0)
                initial = 0.0 - minima, minima, splat(0.0), 0.0 - minima, minima, splat(0.0)
                center = grid_centers[i], grid_centers[j - grid], grid_centers[k - 2 * grid]
                w_max, w_sum, x, y, z = _reduce_cell(tables, grid, (i, j, k), center, active_blocks, initial)
                channels = (
                    w_max, w_sum, x[0], y[0], z[0], x[1], y[1], z[1], x[2], y[2], z[2],
                    x[3], y[3], z[3], x[4], y[4], z[4], x[5], y[5], z[5],
                )  # fmt: skip
                simd.store_each(accumulators, cell % LANES * CELL_STRIDE, channels)
                cell += 1
                if cell % LANES == 0 or cell == grid**3:
                    reduce_accumulators(accumulators, merge, statistics, (cell - 1) // LANES * LANES)


@jit_helper
def _multiply_rows(table: np.ndarray, stride: int, i: int, j: int, k: int, offset: int) -> Lanes:
    return load(table, i * stride + offset) * load(table, j * stride + offset) * load(table, k * stride + offset)


@jit_inline
def _reduce_cell(
    tables: np.ndarray, grid: int, rows: tuple[int, int, int], center: tuple[float, float, float], active_blocks: int,
    initial: _AxisStatistics,
) -> tuple[Lanes, Lanes, _AxisStatistics, _AxisStatistics, _AxisStatistics]:  # fmt: skip
    """Return the maximum and the sum of one cell's posteriors, and its statistics along each axis."""
    positions = 3 * grid * _ROW_STRIDE
    mask_row = positions + 3 * _ROW_STRIDE
    posterior_row = positions + 4 * _ROW_STRIDE
    w_max = w_sum = splat(0.0)
    x = y = z = initial
    blocks = active_blocks
    while blocks:
        offset = trailing_zeros(blocks) * LANES
        blocks &= blocks - 1
        w = _multiply_rows(tables, _ROW_STRIDE, rows[0], rows[1], rows[2], offset)
        is_point = load(tables, mask_row + offset)
        w_max, w_sum = maximum(w_max, w), w_sum + w * is_point
        if simd.HAS_AVX512:
            x = _accumulate_terms(x, w, load(tables, positions + offset) - center[0], is_point)
            y = _accumulate_terms(y, w, load(tables, positions + _ROW_STRIDE + offset) - center[1], is_point)
            z = _accumulate_terms(z, w, load(tables, positions + 2 * _ROW_STRIDE + offset) - center[2], is_point)
        else:
            store(tables, posterior_row + offset, w)
    if not simd.HAS_AVX512:  # Narrower registers hold the accumulators of only one term.
        x = _reduce_axis(tables, positions, mask_row, center[0], active_blocks, initial)
        y = _reduce_axis(tables, positions + _ROW_STRIDE, mask_row, center[1], active_blocks, initial)
        z = _reduce_axis(tables, positions + 2 * _ROW_STRIDE, mask_row, center[2], active_blocks, initial)
    return w_max, w_sum, x, y, z


@jit_inline
def _reduce_axis(
    tables: np.ndarray, position_row: int, mask_row: int, center: float, blocks: int, initial: _AxisStatistics
) -> _AxisStatistics:
    """Make one pass for each term. The compiler removes the other term's arithmetic from each."""
    mean_pass = _reduce_blocks(tables, position_row, mask_row, center, blocks, initial)
    sigma_pass = _reduce_blocks(tables, position_row, mask_row, center, blocks, initial)
    return mean_pass[0], mean_pass[1], mean_pass[2], sigma_pass[3], sigma_pass[4], sigma_pass[5]


@jit_inline
def _reduce_blocks(
    tables: np.ndarray, position_row: int, mask_row: int, center: float, blocks: int, statistics: _AxisStatistics
) -> _AxisStatistics:
    while blocks:
        offset = trailing_zeros(blocks) * LANES
        blocks &= blocks - 1
        w = load(tables, mask_row + _ROW_STRIDE + offset)
        u = load(tables, position_row + offset) - center
        if blocks:
            statistics = _accumulate_terms(statistics, w, u, splat(1.0))
        else:  # Only the last block can have padding.
            statistics = _accumulate_terms(statistics, w, u, load(tables, mask_row + offset))
    return statistics


@jit_inline
def _accumulate_terms(statistics: _AxisStatistics, posterior: Lanes, u: Lanes, is_point: Lanes) -> _AxisStatistics:
    mean_max, mean_min, mean_sum, sigma_max, sigma_min, sigma_sum = statistics
    mean_term = posterior * u
    sigma_term = mean_term * u - posterior
    return (
        maximum(mean_max, mean_term), minimum(mean_min, mean_term), mean_sum + mean_term * is_point,
        maximum(sigma_max, sigma_term), minimum(sigma_min, sigma_term), sigma_sum + sigma_term * is_point,
    )  # fmt: skip
