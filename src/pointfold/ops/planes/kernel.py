"""Numba kernels that fit planes and test points against them."""

import math

import numpy as np

from pointfold.runtime.jit import jit_helper, jit_kernel

MIN_NORMAL_COSINE = 0.9
REFIT_COUNT = 5


@jit_helper
def _fit_plane(points: np.ndarray, indices: np.ndarray, plane: np.ndarray) -> float:
    """Write the least-squares plane (normal, offset) of `points[indices]` to `plane`, and return the RMS residual.

    `indices` ends at its first negative entry.
    """
    base_x, base_y, base_z = points[indices[0], 0], points[indices[0], 1], points[indices[0], 2]
    count = mean_x = mean_y = mean_z = xx = xy = xz = yy = yz = zz = 0.0
    for index in indices:
        if index < 0:
            break
        x, y, z = points[index, 0] - base_x, points[index, 1] - base_y, points[index, 2] - base_z
        count += 1
        mean_x, mean_y, mean_z = mean_x + x, mean_y + y, mean_z + z
        xx, xy, xz = xx + x * x, xy + x * y, xz + x * z
        yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
    mean_x, mean_y, mean_z = mean_x / count, mean_y / count, mean_z / count
    xx, xy, xz = xx / count - mean_x * mean_x, xy / count - mean_x * mean_y, xz / count - mean_x * mean_z
    yy, yz, zz = yy / count - mean_y * mean_y, yz / count - mean_y * mean_z, zz / count - mean_z * mean_z

    # Newton's method from 0 converges monotonically to the least root of the characteristic polynomial.
    trace = xx + yy + zz
    minors = xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    eigenvalue = 0.0
    for _ in range(6):
        slope = (3 * eigenvalue - 2 * trace) * eigenvalue + minors
        if slope > 1e-12 * trace * trace:
            eigenvalue -= (((eigenvalue - trace) * eigenvalue + minors) * eigenvalue - determinant) / slope
    xx, yy, zz = xx - eigenvalue, yy - eigenvalue, zz - eigenvalue
    minor_x, minor_y, minor_z = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    if minor_x >= minor_y and minor_x >= minor_z:
        x, y, z = minor_x, xz * yz - xy * zz, xy * yz - xz * yy
    elif minor_y >= minor_z:
        x, y, z = xz * yz - xy * zz, minor_y, xy * xz - yz * xx
    else:
        x, y, z = xy * yz - xz * yy, xy * xz - yz * xx, minor_z
    length = math.sqrt(x * x + y * y + z * z)
    if not length > 0:
        x, y, z, length = 0.0, 0.0, 1.0, 1.0
    plane[0], plane[1], plane[2] = x / length, y / length, z / length
    plane[3] = -(plane[0] * (base_x + mean_x) + plane[1] * (base_y + mean_y) + plane[2] * (base_z + mean_z))
    return math.sqrt(max(eigenvalue, 0.0))


@jit_kernel
def fit_local_planes(points: np.ndarray, neighbors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (Q, 4) planes (unit normal, offset) and (Q,) RMS residuals of the (Q, k) `neighbors` in `points`.

    Each row of `neighbors` has at least one index, and is padded with -1. A normal's sign is arbitrary.
    """
    planes = np.empty((len(neighbors), 4))
    residuals = np.empty(len(neighbors))
    for index in range(len(neighbors)):
        residuals[index] = _fit_plane(points, neighbors[index], planes[index])
    return planes, residuals


@jit_helper
def _evaluate_plane(planes: np.ndarray, plane: int, points: np.ndarray, index: int) -> float:
    return (
        planes[plane, 0] * points[index, 0]
        + planes[plane, 1] * points[index, 1]
        + planes[plane, 2] * points[index, 2]
        + planes[plane, 3]
    )


@jit_kernel
def detect_planes(
    points: np.ndarray, local_planes: np.ndarray, tolerances: np.ndarray, seeds: np.ndarray, min_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Grow a plane from each of `seeds` that is on no earlier plane, and keep it if it has `min_count` inliers.

    An inlier is within its entry of `tolerances`, and its local plane is nearly parallel.
    Returns the (P, 4) planes, and each point's plane or -1.
    """
    planes = np.empty((len(seeds), 4))
    labels = np.full(len(points), -1, np.int32)
    inliers = np.empty(len(points), np.int32)
    plane_count = 0
    for seed in seeds:
        if labels[seed] >= 0:
            continue
        plane = planes[plane_count]
        for axis in range(4):
            plane[axis] = local_planes[seed, axis]
        count = 0
        for _ in range(REFIT_COUNT):
            previous_count = count
            count = 0
            for index in range(len(points)):
                if labels[index] < 0 and abs(_evaluate_plane(planes, plane_count, points, index)) < tolerances[index]:
                    cosine = 0.0
                    for axis in range(3):
                        cosine += plane[axis] * local_planes[index, axis]
                    inliers[count] = index
                    count += abs(cosine) > MIN_NORMAL_COSINE
            if count < min_count // 2 or count == previous_count:
                break
            _fit_plane(points, inliers[:count], plane)
        if count >= min_count:
            for index in inliers[:count]:
                labels[index] = plane_count
            plane_count += 1
    return planes[:plane_count], labels


@jit_kernel
def remove_plane_inliers(
    points: np.ndarray, rows: np.ndarray, planes: np.ndarray, tolerances: np.ndarray, viewpoint: np.ndarray
) -> np.ndarray:
    """Return those of `rows` whose points are on none of P bounded planes.

    Args:
        points: (N, 3) coordinates.
        rows: (M,) int32 indices into `points`.
        planes: (P, 1 + B, 4): each plane, then B half-spaces, which are not positive within its bounds. Those of
            an unbounded plane have the offset -inf.
        tolerances: (P, 2): an inlier is nearer than the first entry plus the second times its squared range.
        viewpoint: (3,) position from which ranges are measured.
    """
    remaining = rows.copy()
    count = np.uint64(len(rows))
    for plane in range(len(planes)):
        a, b, c, d = planes[plane, 0, 0], planes[plane, 0, 1], planes[plane, 0, 2], planes[plane, 0, 3]
        constant, factor = tolerances[plane, 0], tolerances[plane, 1]
        origin_x, origin_y, origin_z = viewpoint[0], viewpoint[1], viewpoint[2]
        bounds = planes[plane, 1:]
        is_bounded = bounds[0, 3] > -np.inf
        input_count = count
        count = np.uint64(0)
        for index in range(input_count):
            row = np.uint32(remaining[index])
            x, y, z = points[row, 0], points[row, 1], points[row, 2]
            squared_range = (x - origin_x) ** 2 + (y - origin_y) ** 2 + (z - origin_z) ** 2
            is_inlier = abs(a * x + b * y + c * z + d) < constant + factor * squared_range
            if is_bounded and is_inlier:
                for bound in range(len(bounds)):
                    is_inlier &= (
                        bounds[bound, 0] * x + bounds[bound, 1] * y + bounds[bound, 2] * z + bounds[bound, 3] <= 0
                    )
            remaining[count] = row
            count += np.uint64(not is_inlier)
    return remaining[:count]
