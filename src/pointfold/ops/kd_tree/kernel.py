"""Numba kernels of a balanced k-d tree. Node i has the children 2 i and 2 i + 1, and the root is node 1."""

import numpy as np

from pointfold.runtime import simd
from pointfold.runtime.jit import jit_helper, jit_kernel

MAX_NEIGHBOR_COUNT = 32
_MAX_LEAF_SIZE = 20
_CAPACITY = 64  # candidates of one query


@jit_helper
def _partition_at(values: np.ndarray, order: np.ndarray, low: int, high: int, middle: int) -> None:
    """Reorder `order[low : high + 1]` so that `values[order]` is partitioned around index `middle` (quickselect)."""
    while low < high:
        pivot = values[order[middle]]
        left = low
        right = high
        while left <= right:
            while values[order[left]] < pivot:
                left += 1
            while values[order[right]] > pivot:
                right -= 1
            if left <= right:
                order[left], order[right] = order[right], order[left]
                left += 1
                right -= 1
        if right < middle:
            low = left
        if middle < left:
            high = right


@jit_kernel
def build_tree(coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the point order, each inner node's axis and split value, and the leaf offsets of (3, N) `coordinates`."""
    point_count = coordinates.shape[1]
    leaf_count = 1
    while leaf_count * _MAX_LEAF_SIZE < point_count:
        leaf_count *= 2
    order = np.empty(point_count, np.uint32)
    for index in range(point_count):
        order[index] = index
    axes = np.zeros(leaf_count, np.uint8)
    splits = np.zeros(leaf_count)
    level_size = 1
    for node in range(1, leaf_count):
        if node == 2 * level_size:
            level_size *= 2
        start = (node - level_size) * point_count // level_size
        stop = (node - level_size + 1) * point_count // level_size
        middle = (2 * (node - level_size) + 1) * point_count // (2 * level_size)
        max_extent = -1.0
        for axis in range(3):
            low = np.inf
            high = -np.inf
            for index in range(start, stop, 1 + (stop - start) // 16):
                low = min(low, coordinates[axis, order[index]])
                high = max(high, coordinates[axis, order[index]])
            if high - low > max_extent:
                max_extent = high - low
                axes[node] = axis
        _partition_at(coordinates[axes[node]], order, start, stop - 1, middle)
        splits[node] = coordinates[axes[node], order[middle]]
    offsets = np.empty(leaf_count + 1, np.uint64)
    for leaf in range(leaf_count + 1):
        offsets[leaf] = leaf * point_count // leaf_count
    return order, axes, splits, offsets


@jit_helper
def _keep_nearest(keys: np.ndarray, indices: np.ndarray, count: int, kept_count: int) -> None:
    """Move the `kept_count` least of the first `count` candidates to the front, in ascending order.

    A candidate's rank is the number of smaller keys. Counting has no branch to mispredict, unlike sorting.
    Past `_CAPACITY`, the arrays are scratch space: for the sorted candidates, and in `keys` then for the ranks.
    """
    for slot in range(np.uint64(count)):
        keys[slot] = (keys[slot] & ~np.int32(_CAPACITY - 1)) | np.int32(slot)  # The low bits break ties.
    for start in range(0, count, simd.LANES):
        block = simd.load(keys, start)
        ranks = simd.splat(np.int32(_CAPACITY))
        for other in range(np.uint64(count)):
            ranks = simd.where(block > keys[other], ranks + np.int32(1), ranks)
        simd.store(keys, 2 * _CAPACITY + start, ranks)
    for slot in range(np.uint64(count)):
        destination = np.uint32(keys[slot + np.uint64(2 * _CAPACITY)])
        keys[destination] = keys[slot]
        indices[destination] = indices[slot]
    for slot in range(np.uint64(min(count, kept_count))):
        keys[slot] = keys[slot + np.uint64(_CAPACITY)]
        indices[slot] = indices[slot + np.uint64(_CAPACITY)]


@jit_kernel
def query_tree(
    sorted_points: np.ndarray,
    order: np.ndarray,
    axes: np.ndarray,
    splits: np.ndarray,
    offsets: np.ndarray,
    queries: np.ndarray,
    query_order: np.ndarray,
    max_distances: np.ndarray,
    neighbors: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Fill (Q, k) `neighbors` and `distances` with the points nearest to `queries`, within their `max_distances`.

    Each search starts with the radius of the previous one in `query_order`, and is repeated if that is too small.
    """
    one = np.uint64(1)
    leaf_count = np.uint64(len(axes))
    neighbor_count = neighbors.shape[1]
    pending_nodes = np.empty(64, np.uint64)
    pending_bounds = np.empty(64)
    squared_distances = np.zeros(3 * _CAPACITY, np.float32)
    keys = squared_distances.view(np.int32)  # Non-negative floats sort as their bits do.
    indices = np.empty(2 * _CAPACITY, np.uint32)
    expected_bound = np.inf
    for query in query_order:
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        max_bound = max_distances[query] ** 2
        count = 0
        for attempt in range(3):
            bound = min(expected_bound * (1.5 + 3 * attempt), max_bound) if attempt < 2 else max_bound
            count = 0
            pending_nodes[0] = 1
            pending_bounds[0] = 0.0
            depth = one
            while depth:
                depth -= one
                if pending_bounds[depth] >= bound:
                    continue
                node = pending_nodes[depth]
                while node < leaf_count:
                    offset = queries[query, axes[node]] - splits[node]
                    node = node + node + np.uint64(offset > 0)
                    pending_nodes[depth] = node ^ one
                    pending_bounds[depth] = offset * offset
                    depth += np.uint64(offset * offset < bound)
                for index in range(offsets[node - leaf_count], offsets[node - leaf_count + one]):
                    squared_distance = (
                        (sorted_points[index, 0] - x) ** 2
                        + (sorted_points[index, 1] - y) ** 2
                        + (sorted_points[index, 2] - z) ** 2
                    )
                    squared_distances[np.uint64(count)] = squared_distance
                    indices[np.uint64(count)] = index
                    count += squared_distance < bound
                if count > _CAPACITY - _MAX_LEAF_SIZE - 1:
                    _keep_nearest(keys, indices, count, neighbor_count)
                    count = neighbor_count
                    bound = squared_distances[count - 1]
            if count >= neighbor_count or bound == max_bound:
                break
        _keep_nearest(keys, indices, count, neighbor_count)
        expected_bound = squared_distances[neighbor_count - 1] if count >= neighbor_count else max_bound
        for slot in range(np.uint64(neighbor_count)):
            neighbors[query, slot] = np.int32(order[indices[slot]]) if slot < count else -1
            distances[query, slot] = np.sqrt(squared_distances[slot]) if slot < count else np.inf
