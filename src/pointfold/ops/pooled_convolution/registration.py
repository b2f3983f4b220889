"""The pooled convolution's kernels as PyTorch operators."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pointfold.ops.library import define_operator, to_kernel_array
from pointfold.ops.pooled_convolution.kernel import POOL_WINDOW, convolve_backward, convolve_forward
from pointfold.runtime.simd import LANES
from pointfold.runtime.threads import get_shard_slice, get_worker_count, run_workers

_MAX_WORKER_COUNT = 64  # The kernels release the GIL.


def _allocate_outputs(maps: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    size = maps.shape[1] // POOL_WINDOW
    shape = maps.shape[0], size, size, weight.shape[0]
    return maps.new_empty(shape), maps.new_empty(shape, dtype=torch.int32)


def _run_forward(maps: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    outputs = _allocate_outputs(maps, weight)
    panels = to_kernel_array(_arrange_by_tap_row(weight).unflatten(0, (-1, LANES)).movedim(1, 3))
    inputs, output, argmax = map(to_kernel_array, (maps, *outputs))
    shards = _split_maps(len(maps))
    run_workers(
        lambda i: convolve_forward(inputs[shards[i]], panels, output[shards[i]], argmax[shards[i]]), len(shards)
    )
    return outputs


def _allocate_gradients(
    maps: Tensor, weight: Tensor, argmax: Tensor, output_gradient: Tensor, needs_map_gradient: bool
) -> tuple[Tensor, Tensor]:
    map_count = maps.shape[0] if needs_map_gradient else 0
    return maps.new_empty(map_count, *maps.shape[1:]), weight.new_empty(weight.shape)


def _run_backward(
    maps: Tensor, weight: Tensor, argmax: Tensor, output_gradient: Tensor, needs_map_gradient: bool
) -> tuple[Tensor, Tensor]:
    map_gradient, weight_gradient = _allocate_gradients(maps, weight, argmax, output_gradient, needs_map_gradient)
    run_length = 3 * weight.shape[1]
    weights = to_kernel_array(functional.pad(_arrange_by_tap_row(weight), (0, -run_length % LANES)))
    arrays = list(map(to_kernel_array, (maps, argmax, output_gradient, map_gradient)))
    shards = _split_maps(len(maps))
    sums = np.zeros((len(shards), *weights.shape), np.float32)

    def run_shard(index: int) -> None:
        inputs, pixels, gradients, map_gradients = (array[shards[index]] for array in arrays)
        convolve_backward(inputs, weights, pixels, gradients, map_gradients, sums[index])

    run_workers(run_shard, len(shards))
    weight_gradient.copy_(torch.from_numpy(sums.sum(0))[:, :, :run_length].unflatten(2, (3, -1)).movedim(3, 1))
    return map_gradient, weight_gradient


def _arrange_by_tap_row(weight: Tensor) -> Tensor:
    """Return (O, I, 3, 3) `weight` as (O, 3, 3 I), in the order in which a map stores a row of three pixels."""
    return weight.movedim(1, 3).flatten(2)


def _split_maps(map_count: int) -> list[slice]:
    worker_count = get_worker_count(map_count, max_worker_count=_MAX_WORKER_COUNT)
    return [get_shard_slice(index, worker_count, map_count) for index in range(worker_count)]


forward_operator = define_operator("convolve_and_pool", _run_forward, _allocate_outputs)
backward_operator = define_operator("convolve_and_pool_backward", _run_backward, _allocate_gradients)


class PooledConvolutionFunction(torch.autograd.Function):
    """`forward_operator` with gradients for `maps` and `weight`."""

    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor) -> Tensor:
        output, argmax = forward_operator(maps, weight)
        context.save_for_backward(maps, weight, argmax)
        return output

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        needs_map_gradient = context.needs_input_grad[0]
        map_gradient, weight_gradient = backward_operator(*context.saved_tensors, output_gradient, needs_map_gradient)
        return map_gradient if needs_map_gradient else None, weight_gradient
