"""Direct implementations of the papers with the usual libraries, and random forests, to compare against."""

from itertools import pairwise

import numpy as np
import torch
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from torch import nn

import pointfold as pf
from pointfold.ellipsoid import compute_anchor_directions


def compute_dense_fisher_vectors(points, grid=8):
    """Return the (B, 20, grid³) 3DmFV of (B, N, 3) `points`, evaluating every point against every Gaussian."""
    axis_centers = (2 * torch.arange(grid, device=points.device) + 1) / grid - 1
    means = torch.cartesian_prod(axis_centers, axis_centers, axis_centers)
    weight = grid**-3
    offsets = (points[:, :, :, None] - means.T) * grid  # In standard deviations.
    posteriors = torch.softmax(-0.5 * offsets.square().sum(2, keepdim=True), 3)
    weight_terms = posteriors - weight
    mean_terms = posteriors * offsets
    deviation_terms = posteriors * (offsets.square() - 1) / 2**0.5
    channels = [weight_terms.amax(1), weight_terms.sum(1)]
    for terms in mean_terms, deviation_terms:
        channels += [terms.amax(1), terms.amin(1), terms.sum(1)]
    vectors = torch.cat(channels, 1) / (weight**0.5 * points.shape[1])
    return nn.functional.normalize(vectors.sign() * vectors.abs().sqrt(), dim=2)


def compute_kmeans_ellipsoids(cloud, partitions=36, resolution=32):
    """Return the maps, index and ellipsoids of one (N, 3) `cloud`, and the k-means inertia."""
    kmeans = KMeans(partitions, n_init=1, random_state=0).fit(cloud)
    directions = compute_anchor_directions(resolution).T
    partition_indices = [np.flatnonzero(kmeans.labels_ == partition) for partition in range(partitions)]
    entries = []
    for row_indices in [np.arange(len(cloud)), *partition_indices]:
        points = cloud[row_indices]
        centered = points - points.mean(0)
        axes = np.linalg.eigh(centered.T @ centered)[1].T[::-1]
        axes[2] *= np.linalg.det(axes)
        rotated = points @ axes.T
        radii = np.ptp(rotated, axis=0) / 2
        center = (rotated.max(0) + rotated.min(0)) / 2
        local_points = rotated - center
        _, nearest = cKDTree(local_points).query(directions * radii)
        entries.append((local_points[nearest].T, row_indices[nearest], axes, np.concatenate([radii, center @ axes])))
    maps, index, axes, radii_and_centers = map(np.stack, zip(*entries, strict=True))
    ellipsoids = np.column_stack([Rotation.from_matrix(axes).as_rotvec(), radii_and_centers])
    return maps, index, ellipsoids, kmeans.inertia_


def _build_shared_mlp(*channel_counts):
    layers = []
    for in_channels, out_channels in pairwise(channel_counts):
        layers += [nn.Conv1d(in_channels, out_channels, 1), nn.BatchNorm1d(out_channels), nn.ReLU(True)]
    return nn.Sequential(*layers)


def _build_head(output_count):
    layers = []
    for in_features, out_features in pairwise((1024, 512, 256)):
        layers += [nn.Linear(in_features, out_features), nn.BatchNorm1d(out_features), nn.ReLU(True)]
    return nn.Sequential(*layers, nn.Linear(256, output_count))


class _TransformNet(nn.Module):
    def __init__(self, channel_count):
        super().__init__()
        self.point_mlp = _build_shared_mlp(channel_count, 64, 128, 1024)
        self.head = _build_head(channel_count**2)

    def forward(self, x):
        matrices = self.head(self.point_mlp(x).amax(2)).view(len(x), x.shape[1], -1)
        return matrices @ x


def _build_local_encoder():
    return nn.Sequential(_TransformNet(3), _build_shared_mlp(3, 64, 64), _TransformNet(64))


class PointNet(nn.Module):
    """Qi et al., figure 2, with both transforms: 3.5M parameters."""

    def __init__(self, classes=40):
        super().__init__()
        self.point_encoder = nn.Sequential(_build_local_encoder(), _build_shared_mlp(64, 64, 128, 1024))
        self.head = _build_head(classes)

    def forward(self, points):
        return self.head(self.point_encoder(points.mT).amax(2))


class PointNetSegmenter(nn.Module):
    """The segmentation network of the same figure. The paper's ShapeNetPart variant is larger."""

    def __init__(self, parts=50):
        super().__init__()
        self.local_encoder = _build_local_encoder()
        self.global_encoder = _build_shared_mlp(64, 64, 128, 1024)
        self.head = nn.Sequential(_build_shared_mlp(1088, 512, 256, 128, 128), nn.Conv1d(128, parts, 1))

    def forward(self, points):
        local_features = self.local_encoder(points.mT)
        global_features = self.global_encoder(local_features).amax(2, keepdim=True)
        return self.head(torch.cat([local_features, global_features.expand(-1, -1, points.shape[1])], 1))


class _ResidualBlock(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.convolution = nn.Conv2d(in_channels, out_channels, 3, padding=1)
        self.shortcut = nn.Conv2d(in_channels, out_channels, 1)

    def forward(self, x):
        return (self.convolution(x) + self.shortcut(x)).relu()


def _build_map_encoder():
    layers = []
    for in_channels, out_channels, pool_size in (3, 64, 4), (64, 128, 4), (128, 1024, 2):
        layers += [_ResidualBlock(in_channels, out_channels), nn.MaxPool2d(pool_size)]
    return nn.Sequential(*layers, nn.Flatten())


def _build_mlp(*feature_counts):
    layers = []
    for in_features, out_features in pairwise(feature_counts):
        layers += [nn.Linear(in_features, out_features), nn.ReLU()]
    return nn.Sequential(*layers)


class DirectEllipsoidNet(nn.Module):
    """Section 5.3 of the EllipsoidNet paper, layer for layer, on one cloud's 37 maps."""

    def __init__(self, classes=40):
        super().__init__()
        self.map_encoders = nn.ModuleList(_build_map_encoder() for _ in range(2))
        self.vector_encoders = nn.ModuleList(_build_mlp(9, 64, 128, 1024) for _ in range(2))
        self.head = nn.Sequential(_build_mlp(1024, 512, 256), nn.Linear(256, classes))

    def forward(self, maps, ellipsoids):
        global_features = self.map_encoders[0](maps[:1]) + self.vector_encoders[0](ellipsoids[:1])
        partition_features = self.map_encoders[1](maps[1:]) + self.vector_encoders[1](ellipsoids[1:])
        return self.head(global_features + partition_features.amax(0))


def predict_with_fisher_forest(train_clouds, labels, test_clouds, use_size):
    """Return the test classes from a random forest on 3DmFV (m = 3), with the yaw set by PCA. Clouds have +z up."""
    forest = RandomForestClassifier(500, n_jobs=-1, random_state=0)
    forest.fit(_compute_fisher_features(train_clouds, use_size), labels)
    return forest.predict(_compute_fisher_features(test_clouds, use_size))


def _compute_fisher_features(clouds, use_size):
    aligned_clouds = []
    sizes = []
    for cloud in clouds:
        centered = cloud - cloud.mean(0)
        footprint = centered[:, :2]
        axis = np.linalg.eigh(footprint.T @ footprint)[1][:, 1]
        axis *= np.sign(((footprint @ axis) ** 3).sum()) or 1
        aligned = centered @ np.array([[axis[0], -axis[1], 0], [axis[1], axis[0], 0], [0, 0, 1]])
        aligned_clouds.append(aligned)
        sizes.append([np.linalg.norm(centered, axis=1).max(), *np.ptp(aligned, axis=0)] if use_size else [])
    return np.column_stack([pf.fisher_vectors(pf.normalize(aligned_clouds), 3).reshape(len(clouds), -1), sizes])


def predict_with_eigenvalue_forest(train_clouds, labels, test_clouds):
    """Return each test cloud's point labels from a random forest on position, local eigenvalues and normals."""
    train_features, test_features = (
        np.concatenate([_compute_eigenvalue_features(cloud) for cloud in pf.normalize(clouds)])
        for clouds in (train_clouds, test_clouds)
    )
    forest = RandomForestClassifier(100, min_samples_leaf=2, max_samples=0.3, n_jobs=-1, random_state=0)
    predictions = forest.fit(train_features, np.concatenate(labels)).predict(test_features)
    return np.split(predictions, np.cumsum([len(cloud) for cloud in test_clouds])[:-1])


def _compute_eigenvalue_features(cloud):
    _, neighbor_indices = cKDTree(cloud).query(cloud, 128, workers=-1)
    columns = [cloud, np.linalg.norm(cloud, axis=1)]
    for neighbor_count in 16, 48, 128:
        neighbors = cloud[neighbor_indices[:, :neighbor_count]]
        centered = neighbors - neighbors.mean(1, keepdims=True)
        eigenvalues, eigenvectors = np.linalg.eigh(centered.mT @ centered)
        totals = eigenvalues.sum(1, keepdims=True)
        columns += [eigenvalues / (totals + 1e-12), totals, np.abs(eigenvectors[:, :, 0])]
    return np.column_stack(columns)
