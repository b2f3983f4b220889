"""The interpolation kernels as PyTorch operators."""

import math
from typing import Any

import torch
from torch import Tensor

from pointfold.ops.interpolation.kernel import interpolate_backward, interpolate_forward
from pointfold.ops.library import define_operator, to_kernel_array


def _allocate_output(coefficients: Tensor, centers: Tensor, points: Tensor, neighbors: Tensor) -> Tensor:
    return coefficients.new_empty(*points.shape[:2], coefficients.shape[2] // 4)


def _run_forward(coefficients: Tensor, centers: Tensor, points: Tensor, neighbors: Tensor) -> Tensor:
    output = _allocate_output(coefficients, centers, points, neighbors)
    inputs = to_kernel_array(coefficients), to_kernel_array(centers), to_kernel_array(points)
    interpolate_forward(*inputs, to_kernel_array(neighbors), -math.inf, to_kernel_array(output))
    return output


def _allocate_gradient(output_gradient: Tensor, centers: Tensor, points: Tensor, neighbors: Tensor) -> Tensor:
    return output_gradient.new_empty(*centers.shape[:2], 4 * output_gradient.shape[2])


def _run_backward(output_gradient: Tensor, centers: Tensor, points: Tensor, neighbors: Tensor) -> Tensor:
    gradient = _allocate_gradient(output_gradient, centers, points, neighbors)
    interpolate_backward(*map(to_kernel_array, (output_gradient, centers, points, neighbors, gradient)))
    return gradient


interpolate_operator = define_operator("interpolate_features", _run_forward, _allocate_output)
interpolate_backward_operator = define_operator("interpolate_features_backward", _run_backward, _allocate_gradient)


class InterpolateFunction(torch.autograd.Function):
    """`interpolate_operator` with a gradient for `coefficients`."""

    @staticmethod
    def forward(context: Any, coefficients: Tensor, centers: Tensor, points: Tensor, neighbors: Tensor) -> Tensor:
        context.save_for_backward(centers, points, neighbors)
        return interpolate_operator(coefficients, centers, points, neighbors)

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return interpolate_backward_operator(output_gradient, *context.saved_tensors), None, None, None
