"""The voxel pyramid of a tile or a training batch: grids that double in voxel width, with their summaries."""

from typing import NamedTuple

import numpy as np

from pointfold.ops.voxel_statistics import VoxelSummary, describe_voxels, merge_summaries, summarize_voxels
from pointfold.ops.voxel_statistics.descriptor_kernel import GEOMETRY_WIDTH
from pointfold.ops.voxelization import Adjacency, VoxelGrid, coarsen_grid, find_voxel_neighbors
from pointfold.transforms.scenes.context import SURFACE_COUNT

FIXED_WIDTH = GEOMETRY_WIDTH + SURFACE_COUNT  # A descriptor's columns before those of the point features.


class VoxelLevel(NamedTuple):
    """One level of the pyramid, with V voxels."""

    grid: VoxelGrid
    neighbors: Adjacency
    summary: VoxelSummary
    children: Adjacency | None  # Each voxel's voxels in the finer level. None in the finest level.
    child_parents: np.ndarray | None  # int32: for each voxel of the finer level, its voxel in this level.

    def describe(self, start: int, stop: int) -> np.ndarray:
        """Return the float32 descriptors of voxels `start` to `stop`."""
        return describe_voxels(self.grid, self.neighbors, self.summary, start, stop)


def build_pyramid(
    grid: VoxelGrid, coordinates: np.ndarray, features: np.ndarray, terrain: np.ndarray, level_count: int
) -> list[VoxelLevel]:
    """Build `level_count` levels, finest first, on the finest `grid`. See `summarize_voxels` for the arrays."""
    summary = summarize_voxels(grid, coordinates, features, terrain)
    levels = [VoxelLevel(grid, find_voxel_neighbors(grid), summary, None, None)]
    for _ in range(level_count - 1):
        grid, children, child_parents = coarsen_grid(grid)
        summary = merge_summaries(children, summary)
        levels.append(VoxelLevel(grid, find_voxel_neighbors(grid), summary, children, child_parents))
    return levels
