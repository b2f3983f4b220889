"""Voxelization of integer coordinates, and the neighbors and children of each voxel."""

from typing import NamedTuple

import numpy as np

from pointfold.ops.voxelization import kernel


class VoxelGrid(NamedTuple):
    """The V occupied voxels of N rows, sorted by x, y and z."""

    order: np.ndarray  # (N,) uint32: the rows, sorted by voxel
    offsets: np.ndarray  # (V + 1,) uint32: voxel v holds order[offsets[v]:offsets[v + 1]]
    cells: np.ndarray  # (V, 3) int32: each voxel's x, y and z index
    column_starts: np.ndarray  # int32: the first voxel of each column, at (x + 1) * stride + y + 1
    stride: int


class Adjacency(NamedTuple):
    """For each of V target voxels, its edges from source voxels."""

    edges: np.ndarray  # (V, slots) int32: (source << DIRECTION_BITS) | direction. Slots past the count are undefined.
    counts: np.ndarray  # (V,) uint8, at least 1


def voxelize(coordinates: np.ndarray, bits: int) -> VoxelGrid:
    """Group N > 0 rows of (N, 3) int32 `coordinates` into voxels that are 2 ** `bits` units wide.

    x and y must not be negative. Memory grows with the number of columns in their bounding rectangle.
    """
    return VoxelGrid(*kernel.group_by_voxel(coordinates, bits))


def find_voxel_neighbors(grid: VoxelGrid) -> Adjacency:
    """Find the occupied voxels of each voxel's 3 × 3 × 3 neighborhood, itself included, in the order of direction."""
    from pointfold.runtime.row_chunks import run_row_chunks

    voxel_count = len(grid.cells)
    neighbors = Adjacency(np.empty((voxel_count, kernel.NEIGHBOR_SLOTS), np.int32), np.empty(voxel_count, np.uint8))
    arguments = grid.cells, grid.column_starts, grid.stride, *neighbors
    run_row_chunks(lambda start, stop: kernel.fill_neighbors(start, stop, *arguments), voxel_count)
    return neighbors


def coarsen_grid(grid: VoxelGrid) -> tuple[VoxelGrid, Adjacency, np.ndarray]:
    """Group the voxels of `grid` into voxels twice as wide.

    Returns the coarse grid, each coarse voxel's children with the octant 4 x + 2 y + z as their direction, and the
    (V,) int32 coarse voxel of each voxel of `grid`.
    """
    coarse = voxelize(grid.cells, 1)
    voxel_count = len(coarse.cells)
    children = Adjacency(np.empty((voxel_count, kernel.CHILD_SLOTS), np.int32), np.empty(voxel_count, np.uint8))
    parents = np.empty(len(grid.cells), np.int32)
    kernel.fill_children(grid.cells, coarse.order, coarse.offsets, *children, parents)
    return coarse, children, parents
