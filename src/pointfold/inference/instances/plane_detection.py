"""Detection of the planes in a sample."""

from typing import NamedTuple

import numpy as np

from pointfold.inference.instances.sample import Sample, compute_quantile, create_frame
from pointfold.ops.graphs import label_components
from pointfold.ops.planes import detect_planes

_MAX_SEED_COUNT = 512
_OUTLINE_DIRECTION_COUNT = 48


class Planes(NamedTuple):
    """The P planes of a sample, the one with the most points first."""

    equations: np.ndarray  # (P, 4)
    inliers: list[np.ndarray]  # P arrays of indices into the sample
    components: np.ndarray  # (M,): each sample point's connected part of a plane, or -1
    tolerances: np.ndarray  # (M,): the distance within which each sample point is on a plane


def find_planes(sample: Sample) -> Planes:
    """Return the planes of `sample`. The normal of the first points to the side where more points are near it."""
    sample_size = len(sample.points)
    tolerances = sample.radii * np.clip(3 * compute_quantile(sample.residuals / sample.radii, 0.3), 0.12, 0.5)
    seeds = np.flatnonzero(sample.is_flat)[: min(sample_size // 16 + 1, _MAX_SEED_COUNT)]
    seeds = seeds[np.argsort(sample.residuals[seeds] / sample.radii[seeds], kind="stable")]
    min_count = min(max(sample_size // 100, 12), 200)
    equations, labels = detect_planes(sample.points, sample.planes, tolerances, seeds, min_count)
    inliers = [np.flatnonzero(labels == index) for index in range(len(equations))]
    order = np.argsort([-len(indices) for indices in inliers], kind="stable")
    planes = Planes(
        equations[order], [inliers[i] for i in order], label_components(sample.neighbors, labels), tolerances
    )
    if len(order):
        planes.equations[0] *= _find_loaded_side(sample, planes.equations[0], planes.inliers[0], tolerances)
    return planes


def _find_loaded_side(sample: Sample, plane: np.ndarray, inliers: np.ndarray, tolerances: np.ndarray) -> int:
    """Return the sign of the side of `plane` with more points near its interior, or else of the origin's side."""
    heights = sample.points @ plane[:3] + plane[3]
    off_plane = np.flatnonzero(np.abs(heights) > 3 * tolerances)
    directions = create_directions(plane, _OUTLINE_DIRECTION_COUNT)
    limits = (directions @ sample.points[inliers].T).max(1)
    width = (limits + np.roll(limits, len(limits) // 2)).min()
    # The margin excludes the table's own edge.
    margins = (limits[:, None] - directions @ sample.points[off_plane].T).min(0)
    heights = heights[off_plane[margins > 0.5 * sample.radii[off_plane] + 0.03 * width]]
    near_heights = heights[np.abs(heights) < 0.5 * width]
    balance = np.sign(near_heights if len(near_heights) > 3 else heights).sum()
    return -1 if (balance if abs(balance) > 3 else plane[3]) < 0 else 1


def create_directions(plane: np.ndarray, count: int) -> np.ndarray:
    """Return `count` evenly spaced unit vectors along `plane`."""
    angles = np.arange(count) * (2 * np.pi / count)
    return np.asarray(np.column_stack([np.cos(angles), np.sin(angles)]) @ create_frame(plane[:3])[:2])
