"""The Numba kernels of `convolve_and_pool`.

The forward kernel never stores the full-resolution output. Only one pixel in sixteen has a gradient, so the backward
kernel does a sixteenth of a dense convolution's work. Both read three adjacent pixels as one run of 3 I values.
"""

import numpy as np

from pointfold.runtime.jit import jit_helper, jit_kernel
from pointfold.runtime.simd import LANES, load, maximum, splat, store, where

POOL_WINDOW = 4


@jit_kernel
def convolve_forward(maps: np.ndarray, panels: np.ndarray, output: np.ndarray, argmax: np.ndarray) -> None:
    """Fill the (N, M / 4, M / 4, O) `output` from the (N, M, M, I) `maps` and the (O / 16, 3, 3 I, 16) `panels`.

    `argmax` has the shape of `output`, and receives each maximum's row-major index in its window. A tie goes to the
    first.
    """
    map_count, size, _, channel_count = maps.shape
    panel_count, _, run_length, _ = panels.shape
    pooled_size = size // POOL_WINDOW
    padded = _allocate_padded(size, channel_count)
    stride = np.uint64(channel_count)  # Unsigned, or each index would be checked for a negative value.
    for index in range(map_count):
        _copy_to_padded(maps[index], padded)
        for panel in range(panel_count):
            for window in range(pooled_size**2):
                top, left = POOL_WINDOW * (window // pooled_size), POOL_WINDOW * (window % pooled_size)
                max_value = splat(-np.inf)
                max_index = splat(0)
                for row in range(top, top + POOL_WINDOW):
                    a = b = c = d = splat(0.0)  # The window's four columns.
                    for tap_row in range(row == 0, 3 - (row == size - 1)):
                        start = np.uint64(((row + tap_row) * (size + 2) + left) * channel_count)
                        weight_start = (3 * panel + tap_row) * run_length
                        for i in range(run_length):
                            weights = load(panels, (weight_start + i) * LANES)
                            offset = start + np.uint64(i)
                            a += weights * padded[offset]
                            b += weights * padded[offset + stride]
                            c += weights * padded[offset + stride + stride]
                            d += weights * padded[offset + stride + stride + stride]
                    first = POOL_WINDOW * (row - top)
                    for pixel, value in (first, a), (first + 1, b), (first + 2, c), (first + 3, d):
                        max_index = where(value > max_value, pixel, max_index)
                        max_value = maximum(value, max_value)
                output_offset = ((index * pooled_size**2 + window) * panel_count + panel) * LANES
                store(output, output_offset, max_value)
                store(argmax, output_offset, max_index)


@jit_kernel
def convolve_backward(
    maps: np.ndarray, weights: np.ndarray, argmax: np.ndarray, output_gradient: np.ndarray,
    map_gradient: np.ndarray, weight_gradient: np.ndarray,
) -> None:  # fmt: skip
    """Fill `map_gradient` unless it is empty, and add to `weight_gradient`.

    `weights` and `weight_gradient` are (O, 3, L), where L is 3 I rounded up to whole vectors. The padding of `weights`
    must be zero, and that of `weight_gradient` is meaningless.
    """
    map_count, size, _, channel_count = maps.shape
    output_count, _, run_length = weights.shape
    pooled_size = size // POOL_WINDOW
    row_stride = (size + 2) * channel_count
    padded = _allocate_padded(size, channel_count)
    padded_gradient = _allocate_padded(size, channel_count)
    has_map_gradient = len(map_gradient) > 0
    for index in range(map_count):
        _copy_to_padded(maps[index], padded)
        for y in range(pooled_size):
            for x in range(pooled_size):
                for channel in range(output_count):
                    gradient = output_gradient[index, y, x, channel]
                    pixel = argmax[index, y, x, channel]
                    row, column = POOL_WINDOW * y + (pixel >> 2), POOL_WINDOW * x + (pixel & 3)
                    for tap_row in range(3):
                        start = (row + tap_row) * row_stride + column * channel_count
                        weight_start = (3 * channel + tap_row) * run_length
                        for i in range(0, run_length, LANES):
                            total = load(weight_gradient, weight_start + i) + load(padded, start + i) * gradient
                            store(weight_gradient, weight_start + i, total)
                            if has_map_gradient:
                                total = load(padded_gradient, start + i) + load(weights, weight_start + i) * gradient
                                store(padded_gradient, start + i, total)
        if has_map_gradient:
            rows = map_gradient[index].reshape(size, -1)
            for row in range(size):
                for i in range(size * channel_count):
                    rows[row, i] = padded_gradient[(row + 1) * row_stride + channel_count + i]
            padded_gradient[:] = 0


@jit_helper
def _allocate_padded(size: int, channel_count: int) -> np.ndarray:
    """Return a flat (size + 2, size + 2, channel_count) map of zeros, with room for a vector past its end."""
    return np.zeros((size + 2) ** 2 * channel_count + LANES, np.float32)


@jit_helper
def _copy_to_padded(source: np.ndarray, padded: np.ndarray) -> None:
    size, _, channel_count = source.shape
    rows = source.reshape(size, -1)
    for row in range(size):
        start = np.uint64(((row + 1) * (size + 2) + 1) * channel_count)
        for i in range(np.uint64(size * channel_count)):
            padded[start + i] = rows[row, i]
