"""The PyTorch reference implementation of `compute_patches`."""

import torch
from torch import Tensor

from pointfold.ellipsoid.patch_kernel import (
    ANCHORS,
    COARSENING_FACTOR,
    CORRELATION_EPSILON,
    NEIGHBOR_COUNT,
    PIXELS,
    RADIUS_EPSILON,
)
from pointfold.ops.gather import split_points
from pointfold.ops.neighbors.reference import find_neighbors_reference, take_rows
from pointfold.ops.partitioning.reference import partition_points, sum_by_partition


def compute_patches_reference(
    points: Tensor, ptr: Tensor, partition_count: int, pixel_count: int
) -> tuple[Tensor, ...]:
    """Return the fields of `Patches` for clouds of any lengths. Cloud b is `points[ptr[b] : ptr[b + 1]]`."""
    results = []
    for cloud_index, cloud in enumerate(split_points(points, ptr)):
        *fields, assignments = compute_stacked_patches(cloud[None], partition_count, pixel_count)
        results.append((*fields, assignments + cloud_index * partition_count))
    return tuple(map(torch.cat, zip(*results, strict=True)))


def compute_stacked_patches(points: Tensor, partition_count: int, pixel_count: int) -> tuple[Tensor, ...]:
    """Return the fields of `Patches` for the (B, N, 3) `points`, in operators that ONNX has."""
    assignments, centers = partition_points(points, partition_count, steps=0)
    centered = points - take_rows(centers, assignments)
    moments = torch.cat([centered * centered, centered * centered.roll(-1, 2), torch.ones_like(centered[:, :, :1])], 2)
    sums = sum_by_partition(moments, assignments, partition_count)
    member_counts = sums[:, :, 6:]
    variances, covariances = (sums[:, :, :6] / member_counts.clamp(min=1)).chunk(2, 2)
    radii = variances.clamp(min=1e-30).sqrt()
    correlations = covariances / (radii * radii.roll(-1, 2) + CORRELATION_EPSILON)

    relative_counts = member_counts * partition_count / member_counts.sum(1, keepdim=True)
    maps = torch.cat([radii, (radii + RADIUS_EPSILON).log(), correlations, relative_counts.sqrt()], 2)
    if pixel_count:
        maps = torch.cat([_compute_pixels(centered, assignments, radii) * (member_counts > 0), maps], 2)
    cloud_offsets = partition_count * torch.arange(points.shape[0], device=points.device)[:, None]
    return maps, centers, *find_patch_neighbors(centers), (assignments + cloud_offsets).flatten()


def _compute_pixels(centered: Tensor, assignments: Tensor, radii: Tensor) -> Tensor:
    """Return the (B, K, 3 P) pixels of (B, N, 3) points that are `centered` on partitions with (B, K, 3) `radii`."""
    directions = centered.new_tensor(ANCHORS.T.tolist())  # (P, 3)
    point_radii = take_rows(radii, assignments).mT[:, None]  # (B, 1, 3, N)
    offsets = centered.mT[:, None] - directions[:, :, None] * point_radii  # (B, P, 3, N)
    nearest_indices = _find_partition_argmin((offsets * offsets).sum(2).detach(), assignments, radii.shape[1])
    nearest_points = take_rows(centered, nearest_indices.mT.flatten(1)).unflatten(1, (-1, PIXELS))
    return (nearest_points - directions * radii[:, :, None]).mT.flatten(2)


def _find_partition_argmin(values: Tensor, assignments: Tensor, partition_count: int) -> Tensor:
    """Return the (B, P, K) index of the first minimum of the (B, P, N) `values` in each partition."""
    partitions = assignments[:, None].expand_as(values)
    shape = *values.shape[:2], partition_count
    minima = values.new_full(shape, torch.inf).scatter_reduce(2, partitions, values, "amin")
    indices = torch.arange(values.shape[2], device=values.device)
    candidates = torch.where(values == minima.gather(2, partitions), indices, indices[-1])
    return indices[-1].expand(shape).scatter_reduce(2, partitions, candidates, "amin")


def find_patch_neighbors(centers: Tensor) -> tuple[Tensor, Tensor]:
    """Return `neighbors` and `coarse_neighbors` of `Patches` for the (B, K, 3) `centers`."""
    coarse_centers = centers[:, : centers.shape[1] // COARSENING_FACTOR]
    neighbors = find_neighbors_reference(centers, centers, NEIGHBOR_COUNT)
    return neighbors, find_neighbors_reference(coarse_centers, coarse_centers, NEIGHBOR_COUNT)
