"""NumPy references for the plane kernels."""

import numpy as np

from pointfold.ops.planes.kernel import MIN_NORMAL_COSINE, REFIT_COUNT


def fit_local_planes(points: np.ndarray, neighbors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """See `pointfold.ops.planes.kernel.fit_local_planes`."""
    planes = np.empty((len(neighbors), 4))
    residuals = np.empty(len(neighbors))
    for index, indices in enumerate(neighbors):
        neighborhood = points[indices[indices >= 0]]
        eigenvalues, eigenvectors = np.linalg.eigh(np.cov(neighborhood.T, bias=True))
        planes[index] = [*eigenvectors[:, 0], -eigenvectors[:, 0] @ neighborhood.mean(0)]
        residuals[index] = np.sqrt(max(eigenvalues[0], 0))
    return planes, residuals


def remove_plane_inliers(
    points: np.ndarray, rows: np.ndarray, planes: np.ndarray, tolerances: np.ndarray, viewpoint: np.ndarray
) -> np.ndarray:
    """See `pointfold.ops.planes.kernel.remove_plane_inliers`."""
    values = planes[..., :3] @ points[rows].T + planes[..., 3:]
    squared_ranges = np.square(points[rows] - viewpoint).sum(1)
    is_near = np.abs(values[:, 0]) < tolerances[:, :1] + tolerances[:, 1:] * squared_ranges
    return rows[~(is_near & (values[:, 1:] <= 0).all(1)).any(0)]


def detect_planes(
    points: np.ndarray, local_planes: np.ndarray, tolerances: np.ndarray, seeds: np.ndarray, min_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """See `pointfold.ops.planes.kernel.detect_planes`. A plane's sign is arbitrary."""
    planes: list[np.ndarray] = []
    labels = np.full(len(points), -1)
    for seed in seeds:
        if labels[seed] >= 0:
            continue
        plane = local_planes[seed]
        inliers = np.empty(0, int)
        for _ in range(REFIT_COUNT):
            previous_count = len(inliers)
            is_near = np.abs(points @ plane[:3] + plane[3]) < tolerances
            is_parallel = np.abs(local_planes[:, :3] @ plane[:3]) > MIN_NORMAL_COSINE
            inliers = np.flatnonzero((labels < 0) & is_near & is_parallel)
            if len(inliers) < min_count // 2 or len(inliers) == previous_count:
                break
            plane = fit_local_planes(points, inliers[None])[0][0]
        if len(inliers) >= min_count:
            labels[inliers] = len(planes)
            planes.append(plane)
    return np.reshape(planes, (-1, 4)), labels
