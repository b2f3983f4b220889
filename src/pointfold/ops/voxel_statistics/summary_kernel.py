"""Numba kernels for each voxel's summary: the moments of its points, and the means of their attributes.

Sums over points are integer sums, and children are merged in a fixed order, so the row order changes no bit.
"""

import numpy as np

from pointfold.ops.blocks.lattice import FEATURE_UNITS, MISSING, VOXEL_BITS, VOXEL_UNITS
from pointfold.ops.voxelization.kernel import DIRECTION_BITS, DIRECTION_MASK
from pointfold.runtime import simd
from pointfold.runtime.jit import jit_helper, jit_kernel
from pointfold.runtime.simd import LANES, Lanes, load, splat, store

# The columns of a summary, with lengths in voxel widths from the voxel's center.
COUNT, CENTROID, COVARIANCE, LOWEST, HIGHEST = 0, 1, 4, 10, 11  # The covariance is xx, yy, zz, xy, xz, yz.
SUMMARY_WIDTH = LANES

# The lanes of `compute_monomials` are products of two factors, each of which is 1, x, y, z or 0.
_FACTORS = np.array([[[factor == name for factor in side.ljust(LANES)] for name in "1xyz"]
                     for side in ("1xyzxyzxxy", "1111xyzyzz")], np.float32)  # fmt: skip
IS_COVARIANCE = np.array([COVARIANCE <= lane < LOWEST for lane in range(LANES)], np.float32)


@jit_helper
def compute_monomials(x: float, y: float, z: float) -> Lanes:
    """Return the lanes 1, x, y, z, xx, yy, zz, xy, xz, yz, and then zeros."""
    left = load(_FACTORS, 0) + load(_FACTORS, 16) * x + load(_FACTORS, 32) * y + load(_FACTORS, 48) * z
    right = load(_FACTORS, 64) + load(_FACTORS, 80) * x + load(_FACTORS, 96) * y + load(_FACTORS, 112) * z
    return left * right


@jit_helper
def store_central_moments(sums: Lanes, output: np.ndarray, row: int) -> None:
    """Write to a row of `output` the count, centroid and covariance that the summed monomials `sums` give."""
    store(output, row * LANES, sums)
    count = output[row, COUNT]
    inverse = np.float32(1) / count
    x, y, z = output[row, CENTROID] * inverse, output[row, CENTROID + 1] * inverse, output[row, CENTROID + 2] * inverse
    central = sums * inverse - compute_monomials(x, y, z) * load(IS_COVARIANCE, 0)
    store(output, row * LANES, simd.where(simd.lane_indices() == COUNT, count, central))


@jit_helper
def compress_height(height: float) -> float:
    """An odd function of a height in voxel widths that is steep near 0 and grows as the fourth root."""
    return np.copysign(np.sqrt(np.sqrt(abs(height) + np.float32(0.0625))) - np.float32(0.5), height)


@jit_kernel
def summarize_points(
    start: int,
    stop: int,
    coordinates: np.ndarray,
    features: np.ndarray,
    order: np.ndarray,
    offsets: np.ndarray,
    cells: np.ndarray,
    terrain: np.ndarray,
    summaries: np.ndarray,
    attributes: np.ndarray,
) -> None:
    """Fill rows `start` to `stop` of `summaries` and `attributes` from the points. See `summarize_voxels`."""
    surface_count = terrain.shape[1]
    unit = 1 / VOXEL_UNITS
    center = (VOXEL_UNITS - 1) / 2
    for voxel in range(start, stop):
        first, last = offsets[voxel], offsets[voxel + 1]
        sum_x = sum_y = sum_z = sum_xx = sum_yy = sum_zz = sum_xy = sum_xz = sum_yz = highest = 0
        lowest = VOXEL_UNITS
        for index in range(first, last):
            row = order[index]
            x = np.int64(coordinates[row, 0]) & (VOXEL_UNITS - 1)
            y = np.int64(coordinates[row, 1]) & (VOXEL_UNITS - 1)
            z = np.int64(coordinates[row, 2]) & (VOXEL_UNITS - 1)
            sum_x, sum_y, sum_z = sum_x + x, sum_y + y, sum_z + z
            sum_xx, sum_yy, sum_zz = sum_xx + x * x, sum_yy + y * y, sum_zz + z * z
            sum_xy, sum_xz, sum_yz = sum_xy + x * y, sum_xz + x * z, sum_yz + y * z
            lowest = min(lowest, z)
            highest = max(highest, z)
        inverse = 1 / (last - first)
        mean_x, mean_y, mean_z = sum_x * inverse, sum_y * inverse, sum_z * inverse
        store(summaries, voxel * SUMMARY_WIDTH, splat(0.0))
        summaries[voxel, COUNT] = last - first
        summaries[voxel, CENTROID] = (mean_x - center) * unit
        summaries[voxel, CENTROID + 1] = (mean_y - center) * unit
        summaries[voxel, CENTROID + 2] = (mean_z - center) * unit
        summaries[voxel, COVARIANCE] = (sum_xx * inverse - mean_x * mean_x) * unit**2
        summaries[voxel, COVARIANCE + 1] = (sum_yy * inverse - mean_y * mean_y) * unit**2
        summaries[voxel, COVARIANCE + 2] = (sum_zz * inverse - mean_z * mean_z) * unit**2
        summaries[voxel, COVARIANCE + 3] = (sum_xy * inverse - mean_x * mean_y) * unit**2
        summaries[voxel, COVARIANCE + 4] = (sum_xz * inverse - mean_x * mean_z) * unit**2
        summaries[voxel, COVARIANCE + 5] = (sum_yz * inverse - mean_y * mean_z) * unit**2
        summaries[voxel, LOWEST] = (lowest - center) * unit
        summaries[voxel, HIGHEST] = (highest - center) * unit

        for surface in range(surface_count):
            height = (np.int64(cells[voxel, 2]) << VOXEL_BITS) - terrain[voxel, surface] + mean_z
            attributes[voxel, surface] = compress_height(np.float32(height * unit))
        for channel in range(features.shape[1]):
            total = present_count = 0
            for index in range(first, last):
                value = features[order[index], channel]
                total += value * (value != MISSING)
                present_count += value != MISSING
            attributes[voxel, surface_count + 2 * channel] = total * inverse * (1 / FEATURE_UNITS)
            attributes[voxel, surface_count + 2 * channel + 1] = present_count * inverse


@jit_kernel
def merge_children(
    start: int,
    stop: int,
    edges: np.ndarray,
    counts: np.ndarray,
    child_summaries: np.ndarray,
    child_attributes: np.ndarray,
    summaries: np.ndarray,
    attributes: np.ndarray,
) -> None:
    """Fill rows `start` to `stop` of `summaries` and `attributes` from those of each voxel's children."""
    half = np.float32(0.5)
    for voxel in range(start, stop):
        sums = splat(0.0)
        lowest, highest = np.float32(1), np.float32(-1)
        for column in range(attributes.shape[1]):
            attributes[voxel, column] = 0
        for slot in range(counts[voxel]):
            child = np.uint64(edges[voxel, slot] >> DIRECTION_BITS)
            octant = edges[voxel, slot] & DIRECTION_MASK
            weight = child_summaries[child, COUNT]
            shift_z = np.float32(octant & 1) - half
            x = (child_summaries[child, CENTROID] + np.float32(octant >> 2) - half) * half
            y = (child_summaries[child, CENTROID + 1] + np.float32(octant >> 1 & 1) - half) * half
            z = (child_summaries[child, CENTROID + 2] + shift_z) * half
            covariance = load(child_summaries, np.int64(child) * SUMMARY_WIDTH) * load(IS_COVARIANCE, 0)
            sums += (compute_monomials(x, y, z) + covariance * 0.25) * weight
            lowest = min(lowest, (child_summaries[child, LOWEST] + shift_z) * half)
            highest = max(highest, (child_summaries[child, HIGHEST] + shift_z) * half)
            for column in range(attributes.shape[1]):
                attributes[voxel, column] += child_attributes[child, column] * weight
        store_central_moments(sums, summaries, voxel)
        summaries[voxel, LOWEST] = lowest
        summaries[voxel, HIGHEST] = highest
        inverse = np.float32(1) / summaries[voxel, COUNT]
        for column in range(attributes.shape[1]):
            attributes[voxel, column] *= inverse
