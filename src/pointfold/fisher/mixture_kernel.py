"""The Numba kernel of Fisher vectors for any diagonal mixture. Each lane is one Gaussian."""

import numpy as np

from pointfold.ops.geometry.kernel import allocate_aligned
from pointfold.runtime import simd
from pointfold.runtime.jit import jit_helper, jit_kernel
from pointfold.runtime.simd import LANES, load, maximum, minimum, splat, store, where

_TILE_SIZE = 64  # The point count whose posteriors stay in the CPU's cache.
_MIN_EXPONENT = -45.0  # A smaller weight is truncated to 0, so that no square is denormal.
_MEAN_ROW, _INVERSE_DEVIATION_ROW, _LOG_PRIOR_ROW, _SQRT_WEIGHT_ROW = 0, 3, 6, 7


def build_parameter_table(weights: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Return the (8, padded K) `table` of `encode_mixture` for (K,) `weights` and (K, 3) `means` and `deviations`."""
    gaussian_count = len(weights)
    log_priors = np.log2(weights / deviations.prod(1))
    table = np.ones((8, -(-gaussian_count // LANES) * LANES), np.float32)
    table[_LOG_PRIOR_ROW] = -np.inf  # The padding gets a posterior of 0.
    table[:, :gaussian_count] = [*means.T, *1 / deviations.T, log_priors - log_priors.max(), weights**0.5]
    return table


@jit_kernel
def encode_mixture(
    start_cloud: int, end_cloud: int, points: np.ndarray, ptr: np.ndarray, table: np.ndarray, statistics: np.ndarray
) -> None:
    """Fill the (B, 4, 7, padded K) `statistics` with the max, min, sum and sum of squares of each of 7 terms."""
    stride = table.shape[1]
    posteriors = allocate_aligned(_TILE_SIZE * stride)
    tile_statistics = np.empty((4, LANES), np.float32)
    for cloud in range(start_cloud, end_cloud):
        statistics[cloud, 0] = -np.inf
        statistics[cloud, 1] = np.inf
        statistics[cloud, 2:] = 0
        for start in range(ptr[cloud], ptr[cloud + 1], _TILE_SIZE):
            tile = points[start : min(start + _TILE_SIZE, ptr[cloud + 1])]
            _fill_posteriors(tile, table, posteriors)
            for k in range(0, stride, LANES):
                for term in range(7):
                    _reduce_term(tile, table, posteriors, k, term, tile_statistics)
                    totals = statistics[cloud, :, term]
                    for lane in range(LANES):
                        totals[0, k + lane] = max(totals[0, k + lane], tile_statistics[0, lane])
                        totals[1, k + lane] = min(totals[1, k + lane], tile_statistics[1, lane])
                        totals[2, k + lane] += tile_statistics[2, lane]
                        totals[3, k + lane] += tile_statistics[3, lane]


@jit_helper
def _fill_posteriors(tile: np.ndarray, table: np.ndarray, posteriors: np.ndarray) -> None:
    """Fill the flat (N, padded K) `posteriors` with a softmax over the Gaussians for each point of `tile`."""
    stride = table.shape[1]
    for row in range(len(tile)):
        max_exponents = splat(-np.inf)
        for k in range(0, stride, LANES):
            exponent = load(table, _LOG_PRIOR_ROW * stride + k)
            for axis in range(3):
                difference = tile[row, axis] - load(table, (_MEAN_ROW + axis) * stride + k)
                u = difference * load(table, (_INVERSE_DEVIATION_ROW + axis) * stride + k)
                exponent -= u * u * (0.5 / np.log(2.0))
            max_exponents = maximum(exponent, max_exponents)
            store(posteriors, row * stride + k, exponent)
        max_exponent = simd.reduce_max(max_exponents)
        weight_sums = splat(0.0)
        for offset in range(row * stride, (row + 1) * stride, LANES):
            exponent = load(posteriors, offset) - max_exponent
            weight = where(exponent < _MIN_EXPONENT, 0.0, simd.exp2(maximum(exponent, _MIN_EXPONENT)))
            store(posteriors, offset, weight)
            weight_sums += weight
        inverse_sum = 1 / simd.reduce_sum(weight_sums)
        for offset in range(row * stride, (row + 1) * stride, LANES):
            store(posteriors, offset, load(posteriors, offset) * inverse_sum)


@jit_helper
def _reduce_term(
    tile: np.ndarray, table: np.ndarray, posteriors: np.ndarray, k: int, term: int, output: np.ndarray
) -> None:
    """Fill the (4, LANES) `output` with the statistics of `term` over `tile`, for Gaussians `k : k + LANES`."""
    stride = table.shape[1]
    axis = (term + 2) % 3
    mean = load(table, (_MEAN_ROW + axis) * stride + k)
    inverse_deviation = load(table, (_INVERSE_DEVIATION_ROW + axis) * stride + k)
    sqrt_weight = load(table, _SQRT_WEIGHT_ROW * stride + k)
    scale = 1.0 / sqrt_weight
    max_value, min_value = splat(-np.inf), splat(np.inf)
    total = square_total = splat(0.0)
    for row in range(len(tile)):
        scaled = load(posteriors, row * stride + k) * scale
        u = (tile[row, axis] - mean) * inverse_deviation
        if term == 0:
            value = scaled - sqrt_weight
        elif term < 4:
            value = scaled * u
        else:
            value = scaled * (u * u - 1.0) * 0.5**0.5
        max_value, min_value = maximum(value, max_value), minimum(value, min_value)
        total += value
        square_total += value * value
    simd.store_each(output, 0, (max_value, min_value, total, square_total))
