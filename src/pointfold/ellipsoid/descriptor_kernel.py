"""The Numba kernel of `compute_descriptors`, and the constants that define a descriptor.

An ellipsoid is a row of ten values: its relative point count, its mean, and its covariances xx, yy, zz, xy, yz and zx.
"""

import numpy as np

from pointfold.ellipsoid.patch_kernel import CORRELATION_EPSILON
from pointfold.ops.geometry.kernel import AXIS_PAIRS
from pointfold.runtime.jit import jit_helper, jit_kernel

DESCRIPTOR_WIDTH = 24
FRAME_SWEEPS = 4  # Jacobi sweeps over `AXIS_PAIRS`, if all three axes are estimated.
CLOUD_WEIGHT = 0.25  # Of the whole cloud's covariance in the frame, against the mean of the partitions' normals.
VARIANCE_EPSILON = 1e-5  # Added to each variance, so that a plane, a line and a point have a finite descriptor.
RELATIVE_VARIANCE_EPSILON = 3e-4  # Likewise, as a fraction of the total variance. It bounds float32's cancellation.
SKEWNESS_EPSILON = 0.02  # This fraction of the total variance is added to each axis's, so that noise has no skewness.
EPSILON = 1e-6

_VARIANCE = 4  # The index of the first covariance in an ellipsoid.
_MATRIX_INDICES = np.array([0, 3, 5, 3, 1, 4, 5, 4, 2])  # The covariance in each cell of the 3 × 3 matrix.


def compute_descriptor_shapes(cloud_count: int, partition_count: int, coarse_count: int) -> list[tuple[int, ...]]:
    """Return the shapes of the fields of `Descriptors`."""
    return [
        (cloud_count, partition_count, 2 * DESCRIPTOR_WIDTH),
        (cloud_count, coarse_count, DESCRIPTOR_WIDTH),
        (cloud_count, partition_count, 3),
        (cloud_count, 4, 3),
    ]


def run_descriptor_kernel(
    maps: np.ndarray, means: np.ndarray, neighbors: np.ndarray, coarse_neighbors: np.ndarray, axis_count: int
) -> list[np.ndarray]:
    """Return the fields of `Descriptors` for those of `Patches` without pixels. It runs on the calling thread."""
    shapes = compute_descriptor_shapes(len(maps), neighbors.shape[1], coarse_neighbors.shape[1])
    outputs = [np.empty(shape, np.float32) for shape in shapes]
    describe_patches(maps, means, neighbors, coarse_neighbors, axis_count, *outputs)
    return outputs


@jit_kernel
def describe_patches(
    maps: np.ndarray, means: np.ndarray, neighbors: np.ndarray, coarse_neighbors: np.ndarray, axis_count: int,
    fine: np.ndarray, coarse: np.ndarray, centers: np.ndarray, frames: np.ndarray,
) -> None:  # fmt: skip
    """Fill the fields of `Descriptors`, from `fine` to `frames`."""
    partition_count = maps.shape[1]
    patches = np.empty((partition_count, 10), np.float32)
    neighborhoods = np.empty((partition_count, 10), np.float32)
    regions = np.empty((coarse.shape[1], 10), np.float32)
    origins = np.zeros((partition_count, 3), np.float32)
    for cloud in range(len(maps)):
        for k in range(partition_count):
            patches[k, 0] = maps[cloud, k, 9] * maps[cloud, k, 9] + np.float32(EPSILON)
            for axis in range(3):
                radius, next_radius = maps[cloud, k, axis], maps[cloud, k, (axis + 1) % 3]
                patches[k, 1 + axis] = means[cloud, k, axis]
                patches[k, _VARIANCE + axis] = radius * radius
                patches[k, 7 + axis] = maps[cloud, k, 6 + axis] * (radius * next_radius + CORRELATION_EPSILON)
        for row in range(4):
            for axis in range(3):
                frames[cloud, row, axis] = row == axis
        if axis_count:
            _estimate_axes(patches, axis_count, fine[cloud], frames[cloud])
            _transform_ellipsoids(patches, frames[cloud])
        for k in range(partition_count):
            for axis in range(3):
                centers[cloud, k, axis] = patches[k, 1 + axis]
        _merge_ellipsoids(patches, neighbors[cloud], neighborhoods)
        _merge_ellipsoids(neighborhoods, coarse_neighbors[cloud], regions)
        _describe_ellipsoids(patches, origins, fine[cloud], np.int64(0))
        _describe_ellipsoids(neighborhoods, centers[cloud], fine[cloud], np.int64(DESCRIPTOR_WIDTH))
        _describe_ellipsoids(regions, centers[cloud], coarse[cloud], np.int64(0))


@jit_helper
def _merge_ellipsoids(ellipsoids: np.ndarray, members: np.ndarray, merged: np.ndarray) -> None:
    """Fill each row of the (M, 10) `merged` with the union of the `ellipsoids` in that row of the (M, J) `members`."""
    for target in range(len(members)):
        count = x = y = z = xx = yy = zz = xy = yz = zx = np.float32(0)
        for rank in range(members.shape[1]):
            k = np.uint32(members[target, rank])
            weight = ellipsoids[k, 0]
            count += weight
            x, y, z = x + weight * ellipsoids[k, 1], y + weight * ellipsoids[k, 2], z + weight * ellipsoids[k, 3]
        x, y, z = x / count, y / count, z / count
        for rank in range(members.shape[1]):
            k = np.uint32(members[target, rank])
            weight = ellipsoids[k, 0]
            dx, dy, dz = ellipsoids[k, 1] - x, ellipsoids[k, 2] - y, ellipsoids[k, 3] - z
            xx, xy = xx + weight * (ellipsoids[k, 4] + dx * dx), xy + weight * (ellipsoids[k, 7] + dx * dy)
            yy, yz = yy + weight * (ellipsoids[k, 5] + dy * dy), yz + weight * (ellipsoids[k, 8] + dy * dz)
            zz, zx = zz + weight * (ellipsoids[k, 6] + dz * dz), zx + weight * (ellipsoids[k, 9] + dz * dx)
        merged[target, 0], merged[target, 1], merged[target, 2], merged[target, 3] = count / members.shape[1], x, y, z
        for index, moment in enumerate((xx, yy, zz, xy, yz, zx)):
            merged[target, _VARIANCE + index] = moment / count


@jit_helper
def _describe_ellipsoids(ellipsoids: np.ndarray, origins: np.ndarray, out: np.ndarray, first_channel: int) -> None:
    """Write the descriptor of each of `ellipsoids` about its row of `origins`, from `first_channel` of `out`."""
    one, two, zero = np.float32(1), np.float32(2), np.float32(0)
    for k in range(len(ellipsoids)):
        x, y, z = ellipsoids[k, 1], ellipsoids[k, 2], ellipsoids[k, 3]
        xx, yy, zz = ellipsoids[k, 4], ellipsoids[k, 5], ellipsoids[k, 6]
        margin = np.float32(VARIANCE_EPSILON) + np.float32(RELATIVE_VARIANCE_EPSILON) * (xx + yy + zz)
        trace = xx + yy + zz + np.float32(3) * margin
        scale = one / trace
        xx, yy, zz = (xx + margin) * scale, (yy + margin) * scale, (zz + margin) * scale
        xy, yz, zx = ellipsoids[k, 7] * scale, ellipsoids[k, 8] * scale, ellipsoids[k, 9] * scale
        a, b, c = yy * zz - yz * yz, zz * xx - zx * zx, xx * yy - xy * xy
        area = a + b + c
        scale = one / area
        a, b, c = a * scale, b * scale, c * scale
        d, e, f = (yz * zx - xy * zz) * scale, (zx * xy - yz * xx) * scale, (xy * yz - zx * yy) * scale
        length, width, thickness = np.sqrt(trace), np.sqrt(area), np.sqrt(max(xx * a + xy * d + zx * f, zero))
        along_normal = a * x * x + b * y * y + c * z * z + two * (d * x * y + e * y * z + f * z * x)
        along_surface = xx * x * x + yy * y * y + zz * z * z + two * (xy * x * y + yz * y * z + zx * z * x)
        along_surface /= x * x + y * y + z * z + np.float32(EPSILON)
        dx, dy, dz = x - origins[k, 0], y - origins[k, 1], z - origins[k, 2]
        descriptor = (
            xx, yy, zz, xy, yz, zx, a, b, c, d, e, f,
            length, length * width, length * thickness, width, thickness / width,
            np.sqrt(max(along_normal, zero)), np.sqrt(max(along_surface, zero)),
            dx, dy, dz, np.sqrt(dx * dx + dy * dy + dz * dz), np.sqrt(ellipsoids[k, 0]),
        )  # fmt: skip
        for channel in range(DESCRIPTOR_WIDTH):
            out[k, np.uint64(first_channel + channel)] = descriptor[channel]


@jit_helper
def _estimate_axes(patches: np.ndarray, axis_count: int, scratch: np.ndarray, frame: np.ndarray) -> None:
    """Rotate the first `axis_count` columns of the identity `frame` onto the axes that `Descriptors` defines."""
    partition_count = len(patches)
    whole = np.empty((1, 10), np.float32)
    members = np.empty((1, partition_count), np.int32)
    for k in range(partition_count):
        members[0, k] = k
    _merge_ellipsoids(patches, members, whole)
    _describe_ellipsoids(patches, scratch, scratch, np.int64(0))
    trace = whole[0, 4] + whole[0, 5] + whole[0, 6] + EPSILON
    # The cloud's normalized covariance is the last of the matrices to diagonalize, so its weight is a factor here.
    matrices = np.empty((6, partition_count + 1), np.float32)
    for index in range(6):
        for k in range(partition_count):
            matrices[index, k] = scratch[k, 6 + index]
        matrices[index, partition_count] = whole[0, 4 + index] / trace * np.sqrt(CLOUD_WEIGHT * partition_count)

    pair_count = 3 if axis_count == 3 else 1
    sweep_count = FRAME_SWEEPS if axis_count == 3 else 1
    for step in range((sweep_count + 1) * pair_count):
        p, q = AXIS_PAIRS[step % pair_count]
        r = 3 - p - q
        pq, pr, qr = _MATRIX_INDICES[3 * p + q], _MATRIX_INDICES[3 * p + r], _MATRIX_INDICES[3 * q + r]
        angle = np.pi / 2 * (matrices[q, partition_count] > matrices[p, partition_count])  # The last sweep sorts.
        if step < sweep_count * pair_count:
            diagonal, off_diagonal = EPSILON * partition_count, 0.0
            for k in range(partition_count + 1):
                u, v = matrices[p, k] - matrices[q, k], matrices[pq, k] + matrices[pq, k]
                diagonal, off_diagonal = diagonal + (u * u - v * v), off_diagonal + u * v
            angle = np.arctan2(2 * off_diagonal, diagonal) / 4
        cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
        for k in range(partition_count + 1):
            a, b, c, d, e = matrices[p, k], matrices[q, k], matrices[pq, k], matrices[pr, k], matrices[qr, k]
            shift = sin * (sin * (b - a) + cos * (c + c))
            matrices[p, k], matrices[q, k] = a + shift, b - shift
            matrices[pq, k] = cos * sin * (b - a) + (cos * cos - sin * sin) * c
            matrices[pr, k], matrices[qr, k] = cos * d + sin * e, cos * e - sin * d
        for row in range(3):
            a, b = frame[row, p], frame[row, q]
            frame[row, p], frame[row, q] = cos * a + sin * b, cos * b - sin * a

    weakest_axis, min_skewness, is_reflected = 0, np.inf, False
    for axis in range(axis_count):
        second_moment = third_moment = 0.0
        for k in range(partition_count):
            offset = 0.0
            for row in range(3):
                offset += (patches[k, 1 + row] - whole[0, 1 + row]) * frame[row, axis]
            second_moment += patches[k, 0] * offset * offset
            third_moment += patches[k, 0] * offset * offset * offset
        skewness = third_moment / (second_moment / partition_count + SKEWNESS_EPSILON * trace) ** 1.5
        if abs(skewness) < min_skewness:
            weakest_axis, min_skewness = axis, abs(skewness)
        is_reflected ^= skewness < 0
        for row in range(3):
            frame[row, axis] *= -1 if skewness < 0 else 1
    for row in range(3):
        frame[row, weakest_axis] *= -1 if is_reflected else 1


@jit_helper
def _transform_ellipsoids(ellipsoids: np.ndarray, frame: np.ndarray) -> None:
    """Move `ellipsoids` into the (4, 3) `frame`, and set its last row to the shift that centers their means."""
    a, b, c, d, e, f, g, h, i = frame.ravel()[:9]
    for k in range(len(ellipsoids)):
        x, y, z = ellipsoids[k, 1], ellipsoids[k, 2], ellipsoids[k, 3]
        xx, yy, zz = ellipsoids[k, 4], ellipsoids[k, 5], ellipsoids[k, 6]
        xy, yz, zx = ellipsoids[k, 7], ellipsoids[k, 8], ellipsoids[k, 9]
        axes = (a, d, g), (b, e, h), (c, f, i), (a, d, g)
        for axis in range(3):
            (u, v, w), (next_u, next_v, next_w) = axes[axis], axes[axis + 1]
            cx, cy, cz = xx * u + xy * v + zx * w, xy * u + yy * v + yz * w, zx * u + yz * v + zz * w
            ellipsoids[k, 1 + axis] = x * u + y * v + z * w
            ellipsoids[k, _VARIANCE + axis] = cx * u + cy * v + cz * w
            ellipsoids[k, 7 + axis] = cx * next_u + cy * next_v + cz * next_w
    for axis in range(3):
        low = high = ellipsoids[0, 1 + axis]
        for k in range(len(ellipsoids)):
            low, high = min(low, ellipsoids[k, 1 + axis]), max(high, ellipsoids[k, 1 + axis])
        frame[3, axis] = -(low + high) / 2
        for k in range(len(ellipsoids)):
            ellipsoids[k, 1 + axis] += frame[3, axis]
