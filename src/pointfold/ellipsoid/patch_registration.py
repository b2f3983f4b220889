"""The Numba and Triton kernels of the patches as PyTorch operators, which have no gradients."""

import torch
from torch import Tensor

from pointfold.ellipsoid.patch_kernel import compute_patch_shapes, compute_patch_volumes, run_patch_kernel
from pointfold.ops.library import define_operator, to_kernel_array
from pointfold.runtime.devices import has_triton

_TORCH_DTYPES = torch.float32, torch.float32, torch.int32, torch.int32, torch.int64


def _allocate_patches(points: Tensor, ptr: Tensor, partition_count: int, pixel_count: int) -> tuple[Tensor, ...]:
    shapes = compute_patch_shapes(points.shape[0], ptr.shape[0] - 1, partition_count, pixel_count)
    return tuple(points.new_empty(shape, dtype=dtype) for shape, dtype in zip(shapes, _TORCH_DTYPES, strict=True))


def _run_kernel(
    points: Tensor, ptr: Tensor, partition_count: int, pixel_count: int
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    if has_triton(points.device.type):
        from pointfold.ellipsoid.triton_launch import launch_patches

        return launch_patches(points.detach().contiguous(), ptr, partition_count, pixel_count)
    outputs = run_patch_kernel(to_kernel_array(points), ptr.numpy(), partition_count, pixel_count)
    maps, centers, neighbors, coarse_neighbors, assignments = map(torch.from_numpy, outputs)
    return maps, centers, neighbors, coarse_neighbors, assignments


def _allocate_volumes(maps: Tensor) -> Tensor:
    return maps.new_empty(maps.shape[0])


def _compute_volumes(maps: Tensor) -> Tensor:
    """NumPy has a lower cost per call, and leaves PyTorch's threads idle."""
    return torch.from_numpy(compute_patch_volumes(maps.numpy()))


occupied_volume_operator = define_operator("compute_occupied_volume", _compute_volumes, _allocate_volumes)
patches_operator = define_operator("compute_patches", _run_kernel, _allocate_patches)
