"""Indexing that the reference implementations share."""

import torch
from torch import Tensor


def gather_rows(values: Tensor, row_indices: Tensor) -> Tensor:
    """Return the (B, M, J, C) rows of the (B, K, C) `values` at the (B, M, J) `row_indices`."""
    batch_indices = torch.arange(values.shape[0], device=values.device)[:, None, None]
    return values[batch_indices, row_indices.long()]


def split_points(points: Tensor, ptr: Tensor) -> tuple[Tensor, ...]:
    """Return the (T, 3) `points` as one (N, 3) view per cloud. Cloud b is `points[ptr[b] : ptr[b + 1]]`."""
    return points.split(ptr.diff().tolist())
