"""The Numba kernels of `interpolate_features`. Features are float32, or bfloat16 viewed as int16.

The kernels run on the calling thread, because PyTorch's threads occupy the other cores.
"""

import numpy as np

from pointfold.runtime.jit import jit_inline, jit_kernel
from pointfold.runtime.simd import LANES, Lanes, load, maximum, store

INTERPOLATION_NEIGHBOR_COUNT = 3  # A constant, so that a query's twelve weights stay in registers.
OFFSET_SCALE = 8.0  # Scales an offset within a partition to about 1.
DISTANCE_EPSILON = 0.1  # Added to a scaled squared distance, so that the weight at a center is finite.

type _Stencil = tuple[float, float, float, float]  # A neighbor's weight, and that weight times the query's offset.


@jit_kernel
def interpolate_forward(
    coefficients: np.ndarray, centers: np.ndarray, points: np.ndarray, neighbors: np.ndarray, min_output: float,
    output: np.ndarray,
) -> None:  # fmt: skip
    """Fill the (B, Q, C) `output`, clipped at `min_output`. The other arguments are those of `interpolate_features`."""
    cloud_count, query_count, channel_count = output.shape
    for cloud in range(cloud_count):
        for query in range(query_count):
            rows, stencils, scale = _compute_stencils(centers, points, neighbors, cloud, query)
            for channel in range(0, channel_count, LANES):
                # Separate accumulators let the CPU overlap the neighbors' dependency chains.
                a = _apply_stencil(coefficients, 4 * rows[0] * channel_count + channel, channel_count, stencils[0])
                b = _apply_stencil(coefficients, 4 * rows[1] * channel_count + channel, channel_count, stencils[1])
                c = _apply_stencil(coefficients, 4 * rows[2] * channel_count + channel, channel_count, stencils[2])
                offset = (cloud * query_count + query) * channel_count + channel
                store(output, offset, maximum(min_output, (a + b + c) * scale))


@jit_kernel
def interpolate_backward(
    output_gradient: np.ndarray, centers: np.ndarray, points: np.ndarray, neighbors: np.ndarray, gradient: np.ndarray
) -> None:
    """Fill the (B, K, 4 C) `gradient` of the coefficients from the (B, Q, C) `output_gradient`."""
    cloud_count, query_count, channel_count = output_gradient.shape
    sums = np.empty(gradient.shape[1] * 4 * channel_count, np.float32)
    for cloud in range(cloud_count):
        sums[:] = 0
        for query in range(query_count):
            rows, stencils, scale = _compute_stencils(centers, points, neighbors, cloud, query)
            for channel in range(0, channel_count, LANES):
                query_gradient = load(output_gradient, (cloud * query_count + query) * channel_count + channel) * scale
                for rank in range(INTERPOLATION_NEIGHBOR_COUNT):
                    for term in range(4):
                        offset = (4 * rows[rank] + term) * channel_count + channel - cloud * len(sums)
                        store(sums, offset, load(sums, offset) + query_gradient * stencils[rank][term])
        for offset in range(0, len(sums), LANES):
            store(gradient, cloud * len(sums) + offset, load(sums, offset))


@jit_inline
def _apply_stencil(coefficients: np.ndarray, offset: int, stride: int, stencil: _Stencil) -> Lanes:
    total = load(coefficients, offset) * stencil[0] + load(coefficients, offset + stride) * stencil[1]
    total += load(coefficients, offset + 2 * stride) * stencil[2]
    return total + load(coefficients, offset + 3 * stride) * stencil[3]


@jit_inline
def _compute_stencils(
    centers: np.ndarray, points: np.ndarray, neighbors: np.ndarray, cloud: int, query: int
) -> tuple[tuple[int, ...], tuple[_Stencil, ...], float]:
    """Return the rows of a query's neighbors among all B K partitions, their stencils, and 1 / the sum of weights."""
    point = points[cloud, query, 0], points[cloud, query, 1], points[cloud, query, 2]
    i, j, k = neighbors[cloud, query, 0], neighbors[cloud, query, 1], neighbors[cloud, query, 2]
    a = _compute_stencil(centers, cloud, np.uint32(i), point)
    b = _compute_stencil(centers, cloud, np.uint32(j), point)
    c = _compute_stencil(centers, cloud, np.uint32(k), point)
    first_row = cloud * centers.shape[1]
    return (first_row + i, first_row + j, first_row + k), (a, b, c), np.float32(1) / (a[0] + b[0] + c[0])


@jit_inline
def _compute_stencil(centers: np.ndarray, cloud: int, partition: int, point: tuple[float, ...]) -> _Stencil:
    x = (point[0] - centers[cloud, partition, 0]) * np.float32(OFFSET_SCALE)
    y = (point[1] - centers[cloud, partition, 1]) * np.float32(OFFSET_SCALE)
    z = (point[2] - centers[cloud, partition, 2]) * np.float32(OFFSET_SCALE)
    weight = np.float32(1) / (np.float32(DISTANCE_EPSILON) + x * x + y * y + z * z)
    return weight, weight * x, weight * y, weight * z
