"""Nearest neighbors in one cloud of any size, on NumPy arrays."""

from typing import NamedTuple

import numpy as np

from pointfold.ops.kd_tree import kernel


class Neighbors(NamedTuple):
    """The k nearest points of Q queries, nearest first."""

    indices: np.ndarray  # (Q, k) int32; -1 where there are fewer than k
    distances: np.ndarray  # (Q, k) float32; infinite where there are fewer than k


def find_nearest_neighbors(
    points: np.ndarray, queries: np.ndarray, neighbor_count: int, max_distances: np.ndarray | float = np.inf
) -> Neighbors:
    """Find the `neighbor_count` of (N, 3) `points` nearest to each of (Q, 3) `queries`. All must be finite.

    Only points nearer than `max_distances`, a number or a (Q,) array, are neighbors. Distances are compared
    to five significant digits.
    """
    if not 0 < neighbor_count <= kernel.MAX_NEIGHBOR_COUNT:
        raise ValueError(f"neighbor_count must be from 1 to {kernel.MAX_NEIGHBOR_COUNT}, not {neighbor_count}")
    order, axes, splits, offsets = kernel.build_tree(np.ascontiguousarray(points.T))
    shape = len(queries), neighbor_count
    neighbors = Neighbors(np.empty(shape, np.int32), np.empty(shape, np.float32))
    max_distances = np.full(len(queries), max_distances, np.float64)
    sorted_points = points.take(order, axis=0)
    query_order = order if queries is points else np.arange(len(queries), dtype=np.uint32)
    queries = np.ascontiguousarray(queries)
    kernel.query_tree(sorted_points, order, axes, splits, offsets, queries, query_order, max_distances, *neighbors)
    return neighbors
