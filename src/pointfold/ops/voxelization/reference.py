"""Voxelization and neighbors in plain NumPy: the kernels' test oracle."""

import numpy as np

from pointfold.ops.voxelization.kernel import DIRECTION_BITS


def voxelize_reference(coordinates: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `order`, `offsets` and `cells` of `voxelize`."""
    cells, voxels, counts = np.unique(coordinates >> bits, axis=0, return_inverse=True, return_counts=True)
    return np.argsort(voxels, kind="stable"), np.r_[0, np.cumsum(counts)], cells


def find_voxel_neighbors_reference(cells: np.ndarray) -> list[np.ndarray]:
    """Return the edges of each of the sorted (V, 3) `cells`, as `find_voxel_neighbors` lists them."""
    edges = []
    for cell in cells:
        sources = np.flatnonzero((np.abs(cells - cell) <= 1).all(1))
        edges.append((sources << DIRECTION_BITS) + (cells[sources] - cell + 1) @ [9, 3, 1])
    return edges
