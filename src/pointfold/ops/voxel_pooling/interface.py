"""The entry point of voxel pooling."""

import torch
from torch import Tensor

from pointfold.ops.library import has_cpu_kernel
from pointfold.ops.voxel_pooling.reference import pool_voxels_reference
from pointfold.ops.voxel_pooling.registration import pool_operator


def pool_voxels(
    values: Tensor, biases: Tensor, edges: Tensor, counts: Tensor, addend: Tensor, is_relative: bool
) -> Tensor:
    """Return the (V, C) `addend` plus the maximum, over each voxel's edges, of the source's value + direction's bias.

    `values` is (sources, C), `biases` is (directions, C), and `edges` and `counts` are an `Adjacency` as tensors.
    `is_relative` subtracts each voxel's own value, for which the sources must be the V voxels themselves.
    """
    if values.dtype == torch.float32 and has_cpu_kernel(values, values.shape[1]):
        return pool_operator(values, biases, edges, counts, addend, is_relative)[0]
    return pool_voxels_reference(values, biases, edges, counts, addend, is_relative)
