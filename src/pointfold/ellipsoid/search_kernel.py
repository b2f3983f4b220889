"""The Numba search for each anchor's nearest point.

The nearest point p to an anchor a minimizes the score |p|² / 2 - p·a. Along a meridian, p·a is cos θ times
the point's z term plus sin θ times its radial term. With one lane for each polar angle θ, a point and a
pixel therefore cost one multiplication instead of three.
"""

import numpy as np

from pointfold.ops.neighbors.kernel import update_argmin
from pointfold.runtime.jit import jit_helper
from pointfold.runtime.simd import LANES, load, splat, store

_AZIMUTH_UNROLL = 4  # Azimuths that are searched together share a point's z term and hide each other's latency.
_TILE_SIZE = 1024  # The point count that fits in the L1 cache.


@jit_helper
def search_anchors(
    local: np.ndarray, point_count: int, angles: np.ndarray, resolution: int, radii: np.ndarray,
    min_scores: np.ndarray, nearest_indices: np.ndarray,
) -> None:  # fmt: skip
    """Fill `nearest_indices` with the column of `local`, (3, padded point_count), that is nearest to each anchor.

    `angles` is the result of `compute_anchor_angles`, and `radii` holds the ellipsoid's three radii.
    `nearest_indices` and the scratch array `min_scores` are flat, with (padded resolution)² elements.
    """
    row_length = angles.shape[1]
    stride = local.shape[1]
    half_norms = np.empty(_TILE_SIZE, np.float32)
    radial_terms = np.empty(_AZIMUTH_UNROLL * _TILE_SIZE, np.float32)
    heights = local[2]
    min_scores[:] = np.inf
    nearest_indices[:] = 0
    for start in range(0, point_count, _TILE_SIZE):
        tile_size = min(point_count - start, _TILE_SIZE)
        for i in range(0, tile_size, LANES):
            x, y, z = load(local, start + i), load(local, stride + start + i), load(heights, start + i)
            store(half_norms, i, (x * x + y * y + z * z) * 0.5)
        for u in range(0, resolution, _AZIMUTH_UNROLL):
            for i in range(0, tile_size, LANES):
                x, y = load(local, start + i), load(local, stride + start + i)
                for k in range(_AZIMUTH_UNROLL):
                    radial_term = x * (radii[0] * angles[0, u + k]) + y * (radii[1] * angles[1, u + k])
                    store(radial_terms, k * _TILE_SIZE + i, radial_term)
            for v in range(0, resolution, LANES):
                z_factors = load(angles, 2 * row_length + v) * -radii[2]
                radial_factors = 0.0 - load(angles, 3 * row_length + v)
                pixel_0 = u * row_length + v
                pixel_1, pixel_2, pixel_3 = pixel_0 + row_length, pixel_0 + 2 * row_length, pixel_0 + 3 * row_length
                # The order of these loads decides which accumulators AVX2 spills. Other forms are up to 15% slower.
                best_0, best_1 = (
                    (load(min_scores, pixel_0), load(nearest_indices, pixel_0)),
                    (load(min_scores, pixel_1), load(nearest_indices, pixel_1)),
                )
                best_2, best_3 = (
                    (load(min_scores, pixel_2), load(nearest_indices, pixel_2)),
                    (load(min_scores, pixel_3), load(nearest_indices, pixel_3)),
                )
                point_index = splat(start)
                for i in range(tile_size):
                    base = half_norms[i] + z_factors * heights[np.uint64(start + i)]
                    score = base + radial_factors * radial_terms[i]
                    best_0 = update_argmin(best_0, score, point_index)
                    score = base + radial_factors * radial_terms[_TILE_SIZE + i]
                    best_1 = update_argmin(best_1, score, point_index)
                    score = base + radial_factors * radial_terms[2 * _TILE_SIZE + i]
                    best_2 = update_argmin(best_2, score, point_index)
                    score = base + radial_factors * radial_terms[3 * _TILE_SIZE + i]
                    best_3 = update_argmin(best_3, score, point_index)
                    point_index += 1
                for pixel, best in (pixel_0, best_0), (pixel_1, best_1), (pixel_2, best_2), (pixel_3, best_3):
                    store(min_scores, pixel, best[0])
                    store(nearest_indices, pixel, best[1])
