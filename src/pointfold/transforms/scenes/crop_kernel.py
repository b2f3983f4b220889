"""The Numba kernel that cuts an augmented training crop out of stored blocks."""

import numpy as np

from pointfold.ops.blocks.lattice import BLOCK_CELLS, CELL_BITS, MISSING
from pointfold.runtime.jit import jit_kernel


@jit_kernel
def select_crop_points(
    coordinates: np.ndarray,
    offsets: np.ndarray,
    blocks: np.ndarray,
    corners: np.ndarray,
    matrix: np.ndarray,
    translation: np.ndarray,
    radius: float,
    keep_probability: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Transform the points of `blocks`, thin them at random, and keep those within `radius` of the crop's axis.

    `corners` is (B, 2): each block's corner, from the crop's center. A point goes to `matrix` @ point + `translation`,
    where `matrix` is 3 × 3 and mixes z with neither x nor y. Returns the (M, 3) int32 coordinates, each point's row in
    `coordinates`, and its raster cell, counted over all blocks.
    """
    capacity = 0
    for block in blocks:
        capacity += offsets[block + 1] - offsets[block]
    output = np.empty((capacity, 3), np.int32)
    rows = np.empty(capacity, np.int64)
    cells = np.empty(capacity, np.int64)
    state = np.uint64(seed)
    threshold = np.uint64(keep_probability * 2.0**32)
    count = np.uint64(0)
    for index, block in enumerate(blocks):
        for row in range(np.uint64(offsets[block]), np.uint64(offsets[block + 1])):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)  # Knuth's MMIX generator.
            source_x = coordinates[row, 0] + corners[index, 0]
            source_y = coordinates[row, 1] + corners[index, 1]
            x = matrix[0, 0] * source_x + matrix[0, 1] * source_y
            y = matrix[1, 0] * source_x + matrix[1, 1] * source_y
            output[count, 0] = x + translation[0]
            output[count, 1] = y + translation[1]
            output[count, 2] = np.floor(matrix[2, 2] * coordinates[row, 2] + translation[2])
            rows[count] = row
            cell_x = block * BLOCK_CELLS + (coordinates[row, 0] >> CELL_BITS)
            cells[count] = cell_x * BLOCK_CELLS + (coordinates[row, 1] >> CELL_BITS)
            count += np.uint64((x * x + y * y < radius * radius) & (state >> np.uint64(32) < threshold))
    return output[:count], rows[:count], cells[:count]


@jit_kernel
def gather_features(
    features: np.ndarray, rows: np.ndarray, channels: np.ndarray, gains: np.ndarray, shifts: np.ndarray
) -> np.ndarray:
    """Return `channels` of `rows` of the int16 `features`, as value * gain + shift. A gain of 0 gives MISSING."""
    output = np.empty((len(rows), len(channels)), np.int16)
    for index in range(len(rows)):
        for column in range(len(channels)):
            value = features[np.uint64(rows[index]), np.uint64(channels[column])]
            is_missing = (value == MISSING) | (gains[column] == 0)
            output[index, column] = MISSING if is_missing else np.int16(value * gains[column] + shifts[column])
    return output
