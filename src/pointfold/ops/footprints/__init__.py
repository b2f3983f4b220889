"""The convex footprint and the upright bounding box of each group of points."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pointfold.ops.footprints import kernel


class Footprints(NamedTuple):
    """The boxes and convex hulls of G groups, each in the coordinates of its group's frame."""

    centers: np.ndarray  # (G, 2)
    sizes: np.ndarray  # (G, 2): length and width, the greater first
    yaws: np.ndarray  # (G,): the direction of the length, in radians from -π/2 to π/2
    bottoms: np.ndarray  # (G,)
    tops: np.ndarray  # (G,)
    hulls: list[np.ndarray]  # G arrays of (H, 2) vertices, counterclockwise


def fit_footprints(
    points: np.ndarray, rows: np.ndarray, offsets: np.ndarray, origin: np.ndarray, frames: np.ndarray
) -> Footprints:
    """Fit the rectangle of least perimeter to each non-empty group `points[rows[offsets[i] : offsets[i + 1]]]`.

    `frames` is (3, 3) or (G, 3, 3). Its rows are the x, y and up axes, and offsets are measured from (3,) `origin`.
    """
    frames = np.broadcast_to(frames, (len(offsets) - 1, 3, 3)).copy()
    boxes, vertices, hull_offsets = kernel.fit_footprints(points, rows, offsets, origin, frames)
    hulls = [vertices[start:stop] for start, stop in pairwise(hull_offsets)]
    return Footprints(boxes[:, :2], boxes[:, 2:4], boxes[:, 4], boxes[:, 5], boxes[:, 6], hulls)
