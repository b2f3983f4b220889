"""Blocks of points with their context applied: what the store keeps, and what a tile is made of."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pointfold.ops.blocks import Blocks, rescale_features
from pointfold.ops.blocks.lattice import BLOCK_UNITS, BLOCK_VOXELS, CELL_BITS, VOXEL_BITS
from pointfold.ops.voxelization import voxelize
from pointfold.transforms.scenes.context import ContextRaster
from pointfold.transforms.scenes.pyramid import VoxelLevel, build_pyramid

MAX_TILE_BLOCKS = 48  # Along x or y. It bounds the dense tables of a tile, however sparse its points are.


class Tile(NamedTuple):
    """B blocks that hold M points. See `Blocks` and `BlockContext` for the fields."""

    keys: np.ndarray
    offsets: np.ndarray
    coordinates: np.ndarray
    features: np.ndarray  # (M, F) int16, rescaled by the context
    terrain: np.ndarray


def gather_blocks(offsets: np.ndarray, indices: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
    """Copy the points of the blocks `indices` out of each of `arrays`. Returns their new offsets, then the copies."""
    starts, stops = offsets[indices], offsets[indices + 1]
    is_break = starts[1:] != stops[:-1]
    runs = [slice(*run) for run in zip(starts[np.r_[True, is_break]], stops[np.r_[is_break, True]], strict=True)]
    return [np.r_[0, np.cumsum(stops - starts)], *(np.concatenate([array[run] for run in runs]) for array in arrays)]


def build_tile(blocks: Blocks, features: np.ndarray, indices: np.ndarray, raster: ContextRaster) -> Tile:
    """Copy the blocks `indices` and their sorted `features`, and apply the context that `raster` gives them."""
    offsets, coordinates, features = gather_blocks(blocks.offsets, indices, blocks.coordinates, features)
    context = raster.compute_context(blocks.keys[indices])
    rescale_features(features, offsets, context.shifts, context.gains)
    return Tile(blocks.keys[indices], offsets, coordinates, features, context.terrain)


def split_into_tiles(keys: np.ndarray, point_counts: np.ndarray, max_points: int) -> Iterator[np.ndarray]:
    """Yield the indices of compact groups of the blocks `keys`, by bisection.

    A group is one block, or has at most `max_points` points. It spans at most MAX_TILE_BLOCKS blocks.
    """
    pending = [np.arange(len(keys))] if len(keys) else []
    while pending:
        indices = pending.pop()
        extents = np.ptp(keys[indices], axis=0)
        point_count = point_counts[indices].sum()
        if len(indices) == 1 or (point_count <= max_points and extents.max() < MAX_TILE_BLOCKS):
            yield indices
            continue
        positions = keys[indices, extents.argmax()]
        is_low = positions <= positions.min() + (extents.max() - 1) // 2
        pending += [indices[~is_low], indices[is_low]]


def find_halo(keys: np.ndarray, core_keys: np.ndarray, radius: int) -> np.ndarray:
    """Return the indices of the sorted `keys` that are within `radius` blocks of `core_keys`, those included."""
    from scipy.ndimage import maximum_filter

    low, high = core_keys.min(0) - radius, core_keys.max(0) + radius
    first, stop = np.searchsorted(keys[:, 0], [low[0], high[0] + 1])
    indices = first + np.flatnonzero((keys[first:stop, 1] >= low[1]) & (keys[first:stop, 1] <= high[1]))
    is_core = np.zeros(high - low + 1, bool)
    is_core[*(core_keys - low).T] = True
    return indices[maximum_filter(is_core, 2 * radius + 1, mode="constant")[*(keys[indices] - low).T]]


def encode_tile(tile: Tile, level_count: int) -> tuple[list[VoxelLevel], np.ndarray]:
    """Return the voxel pyramid of `tile`, and the (V,) block of each of its finest voxels.

    This moves `tile.coordinates`, in place, from each block's corner to the tile's.
    """
    corners = tile.keys - tile.keys.min(0)
    for start, stop, (x, y) in zip(tile.offsets[:-1], tile.offsets[1:], corners * BLOCK_UNITS, strict=True):
        tile.coordinates[start:stop, 0] += np.int32(x)
        tile.coordinates[start:stop, 1] += np.int32(y)
    grid = voxelize(tile.coordinates, VOXEL_BITS)
    block_table = np.zeros(corners.max(0) + 1, np.int32)
    block_table[*corners.T] = np.arange(len(corners))
    x, y = grid.cells[:, 0], grid.cells[:, 1]
    voxel_blocks = block_table[x // BLOCK_VOXELS, y // BLOCK_VOXELS]
    shift = CELL_BITS - VOXEL_BITS
    _, cell_count, _, surface_count = tile.terrain.shape
    cells = (voxel_blocks * cell_count + (x >> shift & cell_count - 1)) * cell_count + (y >> shift & cell_count - 1)
    terrain = tile.terrain.reshape(-1, surface_count).take(cells, 0)
    return build_pyramid(grid, tile.coordinates, tile.features, terrain, level_count), voxel_blocks
