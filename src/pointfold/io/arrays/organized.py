"""Distinguishing an organized (H, W, 3) depth frame from a (B, N, 3) stack of clouds."""

import numpy as np

_MIN_LINE_LENGTH = 6
_SAMPLED_LINE_COUNT = 16
_MAX_STEP_RATIO = 0.4  # adjacent distance over half-line distance, which is about 1 for unordered points
_MIN_UNORDERED_STEP_RATIO = 0.75
_MIN_ASPECT_RATIO = 0.05  # a column's span over a row's


def is_organized_frame(array: np.ndarray) -> bool:
    """Return whether `array` is one (H, W, 3 or more) range image, and not a (B, N, 3 or more) stack of clouds.

    In a range image, adjacent pixels are much closer in space than distant ones, along both rows and columns.
    In a stack, that fails for the order of the points, or of the clouds, or both. Holes (NaN, or all zeros)
    are ignored, so padded stacks are still stacks. The first three channels are x, y and z.
    """
    if array.ndim != 3 or array.shape[2] < 3 or min(array.shape[:2]) < _MIN_LINE_LENGTH:
        return False
    if _is_clearly_unordered(array):
        return False
    depth = array[..., 2]
    is_valid = np.isfinite(depth) & ((depth != 0) | (array[..., 0] != 0))
    row_step, row_span = _measure_lines(array, is_valid)
    if not row_step < _MAX_STEP_RATIO * row_span:
        return False
    column_step, column_span = _measure_lines(array.swapaxes(0, 1), is_valid.T)
    return column_step < _MAX_STEP_RATIO * column_span and column_span > _MIN_ASPECT_RATIO * row_span


def _is_clearly_unordered(array: np.ndarray) -> bool:
    """A fast test that settles most stacks: in a few rows without holes, adjacent points are as far apart as any."""
    row_count, column_count = array.shape[:2]
    offset = column_count // 2
    stride = max(offset // _SAMPLED_LINE_COUNT, 1)
    rows = array[:: max(row_count // 3, 1), :, :3]
    points = np.array([rows[:, start : start + offset : stride] for start in (0, 1, offset)], np.float64)
    if not points.any(-1).all() or not np.isfinite(points).all():
        return False
    step, span = np.abs(points[1:] - points[0]).sum((1, 2, 3))
    return bool(step > _MIN_UNORDERED_STEP_RATIO * span)


def _measure_lines(lines: np.ndarray, is_valid: np.ndarray) -> tuple[float, float]:
    """Return the median distances between valid points that are adjacent, and that are half of a line apart."""
    line_indices = np.flatnonzero(np.count_nonzero(is_valid, axis=1) >= _MIN_LINE_LENGTH)
    if not len(line_indices):
        return 0.0, 0.0
    steps = []
    spans = []
    for index in line_indices[:: max(len(line_indices) // _SAMPLED_LINE_COUNT, 1)]:
        points = lines[index, is_valid[index], :3].astype(np.float64)
        offset = len(points) // 2
        steps.append(np.linalg.norm(points[1:] - points[:-1], axis=1))
        spans.append(np.linalg.norm(points[offset:] - points[:-offset], axis=1))
    return float(np.median(np.concatenate(steps))), float(np.median(np.concatenate(spans)))
