"""The PyTorch reference implementation of `max_pool_neighbors`."""

from torch import Tensor

from pointfold.ops.gather import gather_rows


def max_pool_neighbors_reference(values: Tensor, neighbors: Tensor, relative: bool) -> Tensor:
    """Return the result of `max_pool_neighbors`, on any device."""
    pooled = gather_rows(values, neighbors).amax(2)
    return pooled - values[:, : neighbors.shape[1]] if relative else pooled
