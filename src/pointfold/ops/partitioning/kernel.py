"""k-means from a farthest-point initialization, as a helper for Numba kernels.

Points are (3, padded N) arrays. A tie goes to the first candidate, so callers order the points by their coordinates.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pointfold.ops.geometry.kernel import pad_to_lanes
from pointfold.ops.neighbors.kernel import search_nearest_point
from pointfold.runtime import simd
from pointfold.runtime.jit import jit_helper
from pointfold.runtime.simd import LANES, load, splat, store, where

_MAX_INT32 = 2**31 - 1


@jit_helper
def partition_points(
    xyz: np.ndarray, point_count: int, partition_count: int, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Run `steps` k-means iterations on the first `point_count` columns of `xyz`.

    Return each point's partition index, and the (3, padded partition_count) means in the order of their seeds.
    """
    assignments = np.zeros(xyz.shape[1], np.int32)
    centers = np.zeros((3, pad_to_lanes(partition_count)), np.float32)
    # The first seed is the point that is farthest from the centroid.
    _update_centers(_sum_partitions(xyz, point_count, assignments, partition_count)[:1], centers)
    min_distances = np.full(xyz.shape[1], np.inf, np.float32)
    farthest_index = _update_min_distances(xyz, centers, np.int64(0), min_distances, assignments)
    min_distances[:] = np.inf
    for partition_index in range(partition_count):
        for axis in range(3):
            centers[axis, partition_index] = xyz[axis, farthest_index]
        farthest_index = _update_min_distances(xyz, centers, partition_index, min_distances, assignments)
    sums = _sum_partitions(xyz, point_count, assignments, partition_count)
    _update_centers(sums, centers)
    for _ in range(steps):
        _update_assignments(xyz, point_count, centers, assignments, sums)
        _update_centers(sums, centers)
    return assignments[:point_count], centers


@jit_helper
def _update_min_distances(
    xyz: np.ndarray, centers: np.ndarray, partition_index: int, min_distances: np.ndarray, assignments: np.ndarray
) -> int:
    """Assign to `partition_index` the points that are nearer to its center than their squared `min_distances`.

    Return the index of the point with the largest remaining distance.
    """
    stride = xyz.shape[1]
    x, y, z = centers[0, partition_index], centers[1, partition_index], centers[2, partition_index]
    max_distance = splat(-1.0)
    max_offset = splat(0)
    for i in range(0, stride, LANES):
        dx, dy, dz = load(xyz, i) - x, load(xyz, stride + i) - y, load(xyz, 2 * stride + i) - z
        distance = dx * dx + dy * dy + dz * dz
        min_distance = load(min_distances, i)
        store(assignments, i, where(distance < min_distance, partition_index, load(assignments, i)))
        min_distance = simd.minimum(distance, min_distance)
        store(min_distances, i, min_distance)
        max_offset = where(min_distance > max_distance, i, max_offset)
        max_distance = simd.maximum(min_distance, max_distance)
    is_farthest = max_distance == simd.reduce_max(max_distance)
    return simd.reduce_min(where(is_farthest, max_offset + simd.lane_indices(), _MAX_INT32))


@jit_helper
def _update_assignments(
    xyz: np.ndarray, point_count: int, centers: np.ndarray, assignments: np.ndarray, sums: np.ndarray
) -> None:
    """Assign each point to its nearest center. Few points change partition, so `sums` is updated for those alone."""
    stride = xyz.shape[1]
    previous_assignments = assignments.copy()
    changed_masks = np.empty(stride // LANES, np.uint16)
    for i in range(0, stride, LANES):
        x, y, z = load(xyz, i), load(xyz, stride + i), load(xyz, 2 * stride + i)
        nearest = search_nearest_point(centers, np.int64(0), len(sums), x, y, z, splat(np.inf), splat(0))[1]
        store(assignments, i, nearest)
        unchanged_bits = simd.mask_to_bits(nearest == load(previous_assignments, i))
        changed_masks[i // LANES] = ~unchanged_bits & simd.mask_to_bits(simd.lane_indices() < point_count - i)
    for block in range(len(changed_masks)):
        changed_bits = np.int64(changed_masks[block])
        while changed_bits:
            point_index = block * LANES + trailing_zeros(changed_bits)
            changed_bits &= changed_bits - 1
            _add_point(xyz, point_index, -1.0, sums, previous_assignments[point_index])
            _add_point(xyz, point_index, 1.0, sums, assignments[point_index])


@jit_helper
def _sum_partitions(xyz: np.ndarray, point_count: int, assignments: np.ndarray, partition_count: int) -> np.ndarray:
    """Return (partition_count, 4) float64: each partition's sums of x, y and z, and its point count."""
    sums = np.zeros((partition_count, 4))
    for i in range(point_count):
        _add_point(xyz, i, 1.0, sums, assignments[i])
    return sums


@jit_helper
def _add_point(xyz: np.ndarray, point_index: int, weight: float, sums: np.ndarray, partition_index: int) -> None:
    # An unsigned index skips Numba's check for negative indices.
    for axis in range(3):
        sums[np.uint32(partition_index), axis] += weight * xyz[axis, np.uint64(point_index)]
    sums[np.uint32(partition_index), 3] += weight


@jit_helper
def _update_centers(sums: np.ndarray, centers: np.ndarray) -> None:
    for partition_index in range(len(sums)):
        if sums[partition_index, 3] > 0:  # An empty partition keeps its center.
            for axis in range(3):
                centers[axis, partition_index] = sums[partition_index, axis] / sums[partition_index, 3]
