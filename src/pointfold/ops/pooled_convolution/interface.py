"""The entry point of the pooled convolution."""

from torch import Tensor

from pointfold.ops.library import has_cpu_kernel
from pointfold.ops.pooled_convolution.kernel import POOL_WINDOW
from pointfold.ops.pooled_convolution.reference import convolve_and_pool_reference
from pointfold.ops.pooled_convolution.registration import PooledConvolutionFunction


def convolve_and_pool(maps: Tensor, weight: Tensor) -> Tensor:
    """Return the 4 × 4 max-pool of the zero-padded convolution of (N, M, M, I) `maps` with (O, I, 3, 3) `weight`.

    The result is (N, ⌈M / 4⌉, ⌈M / 4⌉, O), and has gradients with respect to both arguments.
    """
    if maps.ndim != 4 or maps.shape[1] != maps.shape[2] or weight.shape[1:] != (maps.shape[3], 3, 3):
        shapes = f"{tuple(maps.shape)} and {tuple(weight.shape)}"
        raise ValueError(f"maps and weight must have shapes (N, M, M, I) and (O, I, 3, 3), not {shapes}")
    if maps.shape[1] % POOL_WINDOW or not has_cpu_kernel(maps, len(weight)):
        return convolve_and_pool_reference(maps, weight)
    return PooledConvolutionFunction.apply(maps.float(), weight.float())
