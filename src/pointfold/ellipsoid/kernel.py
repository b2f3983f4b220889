"""The Numba kernel of `ellipsoid_maps`.

A pose is a (4, 3) float64 array in the cloud's frame: three axes, and then the center.
"""

import numpy as np

from pointfold.ellipsoid.search_kernel import search_anchors
from pointfold.ops.geometry.kernel import (
    allocate_aligned,
    argsort_hashes,
    compute_principal_axes,
    counting_argsort,
    gather_transposed,
    hash_cell,
    orient_by_largest_component,
    pad_to_lanes,
)
from pointfold.ops.partitioning.kernel import partition_points
from pointfold.runtime.jit import jit_helper, jit_kernel


@jit_kernel
def encode_ellipsoids(
    start_cloud: int, end_cloud: int, points: np.ndarray, ptr: np.ndarray, child_counts: np.ndarray, steps: int,
    angles: np.ndarray, spherical: bool, in_parent_frame: bool, maps: np.ndarray, index: np.ndarray,
    ellipsoids: np.ndarray,
) -> None:  # fmt: skip
    """Fill `maps` (B, E, 3, P), `index` (B, E, P) and `ellipsoids` (B, E, 9) for clouds `start_cloud:end_cloud`.

    `child_counts` is 1, and then the children per parent of each level. `steps` counts k-means iterations,
    and `angles` is the result of `compute_anchor_angles`.
    """
    entry_count = maps.shape[1]
    resolution = round(maps.shape[3] ** 0.5)
    # The extra row, at index -1, is the parent of entry 0: the identity pose, and all rows of the cloud.
    poses = np.zeros((entry_count + 1, 4, 3))
    poses[-1, 0, 0] = poses[-1, 1, 1] = poses[-1, 2, 2] = 1
    segments = np.zeros((entry_count + 1, 2), np.int64)  # Each entry's start and end in `order`.
    min_scores = allocate_aligned(angles.shape[1] ** 2)
    nearest_indices = allocate_aligned(angles.shape[1] ** 2).view(np.int32)
    for cloud in range(start_cloud, end_cloud):
        cloud_points = points[ptr[cloud] : ptr[cloud + 1]]
        order = _argsort_by_hash(cloud_points)
        segments[-1, 1] = len(cloud_points)
        entry = 0
        parent_count = 1
        for child_count in child_counts:
            for parent in range(entry - parent_count, entry):
                parent_start = segments[parent, 0]
                row_indices = order[parent_start : segments[parent, 1]]
                offsets = _split_partition(cloud_points, row_indices, child_count, steps)
                xyz = gather_transposed(cloud_points, row_indices)
                for child in range(child_count):
                    start, end = offsets[child], offsets[child + 1]
                    segments[entry, 0], segments[entry, 1] = parent_start + start, parent_start + end
                    entry_map = maps[cloud, entry]
                    entry_index = index[cloud, entry]
                    ellipsoid = ellipsoids[cloud, entry]
                    if start == end:
                        entry_map[:] = 0
                        entry_index[:] = -1
                        ellipsoid[:] = 0
                    else:
                        radii = ellipsoid[3:6]
                        local = _fit_ellipsoid(xyz, start, end, spherical, in_parent_frame, poses[entry], radii)
                        search_anchors(local, end - start, angles, resolution, radii, min_scores, nearest_indices)
                        _write_pixels(
                            local, row_indices[start:end], nearest_indices, resolution, entry_map, entry_index
                        )
                        _write_relative_pose(poses[entry], poses[parent if in_parent_frame else -1], ellipsoid)
                    entry += 1
            parent_count *= child_count


@jit_helper
def _argsort_by_hash(points: np.ndarray) -> np.ndarray:
    """Return an order that depends only on the coordinates, so that no tie depends on the row order."""
    keys = np.zeros(len(points), np.int64)
    for row in range(len(points)):
        for axis in range(3):
            value = points[row, axis]
            bits = np.int64(np.float32(value).view(np.uint32)) if value else 0  # -0.0 hashes as 0.0.
            keys[row] = hash_cell(keys[row] ^ bits)
    return argsort_hashes(keys)


@jit_helper
def _split_partition(points: np.ndarray, row_indices: np.ndarray, child_count: int, steps: int) -> np.ndarray:
    """Sort `row_indices` by k-means partition, in place. Return the partitions' (child_count + 1,) offsets."""
    point_count = len(row_indices)
    if child_count == 1 or point_count == 0:
        return np.minimum(np.arange(child_count + 1), 1) * point_count
    assignments = partition_points(gather_transposed(points, row_indices), point_count, child_count, steps)[0]
    order, offsets = counting_argsort(assignments, child_count)
    for i in range(point_count):
        order[i] = row_indices[order[i]]
    for i in range(point_count):
        row_indices[i] = order[i]
    return offsets


@jit_helper
def _fit_ellipsoid(
    xyz: np.ndarray, start: int, end: int, spherical: bool, in_parent_frame: bool, pose: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """Fill `pose` and `radii` for the points `xyz[:, start:end]`. Return them in that pose, as (3, padded N)."""
    axes = np.eye(3) if spherical else compute_principal_axes(xyz, start, end)
    if not in_parent_frame:
        orient_by_largest_component(axes)
    local = np.zeros((3, pad_to_lanes(end - start)), np.float32)
    pose[3] = 0
    for k in range(3):
        a, b, c = axes[k, 0], axes[k, 1], axes[k, 2]
        lower, upper = np.inf, -np.inf
        total = 0.0
        for i in range(start, end):
            projection = a * xyz[0, i] + b * xyz[1, i] + c * xyz[2, i]
            lower, upper = min(lower, projection), max(upper, projection)
            total += projection
        center = total / (end - start) if spherical else (upper + lower) / 2
        radii[k] = (upper - lower) / 2
        for i in range(start, end):
            local[k, i - start] = a * xyz[0, i] + b * xyz[1, i] + c * xyz[2, i] - center
        for axis in range(3):
            pose[k, axis] = axes[k, axis]
            pose[3, axis] += center * axes[k, axis]
    if spherical:
        radii[:] = np.sqrt((local[0] ** 2 + local[1] ** 2 + local[2] ** 2).max())
    return local


@jit_helper
def _write_pixels(
    local: np.ndarray, row_indices: np.ndarray, nearest_indices: np.ndarray, resolution: int, entry_map: np.ndarray,
    entry_index: np.ndarray,
) -> None:  # fmt: skip
    for u in range(resolution):
        for v in range(resolution):
            i = np.uint32(nearest_indices[np.uint32(u * pad_to_lanes(resolution) + v)])
            pixel = np.uint32(u * resolution + v)
            entry_map[0, pixel], entry_map[1, pixel], entry_map[2, pixel] = local[0, i], local[1, i], local[2, i]
            entry_index[pixel] = row_indices[i]


@jit_helper
def _write_relative_pose(pose: np.ndarray, base_pose: np.ndarray, ellipsoid: np.ndarray) -> None:
    """Write the rotation vector and center of `pose`, in the frame of `base_pose`, into the (9,) `ellipsoid`."""
    rotation = np.zeros((3, 3))
    for k in range(3):
        offset = 0.0
        for axis in range(3):
            offset += (pose[3, axis] - base_pose[3, axis]) * base_pose[k, axis]
            for j in range(3):
                rotation[j, k] += pose[j, axis] * base_pose[k, axis]
        ellipsoid[6 + k] = offset
    _write_rotation_vector(rotation, ellipsoid)


@jit_helper
def _write_rotation_vector(rotation: np.ndarray, output: np.ndarray) -> None:
    """Fill `output[:3]` through the quaternion q. The largest row of 4qqᵀ gives q stably at any angle."""
    trace = rotation[0, 0] + rotation[1, 1] + rotation[2, 2]
    outer = np.empty((4, 4))
    outer[0, 0] = 1 + trace
    row = 0
    for i in range(3):
        outer[0, i + 1] = outer[i + 1, 0] = rotation[(i + 2) % 3, (i + 1) % 3] - rotation[(i + 1) % 3, (i + 2) % 3]
        for j in range(3):
            outer[i + 1, j + 1] = rotation[i, j] + rotation[j, i] + (1 - trace) * (i == j)
        if outer[i + 1, i + 1] > outer[row, row]:
            row = i + 1
    sign = -1.0 if outer[row, 0] < -1e-9 else 1.0
    sine = np.sqrt(outer[row, 1] ** 2 + outer[row, 2] ** 2 + outer[row, 3] ** 2)
    for i in range(3):
        output[i] = sign * outer[row, i + 1] * 2 * np.arctan2(sine, sign * outer[row, 0]) / max(sine, 1e-30)
