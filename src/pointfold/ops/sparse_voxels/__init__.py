"""Sampling and voxelization of unbounded clouds, in linear time and independently of the order of the rows."""

from typing import NamedTuple

import numpy as np

from pointfold.ops.sparse_voxels import kernel
from pointfold.ops.sparse_voxels.kernel import find_finite_rows, find_lowest_rows

__all__ = ["SparseVoxels", "find_finite_rows", "find_lowest_rows", "sample_points", "voxelize_points"]


class SparseVoxels(NamedTuple):
    """The V occupied voxels of M points, sorted by level, x, y and z."""

    indices: np.ndarray  # (M,) int32: each point's voxel
    centroids: np.ndarray  # (V, 3) float64, in the voxel lattice's coordinates
    widths: np.ndarray  # (V,) float64, likewise: 1 at level 0
    counts: np.ndarray  # (V,) int32: points per voxel


def sample_points(points: np.ndarray, rows: np.ndarray, fraction: float) -> np.ndarray:
    """Return about `fraction` of the distinct `points[rows]`, chosen and sorted by a hash of their coordinates."""
    threshold = np.uint64(min(int(fraction * 2**64), 2**64 - 1))
    selected, hashes = kernel.select_by_hash(points.view(np.uint64), rows, threshold)
    return points[selected[np.unique(hashes, return_index=True)[1]]]


def voxelize_points(
    points: np.ndarray, rows: np.ndarray, origin: np.ndarray, transform: np.ndarray, reference_range: float = 0.0
) -> SparseVoxels:
    """Group points into voxels.

    Args:
        points: (N, 3) float64 coordinates.
        rows: (M,) int32 indices of the finite points to group.
        origin: (3,) origin of the lattice.
        transform: (3, 3) matrix from offsets to lattice coordinates. A row of zeros makes columns of the voxels.
        reference_range: If positive, voxels have width 1 at this distance from `origin`, and grow in proportion
            to the distance, in steps of sqrt(2).
    """
    inverse_range = 1 / reference_range if reference_range else 0.0
    indices, keys, sums = kernel.accumulate_voxels(points, rows, origin, np.ascontiguousarray(transform), inverse_range)
    order = np.argsort(keys)
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    return SparseVoxels(ranks[indices], *kernel.decode_voxels(keys, sums, order))
