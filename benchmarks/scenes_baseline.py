"""The usual CPU baseline for scenes: boosted trees on eigenvalue features at five scales."""

import numpy as np
import torch
from scipy.spatial import KDTree
from sklearn.ensemble import HistGradientBoostingClassifier

from pointfold.transforms.features import find_feature_values

SCALES = 0.5, 1, 2, 4, 8  # Subsampling cells, in voxel sizes of the model that it is compared with.
NEIGHBOR_COUNT = 10
TRAIN_POINTS_PER_SCENE = 30_000
_CHUNK_SIZE = 50_000


def compute_features(cloud, voxel_size, rows=slice(None)):
    """Return the features of `rows`: their neighborhood's shape and heights at each scale, color and intensity."""
    points = cloud.points - cloud.points.min(0)
    queries = points[rows]
    columns = [find_feature_values(cloud, name) for name in ("rgb", "intensity")]
    columns = [values[rows] for values in columns if values is not None]
    for scale in SCALES:
        support = _subsample(points, scale * voxel_size)
        tree = KDTree(support)
        chunks = np.array_split(queries, len(queries) // _CHUNK_SIZE + 1)
        columns.append(np.concatenate([_describe_neighborhoods(chunk, support, tree) for chunk in chunks]))
        cells = _index_cells(points[:, :2], 8 * scale * voxel_size)
        lowest = np.full(cells.max() + 1, np.inf)
        np.minimum.at(lowest, cells, points[:, 2])
        columns.append((points[:, 2] - lowest[cells])[rows, None])
    return np.concatenate(columns, 1, dtype=np.float32)


def train_trees(clouds, classes, voxel_size):
    """Return trees fitted to a sample of `clouds`, whose per-point `classes` are indices or -1."""
    generator = np.random.default_rng(0)
    features = []
    targets = []
    for cloud, cloud_classes in zip(clouds, classes, strict=True):
        rows = generator.permutation(np.flatnonzero(cloud_classes >= 0))[:TRAIN_POINTS_PER_SCENE]
        features.append(compute_features(cloud, voxel_size, rows))
        targets.append(cloud_classes[rows])
    trees = HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1, random_state=0)
    return trees.fit(np.concatenate(features), np.concatenate(targets))


def _index_cells(points, size):
    cells = (points / size).astype(np.int64)
    return np.ravel_multi_index(cells.T, cells.max(0) + 1)


def _subsample(points, size):
    _, cells, counts = np.unique(_index_cells(points, size), return_inverse=True, return_counts=True)
    return np.stack([np.bincount(cells, values) for values in points.T], 1) / counts[:, None]


def _describe_neighborhoods(queries, support, tree):
    distances, indices = tree.query(queries, min(NEIGHBOR_COUNT, len(support)), workers=torch.get_num_threads())
    offsets = (support[indices] - queries[:, None]).astype(np.float32)
    centered = offsets - offsets.mean(1, keepdims=True)
    values, vectors = np.linalg.eigh(centered.mT @ centered)
    small, middle, large = np.maximum(values, 1e-9).T
    heights = offsets[:, :, 2]
    shape = (large - middle) / large, (middle - small) / large, small / large, small, large + middle + small
    verticality = np.abs(vectors[:, 2, 0]), np.abs(vectors[:, 2, 2])
    return np.stack([*shape, *verticality, heights.min(1), heights.max(1), heights.mean(1), distances[:, -1]], 1)
