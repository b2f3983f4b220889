"""Numba kernels for the network's inputs: a descriptor for each voxel, and a few numbers for each point."""

import numpy as np

from pointfold.ops.blocks.lattice import FEATURE_UNITS, MISSING, VOXEL_UNITS
from pointfold.ops.voxel_statistics.summary_kernel import (
    CENTROID,
    COUNT,
    COVARIANCE,
    HIGHEST,
    IS_COVARIANCE,
    LOWEST,
    SUMMARY_WIDTH,
    compress_height,
    compute_monomials,
    store_central_moments,
)
from pointfold.ops.voxelization.kernel import CENTER_DIRECTION, DIRECTION_BITS, DIRECTION_MASK, NEIGHBOR_SLOTS
from pointfold.runtime import simd
from pointfold.runtime.jit import jit_helper, jit_kernel
from pointfold.runtime.simd import LANES, load, splat, store

# The first column of each part of a descriptor. Lengths are in voxel widths.
POSITION = 0  # The centroid, from the voxel's center.
PLANE_HEIGHT = 3  # The centroid's height above the neighborhood's plane.
NEIGHBORHOOD_ELLIPSOID = 4  # See `_write_ellipsoid`.
FRAME_WIDTH = 7  # The columns that `compute_point_inputs` reads.
OWN_ELLIPSOID = 13
NEIGHBORHOOD_OFFSET = 22  # The neighborhood's centroid, from the voxel's.
OCCUPANCY = 25  # The log of the point count, its share of the neighborhood's, and the neighbor count.
HEIGHTS = 28  # From the centroid: the lowest and highest points of the voxel, its column, and the 3 × 3 columns.
FISHER = 34  # 3DmFV: 7 sums, 7 maxima and 6 minima.
GEOMETRY_WIDTH = 54  # The attributes follow.
POINT_GEOMETRY_WIDTH = 4

MIN_VARIANCE = 1e-4  # Added along each axis, so that one point, a line and a plane have an ellipsoid too.
SIGMA = 1.0  # Of the Gaussian on each centroid.
DIRECTIONS = np.array([[d // 9 - 1, d // 3 % 3 - 1, d % 3 - 1] for d in range(NEIGHBOR_SLOTS)], np.float32)
# These turn the monomials 1, x and xx into the gradients 1, x / sigma and (xx / sigma² - 1) / √2.
_FISHER_GAINS = np.array([1, *[1 / SIGMA] * 3, *[0.5**0.5 / SIGMA**2] * 3, *[0] * 9], np.float32)
_FISHER_SHIFTS = np.array([0] * 4 + [0.5**0.5] * 3 + [0] * 9, np.float32)


@jit_helper
def _write_ellipsoid(moments: np.ndarray, source: int, output: np.ndarray, row: int, column: int) -> None:
    """Describe the covariance C in row `source` of `moments` by nine numbers, with no eigendecomposition.

    Six are xz, yz, zz, xx, yy and xy of C⁻¹ / trace(C⁻¹), which tends to n nᵀ for a plane with the normal n. The others
    are the fourth roots of ratios of C's invariants, which tend to its eigenvalues where those are far apart.
    """
    xx = moments[source, COVARIANCE] + MIN_VARIANCE
    yy = moments[source, COVARIANCE + 1] + MIN_VARIANCE
    zz = moments[source, COVARIANCE + 2] + MIN_VARIANCE
    xy = np.float64(moments[source, COVARIANCE + 3])
    xz = np.float64(moments[source, COVARIANCE + 4])
    yz = np.float64(moments[source, COVARIANCE + 5])
    cofactor_xx, cofactor_yy, cofactor_zz = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    cofactor_xy, cofactor_xz, cofactor_yz = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    trace = xx + yy + zz
    cofactor_trace = cofactor_xx + cofactor_yy + cofactor_zz
    determinant = xx * cofactor_xx + xy * cofactor_xy + xz * cofactor_xz
    inverse = 1 / cofactor_trace
    output[row, column] = cofactor_xz * inverse
    output[row, column + 1] = cofactor_yz * inverse
    output[row, column + 2] = cofactor_zz * inverse
    output[row, column + 3] = cofactor_xx * inverse
    output[row, column + 4] = cofactor_yy * inverse
    output[row, column + 5] = cofactor_xy * inverse
    output[row, column + 6] = np.sqrt(np.sqrt(np.float32(trace)))
    output[row, column + 7] = np.sqrt(np.sqrt(np.float32(cofactor_trace) / np.float32(trace)))
    output[row, column + 8] = np.sqrt(np.sqrt(np.float32(abs(determinant * inverse))))


@jit_helper
def _find_height_range(
    cells: np.ndarray, summaries: np.ndarray, first: int, stop: int, base: int
) -> tuple[float, float]:
    """Return the lowest and highest z of a column's voxels `first` to `stop`, from the center of layer `base`."""
    bottom, top = np.uint64(first), np.uint64(stop - 1)
    lowest = np.float32(cells[bottom, 2] - base) + summaries[bottom, LOWEST]
    highest = np.float32(cells[top, 2] - base) + summaries[top, HIGHEST]
    return lowest, highest


@jit_kernel
def describe_voxel_range(
    start: int,
    stop: int,
    cells: np.ndarray,
    column_starts: np.ndarray,
    stride: int,
    edges: np.ndarray,
    counts: np.ndarray,
    summaries: np.ndarray,
    attributes: np.ndarray,
    output: np.ndarray,
) -> None:
    """Write the descriptors of voxels `start` to `stop` to the rows of `output`, from its row 0."""
    monomials = np.empty((NEIGHBOR_SLOTS, LANES), np.float32)
    exponents = np.zeros(2 * LANES, np.float32)
    weights = np.empty(2 * LANES, np.float32)
    scratch = np.empty((4, LANES), np.float32)
    for voxel in range(start, stop):
        row = voxel - start
        x, y, z = summaries[voxel, CENTROID], summaries[voxel, CENTROID + 1], summaries[voxel, CENTROID + 2]
        count = np.int64(counts[voxel])

        sums = splat(0.0)
        for slot in range(count):
            source = np.uint64(edges[voxel, slot] >> DIRECTION_BITS)
            direction = np.uint64(edges[voxel, slot] & DIRECTION_MASK)
            dx = summaries[source, CENTROID] + DIRECTIONS[direction, 0] - x
            dy = summaries[source, CENTROID + 1] + DIRECTIONS[direction, 1] - y
            dz = summaries[source, CENTROID + 2] + DIRECTIONS[direction, 2] - z
            terms = compute_monomials(dx, dy, dz)
            covariance = load(summaries, np.int64(source) * SUMMARY_WIDTH) * load(IS_COVARIANCE, 0)
            sums += (terms + covariance) * summaries[source, COUNT]
            store(monomials, slot * LANES, terms)
            exponent = (dx * dx + dy * dy + dz * dz) * np.float32(-0.5 / SIGMA**2 / np.log(2.0))
            exponents[slot] = np.float32(-60) if direction == CENTER_DIRECTION else exponent
        store_central_moments(sums, scratch, np.int64(0))

        for slot in range(0, count, LANES):
            store(weights, slot, simd.exp2(load(exponents, slot)))
        total = largest = smallest = splat(0.0)
        for slot in range(count):
            terms = (load(monomials, slot * LANES) * load(_FISHER_GAINS, 0) - load(_FISHER_SHIFTS, 0)) * weights[slot]
            total += terms
            largest = simd.maximum(terms, largest)
            smallest = simd.minimum(terms, smallest)
        store(scratch, LANES, total)
        store(scratch, 2 * LANES, largest)
        store(scratch, 3 * LANES, smallest)
        for lane in range(7):
            output[row, FISHER + lane] = scratch[1, lane]
            output[row, FISHER + 7 + lane] = scratch[2, lane]
        for lane in range(6):
            output[row, FISHER + 14 + lane] = scratch[3, lane + 1]

        _write_ellipsoid(scratch, np.int64(0), output, row, np.int64(NEIGHBORHOOD_ELLIPSOID))
        _write_ellipsoid(summaries, voxel, output, row, np.int64(OWN_ELLIPSOID))
        plane_height = np.float32(0)
        for axis in range(3):
            output[row, POSITION + axis] = summaries[voxel, CENTROID + axis]
            output[row, NEIGHBORHOOD_OFFSET + axis] = scratch[0, CENTROID + axis]
            plane_height -= scratch[0, CENTROID + axis] * output[row, NEIGHBORHOOD_ELLIPSOID + axis]
        output[row, PLANE_HEIGHT] = plane_height
        output[row, OCCUPANCY] = np.log(summaries[voxel, COUNT])
        output[row, OCCUPANCY + 1] = np.sqrt(summaries[voxel, COUNT] / scratch[0, COUNT])
        output[row, OCCUPANCY + 2] = count

        column = (cells[voxel, 0] + 1) * stride + cells[voxel, 1] + 1
        layer = np.int64(cells[voxel, 2])
        lowest, highest = _find_height_range(cells, summaries, column_starts[column], column_starts[column + 1], layer)
        output[row, HEIGHTS] = z - summaries[voxel, LOWEST]
        output[row, HEIGHTS + 1] = summaries[voxel, HIGHEST] - z
        output[row, HEIGHTS + 2] = compress_height(z - lowest)
        output[row, HEIGHTS + 3] = compress_height(highest - z)
        for side in range(9):
            other = np.uint64(column + (side // 3 - 1) * stride + side % 3 - 1)
            first, last = column_starts[other], column_starts[other + np.uint64(1)]
            if first < last:
                other_lowest, other_highest = _find_height_range(cells, summaries, first, last, layer)
                lowest = min(lowest, other_lowest)
                highest = max(highest, other_highest)
        output[row, HEIGHTS + 4] = compress_height(z - lowest)
        output[row, HEIGHTS + 5] = compress_height(highest - z)
        for index in range(attributes.shape[1]):
            output[row, GEOMETRY_WIDTH + index] = attributes[voxel, index]


@jit_kernel
def describe_point_rows(
    coordinates: np.ndarray, features: np.ndarray, rows: np.ndarray, voxels: np.ndarray, frames: np.ndarray
) -> np.ndarray:
    """See `compute_point_inputs`."""
    output = np.empty((len(rows), POINT_GEOMETRY_WIDTH + features.shape[1]), np.float32)
    for index in range(len(rows)):
        row, voxel = np.uint64(rows[index]), np.uint64(voxels[index])
        plane_height = frames[voxel, PLANE_HEIGHT]
        for axis in range(3):
            units = np.float32(coordinates[row, axis] & (VOXEL_UNITS - 1)) - np.float32((VOXEL_UNITS - 1) / 2)
            offset = units * np.float32(1 / VOXEL_UNITS) - frames[voxel, POSITION + axis]
            output[index, axis] = offset
            plane_height += offset * frames[voxel, NEIGHBORHOOD_ELLIPSOID + axis]
        output[index, 3] = plane_height
        for channel in range(features.shape[1]):
            value = features[row, channel]
            gain = np.float32(1 / FEATURE_UNITS) if value != MISSING else np.float32(0)
            output[index, POINT_GEOMETRY_WIDTH + channel] = np.float32(value) * gain
    return output
