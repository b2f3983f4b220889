"""Estimation of the position of the sensor that captured a single view, from the density of its points."""

from typing import NamedTuple

import numpy as np

from pointfold.inference.instances.sample import Sample, compute_lengths, compute_quantile, create_frame

_POINT_COUNT = 384
_MIN_COSINE = 0.1
_MAX_ORIGIN_COST = 0.2  # Sampling noise alone gives 0.14.
_MAX_COST_RATIO = 0.85  # to the cost of a uniform density
_CANDIDATE_COUNT = 96


class Sensor(NamedTuple):
    """A sensor with uniform angular resolution."""

    position: np.ndarray  # (3,)
    resolution: float  # the point spacing at range 1, on a surface that faces the sensor


def estimate_sensor(sample: Sample, plane: np.ndarray | None, can_search: bool = True) -> Sensor | None:
    """Return the sensor that explains the density of `sample`, or None if the cloud is not a single view.

    The origin is tried first, and other positions only if `can_search`. Unless the evidence for the origin is
    strong, the sensor must be on the positive side of `plane`: the largest plane, if there is one.
    """
    indices = np.flatnonzero(sample.is_flat)[:_POINT_COUNT]
    points = sample.points[indices]
    normals = sample.planes[indices, :3]
    log_spacings = np.log(sample.spacings[indices])

    def compute_costs(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rays = points - positions[:, None]
        ranges = np.sqrt(np.einsum("cij,cij->ci", rays, rays)).clip(1e-30)
        cosines = np.maximum(np.abs(np.einsum("cij,ij->ci", rays, normals)) / ranges, _MIN_COSINE)
        log_resolutions = log_spacings - np.log(ranges / np.sqrt(cosines))
        means = log_resolutions.mean(1)
        return np.abs(log_resolutions - means[:, None]).mean(1), np.exp(means)

    uniform_cost = np.abs(log_spacings - log_spacings.mean()).mean()
    center = points.mean(0)
    radius = compute_quantile(compute_lengths(points - center), 0.9)
    if np.linalg.norm(center) < 6 * radius and (plane is None or abs(plane[3]) > 0.01 * radius):
        (cost,), (resolution,) = compute_costs(np.zeros((1, 3)))
        is_plausible = cost < min(_MAX_ORIGIN_COST, 1.15 * uniform_cost) and (plane is None or plane[3] > 0)
        if is_plausible or cost < 0.65 * uniform_cost:
            return Sensor(np.zeros(3), resolution)
    if not can_search or uniform_cost < _MAX_ORIGIN_COST:
        return None

    # Random search with a shrinking step, which starts in the half-space above `plane`.
    rng = np.random.default_rng(0)
    frame = np.eye(3) if plane is None else create_frame(plane[:3])
    position = center + (0 if plane is None else radius * plane[:3])
    for step in 1.0, 0.5, 0.25, 0.1:
        candidates = position + step * radius * rng.normal(size=(_CANDIDATE_COUNT, 3)) @ frame
        candidates[0] = position
        costs, resolutions = compute_costs(candidates)
        if plane is not None:
            costs[candidates @ plane[:3] + plane[3] <= 0] = np.inf
        best = costs.argmin()
        position = candidates[best]
    return Sensor(position, resolutions[best]) if costs[best] < _MAX_COST_RATIO * uniform_cost else None
