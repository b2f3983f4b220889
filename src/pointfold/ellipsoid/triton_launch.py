"""Ellipsoid maps and patches on a GPU. The points are kept sorted, so that each partition is one segment of rows.

If `ptr` is on the device, nothing here synchronizes with the host, so a CUDA graph can capture it.
"""

from collections.abc import Sequence

import torch
import triton
from torch import Tensor

from pointfold.ellipsoid import triton_kernel as kernels
from pointfold.ellipsoid.frames import encode_vectors
from pointfold.ellipsoid.layout import KMEANS_STEPS, compute_level_sizes
from pointfold.ellipsoid.patch_kernel import (
    CORRELATION_EPSILON,
    PIXELS,
    RADIUS_EPSILON,
    compute_patch_anchors,
    count_patch_channels,
)
from pointfold.ellipsoid.patch_reference import find_patch_neighbors
from pointfold.ellipsoid.reference import hash_points
from pointfold.ellipsoid.triton_fit_kernel import fit_ellipsoids
from pointfold.ops.geometry.kernel import JACOBI_SWEEPS, KEY_BITS, SIGN_TOLERANCE
from pointfold.ops.partitioning.triton_kernel import partition_segments
from pointfold.runtime.devices import device_guard, load_constant

_TILE_SIZE = 2048  # The pairs of a point and a center or anchor that fit in a program's registers.
_ANCHORS_PER_PROGRAM = 128


def launch_maps(
    points: Tensor, ptr: Tensor, counts: Sequence[int], directions: Tensor, spherical: bool, frame: str
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the 3-channel result of `compute_maps_reference`, for anchors with the (3, P) unit `directions`."""
    ptr = ptr.to(points.device)
    cloud_count = len(ptr) - 1
    pixel_count = directions.shape[1]
    level_sizes = compute_level_sizes(counts)
    entry_count = sum(level_sizes)
    batch_indices = torch.searchsorted(ptr, torch.arange(len(points), device=ptr.device), right=True) - 1
    order = (batch_indices * 2**KEY_BITS + hash_points(points)).argsort(stable=True)
    points = points[order]
    row_indices = order - ptr[batch_indices]
    local_points = torch.empty_like(points)
    maps = points.new_empty(cloud_count, entry_count, 3, pixel_count)
    index = row_indices.new_empty(cloud_count, entry_count, pixel_count)
    levels = []
    first_entry = 0
    with device_guard(points.device):
        for child_count, level_size in zip([1, *counts], level_sizes, strict=True):
            segment_count = cloud_count * level_size
            if child_count > 1:
                assignments, _ = _partition_segments(points, ptr, child_count, KMEANS_STEPS)
                order, ptr = _sort_assignments(assignments, segment_count)
                points = points[order]
                row_indices = row_indices[order]
            fits = points.new_zeros(segment_count, 5, 3, dtype=torch.float64)
            fit_ellipsoids[(segment_count,)](
                points, ptr, fits, local_points, spherical, frame == "parent", JACOBI_SWEEPS, SIGN_TOLERANCE, 64,
                num_warps=1,
            )  # fmt: skip
            kernels.fill_maps[segment_count, triton.cdiv(pixel_count, _ANCHORS_PER_PROGRAM)](
                local_points, row_indices, ptr, fits, directions, maps, index, pixel_count, entry_count, first_entry,
                level_size, _ANCHORS_PER_PROGRAM, _TILE_SIZE // _ANCHORS_PER_PROGRAM,
            )  # fmt: skip
            levels.append(fits.unflatten(0, (cloud_count, level_size)))
            first_entry += level_size
    axes, radii, local_centers = torch.cat(levels, 1).split([3, 1, 1], 2)
    ellipsoids = encode_vectors(axes, radii[:, :, 0], (local_centers @ axes)[:, :, 0], counts, frame)
    return maps, index, ellipsoids * (index[:, :, :1] >= 0)


def launch_patches(
    points: Tensor, ptr: Tensor, partition_count: int, pixel_count: int
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Return the result of `compute_patches_reference` for the contiguous `points`."""
    cloud_count = len(ptr) - 1
    segment_count = cloud_count * partition_count
    maps = points.new_empty(cloud_count, partition_count, count_patch_channels(PIXELS))
    anchors = load_constant(compute_patch_anchors, points.device)
    with device_guard(points.device):
        assignments, centers = _partition_segments(points, ptr.to(points.device), partition_count, steps=0)
        order, segment_ptr = _sort_assignments(assignments, segment_count)
        kernels.fill_patches[(segment_count,)](
            points[order], segment_ptr, centers, anchors, maps, partition_count, RADIUS_EPSILON, CORRELATION_EPSILON,
            PIXELS, 16, num_warps=1,
        )  # fmt: skip
    return (
        maps[:, :, -count_patch_channels(pixel_count) :].contiguous(),
        centers,
        *find_patch_neighbors(centers),
        assignments,
    )


def _partition_segments(points: Tensor, ptr: Tensor, partition_count: int, steps: int) -> tuple[Tensor, Tensor]:
    """Split each of S segments. Return the (T,) partition indices, counted across segments, and (S, K, 3) means."""
    segment_count = len(ptr) - 1
    assignments = ptr.new_empty(len(points))
    centers = points.new_zeros(segment_count, partition_count, 3)
    min_distances = points.new_empty(len(points))
    padded_count = triton.next_power_of_2(partition_count)
    partition_segments[(segment_count,)](
        points, ptr, min_distances, assignments, centers, partition_count, steps, padded_count,
        min(_TILE_SIZE // padded_count, 256), 512,
    )  # fmt: skip
    return assignments, centers


def _sort_assignments(assignments: Tensor, segment_count: int) -> tuple[Tensor, Tensor]:
    """Return the stable order that sorts `assignments`, and the (segment_count + 1,) offsets of the segments."""
    sorted_assignments, order = assignments.sort(stable=True)
    return order, torch.searchsorted(sorted_assignments, torch.arange(segment_count + 1, device=assignments.device))
