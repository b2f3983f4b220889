"""NumPy reference for `voxelize_points`."""

import numpy as np

from pointfold.ops.sparse_voxels import SparseVoxels
from pointfold.ops.sparse_voxels.kernel import MAX_LEVEL, MIN_LEVEL


def voxelize_points(
    points: np.ndarray, rows: np.ndarray, origin: np.ndarray, transform: np.ndarray, reference_range: float = 0.0
) -> SparseVoxels:
    """See `pointfold.ops.sparse_voxels.voxelize_points`."""
    offsets = points[rows] - origin
    levels = np.zeros(len(rows))
    if reference_range:
        levels = np.rint(2 * np.log2(np.linalg.norm(offsets, axis=1) / reference_range)).clip(MIN_LEVEL, MAX_LEVEL)
    coordinates = offsets @ transform.T
    cells = np.column_stack([levels, np.floor(coordinates / 2 ** (levels[:, None] / 2))])
    cells, indices, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    centroids = np.stack([np.bincount(indices, values) / counts for values in coordinates.T], axis=1)
    return SparseVoxels(indices, centroids, 2 ** (cells[:, 0] / 2), counts)
