"""The reference implementation of the augmentation kernel, which keeps a batch's points on their GPU.

The device computes in float32 and int64 only. Dropped points are masked until the end, so that the host waits for the
device once, to read the point counts.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointfold.core.batch import Batch
from pointfold.transforms.augment.config import SampleParameters
from pointfold.transforms.augment.kernel import (
    LCG_INCREMENT,
    LCG_MULTIPLIER,
    MAX_OUTLIER_COUNT,
    MIN_POINT_COUNT,
    NOISE_PERIOD,
    NOISE_TABLE,
)


class AugmentedPoints(NamedTuple):
    """The K points that B training samples keep."""

    points: Tensor  # (K, 3) float32, each sample in the unit ball.
    row_indices: Tensor  # (K,) indices into the input batch's points.
    point_counts: np.ndarray  # (B,) int64
    centers: np.ndarray  # (B, 3) float64, after the linear map and before normalization.
    radii: np.ndarray  # (B,) float64, likewise.


def augment_reference(batch: Batch, parameters: SampleParameters) -> AugmentedPoints:
    """Return the training samples that `parameters` define for the clouds of `batch`."""
    device = batch.points.device
    ptr = _upload_array(batch.ptr.numpy(), device)
    batch_indices = torch.repeat_interleave(ptr.diff(), output_size=len(batch.points))
    starts = ptr[batch_indices]
    local_indices = torch.arange(len(batch.points), device=device) - starts
    states = _compute_generator_states(batch, parameters.seeds, batch_indices, local_indices)

    planes = _upload_array(parameters.occlusion_planes, device)[batch_indices]
    is_occluded = (batch.points * planes[:, :3]).sum(1) > planes[:, 3]
    keep_thresholds = _upload_array(np.ceil(parameters.keep_probabilities * 2**16).astype(np.int64), device)
    is_kept = (states >> 32) % 2**16 < keep_thresholds[batch_indices, is_occluded.long()]
    offsets = _count_preceding(is_kept)
    remaining_counts = ptr.diff()[batch_indices] - local_indices
    is_kept = is_kept | (offsets[:-1] - offsets[starts] + remaining_counts <= MIN_POINT_COUNT)
    offsets = _count_preceding(is_kept)
    point_counts = offsets[ptr].diff()

    noise_vectors = _upload_array(np.lib.stride_tricks.sliding_window_view(NOISE_TABLE, 3).copy(), device)
    jitters = _upload_array(parameters.jitters, device)[batch_indices, None]
    points = batch.points + jitters * noise_vectors[(states >> 51) % NOISE_PERIOD]
    if parameters.outlier_counts.any():
        ranks = offsets[:-1] - offsets[starts]
        outlier_counts = torch.minimum(_upload_array(parameters.outlier_counts, device), point_counts // 100)
        outliers = _upload_array(_compute_outliers(parameters.seeds), device)
        outliers = outliers[batch_indices, ranks.clamp(max=MAX_OUTLIER_COUNT - 1)]
        points = torch.where((ranks < outlier_counts[batch_indices])[:, None], outliers, points)
    points = (_upload_array(parameters.matrices, device)[batch_indices] * points[:, None]).sum(2)
    points, centers, radii = _fit_unit_balls(points, is_kept, batch_indices, len(batch))

    # The int32 counts travel as float32 bits, so that one transfer holds everything.
    summary = torch.column_stack([centers, radii, point_counts.int().view(torch.float32)]).detach().cpu().numpy()
    host_counts = summary[:, 4].view(np.int32).astype(np.int64)
    row_indices = torch.repeat_interleave(is_kept.long(), output_size=int(host_counts.sum()))
    balls = summary[:, :4].astype(np.float64)
    return AugmentedPoints(points[row_indices], row_indices, host_counts, balls[:, :3], balls[:, 3])


def _upload_array(array: np.ndarray, device: torch.device) -> Tensor:
    """Return `array` on `device`, without waiting for the device's queue. float64 becomes float32."""
    if array.dtype == np.float64:
        array = array.astype(np.float32)
    return torch.from_numpy(array).to(device, non_blocking=True)


def _count_preceding(mask: Tensor) -> Tensor:
    """Return the (T + 1,) number of true entries before each index of the (T,) `mask`."""
    return torch.nn.functional.pad(mask.cumsum(0), (1, 0))


def _compute_generator_states(batch: Batch, seeds: np.ndarray, batch_indices: Tensor, local_indices: Tensor) -> Tensor:
    """Return each point's (T,) state. After n steps from s, it is aⁿ s + c (1 + a + ... + aⁿ⁻¹) modulo 2⁶⁴."""
    device = batch.points.device
    powers = np.cumprod(np.full(np.diff(batch.ptr.numpy()).max(), LCG_MULTIPLIER))
    increments = (np.cumsum(powers) - powers + 1) * LCG_INCREMENT
    factors, addends = _upload_array(np.stack([powers, increments]), device)[:, local_indices]
    return factors * _upload_array(seeds, device)[batch_indices] + addends


def _compute_outliers(seeds: np.ndarray) -> np.ndarray:
    """Return the (B, MAX_OUTLIER_COUNT, 3) candidate outliers of the samples with (B,) `seeds`."""
    table_indices = (seeds[:, None] + 4 * np.arange(MAX_OUTLIER_COUNT)) % NOISE_PERIOD
    noise = NOISE_TABLE[table_indices[:, :, None] + np.arange(4)]
    directions = noise[:, :, :3] / np.linalg.norm(noise[:, :, :3], axis=2, keepdims=True)
    return directions * (1.5 - 0.3 * np.abs(noise[:, :, 3:]))


def _fit_unit_balls(
    points: Tensor, is_kept: Tensor, batch_indices: Tensor, cloud_count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the normalized (T, 3) `points`, and the (B, 3) centers and (B,) radii of those where `is_kept`."""
    signed_points = torch.where(is_kept[:, None], torch.cat([points, -points], 1), -torch.inf)
    bounds = points.new_full((cloud_count, 6), -torch.inf)
    bounds = bounds.scatter_reduce(0, batch_indices[:, None].expand(-1, 6), signed_points, "amax")
    centers = (bounds[:, :3] - bounds[:, 3:]) / 2
    points = points - centers[batch_indices]
    radii = points.new_zeros(cloud_count).scatter_reduce(0, batch_indices, points.norm(dim=1) * is_kept, "amax")
    radii = torch.where(radii > 0, radii, 1)
    return points / radii[batch_indices, None], centers, radii
