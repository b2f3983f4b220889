"""A cloud or mesh as a small normalized sample, which is all that matching needs."""

from dataclasses import dataclass

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError
from pointfold.transforms.matching import kernel
from pointfold.transforms.preprocess import UP_ROTATIONS, PreprocessingConfig, preprocess_clouds

NEIGHBOR_COUNT = 8
# A mesh's sample is evenly spaced. A small subset of it has the random spacing that the comparison expects.
_PREPROCESSING = PreprocessingConfig(8 * kernel.MAX_POINT_COUNT, "aligned", "+z")


@dataclass(frozen=True, slots=True)
class Shape:
    """Up to 1024 distinct points in random order, centered, on their principal axes and at unit RMS radius.

    Attributes:
        points: (3, N) float32 coordinates.
        normals: (3, N) float32 unit normals of arbitrary sign.
        neighborhood_radius: The mean distance from a point to its eighth nearest neighbor.
        variances: (3,) the variance along each axis, in ascending order.
        center: (3,) the centroid, in the frame of the cloud's `usable_points`.
        axes: (3, 3) rotation whose rows are the principal axes in that frame.
        radius: The RMS radius in that frame's unit, or 0 if all points coincide.
        up: (3,) the direction of the up axis in the frame of `points`.
        is_dense: Whether the cloud is a mesh, or has at least twice as many points.
    """

    points: np.ndarray
    normals: np.ndarray
    neighborhood_radius: float
    variances: np.ndarray
    center: np.ndarray
    axes: np.ndarray
    radius: float
    up: np.ndarray
    is_dense: bool

    def __len__(self) -> int:
        return self.points.shape[1]


def sample_shape(cloud: Cloud, up: str = "+z") -> Shape:
    """Return the `Shape` of `cloud`, whose up axis is `up`. Raise a `PointfoldError` if training would reject it."""
    dense_points = _sample_points(cloud)
    points = dense_points[: kernel.MAX_POINT_COUNT]
    centroid = points.mean(0)
    points = points - centroid
    variances, eigenvectors = np.linalg.eigh(points.T @ points / len(points))
    axes = eigenvectors.T * np.sign(np.linalg.det(eigenvectors))
    variances = np.abs(variances)
    radius = float(np.sqrt(variances.sum()))
    normalized = np.ascontiguousarray(axes @ points.T / (radius or 1), np.float32)
    neighbor_indices = find_neighbors(normalized, normalized, min(NEIGHBOR_COUNT + 1, len(points)))
    neighbor_indices = np.pad(neighbor_indices, ((0, 0), (0, NEIGHBOR_COUNT + 1 - neighbor_indices.shape[1])), "edge")
    return Shape(
        points=normalized,
        normals=fit_planes(normalized, neighbor_indices)[1],
        neighborhood_radius=float(np.linalg.norm(normalized - normalized[:, neighbor_indices[:, -1]], axis=0).mean()),
        variances=variances / (radius or 1) ** 2,
        center=centroid,
        axes=axes,
        radius=radius,
        up=axes @ UP_ROTATIONS[up][2],
        is_dense=len(dense_points) >= 2 * kernel.MAX_POINT_COUNT,
    )


def sample_dense_points(cloud: Cloud, shape: Shape) -> np.ndarray:
    """Return up to 8192 points of `cloud` in random order, as (3, N) float32 in the frame of its `shape`."""
    return np.asarray(shape.axes @ (_sample_points(cloud) - shape.center).T / shape.radius, np.float32)


def _sample_points(cloud: Cloud) -> np.ndarray:
    """Return (N, 3) distinct usable points of `cloud`, or of its surface, without far outliers and in random order."""
    result = preprocess_clouds([cloud], _PREPROCESSING)
    if result.errors:
        raise PointfoldError(result.errors[0])
    batch = result.batch
    points = batch.points.astype(np.float64)
    # Sampling with replacement repeats points, which would make the spacing appear to be zero.
    _, distinct_indices = np.unique(points @ [1, np.pi, np.e], return_index=True)
    points = points[np.random.default_rng(len(points)).permutation(distinct_indices)]
    return np.asarray(points / (float(batch.transforms[0, 0, 0]) or 1) + batch.centers[0])


def find_neighbors(queries: np.ndarray, points: np.ndarray, neighbor_count: int) -> np.ndarray:
    """Return the (Q, `neighbor_count`) indices of the (3, N) `points` nearest to (3, Q) `queries`, nearest first."""
    neighbor_indices = np.empty((queries.shape[1], neighbor_count), np.int64)
    kernel.find_neighbors(queries, points, neighbor_indices)
    return neighbor_indices


def fit_planes(points: np.ndarray, neighbor_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (3, Q) centers and unit normals of planes through the `points` at (Q, K) `neighbor_indices`."""
    centers = np.empty((3, len(neighbor_indices)), np.float32)
    normals = np.empty_like(centers)
    kernel.fit_planes(points, np.ascontiguousarray(neighbor_indices), centers, normals)
    return centers, normals
