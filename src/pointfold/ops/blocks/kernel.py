"""Numba kernels that sort points into blocks and summarize each block."""

import numpy as np

from pointfold.ops.blocks.lattice import (
    BLOCK_BITS,
    BLOCK_UNITS,
    CELL_BITS,
    LATTICE_PHASE,
    MAX_HORIZONTAL_UNITS,
    MAX_VERTICAL_UNITS,
    MISSING,
)
from pointfold.runtime.jit import jit_helper, jit_kernel


@jit_helper
def _quantize(value: float, scale: float) -> int:
    return np.int64(np.floor(value * scale + LATTICE_PHASE))


@jit_kernel
def assign_blocks(points: np.ndarray, scale: float, block_ids: np.ndarray, table: np.ndarray) -> bool:
    """Find each point's block in an open-addressing hash table.

    `points` is (N, 3) float64, and `scale` is lattice units per unit of `points`. `table` is (capacity, 3) int64 zeros,
    with a capacity that is a power of two, and receives each block's x, y and point count. `block_ids` is (N,) and
    receives the table row, or -1 for a point that is not finite or is out of range.
    Returns False if the table became half full, in which case the outputs are incomplete.
    """
    mask = len(table) - 1
    block_count = 0
    for row in range(len(points)):
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        if not ((abs(x) + abs(y)) * scale < MAX_HORIZONTAL_UNITS and abs(z) * scale < MAX_VERTICAL_UNITS):
            block_ids[row] = -1
            continue
        block_x = _quantize(x, scale) >> BLOCK_BITS
        block_y = _quantize(y, scale) >> BLOCK_BITS
        slot = ((block_x * 0x9E3779B1 + block_y * 0x85EBCA6B) >> 12) & mask
        while table[slot, 2] and (table[slot, 0] != block_x or table[slot, 1] != block_y):
            slot = (slot + 1) & mask
        if table[slot, 2] == 0:
            block_count += 1
            if 2 * block_count > mask:
                return False
            table[slot, 0] = block_x
            table[slot, 1] = block_y
        table[slot, 2] += 1
        block_ids[row] = slot
    return True


@jit_kernel
def scatter_points(
    points: np.ndarray,
    scale: float,
    block_ids: np.ndarray,
    cursors: np.ndarray,
    rows: np.ndarray,
    coordinates: np.ndarray,
) -> None:
    """Write each point's row and lattice coordinates at its block's entry in `cursors`, and advance that entry."""
    for row in range(len(points)):
        if block_ids[row] >= 0:
            index = cursors[block_ids[row]]
            cursors[block_ids[row]] = index + 1
            rows[index] = row
            coordinates[index, 0] = _quantize(points[row, 0], scale) & (BLOCK_UNITS - 1)
            coordinates[index, 1] = _quantize(points[row, 1], scale) & (BLOCK_UNITS - 1)
            coordinates[index, 2] = _quantize(points[row, 2], scale)


@jit_kernel
def fill_block_summaries(
    offsets: np.ndarray,
    coordinates: np.ndarray,
    features: np.ndarray,
    lowest: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Lower `lowest` to each cell's lowest z, and fill `moments`."""
    for block in range(len(offsets) - 1):
        first, last = np.uint64(offsets[block]), np.uint64(offsets[block + 1])
        for index in range(first, last):
            x = np.uint64(coordinates[index, 0] >> CELL_BITS)
            y = np.uint64(coordinates[index, 1] >> CELL_BITS)
            lowest[block, x, y] = min(lowest[block, x, y], coordinates[index, 2])
        for channel in range(features.shape[1]):
            count = total = squares = 0
            for index in range(first, last):
                value = np.int64(features[index, channel])
                if value != MISSING:
                    count += 1
                    total += value
                    squares += value * value
            moments[block, channel, 0] = count
            moments[block, channel, 1] = total
            moments[block, channel, 2] = squares


@jit_kernel
def rescale_block_features(offsets: np.ndarray, shifts: np.ndarray, gains: np.ndarray, features: np.ndarray) -> None:
    """Replace each value by (value - shift) * gain, or by MISSING where gain is 0."""
    for block in range(len(offsets) - 1):
        for channel in range(features.shape[1]):
            shift, gain = shifts[block, channel], gains[block, channel]
            if shift == 0 and gain == 1:
                continue
            for index in range(np.uint64(offsets[block]), np.uint64(offsets[block + 1])):
                value = features[index, channel]
                rescaled = np.int16(min(max(np.rint((value - shift) * gain), -4096.0), 4096.0))
                features[index, channel] = MISSING if value == MISSING or gain == 0 else rescaled
