"""The PyTorch reference implementation of `find_neighbors`. Leading dimensions are clouds of equal length."""

import torch
from torch import Tensor


def compute_squared_distances(first: Tensor, second: Tensor) -> Tensor:
    """Return the (..., M, N) squared distances between the points `first`, (..., M, 3), and `second`, (..., N, 3).

    It subtracts the coordinates, because a matrix multiplication would lose precision to cancellation. Each axis is
    computed apart, because an inner dimension of 3 is slow.
    """
    x, y, z = (first[..., :, None, axis] - second[..., None, :, axis] for axis in range(3))
    return x * x + y * y + z * z


def take_rows(values: Tensor, row_indices: Tensor) -> Tensor:
    """Return the (..., M, C) rows of the (..., N, C) `values` at the (..., M) int64 `row_indices`."""
    return values.gather(-2, row_indices.unsqueeze(-1).expand(*row_indices.shape, values.shape[-1]))


def find_neighbors_reference(centers: Tensor, queries: Tensor, neighbor_count: int) -> Tensor:
    """Return the result of `find_neighbors`. It repeats `argmin`, because `topk` does not define the order of ties."""
    distances = compute_squared_distances(queries, centers)
    neighbors = []
    for _ in range(neighbor_count):
        neighbors.append(distances.argmin(-1, keepdim=True))
        distances = distances.scatter(-1, neighbors[-1], torch.inf)
    return torch.cat(neighbors, -1).int()
