"""Planar supports: the floors, walls, tables and shelves among the planes of a cloud."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pointfold.inference.instances.plane_detection import Planes, create_directions
from pointfold.inference.instances.sample import Sample, compute_lengths, compute_quantile
from pointfold.inference.instances.sensor import Sensor
from pointfold.ops.planes import fit_local_planes, remove_plane_inliers

_NOISE_MULTIPLE = 3.5  # standard deviations within which a point is on a support
_MIN_DOMINANT_FRACTION = 0.25
_MIN_ASPECT_RATIO = 0.08
_MAX_FRACTION_BEHIND = 0.03
# Lengths of a plane, relative to its range, from which it is a support:
_MIN_LOADED_SLAB_LENGTH = 0.25  # if it is a slab that carries something
_MIN_BOUNDARY_LENGTH = 0.25  # if nothing is behind it
_MIN_SLAB_LENGTH = 0.5  # if it is an empty slab
_MIN_DOMINANT_LENGTH = 0.6  # if it has _MIN_DOMINANT_FRACTION of the points
_MIN_UNCONDITIONAL_LENGTH = 0.85
_BOUND_COUNT = 12


class Support(NamedTuple):
    """A bounded plane whose normal points to the side of its objects."""

    plane: np.ndarray  # (4,)
    bounds: np.ndarray  # (B, 4): half-spaces that are not positive over the support
    tolerance: tuple[float, float]  # an inlier's greatest distance: a constant, and a factor of its squared range
    noise: float  # the standard deviation of the inliers' distances
    is_boundary: bool  # Whether nothing is behind it, as for a floor or a wall.

    def measure_heights(self, points: np.ndarray) -> np.ndarray:
        """Return the (N,) signed distances of (N, 3) `points` from the plane."""
        return np.asarray(points @ self.plane[:3] + self.plane[3])

    def is_within_bounds(self, points: np.ndarray, margin: np.ndarray | float = 0.0) -> np.ndarray:
        """Return the (N,) bool mask of the `points` that are over or under the support, widened by `margin`."""
        return np.asarray((self.bounds[:, :3] @ points.T + self.bounds[:, 3:]).max(0) <= margin)


class _Candidate(NamedTuple):
    plane: np.ndarray  # (4,), oriented as a support's
    inliers: np.ndarray  # indices into the sample
    part: np.ndarray  # those of the largest connected part
    heights: np.ndarray  # (M,), of the sample
    relative_length: float  # of that part, to its range or else to the longest plane
    width: float
    is_boundary: bool
    is_loaded: bool  # Whether something stands on it.


def _measure_plane(
    sample: Sample, plane: np.ndarray, inliers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Return the sample's heights above `plane`, the mask of those over its interior, and its length and width."""
    center = sample.points[inliers].mean(0)
    offsets = sample.points[inliers] - center
    variances, axes = np.linalg.eigh(offsets.T @ offsets / len(inliers))
    width, length = np.sqrt(12 * variances[1:].clip(0))  # the sides of a rectangle with these variances
    coordinates = np.abs(axes[:, 1:].T @ (sample.points - center).T)
    is_inside = (coordinates[0] < 0.42 * width) & (coordinates[1] < 0.42 * length)
    return sample.points @ plane[:3] + plane[3], is_inside, length, width


def select_supports(sample: Sample, planes: Planes, sensor: Sensor | None) -> list[Support]:
    """Return those of `planes` that are supports, and not faces of objects: first the boundaries, then the others."""
    candidates = list(_iter_candidates(sample, planes, sensor))
    # In a cloud of objects alone, a face of the farthest has nothing behind it either.
    has_background = any(
        candidate.is_boundary
        and (candidate.relative_length > _MIN_SLAB_LENGTH or len(candidate.inliers) > 0.7 * len(sample.points))
        for candidate in candidates
    )
    boundaries = []
    others = []
    for candidate in candidates:
        if has_background and candidate.is_boundary and candidate.relative_length > _MIN_BOUNDARY_LENGTH:
            boundaries.append(_create_support(sample, candidate, sensor))
        else:
            others.append(candidate)
    tables = [candidate for candidate in others if _is_table(sample, candidate, boundaries)]
    return boundaries + [_create_support(sample, candidate, sensor) for candidate in tables]


def _iter_candidates(sample: Sample, planes: Planes, sensor: Sensor | None) -> Iterator[_Candidate]:
    margins = 3 * planes.tolerances
    scene_length = 0.0
    for index, (plane, inliers) in enumerate(zip(planes.equations, planes.inliers, strict=True)):
        # Coplanar faces of separate objects are not one large plane, so only the largest part is measured.
        components = planes.components[inliers]
        sizes = np.bincount(components)
        part = inliers[components == sizes.argmax()]
        points = sample.points[part]
        distance = scene_length if sensor is None else compute_lengths(points - sensor.position).mean()
        if index and compute_lengths(points - points[0]).max() < 0.6 * _MIN_BOUNDARY_LENGTH * distance:
            continue
        heights, is_inside, length, width = _measure_plane(sample, plane, part)
        if index and width < _MIN_ASPECT_RATIO * length:  # the edge of a board
            continue
        scene_length = max(scene_length, length)
        relative_length = length / (distance or length or 1)
        if sensor is not None:
            side = sensor.position @ plane[:3] + plane[3]
        elif abs(plane[:3] @ planes.equations[0, :3]) < 0.9:
            side = np.sign(heights[np.abs(heights) > margins]).sum()
        else:
            side = plane[:3] @ planes.equations[0, :3]
        sign = -1 if side < 0 else 1
        heights *= sign
        is_boundary = np.count_nonzero(heights < -margins) < _MAX_FRACTION_BEHIND * len(heights)
        # Without a sensor, the side of a box at the edge of a scene also has all points on one side.
        is_boundary &= sensor is not None or relative_length > _MIN_DOMINANT_LENGTH
        is_loaded = np.count_nonzero(is_inside & (heights > margins) & (heights < 0.4 * width)) >= 3
        inliers = inliers[sizes[components] >= min(5, len(part))]
        yield _Candidate(
            sign * plane, inliers, part, heights, relative_length, width, bool(is_boundary), bool(is_loaded)
        )


def _is_table(sample: Sample, candidate: _Candidate, boundaries: list[Support]) -> bool:
    """Return whether `candidate` is very large, or a slab with free space behind it. A box has sides."""
    length = candidate.relative_length
    is_dominant = len(candidate.inliers) > _MIN_DOMINANT_FRACTION * len(sample.points)
    if length > (_MIN_DOMINANT_LENGTH if is_dominant else _MIN_UNCONDITIONAL_LENGTH):
        return True
    if length < (_MIN_LOADED_SLAB_LENGTH if candidate.is_loaded else _MIN_SLAB_LENGTH):
        return False
    width = candidate.width
    is_behind = (candidate.heights < -0.15 * width) & (candidate.heights > -0.7 * width)
    for boundary in boundaries:
        # A floor close behind marks the top of a box, seen from above, unless the plane is long and well above it.
        is_wall = abs(boundary.plane[:3] @ candidate.plane[:3]) < 0.5
        is_excused = is_wall | ((length > _MIN_SLAB_LENGTH) & (candidate.heights < -0.4 * width))
        is_behind &= ~is_excused | (boundary.measure_heights(sample.points) > 0.5 * sample.radii)
    center = sample.points[candidate.part].mean(0)
    radius = compute_quantile(compute_lengths(sample.points[candidate.part] - center), 0.9)
    behind_count = np.count_nonzero(compute_lengths(sample.points[is_behind] - center) < 1.2 * radius + 0.3 * width)
    return bool(behind_count < 0.15 * len(candidate.part))


def _create_support(sample: Sample, candidate: _Candidate, sensor: Sensor | None) -> Support:
    plane = candidate.plane
    inliers = candidate.inliers
    is_boundary = candidate.is_boundary
    points = sample.points[inliers]
    # Refit without the points of adjoining surfaces, which the detection's wide tolerance admits.
    for _ in range(2):
        distances = np.abs(points @ plane[:3] + plane[3]) / sample.radii[inliers]
        closest = np.flatnonzero(distances <= compute_quantile(distances, 0.8)).astype(np.int32)
        refitted = fit_local_planes(points, closest[None])[0][0]
        plane = np.copysign(1, refitted[:3] @ plane[:3]) * refitted
    deviations = 1.48 * np.abs(points @ plane[:3] + plane[3])  # Their median is the standard deviation.
    noise = compute_quantile(deviations)
    min_tolerance = 0.3 * compute_quantile(sample.spacings[inliers], 0.25)
    if sensor is None:
        tolerance = max(_NOISE_MULTIPLE * compute_quantile(deviations, 0.55), min_tolerance), 0.0
    else:  # Half of the noise is taken to be constant, and half to grow with the square of the range.
        squared_ranges = np.square(compute_lengths(points - sensor.position))
        typical = compute_quantile(squared_ranges)
        half = _NOISE_MULTIPLE * compute_quantile(deviations / (1 + squared_ranges / typical))
        tolerance = max(half, min_tolerance), half / typical
    directions = create_directions(plane, _BOUND_COUNT)
    limits = (directions @ points.T + 1.5 * sample.radii[inliers]).max(1)
    bounds = np.column_stack([directions, np.full(len(limits), -np.inf) if is_boundary else -limits])
    return Support(plane, bounds, tolerance, noise, is_boundary)


def remove_supports(points: np.ndarray, rows: np.ndarray, supports: list[Support], sensor: Sensor | None) -> np.ndarray:
    """Return those of the int32 `rows` of `points` that are on none of `supports`."""
    if not supports:
        return rows
    planes = np.array([np.vstack([support.plane, support.bounds]) for support in supports])
    tolerances = np.array([support.tolerance for support in supports])
    return remove_plane_inliers(points, rows, planes, tolerances, np.zeros(3) if sensor is None else sensor.position)
