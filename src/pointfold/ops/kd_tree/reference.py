"""Brute-force reference for `find_nearest_neighbors`."""

import numpy as np

from pointfold.ops.kd_tree import Neighbors


def find_nearest_neighbors(
    points: np.ndarray, queries: np.ndarray, neighbor_count: int, max_distances: np.ndarray | float = np.inf
) -> Neighbors:
    """See `pointfold.ops.kd_tree.find_nearest_neighbors`."""
    distances = np.linalg.norm(queries[:, None] - points, axis=2)
    distances[distances >= np.reshape(max_distances, (-1, 1))] = np.inf
    distances = np.pad(distances, ((0, 0), (0, neighbor_count)), constant_values=np.inf)
    indices = np.argsort(distances, axis=1)[:, :neighbor_count]
    distances = np.take_along_axis(distances, indices, axis=1)
    return Neighbors(np.where(np.isfinite(distances), indices, -1), distances)
