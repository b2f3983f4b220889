"""The Numba kernel that renders views of point clouds.

A depth buffer keeps the nearest point of each pixel. A point is hidden if the nearest point of its own or an adjacent
pixel lies in a narrow cone between it and the camera. That needs no normals, and also removes the surfaces that are
too steep to return depth. Image coordinates are scaled so that they are lengths at the shape's center.
"""

import numpy as np

from pointfold.runtime.jit import jit_helper, jit_kernel

IMAGE_HALF_WIDTH = 1.25  # It contains the unit ball from any distance over 1.7.
MIN_PIXEL_SIZE = 0.01
# A convex surface has 4 times the area of its silhouette. Nine pixels then hold about seven points of the front layer.
PIXEL_AREA_FACTOR = 3.2
MAX_CUT_FRACTION = 0.25  # Of the height, so that a flat shape survives the cut at the support.
MIN_EDGE_GAP_COUNT = 3  # A pixel with this many empty neighbors is on the silhouette.
MIN_VISIBLE_COUNT = 16  # If fewer points are visible, the complete shape is kept.
NOISE_PERIOD = 2**16
NORMAL_TABLE = np.random.RandomState(0).standard_normal(NOISE_PERIOD).astype(np.float32)
UNIFORM_TABLE = np.random.RandomState(1).random_sample(NOISE_PERIOD).astype(np.float32)


@jit_kernel
def render_views(
    first: int, last: int, points: np.ndarray, ptr: np.ndarray, is_view: np.ndarray, rotations: np.ndarray,
    distances: np.ndarray, up_vectors: np.ndarray, support_cuts: np.ndarray, occluders: np.ndarray,
    max_slopes: np.ndarray, max_pixel_sizes: np.ndarray, edge_losses: np.ndarray, depth_noises: np.ndarray,
    depth_steps: np.ndarray, seeds: np.ndarray, out: np.ndarray, row_indices: np.ndarray, point_counts: np.ndarray,
) -> None:  # fmt: skip
    """Render the clouds from `first` to `last`, which lie in the unit ball, with the arrays of `ViewParameters`.

    Each view is written at the start of its cloud's range in the (T, 3) `out` and the (T,) `row_indices`.
    """
    for cloud in range(first, last):
        start, end = ptr[cloud], ptr[cloud + 1]
        camera_points = out[start:end]
        rotation = rotations[cloud]
        for i in range(end - start):
            x, y, z = points[start + i, 0], points[start + i, 1], points[start + i, 2]
            for axis in range(3):
                camera_points[i, axis] = rotation[axis, 0] * x + rotation[axis, 1] * y + rotation[axis, 2] * z
            camera_points[i, 2] += distances[cloud]
            row_indices[start + i] = start + i
        point_counts[cloud] = end - start
        if not is_view[cloud]:
            continue

        projected = np.empty((end - start, 3))
        for i in range(end - start):
            scale = distances[cloud] / camera_points[i, 2]
            projected[i, 0] = camera_points[i, 0] * scale
            projected[i, 1] = camera_points[i, 1] * scale
            projected[i, 2] = camera_points[i, 2]
        is_visible = np.ones(end - start, np.bool_)
        _cut_at_support(camera_points, up_vectors[cloud], support_cuts[cloud], is_visible)
        _hide_behind_occluder(projected, occluders[cloud], is_visible)
        pixel_size = _choose_pixel_size(projected, max_pixel_sizes[cloud])
        seed = seeds[cloud]
        if _hide_occluded(projected, pixel_size, max_slopes[cloud], edge_losses[cloud], seed, is_visible):
            continue

        visible_count = 0
        for i in range(end - start):
            if is_visible[i]:
                depth = projected[i, 2] + depth_noises[cloud] * NORMAL_TABLE[(seed + i) % NOISE_PERIOD]
                scale = np.rint(depth / depth_steps[cloud]) * depth_steps[cloud] / projected[i, 2]
                for axis in range(3):
                    camera_points[visible_count, axis] = camera_points[i, axis] * scale
                row_indices[start + visible_count] = start + i
                visible_count += 1
        point_counts[cloud] = visible_count


@jit_helper
def _cut_at_support(points: np.ndarray, up: np.ndarray, cut_height: float, is_visible: np.ndarray) -> None:
    heights = np.empty(len(points))
    for i in range(len(points)):
        heights[i] = points[i, 0] * up[0] + points[i, 1] * up[1] + points[i, 2] * up[2]
    low, high = _compute_range(heights)
    min_height = low + min(cut_height, MAX_CUT_FRACTION * (high - low))
    for i in range(len(points)):
        is_visible[i] &= heights[i] >= min_height


@jit_helper
def _hide_behind_occluder(projected: np.ndarray, occluder: np.ndarray, is_visible: np.ndarray) -> None:
    if occluder[2] == 0:
        return
    offsets = np.empty(len(projected))
    for i in range(len(projected)):
        offsets[i] = projected[i, 0] * occluder[0] + projected[i, 1] * occluder[1]
    low, high = _compute_range(offsets)
    for i in range(len(projected)):
        is_visible[i] &= offsets[i] <= high - occluder[2] * (high - low)


@jit_helper
def _compute_range(values: np.ndarray) -> tuple[float, float]:
    low = np.inf
    high = -np.inf
    for value in values:
        low = min(low, value)
        high = max(high, value)
    return low, high


@jit_helper
def _choose_pixel_size(projected: np.ndarray, max_pixel_size: float) -> float:
    """Return about the spacing of the points on the surface, estimated from the area of their silhouette."""
    coarse_size = 4 / np.sqrt(len(projected))
    pixels, width = _find_pixels(projected, coarse_size)
    is_occupied = np.zeros(width * width, np.bool_)
    occupied_count = 0
    for pixel in pixels:
        occupied_count += not is_occupied[pixel]
        is_occupied[pixel] = True
    spacing = coarse_size * np.sqrt(PIXEL_AREA_FACTOR * occupied_count / len(projected))
    return max(min(spacing, max_pixel_size), MIN_PIXEL_SIZE)


@jit_helper
def _find_pixels(projected: np.ndarray, pixel_size: float) -> tuple[np.ndarray, int]:
    """Return each point's row-major pixel index, and the width of the image, which has an empty border."""
    scale = 1 / pixel_size
    width = int(2 * IMAGE_HALF_WIDTH * scale) + 3
    pixels = np.empty(len(projected), np.int64)
    for i in range(len(projected)):
        column = int((projected[i, 0] + IMAGE_HALF_WIDTH) * scale) + 1
        row = int((projected[i, 1] + IMAGE_HALF_WIDTH) * scale) + 1
        pixels[i] = min(max(row, 1), width - 2) * width + min(max(column, 1), width - 2)
    return pixels, width


@jit_helper
def _hide_occluded(
    projected: np.ndarray, pixel_size: float, max_slope: float, edge_loss: float, seed: int, is_visible: np.ndarray
) -> bool:
    """Clear `is_visible` for the self-occluded points and the lost edges. Return whether too few points remain."""
    pixels, width = _find_pixels(projected, pixel_size)
    nearest = np.full((width * width, 3), np.inf)
    for i in range(len(projected)):
        if projected[i, 2] < nearest[pixels[i], 2]:
            for axis in range(3):
                nearest[pixels[i], axis] = projected[i, axis]

    visible_count = 0
    for i in range(len(projected)):
        if not is_visible[i]:
            continue
        gap_count = 0
        is_hidden = False
        for row_offset in range(-1, 2):
            for column_offset in range(-1, 2):
                pixel = np.uint64(pixels[i] + row_offset * width + column_offset)
                squared_offset = (projected[i, 0] - nearest[pixel, 0]) ** 2 + (projected[i, 1] - nearest[pixel, 1]) ** 2
                depth_gap = max(projected[i, 2] - nearest[pixel, 2], 0.0)
                is_hidden |= depth_gap**2 > max_slope**2 * squared_offset
                gap_count += nearest[pixel, 2] == np.inf
        is_lost = (gap_count >= MIN_EDGE_GAP_COUNT) & (UNIFORM_TABLE[(seed + i) % NOISE_PERIOD] < edge_loss)
        is_visible[i] = not (is_hidden | is_lost)
        visible_count += is_visible[i]
    return visible_count < MIN_VISIBLE_COUNT
