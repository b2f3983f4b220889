"""The entry point of the nearest-neighbor search."""

from torch import Tensor

from pointfold.ops.neighbors.reference import find_neighbors_reference
from pointfold.ops.neighbors.registration import find_neighbors_operator


def find_neighbors(centers: Tensor, queries: Tensor, neighbor_count: int) -> Tensor:
    """Return the (B, Q, neighbor_count) int32 indices of the (B, K, 3) `centers` nearest to the (B, Q, 3) `queries`.

    The nearest center is first, and a tie goes to the lower index.
    """
    if centers.ndim != 3 or queries.ndim != 3 or centers.shape[0] != queries.shape[0] or centers.shape[1] == 0:
        shapes = f"{tuple(centers.shape)} and {tuple(queries.shape)}"
        raise ValueError(f"centers and queries must have shapes (B, K, 3) and (B, Q, 3) with K > 0, not {shapes}")
    if queries.is_cpu:
        return find_neighbors_operator(centers, queries, neighbor_count)
    return find_neighbors_reference(centers, queries, neighbor_count)
