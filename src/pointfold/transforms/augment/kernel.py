"""The Numba kernel of `augment_batch`."""

import numpy as np

from pointfold.runtime.jit import jit_helper, jit_kernel
from pointfold.transforms.preprocess.pose_kernel import fit_unit_ball, transform_points

LCG_MULTIPLIER = 6364136223846793005  # Of Knuth's MMIX linear congruential generator.
LCG_INCREMENT = 1442695040888963407
MIN_POINT_COUNT = 12
MAX_OUTLIER_COUNT = 5
NOISE_PERIOD = 2**13
NOISE_TABLE = np.random.RandomState(0).standard_normal(NOISE_PERIOD + 3).astype(np.float32)


@jit_kernel
def augment_clouds(
    first: int, last: int, points: np.ndarray, ptr: np.ndarray, seeds: np.ndarray, keep_probabilities: np.ndarray,
    occlusion_planes: np.ndarray, matrices: np.ndarray, jitters: np.ndarray, outlier_counts: np.ndarray,
    out: np.ndarray, row_indices: np.ndarray, point_counts: np.ndarray, centers: np.ndarray, radii: np.ndarray,
) -> None:  # fmt: skip
    """Augment the clouds from `first` to `last`, with the arrays of `SampleParameters`.

    Each sample is written at the start of its cloud's range in the (T, 3) `out` and the (T,) `row_indices`. The other
    outputs are those of `AugmentedPoints`.
    """
    for cloud in range(first, last):
        start, end = ptr[cloud], ptr[cloud + 1]
        state = np.uint64(seeds[cloud])
        normal_x, normal_y, normal_z, offset = occlusion_planes[cloud].astype(np.float32)
        visible_threshold = np.int64(np.ceil(keep_probabilities[cloud, 0] * 2**16))
        occluded_threshold = np.int64(np.ceil(keep_probabilities[cloud, 1] * 2**16))
        jitter = np.float32(jitters[cloud])
        out_index = np.uint64(start)  # An unsigned index skips Numba's check for negative indices.
        for i in range(np.uint64(start), np.uint64(end)):
            state = state * np.uint64(LCG_MULTIPLIER) + np.uint64(LCG_INCREMENT)
            noise_index = np.int64(state >> np.uint64(51))
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            out[out_index, 0] = x + jitter * NOISE_TABLE[noise_index]
            out[out_index, 1] = y + jitter * NOISE_TABLE[noise_index + 1]
            out[out_index, 2] = z + jitter * NOISE_TABLE[noise_index + 2]
            row_indices[out_index] = i
            is_occluded = x * normal_x + y * normal_y + z * normal_z > offset
            keep_threshold = occluded_threshold if is_occluded else visible_threshold
            is_required = np.int64(i - out_index) >= end - start - MIN_POINT_COUNT
            out_index += np.uint64(is_required | (np.int64(state >> np.uint64(32)) & 0xFFFF < keep_threshold))
        sample = out[start:out_index]
        _write_outliers(sample, seeds[cloud], min(outlier_counts[cloud], len(sample) // 100))
        transform_points(sample, matrices[cloud])
        center, radius = fit_unit_ball(sample, False)
        centers[cloud, 0], centers[cloud, 1], centers[cloud, 2] = center
        radii[cloud] = radius
        point_counts[cloud] = len(sample)


@jit_helper
def _write_outliers(points: np.ndarray, seed: int, outlier_count: int) -> None:
    """Replace the first `outlier_count` of `points` with points at most 1.5 radii from the origin."""
    for i in range(outlier_count):
        x, y, z, distance_noise = NOISE_TABLE[(seed + 4 * i) % NOISE_PERIOD :][:4]
        scale = (1.5 - 0.3 * abs(distance_noise)) / np.sqrt(x * x + y * y + z * z)
        points[i, 0], points[i, 1], points[i, 2] = x * scale, y * scale, z * scale
