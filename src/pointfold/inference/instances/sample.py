"""A sample of a cloud, from which its point spacing, its planes and its sensor's position are estimated."""

from typing import NamedTuple

import numpy as np

from pointfold.ops.kd_tree import find_nearest_neighbors
from pointfold.ops.planes import fit_local_planes
from pointfold.ops.sparse_voxels import sample_points

_NEIGHBOR_COUNT = 10  # including the point itself
_MIN_SAMPLE_SIZE = 2048
_MIN_FRACTION = 1 / 128
_MAX_FLAT_RESIDUAL = 0.1  # of the neighborhood's radius


class Sample(NamedTuple):
    """M distinct points in an order that is independent of the cloud's, each with its neighborhood in the sample."""

    points: np.ndarray  # (M, 3)
    fraction: float  # of the cloud's points
    neighbors: np.ndarray  # (M, k) int32
    radii: np.ndarray  # (M,): the distance to the last neighbor
    planes: np.ndarray  # (M, 4): the plane through the neighbors
    residuals: np.ndarray  # (M,): the neighbors' RMS distance from it

    @property
    def spacings(self) -> np.ndarray:
        """(M,) square root of the surface area per point of the whole cloud."""
        return np.asarray(self.radii * np.sqrt(np.pi * self.fraction / (_NEIGHBOR_COUNT - 1)))

    @property
    def is_flat(self) -> np.ndarray:
        """(M,) bool mask of the points with a reliable normal."""
        relative_residuals = self.residuals / self.radii
        return np.asarray(relative_residuals <= max(_MAX_FLAT_RESIDUAL, compute_quantile(relative_residuals, 0.3)))


def draw_sample(points: np.ndarray, rows: np.ndarray) -> Sample | None:
    """Return a sample of the finite `points[rows]`, or None if too few of them are distinct."""
    fraction = min(max(_MIN_SAMPLE_SIZE / max(len(rows), 1), _MIN_FRACTION), 1.0)
    selected = sample_points(points, rows, fraction)
    if len(selected) < 0.7 * _MIN_SAMPLE_SIZE and fraction < 1:  # Many rows are duplicates.
        fraction = min(fraction * _MIN_SAMPLE_SIZE / max(len(selected), 1), 1.0)
        selected = sample_points(points, rows, fraction)
    if len(selected) < _NEIGHBOR_COUNT:
        return None
    neighbors = find_nearest_neighbors(selected, selected, _NEIGHBOR_COUNT)
    radii = neighbors.distances[:, -1].astype(np.float64).clip(1e-30)
    return Sample(selected, fraction, neighbors.indices, radii, *fit_local_planes(selected, neighbors.indices))


def compute_quantile(values: np.ndarray, fraction: float = 0.5) -> float:
    """Return the entry of non-empty `values` at the quantile `fraction`. `np.quantile` has more overhead."""
    index = int(fraction * (len(values) - 1))
    return float(np.partition(values, index)[index])


def compute_lengths(vectors: np.ndarray) -> np.ndarray:
    """Return the (N,) Euclidean lengths of (N, D) `vectors`."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))


def create_frame(up: np.ndarray) -> np.ndarray:
    """Return the rotation whose rows are two horizontal axes and the unit vector `up`. For +z it is the identity."""
    axis = int(abs(up[0]) > 0.9)
    first = -up[axis] * up
    first[axis] += 1
    first /= np.sqrt(first @ first)
    return np.array([first, up[[1, 2, 0]] * first[[2, 0, 1]] - up[[2, 0, 1]] * first[[1, 2, 0]], up])
