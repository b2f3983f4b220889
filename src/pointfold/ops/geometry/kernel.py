"""Numba helpers that several kernels share: hashing, sorting, memory layout and principal axes."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from pointfold.runtime.jit import jit_helper
from pointfold.runtime.simd import LANES

KEY_BITS = 36
AXIS_PAIRS = (0, 1), (0, 2), (1, 2)
JACOBI_SWEEPS = 5
SIGN_TOLERANCE = 1e-6  # Components of a unit axis whose magnitudes differ by less are tied, and the first one wins.


@register_jitable
def hash_cell(code: Any) -> Any:
    """Apply a permutation of the 36-bit integers to `code`, so that sorting by the result shuffles.

    `code` is an integer in a kernel, or a tensor. No product overflows int64, so the function exports to ONNX.
    """
    for factor in (40_503_233, 61_803_397, 27_182_819):
        code = (code * factor + 12_345_678_901) % 2**KEY_BITS
        code = code % 2**18 * 2**18 + code // 2**18
    return code


@jit_helper
def counting_argsort(groups: np.ndarray, group_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the stable order that sorts `groups`, integers below `group_count`, and (group_count + 1,) offsets."""
    offsets = np.zeros(group_count + 2, np.int64)
    for group in groups:
        offsets[group + 2] += 1
    for group in range(group_count):
        offsets[group + 2] += offsets[group + 1]
    order = np.empty(len(groups), np.int64)
    for row in range(len(groups)):
        order[offsets[groups[row] + 1]] = row
        offsets[groups[row] + 1] += 1
    return order, offsets[:-1]


@jit_helper
def argsort_hashes(keys: np.ndarray) -> np.ndarray:
    """Return the stable order that sorts `keys`, in linear time if they are uniformly distributed."""
    bucket_bits = 1
    while 2**bucket_bits < 2 * len(keys):
        bucket_bits += 1
    max_key = 0
    for key in keys:
        max_key = max(max_key, key)
    shift = 0
    while max_key >> (bucket_bits + shift):
        shift += 1
    buckets = np.empty(len(keys), np.int32)
    for row in range(len(keys)):
        buckets[row] = keys[row] >> shift
    order = counting_argsort(buckets, 1 << bucket_bits)[0]
    for end in range(1, len(order)):  # An insertion sort orders each bucket.
        row = order[end]
        index = end
        while index > 0 and keys[order[index - 1]] > keys[row]:
            order[index] = order[index - 1]
            index -= 1
        order[index] = row
    return order


@jit_helper
def pad_to_lanes(count: int) -> int:
    """Return `count` rounded up to a multiple of `LANES`."""
    return (count + LANES - 1) // LANES * LANES


@jit_helper
def allocate_aligned(count: int) -> np.ndarray:
    """Return `count` uninitialized float32 values that start on a cache line. An unaligned load takes twice as long."""
    buffer = np.empty(count + LANES, np.float32)
    start = -np.int64(buffer.ctypes.data) // 4 % LANES
    return buffer[start : start + count]


@jit_helper
def gather_transposed(points: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return the rows `order` of the (N, 3) `points` as (3, padded length) float32. The padding repeats the last."""
    xyz = np.empty((3, pad_to_lanes(len(order))), np.float32)
    for i in range(xyz.shape[1]):
        row = order[min(i, len(order) - 1)]
        xyz[0, i], xyz[1, i], xyz[2, i] = points[row, 0], points[row, 1], points[row, 2]
    return xyz


@jit_helper
def compute_principal_axes(xyz: np.ndarray, start: int, end: int) -> np.ndarray:
    """Return the principal axes of the points `xyz[:, start:end]` as the rows of a rotation, longest first.

    The first two axes have the sign that makes the skewness positive, and the third is their cross product.
    """
    sum_x = sum_y = sum_z = 0.0
    for i in range(start, end):
        sum_x += xyz[0, i]
        sum_y += xyz[1, i]
        sum_z += xyz[2, i]
    point_count = end - start
    mean_x, mean_y, mean_z = sum_x / point_count, sum_y / point_count, sum_z / point_count
    xx = yy = zz = xy = xz = yz = 0.0
    for i in range(start, end):
        x, y, z = xyz[0, i] - mean_x, xyz[1, i] - mean_y, xyz[2, i] - mean_z
        xx, yy, zz = xx + x * x, yy + y * y, zz + z * z
        xy, xz, yz = xy + x * y, xz + x * z, yz + y * z
    axes = _compute_eigenvectors(np.array(((xx, xy, xz), (xy, yy, yz), (xz, yz, zz))))
    for row in range(2):
        third_moment = 0.0
        for i in range(start, end):
            x, y, z = xyz[0, i] - mean_x, xyz[1, i] - mean_y, xyz[2, i] - mean_z
            projection = x * axes[row, 0] + y * axes[row, 1] + z * axes[row, 2]
            third_moment += projection * projection * projection
        # Without a margin, rounding would decide the sign for a symmetric set.
        if third_moment < -1e-9 * (xx + yy + zz) ** 1.5:
            _negate_row(axes, row)
    for axis in range(3):
        j, k = (axis + 1) % 3, (axis + 2) % 3
        axes[2, axis] = axes[0, j] * axes[1, k] - axes[0, k] * axes[1, j]
    return axes


@jit_helper
def orient_by_largest_component(axes: np.ndarray) -> None:
    """Make the largest component of rows 0 and 2 of the (3, 3) rotation `axes` positive, in place.

    Row 1 changes sign with each of them, so that the determinant stays +1.
    """
    for row in range(0, 3, 2):
        threshold = max(abs(axes[row, 0]), abs(axes[row, 1]), abs(axes[row, 2])) - SIGN_TOLERANCE
        column = 0 if abs(axes[row, 0]) >= threshold else 1 if abs(axes[row, 1]) >= threshold else 2
        if axes[row, column] < 0:
            _negate_row(axes, row)
            _negate_row(axes, np.int64(1))


@jit_helper
def _negate_row(matrix: np.ndarray, row: int) -> None:
    for column in range(3):
        matrix[row, column] = -matrix[row, column]


@jit_helper
def _compute_eigenvectors(matrix: np.ndarray) -> np.ndarray:
    """Diagonalize the symmetric (3, 3) `matrix` by Jacobi sweeps. Return eigenvector rows, largest eigenvalue first."""
    vectors = np.array(((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)))
    tolerance = 1e-12 * (matrix[0, 0] + matrix[1, 1] + matrix[2, 2])
    for _ in range(JACOBI_SWEEPS):
        for p, q in AXIS_PAIRS:
            off_diagonal = 2 * matrix[p, q]
            if abs(off_diagonal) <= tolerance:
                continue
            difference = matrix[p, p] - matrix[q, q]
            hypotenuse = np.sqrt(difference * difference + off_diagonal * off_diagonal)
            tangent = (off_diagonal if difference >= 0 else -off_diagonal) / (abs(difference) + hypotenuse)
            cosine = 1 / np.sqrt(1 + tangent * tangent)
            sine = tangent * cosine
            for k in range(3):
                a, b = matrix[k, p], matrix[k, q]
                matrix[k, p], matrix[k, q] = cosine * a + sine * b, cosine * b - sine * a
            for k in range(3):
                a, b = matrix[p, k], matrix[q, k]
                matrix[p, k], matrix[q, k] = cosine * a + sine * b, cosine * b - sine * a
                a, b = vectors[p, k], vectors[q, k]
                vectors[p, k], vectors[q, k] = cosine * a + sine * b, cosine * b - sine * a
    for p, q in AXIS_PAIRS:
        if matrix[q, q] > matrix[p, p] + tolerance:
            matrix[p, p], matrix[q, q] = matrix[q, q], matrix[p, p]
            for k in range(3):
                vectors[p, k], vectors[q, k] = vectors[q, k], vectors[p, k]
    return vectors
