"""The Numba and Triton kernels of the ellipsoid maps as one PyTorch operator. It has no gradient."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pointfold.ellipsoid.frames import expand_channels
from pointfold.ellipsoid.kernel import encode_ellipsoids
from pointfold.ellipsoid.layout import (
    KMEANS_STEPS,
    compute_anchor_angles,
    compute_anchor_directions,
    compute_level_sizes,
)
from pointfold.ops.library import define_operator, to_kernel_array
from pointfold.runtime.devices import has_triton, load_constant
from pointfold.runtime.threads import run_cloud_kernel


def _allocate_maps(
    points: Tensor, ptr: Tensor, counts: Sequence[int], resolution: int, spherical: bool, channels: int, frame: str
) -> tuple[Tensor, Tensor, Tensor]:
    shape = ptr.shape[0] - 1, sum(compute_level_sizes(counts))
    maps = points.new_empty(*shape, channels, resolution**2)
    index = points.new_empty(*shape, resolution**2, dtype=torch.int64)
    return maps, index, points.new_empty(*shape, 9)


def _run_kernel(
    points: Tensor, ptr: Tensor, counts: Sequence[int], resolution: int, spherical: bool, channels: int, frame: str
) -> tuple[Tensor, Tensor, Tensor]:
    points = points.detach()
    directions = load_constant(compute_anchor_directions, points.device, resolution)
    if has_triton(points.device.type):
        from pointfold.ellipsoid.triton_launch import launch_maps

        maps, index, ellipsoids = launch_maps(points, ptr, counts, directions, spherical, frame)
    else:
        maps, index, ellipsoids = _run_numba_kernel(points, ptr, counts, resolution, spherical, frame)
    if channels == 12:
        maps = expand_channels(maps, index, ellipsoids, directions, counts, frame)
    return maps, index, ellipsoids


def _run_numba_kernel(
    points: Tensor, ptr: Tensor, counts: Sequence[int], resolution: int, spherical: bool, frame: str
) -> tuple[Tensor, Tensor, Tensor]:
    shape = ptr.shape[0] - 1, sum(compute_level_sizes(counts))
    maps = np.empty((*shape, 3, resolution**2), np.float32)
    index = np.empty((*shape, resolution**2), np.int64)
    ellipsoids = np.empty((*shape, 9), np.float32)
    options = np.array([1, *counts]), KMEANS_STEPS, compute_anchor_angles(resolution), spherical, frame == "parent"
    run_cloud_kernel(encode_ellipsoids, to_kernel_array(points), ptr.numpy(), *options, maps, index, ellipsoids)
    return torch.from_numpy(maps), torch.from_numpy(index), torch.from_numpy(ellipsoids)


ellipsoid_maps_operator = define_operator("ellipsoid_maps", _run_kernel, _allocate_maps)
