"""The PyTorch reference implementation of `convolve_and_pool`."""

import torch
from torch import Tensor
from torch.nn import functional

from pointfold.ops.pooled_convolution.kernel import POOL_WINDOW


def convolve_and_pool_reference(maps: Tensor, weight: Tensor) -> Tensor:
    """Return the result of `convolve_and_pool`, on any device."""
    weight = weight.contiguous(memory_format=torch.channels_last)
    convolved = functional.conv2d(maps.contiguous().movedim(3, 1), weight, padding=1)
    return functional.max_pool2d(convolved, POOL_WINDOW, ceil_mode=True).movedim(1, 3)
