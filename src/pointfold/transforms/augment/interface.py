"""The entry points of augmentation."""

from dataclasses import replace

import numpy as np
import torch

from pointfold.core.batch import Batch, compact_ranges, counts_to_offsets
from pointfold.runtime.devices import select_backend
from pointfold.runtime.threads import run_cloud_kernel
from pointfold.transforms.augment.config import (
    AugmentationConfig,
    PaperAugmentationConfig,
    SampleParameters,
    is_misoriented,
)
from pointfold.transforms.augment.kernel import MAX_OUTLIER_COUNT, augment_clouds
from pointfold.transforms.augment.reference import AugmentedPoints, augment_reference
from pointfold.transforms.augment.rotations import (
    UniformSource,
    apply_uniform_rotations,
    sample_directions,
    sample_misorientations,
    sample_pose_ambiguities,
)
from pointfold.transforms.preprocess.config import PreprocessingConfig
from pointfold.transforms.preprocess.frames import transform_batch_normals


def augment_batch(
    batch: Batch,
    uniform_samples: np.ndarray,
    config: AugmentationConfig,
    preprocessing: PreprocessingConfig,
    rotations: np.ndarray | None = None,
) -> Batch:
    """Return a training sample of each cloud, whose center and transform map the points of `batch` to its own.

    Args:
        batch: B preprocessed clouds, on any device.
        uniform_samples: (B, at least 30) numbers from `draw_uniform_samples`.
        config: The strength of each augmentation.
        preprocessing: How `batch` was preprocessed.
        rotations: (B, 3, 3) rotations to apply first, or None.
    """
    parameters = _sample_parameters(uniform_samples, config, preprocessing.orientation, rotations)
    implementation = _run_kernel if select_backend(batch.points) == "numba" else augment_reference
    result = implementation(batch, parameters)
    has_features = batch.features.shape[-1] > 0
    centers = np.linalg.solve(parameters.matrices, result.centers[:, :, None])[:, :, 0]
    augmented = Batch(
        points=result.points,
        ptr=torch.from_numpy(counts_to_offsets(result.point_counts)),
        features=batch.features[result.row_indices] if has_features else result.points[:, :0],
        radii=torch.from_numpy(batch.radii.numpy() * result.radii),
        centers=torch.from_numpy(centers),
        transforms=torch.from_numpy(parameters.matrices / result.radii[:, None, None]),
    )
    return transform_batch_normals(augmented, preprocessing)


def augment_batch_as_papers(
    batch: Batch,
    uniform_samples: np.ndarray,
    config: PaperAugmentationConfig,
    orientation: str,
    rotations: np.ndarray | None = None,
) -> Batch:
    """Like `augment_batch`, for clouds that are not canonicalized: samples have any rotation `orientation` allows."""
    next_uniform = iter(uniform_samples.T).__next__
    scales = np.interp(_draw_vectors(next_uniform), (0, 1), config.scales)
    matrices = apply_uniform_rotations(scales[:, :, None] * np.eye(3), next_uniform, orientation)
    transforms = torch.from_numpy(matrices if rotations is None else matrices @ rotations)
    shifts = torch.from_numpy(config.shift * (2 * _draw_vectors(next_uniform) - 1))

    device = batch.points.device
    generator = torch.Generator(device).manual_seed(int(next_uniform()[0] * 2**53))
    affine_maps = torch.cat([transforms, shifts[:, :, None]], 2).float().to(device, non_blocking=True)
    batch_indices = batch.get_batch_indices()
    points = torch.randn(batch.points.shape, generator=generator, device=device).clamp_(-5, 5).mul_(config.jitter)
    points += affine_maps[:, :, 3].contiguous().index_select(0, batch_indices)
    for axis in range(3):
        columns = affine_maps[:, :, axis].contiguous().index_select(0, batch_indices)
        points.addcmul_(columns, batch.points[:, axis, None])
    return replace(batch, points=points, centers=-torch.linalg.solve(transforms, shifts), transforms=transforms)


def _sample_parameters(
    uniform_samples: np.ndarray, config: AugmentationConfig, orientation: str, rotations: np.ndarray | None
) -> SampleParameters:
    next_uniform = iter(uniform_samples[:, 1:].T).__next__  # Column 0 decides `is_misoriented`.
    scales = np.exp(config.max_log_scale * (2 * _draw_vectors(next_uniform) - 1))
    matrices = sample_pose_ambiguities(next_uniform, config.pose_error_probability, orientation) * scales[:, None]
    if config.misorientation_probability:
        misoriented_matrices = sample_misorientations(next_uniform) @ matrices
        matrices = np.where(is_misoriented(uniform_samples, config)[:, None, None], misoriented_matrices, matrices)
    if rotations is not None:
        matrices = matrices @ rotations

    is_sparse = next_uniform() < config.point_dropout_probability
    keep_probabilities = np.where(is_sparse, 0.15 ** next_uniform(), 1 - 0.3 * next_uniform())
    is_occluded = next_uniform() < config.occlusion_probability
    min_visibility = 0 if config.allow_full_occlusion else 0.15
    visibilities = np.where(is_occluded, np.maximum(0.6 * next_uniform() - 0.3, min_visibility), 1)
    occlusion_planes = np.column_stack([sample_directions(next_uniform), 0.6 * next_uniform()])

    seeds = (next_uniform() * 2**53).astype(np.int64)
    jitters = config.jitter * next_uniform() ** 2
    has_outliers = next_uniform() < config.outlier_probability
    outlier_counts = np.where(has_outliers, 1 + MAX_OUTLIER_COUNT * next_uniform() ** 2, 0).astype(np.int64)
    keep_probabilities = np.column_stack([keep_probabilities, keep_probabilities * visibilities])
    return SampleParameters(seeds, keep_probabilities, occlusion_planes, matrices, jitters, outlier_counts)


def _draw_vectors(next_uniform: UniformSource) -> np.ndarray:
    return np.stack([next_uniform(), next_uniform(), next_uniform()], 1)


def _run_kernel(batch: Batch, parameters: SampleParameters) -> AugmentedPoints:
    points = batch.points.numpy()
    ptr = batch.ptr.numpy()
    out = np.empty_like(points)
    row_indices = np.empty(len(points), np.int64)
    point_counts = np.empty(len(batch), np.int64)
    centers = np.empty((len(batch), 3))
    radii = np.empty(len(batch))
    run_cloud_kernel(augment_clouds, points, ptr, *parameters, out, row_indices, point_counts, centers, radii)
    out, row_indices = (compact_ranges(rows, ptr[:-1], point_counts) for rows in (out, row_indices))
    return AugmentedPoints(torch.from_numpy(out), torch.from_numpy(row_indices), point_counts, centers, radii)
