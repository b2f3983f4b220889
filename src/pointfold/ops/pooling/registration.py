"""The max-pooling kernels as PyTorch operators."""

from typing import Any

import torch
from torch import Tensor

from pointfold.ops.library import define_operator, to_kernel_array
from pointfold.ops.pooling.kernel import pool_backward, pool_forward


def _allocate_output(values: Tensor, neighbors: Tensor, relative: bool) -> Tensor:
    return values.new_empty(*neighbors.shape[:2], values.shape[2])


def _run_forward(values: Tensor, neighbors: Tensor, relative: bool) -> Tensor:
    output = _allocate_output(values, neighbors, relative)
    pool_forward(to_kernel_array(values), to_kernel_array(neighbors), relative, to_kernel_array(output))
    return output


def _allocate_gradient(values: Tensor, neighbors: Tensor, relative: bool, output_gradient: Tensor) -> Tensor:
    return output_gradient.new_empty(values.shape)


def _run_backward(values: Tensor, neighbors: Tensor, relative: bool, output_gradient: Tensor) -> Tensor:
    gradient = _allocate_gradient(values, neighbors, relative, output_gradient)
    inputs = to_kernel_array(values), to_kernel_array(neighbors), relative
    pool_backward(*inputs, to_kernel_array(output_gradient), to_kernel_array(gradient))
    return gradient


max_pool_operator = define_operator("max_pool_neighbors", _run_forward, _allocate_output)
max_pool_backward_operator = define_operator("max_pool_neighbors_backward", _run_backward, _allocate_gradient)


class MaxPoolFunction(torch.autograd.Function):
    """`max_pool_operator` with a gradient for `values`."""

    @staticmethod
    def forward(context: Any, values: Tensor, neighbors: Tensor, relative: bool) -> Tensor:
        context.save_for_backward(values, neighbors)
        context.relative = relative
        return max_pool_operator(values, neighbors, relative)

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor, None, None]:
        values, neighbors = context.saved_tensors
        return max_pool_backward_operator(values, neighbors, context.relative, output_gradient), None, None
