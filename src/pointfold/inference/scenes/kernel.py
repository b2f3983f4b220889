"""Numba kernels between a tile's voxels and its points."""

import numpy as np

from pointfold.runtime import simd
from pointfold.runtime.jit import jit_kernel
from pointfold.runtime.simd import LANES, load, splat


@jit_kernel
def list_voxel_points(order: np.ndarray, offsets: np.ndarray, is_selected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint32 row and the int32 voxel of each point in the selected voxels.

    `offsets` and `is_selected` may be those of a range of the grid's voxels, which are then counted from its start.
    """
    rows = np.empty(offsets[-1] - offsets[0], np.uint32)
    voxels = np.empty(len(rows), np.int32)
    count = np.uint64(0)
    for voxel in range(len(is_selected)):
        if is_selected[voxel]:
            for index in range(offsets[voxel], offsets[voxel + 1]):
                rows[count] = order[index]
                voxels[count] = voxel
                count += np.uint64(1)
    return rows[:count], voxels[:count]


@jit_kernel
def write_best_classes(logits: np.ndarray, rows: np.ndarray, classes: np.ndarray, confidence: np.ndarray) -> None:
    """Write each point's most probable class and its probability at its entry of `rows`.

    The width of the (P, width) `logits` is a multiple of 16.
    """
    width = logits.shape[1]
    for point in range(len(rows)):
        largest = splat(-np.inf)
        for column in range(0, width, LANES):
            largest = simd.maximum(load(logits, point * width + column), largest)
        best_logit = simd.reduce_max(largest)
        total = splat(0.0)
        best_classes = splat(width)
        for column in range(0, width, LANES):
            differences = load(logits, point * width + column) - best_logit
            total += simd.exp2(simd.maximum(differences * (1 / np.log(2.0)), -60.0))
            candidates = simd.where(differences < 0.0, width, simd.lane_indices() + column)
            best_classes = simd.minimum(candidates, best_classes)
        classes[rows[point]] = simd.reduce_min(best_classes)
        confidence[rows[point]] = np.float32(1) / simd.reduce_sum(total)
