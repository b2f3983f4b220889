"""The block operations in plain NumPy: the kernels' test oracle."""

import numpy as np

from pointfold.ops.blocks import Blocks, lattice


def sort_into_blocks_reference(points: np.ndarray, voxel_size: float) -> Blocks:
    """See `sort_into_blocks`."""
    units = points * (lattice.VOXEL_UNITS / voxel_size)
    is_near = np.abs(units[:, :2]).sum(1) < lattice.MAX_HORIZONTAL_UNITS
    rows = np.flatnonzero(is_near & (np.abs(units[:, 2]) < lattice.MAX_VERTICAL_UNITS))
    coordinates = np.floor(units[rows] + lattice.LATTICE_PHASE).astype(np.int64)
    point_keys = coordinates[:, :2] // lattice.BLOCK_UNITS
    coordinates[:, :2] %= lattice.BLOCK_UNITS
    keys, counts = np.unique(point_keys, axis=0, return_counts=True)
    order = np.lexsort(point_keys.T[::-1])
    return Blocks(keys, np.r_[0, np.cumsum(counts)], rows[order].astype(np.int32), coordinates[order].astype(np.int32))


def summarize_blocks_reference(blocks: Blocks, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """See `summarize_blocks`."""
    point_blocks = np.repeat(np.arange(len(blocks.keys)), np.diff(blocks.offsets))
    x, y, z = blocks.coordinates.T
    lowest = np.full((len(blocks.keys), lattice.BLOCK_CELLS, lattice.BLOCK_CELLS), lattice.NO_HEIGHT, np.int32)
    np.minimum.at(lowest, (point_blocks, x >> lattice.CELL_BITS, y >> lattice.CELL_BITS), z)
    powers = features.astype(np.int64)[:, :, None] ** np.arange(3) * (features != lattice.MISSING)[:, :, None]
    moments = np.zeros((len(blocks.keys), features.shape[1], 3), np.int64)
    np.add.at(moments, point_blocks, powers)
    return lowest, moments
