"""The Numba kernel of `compute_patches`, and the constants that define a patch."""

import numpy as np

from pointfold.core.arrays import Array
from pointfold.ops.geometry.kernel import counting_argsort, gather_transposed
from pointfold.ops.neighbors.kernel import search_nearest_centers, search_nearest_point
from pointfold.ops.partitioning.kernel import partition_points
from pointfold.runtime.jit import jit_kernel
from pointfold.runtime.simd import LANES, load, splat, store
from pointfold.runtime.threads import run_cloud_kernel

PIXELS = LANES  # The pixel count of a patch that has a map.
MOMENT_CHANNEL_COUNT = 10  # The last channels of a patch, which describe its ellipsoid.
NEIGHBOR_COUNT = 8
COARSENING_FACTOR = 4  # Any prefix of a farthest-point sample is evenly spread, so the first quarter is a coarse level.
RADIUS_EPSILON = 0.003  # Added to a radius before its logarithm.
CORRELATION_EPSILON = 1e-5  # Added to the denominator of a correlation.


def compute_patch_anchors() -> np.ndarray:
    """Return (3, PIXELS) float32 anchors on a Fibonacci sphere, in standard deviations.

    The sphere's radius is √3, which is where a uniform distribution ends.
    """
    heights = 1 - (2 * np.arange(PIXELS) + 1) / PIXELS
    azimuths = np.arange(PIXELS) * np.pi * (3 - 5**0.5)
    ring_radii = np.sqrt(1 - heights**2)
    directions = np.array([ring_radii * np.cos(azimuths), ring_radii * np.sin(azimuths), heights])
    return (3**0.5 * directions).astype(np.float32)


ANCHORS = compute_patch_anchors()


def count_patch_channels(pixel_count: int) -> int:
    """Return the number of channels in `Patches.maps`."""
    return 3 * pixel_count + MOMENT_CHANNEL_COUNT


def compute_patch_shapes(
    point_count: int, cloud_count: int, partition_count: int, pixel_count: int
) -> list[tuple[int, ...]]:
    """Return the shapes of the fields of `Patches`."""
    return [
        (cloud_count, partition_count, count_patch_channels(pixel_count)),
        (cloud_count, partition_count, 3),
        (cloud_count, partition_count, NEIGHBOR_COUNT),
        (cloud_count, partition_count // COARSENING_FACTOR, NEIGHBOR_COUNT),
        (point_count,),
    ]


def run_patch_kernel(points: np.ndarray, ptr: np.ndarray, partition_count: int, pixel_count: int) -> list[np.ndarray]:
    """Return the fields of `Patches` for the float32 clouds `points[ptr[b] : ptr[b + 1]]`."""
    shapes = compute_patch_shapes(len(points), len(ptr) - 1, partition_count, pixel_count)
    outputs = list(map(np.empty, shapes, (np.float32, np.float32, np.int32, np.int32, np.int64)))
    run_cloud_kernel(encode_patches, points, ptr, *outputs)
    if pixel_count:
        run_cloud_kernel(fill_pixels, points, ptr, outputs[1], outputs[4], outputs[0])
    return outputs


def compute_patch_volumes(maps: Array) -> Array:
    """Return the (B,) sum of the square roots of the covariance determinants of the patches `maps`."""
    rx, ry, rz, _, _, _, xy, yz, zx = (maps[:, :, channel] for channel in range(-MOMENT_CHANNEL_COUNT, -1))
    correlation_determinants = 1 + 2 * xy * yz * zx - (xy * xy + yz * yz + zx * zx)
    return (rx * ry * rz * correlation_determinants.clip(0) ** 0.5).sum(1)


@jit_kernel
def encode_patches(
    start_cloud: int, end_cloud: int, points: np.ndarray, ptr: np.ndarray, maps: np.ndarray, centers: np.ndarray,
    neighbors: np.ndarray, coarse_neighbors: np.ndarray, assignments: np.ndarray,
) -> None:  # fmt: skip
    """Fill the fields of `Patches`, from `maps` to `assignments`, for clouds `start_cloud:end_cloud`, but no pixel."""
    _, partition_count, channel_count = maps.shape
    first_channel = channel_count - MOMENT_CHANNEL_COUNT
    for cloud in range(start_cloud, end_cloud):
        cloud_points = points[ptr[cloud] : ptr[cloud + 1]]
        point_count = len(cloud_points)
        xyz = gather_transposed(cloud_points, np.arange(point_count))
        cloud_assignments, means = partition_points(xyz, point_count, partition_count, np.int64(0))
        search_nearest_centers(means, partition_count, means, neighbors[cloud])
        search_nearest_centers(means, coarse_neighbors.shape[1], means, coarse_neighbors[cloud])
        sums = np.zeros((partition_count, 7), np.float32)
        for row in range(point_count):
            k = np.uint32(cloud_assignments[row])
            assignments[ptr[cloud] + row] = cloud * partition_count + k
            x, y, z = xyz[0, row] - means[0, k], xyz[1, row] - means[1, k], xyz[2, row] - means[2, k]
            terms = x * x, y * y, z * z, x * y, y * z, z * x, np.float32(1)
            for index in range(7):
                sums[k, index] += terms[index]
        for k in range(partition_count):
            scale = np.float32(1 / max(sums[k, 6], 1))
            radii = np.sqrt(sums[k, 0] * scale), np.sqrt(sums[k, 1] * scale), np.sqrt(sums[k, 2] * scale)
            for axis in range(3):
                centers[cloud, k, axis] = means[axis, k]
                maps[cloud, k, first_channel + axis] = radii[axis]
                maps[cloud, k, first_channel + 3 + axis] = np.log(radii[axis] + np.float32(RADIUS_EPSILON))
                radius_product = radii[axis] * radii[(axis + 1) % 3] + np.float32(CORRELATION_EPSILON)
                maps[cloud, k, first_channel + 6 + axis] = sums[k, 3 + axis] * scale / radius_product
            maps[cloud, k, channel_count - 1] = np.sqrt(sums[k, 6] * partition_count / point_count)


@jit_kernel
def fill_pixels(
    start_cloud: int, end_cloud: int, points: np.ndarray, ptr: np.ndarray, centers: np.ndarray,
    assignments: np.ndarray, maps: np.ndarray,
) -> None:  # fmt: skip
    """Fill the first 3 `PIXELS` channels of `maps` for clouds `start_cloud:end_cloud`, after `encode_patches`."""
    partition_count = maps.shape[1]
    nearest_indices = np.empty(PIXELS, np.int32)
    for cloud in range(start_cloud, end_cloud):
        rows = slice(ptr[cloud], ptr[cloud + 1])
        order, offsets = counting_argsort(assignments[rows] - cloud * partition_count, partition_count)
        centered = gather_transposed(points[rows], order)
        for k in range(partition_count):
            patch, start, end = maps[cloud, k], offsets[k], offsets[k + 1]
            for axis in range(3):
                for i in range(start, end):
                    centered[axis, i] -= centers[cloud, k, axis]
                store(patch, axis * PIXELS, load(ANCHORS, axis * PIXELS) * patch[3 * PIXELS + axis])
            x, y, z = load(patch, 0), load(patch, PIXELS), load(patch, 2 * PIXELS)
            store(nearest_indices, 0, search_nearest_point(centered, start, end, x, y, z, splat(np.inf), splat(0))[1])
            for axis in range(3):
                for pixel in range(PIXELS):
                    nearest = centered[axis, np.uint32(nearest_indices[pixel])] if end > start else 0
                    patch[axis * PIXELS + pixel] = nearest - patch[axis * PIXELS + pixel]
