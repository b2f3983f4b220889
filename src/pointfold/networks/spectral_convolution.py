"""3D convolution of a small grid in the frequency domain, as real matrix products.

On a 5³ grid, a 5³ window takes 15,625 multiplications for each pair of channels, and its spectrum takes 514. The
transforms are dense matrices, so autograd and autocast need nothing more, and no FFT library is involved.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_MAX_GRID = 10  # The transforms grow with the sixth power of the grid size.
_WEIGHT_TRAFFIC_COST = 40  # The memory traffic of one spectral weight, in multiplications.
_MIN_SAVING = 1.5  # The direct convolution runs closer to the peak rate.


class _Transforms(NamedTuple):
    """A bilinear algorithm with R products: output = inverse @ ((inputs @ x) * (weights @ w))."""

    inputs: np.ndarray  # (R, size³)
    weights: np.ndarray  # (R, window³)
    inverse: np.ndarray  # (size³, R)


def is_spectral_faster(x: Tensor, weight: Tensor) -> bool:
    """Return whether `convolve_spectrally(x, weight)` is faster than a direct convolution."""
    batch_size, size = x.shape[:2]
    out_channels, in_channels, window = weight.shape[:3]
    if not x.is_cpu or size > _MAX_GRID:
        return False
    cell_count = batch_size * size**3
    pair_count = in_channels * out_channels
    product_count = 1.5 * (size + window // 2) ** 3
    transform_cost = cell_count * (in_channels + out_channels) + pair_count * (window**3 + _WEIGHT_TRAFFIC_COST)
    spectral_cost = product_count * (transform_cost + pair_count * batch_size)
    return _MIN_SAVING * spectral_cost < cell_count * window**3 * pair_count


def convolve_spectrally(x: Tensor, weight: Tensor) -> Tensor:
    """Return the (B, S, S, S, O) correlation of (B, S, S, S, I) `x` with (O, I, K, K, K) `weight`.

    The padding is TensorFlow's "same": (K - 1) // 2 cells before each axis, and K // 2 after.
    """
    batch_size, size = x.shape[:2]
    out_channels, in_channels, window = weight.shape[:3]
    inputs, weights, inverse = (torch.from_numpy(matrix).to(x) for matrix in _build_transforms(size, window))
    input_spectrum = inputs @ x.flatten(1, 3).transpose(0, 1).flatten(1)
    weight_spectrum = weights @ weight.flatten(2).flatten(0, 1).T.to(x.dtype)
    products = torch.bmm(
        input_spectrum.view(-1, batch_size, in_channels), weight_spectrum.view(-1, out_channels, in_channels).mT
    )
    return (inverse @ products.flatten(1)).view(size, size, size, batch_size, out_channels).movedim(3, 0)


@cache
def _build_transforms(size: int, window: int) -> _Transforms:
    """Use the shortest period at which no tap wraps onto the grid, and one frequency of each conjugate pair.

    A complex product (a + ib)(c + id) is the three real ones (a + b)c, a(d - c) and b(c + d), by Gauss's method.
    """
    period = size + window // 2
    cells = np.array(list(product(range(size), repeat=3)))
    taps = np.array(list(product(range(window), repeat=3))) - (window - 1) // 2
    rows = []
    for frequency in product(range(period), repeat=3):
        conjugate = tuple(-component % period for component in frequency)
        cell_angles = 2 * np.pi / period * cells @ frequency
        tap_angles = 2 * np.pi / period * taps @ frequency
        a, b = np.cos(cell_angles), -np.sin(cell_angles)
        c, d = np.cos(tap_angles), np.sin(tap_angles)
        if frequency == conjugate:
            rows.append((a, c, a))
        elif frequency < conjugate:
            rows += [(a + b, c, 2 * (a + b)), (a, d - c, 2 * b), (b, c + d, -2 * a)]
    inputs, weights, inverse = (np.array(matrix, np.float32) for matrix in zip(*rows, strict=True))
    return _Transforms(inputs, weights, np.ascontiguousarray(inverse.T / period**3))
