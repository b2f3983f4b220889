"""The voxel-pooling kernels as PyTorch operators."""

from typing import Any

import torch
from torch import Tensor

from pointfold.ops.library import define_operator, to_kernel_array
from pointfold.ops.voxel_pooling.kernel import pool_with_argmax, scatter_gradient


def _allocate_outputs(
    values: Tensor, biases: Tensor, edges: Tensor, counts: Tensor, addend: Tensor, is_relative: bool
) -> tuple[Tensor, Tensor]:
    return values.new_empty(addend.shape), edges.new_empty(addend.shape)


def _run_forward(
    values: Tensor, biases: Tensor, edges: Tensor, counts: Tensor, addend: Tensor, is_relative: bool
) -> tuple[Tensor, Tensor]:
    output, best_edges = _allocate_outputs(values, biases, edges, counts, addend, is_relative)
    arrays: Any = map(to_kernel_array, (values, biases, edges, counts, addend, output, best_edges))
    pool_with_argmax(is_relative, *arrays)
    return output, best_edges


def _allocate_gradients(
    gradient: Tensor, best_edges: Tensor, source_count: int, direction_count: int, is_relative: bool
) -> tuple[Tensor, Tensor]:
    width = gradient.shape[1]
    value_gradient = -gradient.contiguous() if is_relative else gradient.new_zeros(source_count, width)
    return value_gradient, gradient.new_zeros(direction_count, width)


def _run_backward(
    gradient: Tensor, best_edges: Tensor, source_count: int, direction_count: int, is_relative: bool
) -> tuple[Tensor, Tensor]:
    gradients = _allocate_gradients(gradient, best_edges, source_count, direction_count, is_relative)
    scatter_gradient(*map(to_kernel_array, (gradient, best_edges, *gradients)))
    return gradients


def _save_best_edges(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    values, biases, *_, is_relative = inputs
    ctx.arguments = values.shape[0], biases.shape[0], is_relative
    ctx.save_for_backward(output[1])
    ctx.set_materialize_grads(False)


def _compute_gradients(ctx: Any, gradient: Tensor, _: Tensor | None) -> tuple[Tensor | None, ...]:
    value_gradient, bias_gradient = _backward_operator(gradient, *ctx.saved_tensors, *ctx.arguments)
    return value_gradient, bias_gradient, None, None, gradient, None


pool_operator = define_operator("pool_voxels", _run_forward, _allocate_outputs)
_backward_operator = define_operator("pool_voxels_backward", _run_backward, _allocate_gradients)
torch.library.register_autograd(pool_operator, _compute_gradients, setup_context=_save_best_edges)
