"""Both local representations of a voxel: the ellipsoids of its points and its neighborhood, and 3DmFV statistics."""

from functools import partial
from typing import NamedTuple

import numpy as np

from pointfold.ops.voxel_statistics import descriptor_kernel, summary_kernel
from pointfold.ops.voxelization import Adjacency, VoxelGrid


class VoxelSummary(NamedTuple):
    """What V voxels keep of their points."""

    moments: np.ndarray  # (V, 16) float32: the columns that `summary_kernel` names
    attributes: np.ndarray  # (V, S + 2 F) float32: S terrain heights, then each feature's mean and share of points


def summarize_voxels(
    grid: VoxelGrid, coordinates: np.ndarray, features: np.ndarray, terrain: np.ndarray
) -> VoxelSummary:
    """Summarize the points of the finest `grid`.

    `coordinates` are (N, 3) int32 lattice units, and `features` are (N, F) int16. A MISSING feature counts as 0 in the
    mean. `terrain` is the (V, S) int32 z of S reference surfaces at each voxel.
    """
    from pointfold.runtime.row_chunks import run_row_chunks

    summary = _allocate_summary(len(grid.cells), terrain.shape[1] + 2 * features.shape[1])
    arguments = coordinates, features, grid.order, grid.offsets, grid.cells, terrain, *summary
    run_row_chunks(lambda start, stop: summary_kernel.summarize_points(start, stop, *arguments), len(grid.cells))
    return summary


def merge_summaries(children: Adjacency, child_summary: VoxelSummary) -> VoxelSummary:
    """Summarize coarse voxels from the summaries of their `children`, each weighted by its point count."""
    from pointfold.runtime.row_chunks import run_row_chunks

    summary = _allocate_summary(len(children.counts), child_summary.attributes.shape[1])
    arguments = *children, *child_summary, *summary
    run_row_chunks(lambda start, stop: summary_kernel.merge_children(start, stop, *arguments), len(children.counts))
    return summary


def describe_voxels(grid: VoxelGrid, neighbors: Adjacency, summary: VoxelSummary, start: int, stop: int) -> np.ndarray:
    """Return the (stop - start, GEOMETRY_WIDTH + attributes) float32 descriptors of a range of voxels.

    `descriptor_kernel` names the columns. A descriptor depends only on the 3 × 3 columns of voxels around it.
    """
    output = np.empty((stop - start, descriptor_kernel.GEOMETRY_WIDTH + summary.attributes.shape[1]), np.float32)
    layout = grid.cells, grid.column_starts, grid.stride
    descriptor_kernel.describe_voxel_range(start, stop, *layout, *neighbors, *summary, output)
    return output


def compute_point_inputs(
    coordinates: np.ndarray, features: np.ndarray, rows: np.ndarray, voxels: np.ndarray, frames: np.ndarray
) -> np.ndarray:
    """Return (P, 4 + F) float32: each point's offset from its voxel's centroid, plane height, and features.

    The (P,) uint32 `rows` index `coordinates` and `features`. The (P,) int32 `voxels` index `frames`, which holds at
    least the first FRAME_WIDTH columns of the voxels' descriptors.
    """
    return descriptor_kernel.describe_point_rows(coordinates, features, rows, voxels, frames)


def _allocate_summary(voxel_count: int, attribute_count: int) -> VoxelSummary:
    allocate = partial(np.empty, dtype=np.float32)
    return VoxelSummary(allocate((voxel_count, summary_kernel.SUMMARY_WIDTH)), allocate((voxel_count, attribute_count)))
