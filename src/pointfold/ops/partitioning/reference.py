"""The PyTorch reference implementation of k-means partitioning."""

import math

import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from pointfold.ops.neighbors.reference import compute_squared_distances

# Each index adds this fraction of the squared radius to a distance. It exceeds float64's rounding, so that the first
# candidate wins a tie, and is far below float32's.
_TIE_MARGIN = 2**-47


def partition_points(points: Tensor, partition_count: int, steps: int) -> tuple[Tensor, Tensor]:
    """Run `steps` k-means iterations on (..., N, 3) `points`, from a farthest-point initialization.

    Return each point's (..., N) partition index and the (..., K, 3) means, where K is `partition_count`.
    """
    clouds = points.detach().reshape(math.prod(points.shape[:-2]), -1, 3).double()
    assignments = _assign_to_farthest_points(clouds, partition_count).view(points.shape[:-1])
    centers = points[..., :1, :]  # The seed of any partition that remains after each distinct point has one.
    moments = torch.cat([points, torch.ones_like(points[..., :1])], -1).double()
    for step in range(steps + 1):
        if step:
            assignments = compute_squared_distances(points, centers).argmin(-1)
        sums = sum_by_partition(moments, assignments, partition_count)
        centers = torch.where(sums[..., 3:] > 0, (sums[..., :3] / sums[..., 3:].clamp(min=1)).float(), centers)
    return assignments, centers


def sum_by_partition(values: Tensor, assignments: Tensor, partition_count: int) -> Tensor:
    """Return the (..., partition_count, C) sums of the (..., N, C) `values` by their (..., N) `assignments`."""
    sums = values.new_zeros(*values.shape[:-2], partition_count, values.shape[-1])
    return sums.scatter_add(-2, assignments[..., None].expand_as(values), values)


def _assign_to_farthest_points(points: Tensor, seed_count: int) -> Tensor:
    """Return the (B, N) nearest of `seed_count` farthest-point samples for each of the (B, N, 3) float64 `points`.

    A squared distance is the product of (a, |a|², 1) and (-2 b, 1, |b|²), so that a seed adds only four operators to
    an ONNX graph.
    """
    cloud_count, point_count, _ = points.shape
    xyz = torch.stack(points.unbind(2), 1)  # ONNX Runtime is slow with an inner dimension of 3, and undoes a transpose.
    xyz = xyz - xyz.mean(2, keepdim=True)
    squared_norms = (xyz * xyz).sum(1, keepdim=True)
    ones = torch.ones_like(squared_norms)
    tie_margins = _TIE_MARGIN * squared_norms.amax(2, keepdim=True)
    point_penalties = tie_margins * torch.arange(point_count, device=points.device)
    seed_factors = torch.cat([xyz, squared_norms, ones], 1).mT.flatten(0, 1)
    point_factors = torch.cat([-2 * xyz, ones, squared_norms - point_penalties], 1)
    first_rows = point_count * torch.arange(cloud_count, device=points.device)[:, None]

    min_distances = squared_norms - point_penalties  # The first seed is the point that is farthest from the centroid.
    seeds = []
    for seed_index in range(seed_count):
        farthest_indices = min_distances.argmax(2)
        seeds.append(embedding(farthest_indices + first_rows if cloud_count > 1 else farthest_indices, seed_factors))
        distances = seeds[-1] @ point_factors
        min_distances = torch.minimum(min_distances, distances) if seed_index else distances
    seed_penalties = tie_margins * torch.arange(seed_count, device=points.device)[:, None]
    return (point_factors.mT @ (torch.cat(seeds, 1) + pad(seed_penalties, (3, 1))).mT).argmin(2)
