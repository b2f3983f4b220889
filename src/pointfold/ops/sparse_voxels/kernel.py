"""Numba kernels that sample points and group them into hashed voxels. No result depends on the order of the rows."""

import math

import numpy as np

from pointfold.runtime.jit import jit_helper, jit_kernel

HORIZONTAL_BITS = 22
VERTICAL_BITS = 15
MIN_LEVEL = -4
MAX_LEVEL = 11
MAX_COORDINATE = 1e15  # Some drivers write the largest float for a missing return.
_FRACTION_SCALE = 65536.0  # Offsets within a voxel are summed as integers, so that the sum is exact.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@jit_helper
def _mix_bits(value: np.uint64) -> np.uint64:
    return (value ^ (value >> np.uint64(29))) * _MULTIPLIER


@jit_kernel
def find_finite_rows(points: np.ndarray) -> np.ndarray:
    """Return the int32 indices of the rows of `points` whose coordinates are finite and under `MAX_COORDINATE`."""
    rows = np.empty(len(points), np.int32)
    count = np.uint64(0)
    for row in range(len(points)):
        rows[count] = row
        count += np.uint64(abs(points[row, 0]) + abs(points[row, 1]) + abs(points[row, 2]) < MAX_COORDINATE)
    return rows[:count]


@jit_kernel
def select_by_hash(bits: np.ndarray, rows: np.ndarray, threshold: np.uint64) -> tuple[np.ndarray, np.ndarray]:
    """Return those of `rows` whose (N, 3) uint64 coordinate `bits` hash to at most `threshold`, and their hashes."""
    selected = np.empty(len(rows), np.int32)
    hashes = np.empty(len(rows), np.uint64)
    count = 0
    for index in range(len(rows)):
        row = np.uint32(rows[index])
        value = _mix_bits(_mix_bits(_mix_bits(_mix_bits(bits[row, 0]) + bits[row, 1]) + bits[row, 2]))
        if value <= threshold:
            selected[count] = row
            hashes[count] = value
            count += 1
    return selected[:count], hashes[:count]


@jit_helper
def _split_coordinate(value: float, bit_count: int) -> tuple[int, int]:
    """Return the unsigned cell index of `value`, clamped to `bit_count` bits, and its fixed-point offset."""
    half = float(1 << (bit_count - 1))
    fixed = np.int64((min(max(value, -half), half - 1.0) + half) * _FRACTION_SCALE)
    return fixed >> 16, fixed & 0xFFFF


@jit_kernel
def accumulate_voxels(
    points: np.ndarray, rows: np.ndarray, origin: np.ndarray, transform: np.ndarray, inverse_range: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group `points[rows]` by the integer part of `transform @ (point - origin) / sqrt(2) ** level`.

    A point's level is that of its distance from `origin` times `inverse_range`, or 0 if `inverse_range` is 0.
    Returns each row's voxel, each voxel's key, and (V, 4) sums: the offsets along x, y and z, and the point count.
    """
    table_bits = 4
    while (1 << table_bits) < 1.5 * len(rows):
        table_bits += 1
    table = np.zeros(1 << table_bits, np.int32)
    voxels = np.empty(len(rows), np.int32)
    keys = np.empty(len(rows), np.int64)
    sums = np.empty((len(rows), 4), np.int64)
    voxel_count = 0
    level = 0
    scale = 1.0
    lower_bound = 0.0
    for index in range(len(rows)):
        x = points[rows[index], 0] - origin[0]
        y = points[rows[index], 1] - origin[1]
        z = points[rows[index], 2] - origin[2]
        squared_range = (x * x + y * y + z * z) * inverse_range * inverse_range * math.sqrt(2.0)
        if inverse_range > 0 and not lower_bound <= squared_range < 2 * lower_bound:
            level = min(max(math.frexp(max(squared_range, 1e-30))[1] - 1, MIN_LEVEL), MAX_LEVEL)
            lower_bound = math.ldexp(1.0, level)
            scale = 1 / math.sqrt(lower_bound)
        key = level - MIN_LEVEL
        for axis in range(3):
            bit_count = HORIZONTAL_BITS if axis < 2 else VERTICAL_BITS
            value = (transform[axis, 0] * x + transform[axis, 1] * y + transform[axis, 2] * z) * scale
            cell, sums[voxel_count, axis] = _split_coordinate(value, bit_count)
            key = (key << bit_count) | cell
        slot = np.int64(_mix_bits(np.uint64(key)) >> np.uint64(64 - table_bits))
        while table[slot] and keys[table[slot] - 1] != key:
            slot = (slot + 1) & (len(table) - 1)
        if table[slot]:
            for axis in range(3):
                sums[table[slot] - 1, axis] += sums[voxel_count, axis]
            sums[table[slot] - 1, 3] += 1
        else:
            keys[voxel_count] = key
            sums[voxel_count, 3] = 1
            voxel_count += 1
            table[slot] = voxel_count
        voxels[index] = table[slot] - 1
    return voxels, keys[:voxel_count], sums[:voxel_count]


@jit_kernel
def decode_voxels(keys: np.ndarray, sums: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the centroids and widths, in units of a level-0 voxel, and the point counts of the voxels `order`."""
    centroids = np.empty((len(order), 3))
    widths = np.empty(len(order))
    counts = np.empty(len(order), np.int32)
    for index in range(len(order)):
        key = keys[order[index]]
        counts[index] = sums[order[index], 3]
        widths[index] = math.sqrt(math.ldexp(1.0, (key >> (2 * HORIZONTAL_BITS + VERTICAL_BITS)) + MIN_LEVEL))
        for axis in range(2, -1, -1):
            bit_count = HORIZONTAL_BITS if axis < 2 else VERTICAL_BITS
            cell = (key & ((1 << bit_count) - 1)) - (1 << (bit_count - 1))
            centroids[index, axis] = (cell + sums[order[index], axis] / counts[index] / _FRACTION_SCALE) * widths[index]
            key >>= bit_count
    return centroids, widths, counts


@jit_kernel
def find_lowest_rows(
    points: np.ndarray, rows: np.ndarray, groups: np.ndarray, group_count: int, direction: np.ndarray
) -> np.ndarray:
    """Return each group's row with the least dot product with `direction`. Ties go to the least coordinates."""
    lowest_rows = np.zeros(group_count, np.int32)
    heights = np.full(group_count, np.inf)
    for index in range(len(rows)):
        x, y, z = points[rows[index], 0], points[rows[index], 1], points[rows[index], 2]
        height = x * direction[0] + y * direction[1] + z * direction[2]
        group = groups[index]
        if height <= heights[group]:
            other = lowest_rows[group]
            if height < heights[group] or (x, y, z) < (points[other, 0], points[other, 1], points[other, 2]):
                heights[group] = height
                lowest_rows[group] = rows[index]
    return lowest_rows
