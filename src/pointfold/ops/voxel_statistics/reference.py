"""Voxel descriptors in plain NumPy, straight from the points at any level: the kernels' test oracle."""

import numpy as np

from pointfold.ops.blocks.lattice import FEATURE_UNITS, MISSING, VOXEL_BITS, VOXEL_UNITS
from pointfold.ops.voxel_statistics.descriptor_kernel import MIN_VARIANCE, SIGMA


def describe_voxels_reference(
    coordinates: np.ndarray, features: np.ndarray, terrain: np.ndarray, level: int
) -> np.ndarray:
    """Return what `describe_voxels` gives for the voxels of `level`. `terrain` is as in `summarize_voxels`."""
    _, fine_voxels = np.unique(coordinates >> VOXEL_BITS, axis=0, return_inverse=True)
    fine_heights = np.bincount(fine_voxels, coordinates[:, 2]) / np.bincount(fine_voxels)
    terrain_heights = _compress_heights((fine_heights[:, None] - terrain) / VOXEL_UNITS)[fine_voxels]
    is_present = features != MISSING
    channels = np.stack([features * is_present / FEATURE_UNITS, is_present], 2).reshape(len(features), -1)
    attributes = np.c_[terrain_heights, channels]

    points = (coordinates + 0.5) / (VOXEL_UNITS << level)
    cells, voxels = np.unique(coordinates >> VOXEL_BITS + level, axis=0, return_inverse=True)
    centroids = np.array([points[voxels == voxel].mean(0) for voxel in range(len(cells))])
    descriptors = []
    for voxel, (cell, centroid) in enumerate(zip(cells, centroids, strict=True)):
        gaps = np.abs(cells - cell)
        is_neighbor = (gaps <= 1).all(1)
        voxel_points = points[voxels == voxel] - centroid
        nearby = points[is_neighbor[voxels]] - centroid
        column = points[(gaps[:, :2] == 0).all(1)[voxels], 2] - centroid[2]
        columns = points[(gaps[:, :2] <= 1).all(1)[voxels], 2] - centroid[2]
        ellipsoid = _describe_ellipsoid(nearby)
        parts = [
            centroid - cell - 0.5,
            [-nearby.mean(0) @ ellipsoid[:3]],
            ellipsoid,
            _describe_ellipsoid(voxel_points),
            nearby.mean(0),
            [np.log(len(voxel_points)), (len(voxel_points) / len(nearby)) ** 0.5, is_neighbor.sum()],
            [-voxel_points[:, 2].min(), voxel_points[:, 2].max()],
            _compress_heights(np.array([-column.min(), column.max(), -columns.min(), columns.max()])),
            _compute_fisher_statistics(centroids[is_neighbor & gaps.any(1)] - centroid),
            attributes[voxels == voxel].mean(0),
        ]
        descriptors.append(np.concatenate(parts))
    return np.array(descriptors)


def _compress_heights(heights: np.ndarray) -> np.ndarray:
    return np.sign(heights) * ((np.abs(heights) + 0.0625) ** 0.25 - 0.5)


def _describe_ellipsoid(points: np.ndarray) -> np.ndarray:
    covariance = np.cov(points, rowvar=False, bias=True) if len(points) > 1 else np.zeros((3, 3))
    variances, axes = np.linalg.eigh(covariance + MIN_VARIANCE * np.eye(3))
    projector = axes / variances @ axes.T / (1 / variances).sum()
    pair_sum = (variances * np.roll(variances, 1)).sum()
    sizes = np.array([variances.sum(), pair_sum / variances.sum(), variances.prod() / pair_sum])
    return np.r_[projector[[0, 1, 2, 0, 1, 0], [2, 2, 2, 0, 1, 1]], sizes**0.25]


def _compute_fisher_statistics(offsets: np.ndarray) -> np.ndarray:
    """Return 3DmFV's 20 statistics of one Gaussian at 0, whose density stands in for the posterior."""
    u = offsets / SIGMA
    terms = np.exp(-0.5 * (u**2).sum(1, keepdims=True)) * np.c_[np.ones(len(u)), u, (u**2 - 1) * 0.5**0.5]
    return np.r_[terms.sum(0), terms.max(0, initial=0), terms.min(0, initial=0)[1:]]
