"""Sorting a scene's points into blocks, the unit of tiling, storage and context. See `lattice` for the units."""

from typing import NamedTuple

import numpy as np

from pointfold.core.errors import PointfoldError
from pointfold.ops.blocks import kernel
from pointfold.ops.blocks.lattice import BLOCK_CELLS, MAX_HORIZONTAL_UNITS, MAX_VERTICAL_UNITS, NO_HEIGHT, VOXEL_UNITS


class Blocks(NamedTuple):
    """The M usable points of a scene, sorted into B blocks."""

    keys: np.ndarray  # (B, 2) int64: each block's x and y index, in lexicographic order
    offsets: np.ndarray  # (B + 1,) int64: block b holds the points from offsets[b] to offsets[b + 1]
    rows: np.ndarray  # (M,) int32: each point's row in the input
    coordinates: np.ndarray  # (M, 3) int32 lattice units: x and y from the block's corner, and z from 0


def sort_into_blocks(points: np.ndarray, voxel_size: float) -> Blocks:
    """Quantize (N, 3) `points` and group them by block. `voxel_size` is in the unit of `points`.

    Rows that are not finite, or are beyond the lattice's range, are left out. If that leaves none of several
    finite rows, this raises a PointfoldError.
    """
    points = np.ascontiguousarray(points, np.float64)
    scale = VOXEL_UNITS / voxel_size
    block_ids = np.empty(len(points), np.int32)
    table = np.zeros((4096, 3), np.int64)
    while not kernel.assign_blocks(points, scale, block_ids, table):
        table = np.zeros((8 * len(table), 3), np.int64)
    slots = np.flatnonzero(table[:, 2])
    if not len(slots) and np.isfinite(points).all(1).sum() > 1:
        raise PointfoldError(
            f"the coordinates are out of range for the voxel size {voxel_size:g}: heights must be within "
            f"±{MAX_VERTICAL_UNITS / scale:,.0f}, and x and y within ±{MAX_HORIZONTAL_UNITS / scale / 2:,.0f}. "
            "Check the up axis and the unit, and project geocentric coordinates."
        )
    slots = slots[np.lexsort((table[slots, 1], table[slots, 0]))]
    offsets = np.concatenate([[0], np.cumsum(table[slots, 2])])
    cursors = np.zeros(len(table), np.int64)
    cursors[slots] = offsets[:-1]
    rows = np.empty(offsets[-1], np.int32)
    coordinates = np.empty((offsets[-1], 3), np.int32)
    kernel.scatter_points(points, scale, block_ids, cursors, rows, coordinates)
    return Blocks(table[slots, :2], offsets, rows, coordinates)


def summarize_blocks(blocks: Blocks, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Summarize each block, given the (M, F) int16 `features` of its sorted points.

    Returns the (B, 8, 8) int32 lowest z of each raster cell, which is NO_HEIGHT where empty, and the (B, F, 3) int64
    count, sum and sum of squares of the feature values that are not MISSING.
    """
    block_count = len(blocks.keys)
    lowest = np.full((block_count, BLOCK_CELLS, BLOCK_CELLS), NO_HEIGHT, np.int32)
    moments = np.empty((block_count, features.shape[1], 3), np.int64)
    kernel.fill_block_summaries(blocks.offsets, blocks.coordinates, features, lowest, moments)
    return lowest, moments


def rescale_features(features: np.ndarray, offsets: np.ndarray, shifts: np.ndarray, gains: np.ndarray) -> None:
    """In place, replace (M, F) int16 `features` by (value - shift) * gain, rounded and limited to ±4096.

    `shifts` and `gains` are (B, F) float64, for the blocks that the (B + 1,) `offsets` delimit. A gain of 0 gives
    MISSING, and a shift of 0 with a gain of 1 leaves the values as they are.
    """
    kernel.rescale_block_features(offsets, shifts, gains, features)
