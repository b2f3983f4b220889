"""The Numba kernel of `find_neighbors`, and the exhaustive searches that other kernels share."""

import numpy as np

from pointfold.ops.geometry.kernel import gather_transposed
from pointfold.runtime import simd
from pointfold.runtime.jit import jit_helper, jit_kernel
from pointfold.runtime.simd import LANES, Lanes, load, splat, store, where


@jit_kernel
def find_nearest(centers: np.ndarray, queries: np.ndarray, neighbors: np.ndarray) -> None:
    """Fill the (B, Q, J) `neighbors` with the indices of the (B, K, 3) `centers` nearest to the (B, Q, 3) `queries`."""
    for cloud_index in range(len(centers)):
        center_xyz = gather_transposed(centers[cloud_index], np.arange(centers.shape[1]))
        query_xyz = gather_transposed(queries[cloud_index], np.arange(queries.shape[1]))
        search_nearest_centers(center_xyz, centers.shape[1], query_xyz, neighbors[cloud_index])


@jit_helper
def search_nearest_point(
    xyz: np.ndarray, start: int, end: int, x: Lanes, y: Lanes, z: Lanes, min_distance: Lanes, nearest_index: Lanes
) -> tuple[Lanes, Lanes]:
    """Search `xyz[:, start:end]` for the queries (x, y, z). Return the squared `min_distance` and `nearest_index`."""
    candidate_index = splat(start)
    for i in range(np.uint64(start), np.uint64(end)):
        dx, dy, dz = x - xyz[0, i], y - xyz[1, i], z - xyz[2, i]
        distance = dx * dx + dy * dy + dz * dz
        min_distance, nearest_index = update_argmin((min_distance, nearest_index), distance, candidate_index)
        candidate_index += 1
    return min_distance, nearest_index


@jit_helper
def update_argmin(best: tuple[Lanes, Lanes], value: Lanes, index: Lanes) -> tuple[Lanes, Lanes]:
    """Return the smaller of the pairs `best` and (`value`, `index`) in each lane. A tie keeps `best`."""
    return simd.minimum(value, best[0]), where(value < best[0], index, best[1])


@jit_helper
def search_nearest_centers(centers: np.ndarray, center_count: int, queries: np.ndarray, neighbors: np.ndarray) -> None:
    """Fill the (Q, J) `neighbors` with each query's nearest of the first `center_count` centers, nearest first.

    `centers` and `queries` are (3, padded length).
    """
    stride = queries.shape[1]
    query_count, neighbor_count = neighbors.shape
    distances = np.empty((center_count, LANES), np.float32)
    nearest_indices = np.empty(LANES, np.int32)
    for offset in range(0, query_count, LANES):
        x, y, z = load(queries, offset), load(queries, stride + offset), load(queries, 2 * stride + offset)
        for i in range(center_count):
            dx, dy, dz = x - centers[0, i], y - centers[1, i], z - centers[2, i]
            store(distances, i * LANES, dx * dx + dy * dy + dz * dz)
        for rank in range(neighbor_count):
            best = splat(np.inf), splat(0)
            candidate_index = splat(0)
            for i in range(center_count):
                best = update_argmin(best, load(distances, i * LANES), candidate_index)
                candidate_index += 1
            store(nearest_indices, 0, best[1])
            for lane in range(min(LANES, query_count - offset)):
                neighbors[offset + lane, rank] = nearest_indices[lane]
                distances[nearest_indices[lane], lane] = np.inf
