"""The Numba kernels of `packed`. Every channel count is a multiple of `LANES`."""

import numpy as np

from pointfold.ops.geometry.kernel import allocate_aligned, gather_transposed
from pointfold.runtime import simd
from pointfold.runtime.jit import jit_kernel
from pointfold.runtime.simd import LANES, load, maximum, splat, store

# Four rows of one panel fill the registers of AVX2 or NEON. AVX-512 needs two panels to saturate its units.
_USE_TWO_PANELS = simd.HAS_AVX512
_TILE_ROW_COUNT = 64  # These rows stay in the L1 and L2 caches while the panels stream past.


@jit_kernel
def apply_linear(x: np.ndarray, panels: np.ndarray, initial: np.ndarray, min_output: float) -> np.ndarray:
    """Return max(initial + x @ weights, min_output), as (R, 16 P).

    `x` is (R, I). `panels` is (P, I, 16): the weights, 16 columns at a time. `initial` has R rows or one.
    """
    row_count = len(x)
    panel_count, input_count, _ = panels.shape
    output_count = panel_count * LANES
    initial_stride = output_count * (len(initial) > 1)
    flat_x = x.ravel()
    x_stride = np.uint64(input_count)  # Unsigned, or each index would be checked for a negative value.
    out = allocate_aligned(row_count * output_count)
    for tile_start in range(0, row_count, _TILE_ROW_COUNT):
        for panel in range(0, panel_count, 1 + _USE_TWO_PANELS):
            has_second_panel = _USE_TWO_PANELS and panel + 1 < panel_count
            left = panel * LANES
            right = min(panel + 1, panel_count - 1) * LANES
            # Rows a to d, with an accumulator for each of the two panels.
            for a in range(tile_start, min(tile_start + _TILE_ROW_COUNT, row_count), 4):
                b, c, d = min(a + 1, row_count - 1), min(a + 2, row_count - 1), min(a + 3, row_count - 1)
                a0, a1 = load(initial, a * initial_stride + left), load(initial, a * initial_stride + right)
                b0, b1 = load(initial, b * initial_stride + left), load(initial, b * initial_stride + right)
                c0, c1 = load(initial, c * initial_stride + left), load(initial, c * initial_stride + right)
                d0, d1 = load(initial, d * initial_stride + left), load(initial, d * initial_stride + right)
                for i in range(x_stride):
                    xa, xb = flat_x[np.uint64(a) * x_stride + i], flat_x[np.uint64(b) * x_stride + i]
                    xc, xd = flat_x[np.uint64(c) * x_stride + i], flat_x[np.uint64(d) * x_stride + i]
                    weights = load(panels, left * input_count + np.int64(i) * LANES)
                    a0, b0, c0, d0 = a0 + weights * xa, b0 + weights * xb, c0 + weights * xc, d0 + weights * xd
                    if has_second_panel:
                        weights = load(panels, right * input_count + np.int64(i) * LANES)
                        a1, b1, c1, d1 = a1 + weights * xa, b1 + weights * xb, c1 + weights * xc, d1 + weights * xd
                for row, left_sum, right_sum in (a, a0, a1), (b, b0, b1), (c, c0, c1), (d, d0, d1):
                    store(out, row * output_count + left, maximum(min_output, left_sum))
                    if has_second_panel:
                        store(out, row * output_count + right, maximum(min_output, right_sum))
    return out.reshape(row_count, output_count)


@jit_kernel
def add_pooled(
    values: np.ndarray, neighbors: np.ndarray, self_weight: float, scale: np.ndarray, shift: np.ndarray, out: np.ndarray
) -> None:
    """Add scale * (the max over neighbors - self_weight * the row's own values) + shift to `out`.

    `values` is (B K, C), `neighbors` is (B, M, J), `scale` and `shift` are (C,), and `out` is (B M, C).
    """
    cloud_count, target_count, neighbor_count = neighbors.shape
    channel_count = values.shape[1]
    for cloud in range(cloud_count):
        first_row = cloud * (len(values) // cloud_count)
        for target in range(target_count):
            for channel in range(0, channel_count, LANES):
                pooled = splat(-np.inf)
                for i in range(neighbor_count):
                    row = first_row + neighbors[cloud, target, i]
                    pooled = maximum(load(values, row * channel_count + channel), pooled)
                pooled -= load(values, (first_row + target) * channel_count + channel) * self_weight
                offset = (cloud * target_count + target) * channel_count + channel
                store(out, offset, load(out, offset) + pooled * load(scale, channel) + load(shift, channel))


@jit_kernel
def add_upsampled(values: np.ndarray, centers: np.ndarray, out: np.ndarray) -> None:
    """Add to each row of `out` the first M partitions' `values`, weighted by softmax(-2 distance²).

    `values` is (B M, C), `centers` is (B, K, 3), and `out` is (B K, C).
    """
    cloud_count, partition_count, _ = centers.shape
    channel_count = values.shape[1]
    source_count = len(values) // cloud_count
    for cloud in range(cloud_count):
        sources = gather_transposed(centers[cloud], np.arange(source_count))
        padded_count = sources.shape[1]
        weights = np.empty(padded_count, np.float32)
        for partition in range(partition_count):
            min_distances = splat(np.inf)
            for i in range(0, padded_count, LANES):
                squared_distances = splat(0.0)
                for axis in range(3):
                    differences = load(sources, axis * padded_count + i) - centers[cloud, partition, axis]
                    squared_distances += differences * differences
                min_distances = simd.minimum(squared_distances, min_distances)
                store(weights, i, squared_distances)
            weight_sums = splat(0.0)
            for i in range(0, padded_count, LANES):
                exponents = (simd.reduce_min(min_distances) - load(weights, i)) * (2 / np.log(2.0))
                lane_weights = simd.exp2(maximum(exponents, -60.0))  # Bounded, so that no product is denormal.
                weight_sums += simd.where(simd.lane_indices() < source_count - i, lane_weights, 0.0)
                store(weights, i, lane_weights)
            for channel in range(0, channel_count, LANES):
                weighted_sum = splat(0.0)
                for source in range(source_count):
                    row = cloud * source_count + source
                    weighted_sum += load(values, row * channel_count + channel) * weights[source]
                offset = (cloud * partition_count + partition) * channel_count + channel
                store(out, offset, load(out, offset) + weighted_sum * (1 / simd.reduce_sum(weight_sums)))


@jit_kernel
def pool_features(features: np.ndarray, assignments: np.ndarray, out: np.ndarray) -> None:
    """Fill the first 2 F channels of the (B, K, ·) `out` with each partition's means, and then its deviations.

    `features` is (T, F), and `assignments` is that of `Patches`. An empty partition takes its cloud's statistics.
    """
    cloud_count, partition_count, _ = out.shape
    feature_count = features.shape[1]
    # The count, the sum and the sum of squares. A cloud's last row is its total.
    moments = np.zeros((cloud_count, partition_count + 1, feature_count, 3))
    for row in range(len(features)):
        cloud, partition = divmod(assignments[row], partition_count)
        for channel in range(feature_count):
            value = np.float64(features[row, channel])
            for index in partition, partition_count:
                moments[cloud, index, channel, 0] += 1
                moments[cloud, index, channel, 1] += value
                moments[cloud, index, channel, 2] += value * value
    for cloud in range(cloud_count):
        for partition in range(partition_count):
            for channel in range(feature_count):
                sums = moments[cloud, partition if moments[cloud, partition, channel, 0] else partition_count, channel]
                mean = sums[1] / sums[0]
                out[cloud, partition, channel] = mean
                out[cloud, partition, feature_count + channel] = np.sqrt(max(sums[2] / sums[0] - mean * mean, 0.0))
