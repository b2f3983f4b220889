"""Recovery of geometry from a raw Fisher vector (the paper's section 3.2 and appendix 6.1).

In each function, `vector` is one cloud's `fisher_vectors(..., raw=True)[0]`, of the variant "full" or "fv",
and `sigma` is the value that it was computed with.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from pointfold.core.errors import PointfoldError
from pointfold.fisher.interface import CHANNELS
from pointfold.fisher.mixture import build_grid_mixture

_MIN_RELATIVE_FRACTION = 0.05  # Of the largest Gaussian's points. Below it, a Gaussian's estimate is mostly noise.


class Planes(NamedTuple):
    """The planes `normals @ p == distances`, one for each of the G Gaussians that have points."""

    normals: np.ndarray  # (G, 3) unit vectors, from the Gaussian's center toward the plane
    distances: np.ndarray  # (G,)
    shares: np.ndarray  # (G,) each Gaussian's fraction of the cloud's points
    centers: np.ndarray  # (G, 3) the Gaussians' means


def recover_point(vector: Any, sigma: float | None = None) -> np.ndarray:
    """Return the (3,) point of a one-point cloud's `vector`. For a larger cloud, return its densest cell's mean."""
    fractions, centers, offsets = _compute_local_means(vector, sigma)
    return (centers + offsets)[fractions.argmax()]


def local_planes(vector: Any, sigma: float | None = None) -> Planes:
    """Return each Gaussian's estimate of the plane in `vector`, by the paper's equations 22 and 23.

    The equations do not hold for a Gaussian on the grid's border, or for one whose center lies on the plane.
    """
    fractions, centers, offsets = _compute_local_means(vector, sigma)
    lengths = np.linalg.norm(offsets, axis=1)
    normals = offsets / np.maximum(lengths, 1e-30)[:, None]
    return Planes(normals, lengths + (centers * normals).sum(1), fractions, centers)


def recover_plane(vector: Any, sigma: float | None = None) -> tuple[np.ndarray, float]:
    """Return the (3,) unit normal n and the distance ρ >= 0 of the plane n·p = ρ, from a planar cloud's `vector`.

    Equation 22 needs points that lie symmetrically about a Gaussian. A Gaussian's weighted mean of its
    points is on the plane in every case, so this function fits the plane to those means.
    """
    fractions, centers, offsets = _compute_local_means(vector, sigma)
    local_means = centers + offsets
    centroid = np.average(local_means, axis=0, weights=fractions)
    _, singular_values, axes = np.linalg.svd((local_means - centroid) * fractions[:, None] ** 0.5)
    if len(singular_values) < 3 or singular_values[1] < 1e-4:
        raise PointfoldError("too few Gaussians have points to span a plane. Use a larger grid, or local_planes.")
    normal = axes[2] * np.copysign(1, axes[2] @ centroid)
    return normal, float(normal @ centroid)


def _compute_local_means(vector: Any, sigma: float | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each Gaussian that has points, return its fraction of them, its center, and their mean's offset from it."""
    values = torch.as_tensor(vector).detach().cpu().double().numpy()
    if values.ndim != 4 or len(values) not in (7, 20) or len(set(values.shape[1:])) > 1:
        raise PointfoldError(f"vector must be one cloud's, with shape (20 or 7, m, m, m), not {values.shape}")
    grid = values.shape[1]
    sums = (values[CHANNELS["fv"]] if len(values) == 20 else values).reshape(7, -1)
    sqrt_weight = grid**-1.5
    fractions = (sums[0] + sqrt_weight) * sqrt_weight
    if abs(fractions.sum() - 1) > 1e-3 or fractions.min() < -1e-5:
        raise PointfoldError("inversion needs unnormalized sums. Call fisher_vectors with raw=True.")
    has_points = fractions > _MIN_RELATIVE_FRACTION * fractions.max()
    offsets = (sigma or 1 / grid) * sqrt_weight * sums[1:4, has_points] / fractions[has_points]
    return fractions[has_points], build_grid_mixture(grid).means.numpy()[has_points], offsets.T
