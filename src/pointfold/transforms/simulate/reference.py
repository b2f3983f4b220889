"""The NumPy reference implementation of the view kernel."""

from itertools import pairwise, product

import numpy as np

from pointfold.transforms.simulate.config import RenderedViews, ViewParameters
from pointfold.transforms.simulate.kernel import (
    IMAGE_HALF_WIDTH,
    MAX_CUT_FRACTION,
    MIN_EDGE_GAP_COUNT,
    MIN_PIXEL_SIZE,
    MIN_VISIBLE_COUNT,
    NOISE_PERIOD,
    NORMAL_TABLE,
    PIXEL_AREA_FACTOR,
    UNIFORM_TABLE,
)


def render_views_reference(points: np.ndarray, ptr: np.ndarray, parameters: ViewParameters) -> RenderedViews:
    """Return a view of each cloud in the packed (T, 3) `points`, whose (B + 1,) offsets are `ptr`."""
    views = []
    row_indices = []
    for cloud_index, (start, end) in enumerate(pairwise(ptr)):
        view_parameters = ViewParameters(*(values[cloud_index] for values in parameters))
        view, rows = _render_view(points[start:end], view_parameters)
        views.append(view)
        row_indices.append(start + rows)
    return RenderedViews(np.concatenate(views), np.concatenate(row_indices), np.array([len(view) for view in views]))


def _render_view(points: np.ndarray, view: ViewParameters) -> tuple[np.ndarray, np.ndarray]:
    """Return the visible points of one cloud in the camera's frame, and their rows."""
    camera_points = points @ view.rotations.T
    camera_points[:, 2] += view.distances
    rows = np.arange(len(points))
    if not view.is_view:
        return camera_points, rows
    depths = camera_points[:, 2]
    image_points = camera_points[:, :2] * (view.distances / depths)[:, None]
    table_indices = (view.seeds + rows) % NOISE_PERIOD

    heights = camera_points @ view.up_vectors
    is_visible = heights >= heights.min() + min(float(view.support_cuts), MAX_CUT_FRACTION * np.ptp(heights))
    offsets = image_points @ view.occluders[:2]
    is_visible &= offsets <= offsets.max() - view.occluders[2] * np.ptp(offsets)

    coarse_size = 4 / np.sqrt(len(points))
    occupied_count = len(np.unique(_find_pixels(image_points, coarse_size), axis=0))
    spacing = coarse_size * np.sqrt(PIXEL_AREA_FACTOR * occupied_count / len(points))
    pixels = _find_pixels(image_points, max(min(spacing, float(view.max_pixel_sizes)), MIN_PIXEL_SIZE))
    nearest_rows = np.full(pixels.max(0) + 2, -1)
    for row in np.argsort(depths, kind="stable")[::-1]:
        nearest_rows[tuple(pixels[row])] = row
    gap_counts = np.zeros(len(points), np.int64)
    for pixel_offset in product((-1, 0, 1), repeat=2):
        neighbors = nearest_rows[tuple((pixels + pixel_offset).T)]
        lateral_distances = np.linalg.norm(image_points - image_points[neighbors], axis=1)
        is_visible &= (neighbors < 0) | (depths - depths[neighbors] <= view.max_slopes * lateral_distances)
        gap_counts += neighbors < 0
    is_visible &= (gap_counts < MIN_EDGE_GAP_COUNT) | (UNIFORM_TABLE[table_indices] >= view.edge_losses)
    if is_visible.sum() < MIN_VISIBLE_COUNT:
        return camera_points, rows

    noisy_depths = depths + view.depth_noises * NORMAL_TABLE[table_indices]
    measured_depths = np.rint(noisy_depths / view.depth_steps) * view.depth_steps
    return (camera_points * (measured_depths / depths)[:, None])[is_visible], rows[is_visible]


def _find_pixels(image_points: np.ndarray, pixel_size: float) -> np.ndarray:
    return ((image_points + IMAGE_HALF_WIDTH) * (1 / pixel_size)).astype(np.int64) + 1
