"""Conversions between the axes of ellipsoids and their 9-value vectors. None synchronizes with the host."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pointfold.ellipsoid.layout import compute_level_sizes


def encode_vectors(axes: Tensor, radii: Tensor, centers: Tensor, counts: Sequence[int], frame: str) -> Tensor:
    """Return (..., E, 9) float32 vectors in `frame`: the rotation vector, radii and center of each entry.

    The rows of the (..., E, 3, 3) `axes` and the (..., E, 3) `centers` are in the cloud's frame. `radii` is
    (..., E, 3), and `counts` holds the children per parent of each level.
    """
    if frame == "parent":
        parent_indices = _compute_parent_indices(counts, axes.device)[1:]
        to_parent = axes.index_select(-3, parent_indices).mT
        offsets = centers[..., 1:, :] - centers.index_select(-2, parent_indices)
        centers = torch.cat([centers[..., :1, :], (offsets.unsqueeze(-2) @ to_parent).squeeze(-2)], -2)
        axes = torch.cat([axes[..., :1, :, :], axes[..., 1:, :, :] @ to_parent], -3)
    rotation_vectors = _matrices_to_rotation_vectors(axes.flatten(0, -3)).view(radii.shape)
    return torch.cat([rotation_vectors, radii, centers], -1).float()


def decode_vectors(ellipsoids: Tensor, counts: Sequence[int], frame: str) -> tuple[Tensor, Tensor]:
    """Invert `encode_vectors` for (B, E, 9) `ellipsoids` in `frame`.

    Return (B, E, 3, 3) axes, as rows, and (B, E, 1, 3) centers, both in the cloud's frame.
    """
    rotations = _rotation_vectors_to_matrices(ellipsoids[:, :, :3])
    offsets = ellipsoids[:, :, None, 6:]
    axes, centers = rotations, offsets
    if frame == "parent":
        parent_indices = _compute_parent_indices(counts, ellipsoids.device)
        has_parent = torch.arange(len(parent_indices), device=ellipsoids.device)[:, None, None] > 0
        for _ in counts:  # Each iteration resolves one more level.
            centers = torch.where(has_parent, offsets @ axes[:, parent_indices] + centers[:, parent_indices], offsets)
            axes = torch.where(has_parent, rotations @ axes[:, parent_indices], rotations)
    return axes, centers


def expand_channels(
    maps: Tensor, index: Tensor, ellipsoids: Tensor, directions: Tensor, counts: Sequence[int], frame: str
) -> Tensor:
    """Return the (B, E, 12, P) form of the (B, E, 3, P) `maps`, whose anchors have the (3, P) unit `directions`."""
    with torch.autocast(maps.device.type, enabled=False):
        axes, centers = decode_vectors(ellipsoids, counts, frame)
        anchors = directions * ellipsoids[:, :, 3:6, None]
        channels = [axes.mT @ maps + centers.mT, maps, axes.mT @ anchors + centers.mT, anchors]
    return torch.cat(channels, 2) * (index[:, :, None, :1] >= 0)


def _compute_parent_indices(counts: Sequence[int], device: torch.device) -> Tensor:
    """Return the (E,) index of each entry's parent. Entry 0 is its own parent."""
    levels = [torch.zeros(1, dtype=torch.int64, device=device)]
    first_parent = 0
    for parent_count, child_count in zip(compute_level_sizes(counts), counts, strict=False):
        levels.append(first_parent + torch.arange(parent_count * child_count, device=device) // child_count)
        first_parent += parent_count
    return torch.cat(levels)


def _matrices_to_rotation_vectors(rotations: Tensor) -> Tensor:
    """Convert (K, 3, 3) to (K, 3) through the quaternion q. The largest row of 4qqᵀ gives q stably at any angle."""
    trace = rotations.diagonal(dim1=1, dim2=2).sum(1)[:, None]
    skew = rotations - rotations.mT
    axial = torch.stack([skew[:, 2, 1], skew[:, 0, 2], skew[:, 1, 0]], 1)
    symmetric = rotations + rotations.mT + (1 - trace)[:, None] * torch.eye(3, device=rotations.device)
    first_row = torch.cat([1 + trace, axial], 1)
    outer_products = torch.cat([first_row[:, None], torch.cat([axial[:, :, None], symmetric], 2)], 1)
    largest_rows = outer_products.diagonal(dim1=1, dim2=2).argmax(1)
    quaternions = outer_products[torch.arange(len(rotations), device=rotations.device), largest_rows]
    quaternions = torch.where(quaternions[:, :1] < -1e-9, -quaternions, quaternions)
    sines = quaternions[:, 1:].norm(dim=1, keepdim=True)
    return quaternions[:, 1:] * 2 * torch.atan2(sines, quaternions[:, :1]) / sines.clamp(min=1e-30)


def _rotation_vectors_to_matrices(vectors: Tensor) -> Tensor:
    """Convert (B, E, 3) to (B, E, 3, 3) by Rodrigues' formula. `matrix_exp` would synchronize with the host."""
    eye = torch.eye(3, dtype=vectors.dtype, device=vectors.device)
    skew = torch.linalg.cross(eye.expand(*vectors.shape, 3), vectors[:, :, None])
    half_turns = vectors.norm(dim=2)[:, :, None, None] / torch.pi
    return eye + half_turns.sinc() * skew + 0.5 * (half_turns / 2).sinc().square() * (skew @ skew)
