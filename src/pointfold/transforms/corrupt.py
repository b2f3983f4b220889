"""The five corruptions of the 3DmFV-Net paper (section 4.4). Lengths are in radii about the cloud's centroid."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from pointfold.core.batch import Batch, counts_to_offsets
from pointfold.transforms.augment.rotations import build_rotations


def corrupt_points(
    points: np.ndarray, severities: Mapping[str, float], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the corrupted (M, 3) points, and the (M,) row of `points` that each came from, or -1 for an outlier.

    Args:
        points: (N, 3) finite coordinates.
        severities: By corruption type: a fraction of the points for "occlude", "delete" and "outliers", a standard
            deviation in radii for "jitter", and an angle in degrees for "rotate".
        rng: The source of randomness.
    """
    center = points.mean(0)
    points = points - center
    radius = np.sqrt(np.einsum("na,na->n", points, points).max())
    row_indices = np.arange(len(points))
    if severities.get("occlude"):
        offsets = points - points[rng.integers(len(points))]
        nearest_first = np.argsort(np.einsum("na,na->n", offsets, offsets))
        row_indices = nearest_first[int(severities["occlude"] * len(row_indices)) :]
    if severities.get("delete"):
        row_indices = rng.permutation(row_indices)[int(severities["delete"] * len(row_indices)) :]
    points = points[row_indices]
    if severities.get("jitter"):
        points = points + radius * severities["jitter"] * rng.standard_normal(points.shape).clip(-3, 3)
    outlier_count = round(severities.get("outliers", 0) * len(points))
    if outlier_count:
        outliers = radius * _sample_directions(outlier_count, rng) * rng.random((outlier_count, 1)) ** (1 / 3)
        points = np.vstack([points, outliers])
        row_indices = np.append(row_indices, np.full(outlier_count, -1))
    if severities.get("rotate"):
        points = points @ _sample_rotation(severities["rotate"], rng).T
    return points + center, row_indices


def corrupt_batch(batch: Batch, severities: Mapping[str, float], seeds: np.ndarray) -> tuple[Batch, np.ndarray]:
    """Corrupt each cloud of `batch` by a random fraction of `severities`, and normalize it again.

    Args:
        batch: B preprocessed clouds on the CPU.
        severities: The maximum of each corruption, as in `corrupt_points`.
        seeds: (B,) numbers in [0, 1), which determine each cloud's corruption.

    Returns:
        The corrupted batch, whose centers and transforms map the points of `batch` to its own, and (B, 3, 3)
        rotations. These are not applied, so that augmentation can apply them to normals too.
    """
    clouds = []
    source_indices = []
    outlier_masks = []
    centers = np.empty((len(batch), 3))
    radii = np.empty(len(batch))
    rotations = np.empty((len(batch), 3, 3))
    ptr = batch.ptr.tolist()
    for index, seed in enumerate(seeds):
        rng = np.random.default_rng(int(seed * 2**53))
        cloud_severities = {name: severity * rng.random() for name, severity in severities.items()}
        rotations[index] = _sample_rotation(cloud_severities.pop("rotate", 0), rng)
        source_points = batch.points.numpy()[ptr[index] : ptr[index + 1]]
        points, row_indices = corrupt_points(source_points, cloud_severities, rng)
        center = points.mean(0)
        radius = np.linalg.norm(points - center, axis=1).max() or 1
        centers[index] = center
        radii[index] = radius
        clouds.append((points - center) / radius)
        source_indices.append(ptr[index] + row_indices % len(source_points))  # An outlier has the last row's features.
        outlier_masks.append(row_indices < 0)

    point_indices = torch.from_numpy(np.concatenate(source_indices))
    scales = torch.from_numpy(radii)
    corrupted = Batch(
        points=torch.from_numpy(np.concatenate(clouds, dtype=np.float32)),
        ptr=torch.from_numpy(counts_to_offsets([len(cloud) for cloud in clouds])),
        features=batch.features[point_indices],
        radii=batch.radii * scales,
        centers=torch.from_numpy(centers),
        transforms=torch.eye(3) / scales[:, None, None],
    )
    if len(batch.labels):
        is_outlier = torch.from_numpy(np.concatenate(outlier_masks))
        corrupted = replace(corrupted, labels=batch.labels[point_indices].masked_fill(is_outlier, -1))
    return corrupted, rotations


def _sample_directions(count: int, rng: np.random.Generator) -> np.ndarray:
    vectors = rng.standard_normal((count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _sample_rotation(degrees: float, rng: np.random.Generator) -> np.ndarray:
    return build_rotations(_sample_directions(1, rng), np.radians([degrees]))[0]
