"""The normalization kernel as a PyTorch operator. Tensors that need gradients use the reference."""

import torch
from torch import Tensor

from pointfold.core.batch import counts_to_offsets
from pointfold.ops.library import define_operator, to_kernel_array
from pointfold.runtime.threads import run_cloud_kernel
from pointfold.transforms.normalize.kernel import normalize_clouds


def _allocate_points(points: Tensor, point_counts: list[int]) -> Tensor:
    return points.new_empty(points.shape, dtype=torch.float32)


def _run_kernel(points: Tensor, point_counts: list[int]) -> Tensor:
    normalized = _allocate_points(points, point_counts)
    ptr = counts_to_offsets(point_counts)
    run_cloud_kernel(normalize_clouds, to_kernel_array(points.double()), ptr, normalized.numpy())
    return normalized


normalize_operator = define_operator("normalize_clouds", _run_kernel, _allocate_points)
