"""Numba kernels for the maximum over a voxel's edges. Values are float32, with a width that is a multiple of 16."""

import numpy as np

from pointfold.ops.voxelization.kernel import DIRECTION_BITS, DIRECTION_MASK
from pointfold.runtime import simd
from pointfold.runtime.jit import jit_kernel
from pointfold.runtime.simd import LANES, load, splat, store


@jit_kernel
def add_pooled(
    start: int, values: np.ndarray, biases: np.ndarray, edges: np.ndarray, counts: np.ndarray, output: np.ndarray
) -> None:
    """Add to each row r of `output` the maximum, over the edges of voxel start + r, of value + direction's bias."""
    width = values.shape[1]
    for row in range(len(output)):
        voxel = np.uint64(start + row)
        for left in range(0, width, 2 * LANES):
            right = min(left + LANES, width - LANES)
            left_best = right_best = splat(-np.inf)
            for slot in range(counts[voxel]):
                source = (edges[voxel, slot] >> DIRECTION_BITS) * width
                direction = (edges[voxel, slot] & DIRECTION_MASK) * width
                left_best = simd.maximum(load(values, source + left) + load(biases, direction + left), left_best)
                right_best = simd.maximum(load(values, source + right) + load(biases, direction + right), right_best)
            left_best += load(output, row * width + left)
            right_best += load(output, row * width + right)
            store(output, row * width + left, left_best)
            store(output, row * width + right, right_best)


@jit_kernel
def pool_with_argmax(
    is_relative: bool,
    values: np.ndarray,
    biases: np.ndarray,
    edges: np.ndarray,
    counts: np.ndarray,
    addend: np.ndarray,
    output: np.ndarray,
    best_edges: np.ndarray,
) -> None:
    """Write the result of `pool_voxels` to `output`, and the edge that gave each maximum to `best_edges`."""
    width = values.shape[1]
    for voxel in range(len(output)):
        for channel in range(0, width, LANES):
            best = splat(-np.inf)
            best_edge = splat(edges[voxel, 0])
            for slot in range(counts[voxel]):
                edge = edges[voxel, slot]
                value = load(values, (edge >> DIRECTION_BITS) * width + channel)
                value += load(biases, (edge & DIRECTION_MASK) * width + channel)
                best_edge = simd.where(value > best, edge, best_edge)
                best = simd.maximum(value, best)
            offset = voxel * width + channel
            if is_relative:
                best -= load(values, offset)
            store(output, offset, best + load(addend, offset))
            store(best_edges, offset, best_edge)


@jit_kernel
def scatter_gradient(
    gradient: np.ndarray, best_edges: np.ndarray, value_gradient: np.ndarray, bias_gradient: np.ndarray
) -> None:
    """Add each entry of `gradient` to the value and the bias of the edge that gave its maximum."""
    for voxel in range(np.uint64(len(gradient))):
        for channel in range(np.uint64(gradient.shape[1])):
            edge = best_edges[voxel, channel]
            entry = gradient[voxel, channel]
            value_gradient[np.uint64(edge >> DIRECTION_BITS), channel] += entry
            bias_gradient[np.uint64(edge & DIRECTION_MASK), channel] += entry
