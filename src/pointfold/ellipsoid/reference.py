"""The PyTorch reference implementation of the ellipsoid maps: the paper's Algorithm 1, with gradients."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pointfold.ellipsoid.frames import encode_vectors, expand_channels
from pointfold.ellipsoid.layout import KMEANS_STEPS, compute_anchor_directions
from pointfold.ops.gather import split_points
from pointfold.ops.geometry.kernel import hash_cell
from pointfold.ops.geometry.reference import compute_principal_axes, orient_by_largest_component
from pointfold.ops.neighbors.reference import compute_squared_distances
from pointfold.ops.partitioning.reference import partition_points


def compute_maps_reference(
    points: Tensor, ptr: Tensor, counts: Sequence[int], resolution: int, spherical: bool, channels: int, frame: str
) -> tuple[Tensor, Tensor, Tensor]:
    """Return maps (B, E, channels, P), index (B, E, P) and ellipsoids (B, E, 9), where P is `resolution`².

    Cloud b is `points[ptr[b] : ptr[b + 1]]`. The other arguments are those of `encode_batch`.
    """
    directions = torch.from_numpy(compute_anchor_directions(resolution)).to(points.device)
    results = [_encode_cloud(cloud, counts, directions, spherical, frame) for cloud in split_points(points, ptr)]
    maps, index, ellipsoids = map(torch.stack, zip(*results, strict=True))
    if channels == 12:
        maps = expand_channels(maps, index, ellipsoids, directions, counts, frame)
    return maps, index, ellipsoids


def hash_points(points: Tensor) -> Tensor:
    """Return (N,) int64 hashes of the (N, 3) float32 `points`. Sorting by them makes ties independent of row order."""
    bits = (points.detach() + 0.0).view(torch.int32).long() % 2**32  # Adding 0.0 converts -0.0.
    return hash_cell(hash_cell(hash_cell(bits[:, 0]) ^ bits[:, 1]) ^ bits[:, 2])


def _encode_cloud(
    points: Tensor, counts: Sequence[int], directions: Tensor, spherical: bool, frame: str
) -> tuple[Tensor, Tensor, Tensor]:
    level = [hash_points(points).argsort(stable=True)]  # The row indices of each entry.
    entries = list(level)
    for child_count in counts:
        level = [child for parent in level for child in _split_partition(points.detach(), parent, child_count)]
        entries += level
    projections = [_project_partition(points, row_indices, directions, spherical, frame) for row_indices in entries]
    maps, index, axes, radii, centers = map(torch.stack, zip(*projections, strict=True))
    return maps, index, encode_vectors(axes, radii, centers, counts, frame) * (index[:, :1] >= 0)


def _split_partition(points: Tensor, row_indices: Tensor, child_count: int) -> list[Tensor]:
    if len(row_indices) == 0:
        return [row_indices] * child_count
    assignments, _ = partition_points(points[row_indices], child_count, KMEANS_STEPS)
    return [row_indices[assignments == child] for child in range(child_count)]


def _project_partition(
    points: Tensor, row_indices: Tensor, directions: Tensor, spherical: bool, frame: str
) -> tuple[Tensor, ...]:
    """Return the map (3, P), index (P,), axes (3, 3), radii (3,) and center (3,) of `points[row_indices]`."""
    is_empty = len(row_indices) == 0
    members = (points.new_zeros(1, 3) if is_empty else points[row_indices]).double()
    if spherical:
        axes = torch.eye(3).to(members)
        local_center = members.mean(0)
        radii = (members - local_center).norm(dim=1).max().expand(3)
    else:
        axes = compute_principal_axes(members.detach(), torch.ones_like(members[None, :, 0]))[0]
        if frame == "cloud":
            axes = orient_by_largest_component(axes)
        projections = members @ axes.T
        lower, upper = projections.amin(0), projections.amax(0)
        radii = (upper - lower) / 2
        local_center = (upper + lower) / 2
    local_points = (members @ axes.T - local_center).float()
    nearest_indices = compute_squared_distances(directions.T * radii.float(), local_points).argmin(1)
    index = torch.full_like(nearest_indices, -1) if is_empty else row_indices[nearest_indices]
    return local_points[nearest_indices].T, index, axes, radii, local_center @ axes
