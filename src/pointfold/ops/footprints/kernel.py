"""Numba kernels for the convex footprint and the upright bounding box of each group of points."""

import math

import numpy as np

from pointfold.runtime.jit import jit_helper, jit_kernel


@jit_helper
def _move_outside_points(xy: np.ndarray, start: int, stop: int, edge: tuple[float, float, float, float]) -> int:
    """Move the rows of `xy[start:stop]` that are right of `edge` to the front, the farthest first. Return their end."""
    x0, y0, x1, y1 = edge
    end = start
    max_area = 0.0
    for index in range(start, stop):
        x, y = xy[index, 0], xy[index, 1]
        area = (x - x0) * (y1 - y0) - (y - y0) * (x1 - x0)
        if area > 1e-9 * ((x1 - x0) ** 2 + (y1 - y0) ** 2):
            xy[index, 0], xy[index, 1] = xy[end, 0], xy[end, 1]
            xy[end, 0], xy[end, 1] = x, y
            if area > max_area or (area == max_area and (x, y) < (xy[start, 0], xy[start, 1])):
                max_area = area
                xy[end, 0], xy[end, 1] = xy[start, 0], xy[start, 1]
                xy[start, 0], xy[start, 1] = x, y
            end += 1
    return end


@jit_helper
def _compute_hull(xy: np.ndarray, hull: np.ndarray) -> int:
    """Write the counterclockwise convex hull of `xy` to `hull` (Quickhull), and return its length. Reorders `xy`."""
    left = right = (xy[0, 0], xy[0, 1])
    for index in range(len(xy)):
        point = xy[index, 0], xy[index, 1]
        if point < left:
            left = point
        if point > right:
            right = point
    middle = _move_outside_points(xy, np.int64(0), len(xy), left + right)
    pending = [(middle, _move_outside_points(xy, middle, len(xy), right + left), right + left)]
    pending.append((np.int64(0), middle, left + right))
    count = 0
    while pending:
        start, stop, edge = pending.pop()
        if start == stop:
            hull[count, 0], hull[count, 1] = edge[0], edge[1]
            count += 1
            continue
        first_edge = edge[0], edge[1], xy[start, 0], xy[start, 1]
        second_edge = xy[start, 0], xy[start, 1], edge[2], edge[3]
        middle = _move_outside_points(xy, start + 1, stop, first_edge)
        pending.append((middle, _move_outside_points(xy, middle, stop, second_edge), second_edge))
        pending.append((start + 1, middle, first_edge))
    return count


@jit_helper
def _fit_rectangle(hull: np.ndarray, box: np.ndarray) -> None:
    """Write the rectangle of least perimeter around `hull` to `box`.

    The least area would be ambiguous where only two sides of an object are visible, as the hull is then a triangle.
    """
    min_perimeter = np.inf
    for edge in range(0, len(hull), 1 + len(hull) // 512):
        yaw = math.atan2(hull[edge, 1] - hull[edge - 1, 1], hull[edge, 0] - hull[edge - 1, 0])
        cosine, sine = math.cos(yaw), math.sin(yaw)
        low_u = low_v = np.inf
        high_u = high_v = -np.inf
        for index in range(len(hull)):
            u = hull[index, 0] * cosine + hull[index, 1] * sine
            v = hull[index, 1] * cosine - hull[index, 0] * sine
            low_u, high_u = min(low_u, u), max(high_u, u)
            low_v, high_v = min(low_v, v), max(high_v, v)
        length, width = high_u - low_u, high_v - low_v
        if length + width < min_perimeter:
            min_perimeter = length + width
            box[0] = ((low_u + high_u) * cosine - (low_v + high_v) * sine) / 2
            box[1] = ((low_u + high_u) * sine + (low_v + high_v) * cosine) / 2
            box[2], box[3] = max(length, width), min(length, width)
            box[4] = (yaw + (math.pi / 2 if length >= width else 0.0)) % math.pi - math.pi / 2


@jit_kernel
def fit_footprints(
    points: np.ndarray, rows: np.ndarray, offsets: np.ndarray, origin: np.ndarray, frames: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit each non-empty group `points[rows[offsets[i] : offsets[i + 1]]]`, in coordinates `frames[i] @ (p - origin)`.

    Returns (G, 7) boxes (center x and y, length, width, yaw, bottom, top), (H, 2) hull vertices, and their offsets.
    """
    boxes = np.empty((len(frames), 7))
    hulls = np.empty((len(rows) + len(frames), 2))
    hull_offsets = np.zeros(len(frames) + 1, np.int64)
    for group in range(len(frames)):
        frame = frames[group]
        xy = np.empty((offsets[group + 1] - offsets[group], 2))
        bottom = np.inf
        top = -np.inf
        for index in range(len(xy)):
            row = rows[offsets[group] + index]
            x, y, z = points[row, 0] - origin[0], points[row, 1] - origin[1], points[row, 2] - origin[2]
            xy[index, 0] = frame[0, 0] * x + frame[0, 1] * y + frame[0, 2] * z
            xy[index, 1] = frame[1, 0] * x + frame[1, 1] * y + frame[1, 2] * z
            height = frame[2, 0] * x + frame[2, 1] * y + frame[2, 2] * z
            bottom, top = min(bottom, height), max(top, height)
        start = hull_offsets[group]
        hull_offsets[group + 1] = start + _compute_hull(xy, hulls[start:])
        _fit_rectangle(hulls[start : hull_offsets[group + 1]], boxes[group])
        boxes[group, 5], boxes[group, 6] = bottom, top
    return boxes, hulls[: hull_offsets[-1]].copy(), hull_offsets
