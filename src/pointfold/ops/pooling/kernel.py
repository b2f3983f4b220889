"""The Numba kernels of `max_pool_neighbors`. Values are float32, or bfloat16 viewed as int16.

PyTorch would first copy every neighbor's features, which costs more than a network's matrix
multiplications. The kernels run on the calling thread, because PyTorch's threads occupy the other cores.
"""

import numpy as np

from pointfold.runtime import simd
from pointfold.runtime.jit import jit_kernel
from pointfold.runtime.simd import LANES, load, splat, store, where


@jit_kernel
def pool_forward(values: np.ndarray, neighbors: np.ndarray, relative: bool, output: np.ndarray) -> None:
    """Fill the (B, M, C) `output` from the (B, K, C) `values` and the (B, M, J) `neighbors`."""
    _, source_count, channel_count = values.shape
    cloud_count, target_count, neighbor_count = neighbors.shape
    for cloud in range(cloud_count):
        for target in range(target_count):
            for channel in range(0, channel_count, LANES):
                offset = cloud * source_count * channel_count + channel
                max_value = splat(-np.inf)
                for rank in range(neighbor_count):
                    value = load(values, offset + neighbors[cloud, target, rank] * channel_count)
                    max_value = simd.maximum(value, max_value)
                if relative:
                    max_value -= load(values, offset + target * channel_count)
                store(output, (cloud * target_count + target) * channel_count + channel, max_value)


@jit_kernel
def pool_backward(
    values: np.ndarray, neighbors: np.ndarray, relative: bool, output_gradient: np.ndarray, gradient: np.ndarray
) -> None:
    """Fill the (B, K, C) `gradient` of `values` from the (B, M, C) `output_gradient`. A tie goes to the first."""
    _, source_count, channel_count = values.shape
    cloud_count, target_count, neighbor_count = neighbors.shape
    sums = np.empty(source_count * channel_count, np.float32)
    for cloud in range(cloud_count):
        sums[:] = 0
        cloud_offset = cloud * source_count * channel_count
        for target in range(target_count):
            for channel in range(0, channel_count, LANES):
                max_value = splat(-np.inf)
                max_rank = splat(0)
                for rank in range(neighbor_count):
                    value = load(values, cloud_offset + neighbors[cloud, target, rank] * channel_count + channel)
                    max_rank = where(value > max_value, rank, max_rank)
                    max_value = simd.maximum(value, max_value)
                target_gradient = load(output_gradient, (cloud * target_count + target) * channel_count + channel)
                for rank in range(neighbor_count):
                    offset = neighbors[cloud, target, rank] * channel_count + channel
                    store(sums, offset, load(sums, offset) + where(max_rank == rank, target_gradient, 0.0))
                if relative:
                    offset = target * channel_count + channel
                    store(sums, offset, load(sums, offset) - target_gradient)
        for offset in range(0, len(sums), LANES):
            store(gradient, cloud_offset + offset, load(sums, offset))
