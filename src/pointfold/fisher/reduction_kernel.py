"""Numba helpers that reduce the grid kernel's vectors to 20 channels per cell, and normalize them.

`statistics` is a flat (20, padded cell count) float32 array.
"""

import numpy as np

from pointfold.runtime import simd
from pointfold.runtime.jit import jit_helper
from pointfold.runtime.simd import LANES, Lanes, exchange, load, maximum, minimum, splat, store, where

CELL_STRIDE = 20 * LANES  # One cell's accumulators: a vector for each channel.
_MAX, _MIN, _SUM = range(3)
_CHANNEL_REDUCTIONS = np.array([_MAX, _SUM] + ([_MAX] * 3 + [_MIN] * 3 + [_SUM] * 3) * 2)


@jit_helper
def reduce_accumulators(accumulators: np.ndarray, merge: bool, statistics: np.ndarray, first_cell: int) -> None:
    """Reduce the `accumulators` of sixteen cells into `statistics`, from `first_cell` on.

    With `merge`, maxima and minima are combined with the present values. Sums always overwrite them.
    """
    stride = len(statistics) // 20
    for channel in range(20):
        reduction = _CHANNEL_REDUCTIONS[channel]
        # Each call has a literal reduction, so that it is compiled without branches.
        if reduction == _MAX:
            value = _reduce_sixteen_cells(accumulators, channel * LANES, _MAX)
        elif reduction == _MIN:
            value = _reduce_sixteen_cells(accumulators, channel * LANES, _MIN)
        else:
            value = _reduce_sixteen_cells(accumulators, channel * LANES, _SUM)
        if merge and reduction != _SUM:
            value = _reduce_pair((value, load(statistics, channel * stride + first_cell)), reduction)
        store(statistics, channel * stride + first_cell, value)


@jit_helper
def _reduce_sixteen_cells(accumulators: np.ndarray, offset: int, reduction: int) -> Lanes:
    """Return one lane for each cell. This transposing reduction costs a third of sixteen horizontal ones."""
    cells_0 = _reduce_four_cells(accumulators, offset, reduction)
    cells_1 = _reduce_four_cells(accumulators, offset + CELL_STRIDE, reduction)
    cells_2 = _reduce_four_cells(accumulators, offset + 2 * CELL_STRIDE, reduction)
    cells_3 = _reduce_four_cells(accumulators, offset + 3 * CELL_STRIDE, reduction)
    even_cells = _reduce_pair(exchange(cells_0, cells_2, 2), reduction)
    odd_cells = _reduce_pair(exchange(cells_1, cells_3, 2), reduction)
    return _reduce_pair(exchange(even_cells, odd_cells, 1), reduction)


@jit_helper
def _reduce_four_cells(accumulators: np.ndarray, offset: int, reduction: int) -> Lanes:
    """Reduce every fourth cell to four lanes. The widest exchanges are free where a vector spans several registers."""
    cell_0, cell_4 = load(accumulators, offset), load(accumulators, offset + 4 * CELL_STRIDE)
    cell_8, cell_12 = load(accumulators, offset + 8 * CELL_STRIDE), load(accumulators, offset + 12 * CELL_STRIDE)
    first = _reduce_pair(exchange(cell_0, cell_8, 8), reduction)
    second = _reduce_pair(exchange(cell_4, cell_12, 8), reduction)
    return _reduce_pair(exchange(first, second, 4), reduction)


@jit_helper
def _reduce_pair(pair: tuple[Lanes, Lanes], reduction: int) -> Lanes:
    left, right = pair
    if reduction == _MAX:
        return maximum(left, right)
    if reduction == _MIN:
        return minimum(left, right)
    return left + right


@jit_helper
def accumulate_sums(statistics: np.ndarray, sums: np.ndarray, merge: bool) -> None:
    """Replace one tile's sums in `statistics` with running totals, which the float64 `sums` holds if `merge`."""
    stride = len(statistics) // 20
    for channel in range(20):
        if _CHANNEL_REDUCTIONS[channel] == _SUM:
            tile_sums = statistics[channel * stride : (channel + 1) * stride]
            totals = sums[channel * stride : (channel + 1) * stride]
            for cell in range(stride):
                totals[cell] = totals[cell] + tile_sums[cell] if merge else tile_sums[cell]
                tile_sums[cell] = totals[cell]


@jit_helper
def write_vector(statistics: np.ndarray, point_count: int, raw: bool, vector: np.ndarray) -> float:
    """Scale `statistics` into the (20, cell count) `vector`, and normalize it unless `raw`.

    Return the smallest L1 norm of any channel before scaling, or infinity if `raw`.
    """
    cell_count = vector.shape[1]
    stride = len(statistics) // 20
    min_channel_norm = np.inf
    for channel in range(20):
        values = statistics[channel * stride : (channel + 1) * stride]
        shift = 1 / cell_count if channel == 0 else point_count / cell_count if channel == 1 else 0.0
        scale = np.sqrt(cell_count / (2 if channel >= 11 else 1)) / point_count
        magnitudes = splat(0.0)
        for i in range(0, stride, LANES):
            value = where(simd.lane_indices() < cell_count - i, (load(values, i) - shift) * scale, 0.0)
            magnitudes += maximum(value, 0.0 - value)
            store(values, i, value)
        if not raw:
            norm = simd.reduce_sum(magnitudes)
            min_channel_norm = min(min_channel_norm, norm / scale)
            inverse_norm = 1 / max(norm, 1e-12)
            for i in range(0, stride, LANES):
                value = load(values, i)
                root = simd.sqrt(maximum(value, 0.0 - value) * inverse_norm)
                store(values, i, where(value < 0.0, 0.0 - root, root))
        for cell in range(cell_count):
            vector[channel, cell] = values[cell]
    return min_channel_norm
