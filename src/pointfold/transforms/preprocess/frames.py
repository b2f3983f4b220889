"""Mapping source points and normals into the frames of a batch's clouds."""

from dataclasses import replace

import numpy as np

from pointfold.core.arrays import Array, convert_to_float32, get_array_module, normalize_vectors
from pointfold.core.batch import Batch
from pointfold.transforms.features import has_normals
from pointfold.transforms.preprocess.config import PreprocessingConfig

_MAX_COORDINATE = 2  # In radii. An outlier at any distance then gets the label of the object's nearest side.


def transform_to_batch_frame(
    batch: Batch, cloud_indices: slice | Array, points: Array, features: Array, config: PreprocessingConfig
) -> tuple[Array, Array]:
    """Return float32 `points`, and their `features`, in the frames of the clouds of `batch`.

    Args:
        batch: Clouds with centers and transforms.
        cloud_indices: Selects B of them.
        points: (B, Q, 3) points in the coordinates of those clouds' sources.
        features: (B, Q, F) their features, of which only normals change.
        config: How `batch` was preprocessed.
    """
    transforms = batch.transforms[cloud_indices]
    transformed = (points - batch.centers[cloud_indices, None]) @ transforms.mT
    if has_normals(config.features):
        features = transform_normals(features, transforms, get_array_module(points).arange(len(transforms))[:, None])
    return convert_to_float32(transformed.clip(-_MAX_COORDINATE, _MAX_COORDINATE)), features


def transform_batch_normals(batch: Batch, config: PreprocessingConfig) -> Batch:
    """Return `batch` with its normals, if `config` has any, mapped from the sources' frames into its own."""
    if not has_normals(config.features):
        return batch
    return replace(batch, features=transform_normals(batch.features, batch.transforms, batch.get_batch_indices()))


def transform_normals(features: Array, transforms: Array, batch_indices: Array) -> Array:
    """Return (..., F) `features`, whose first three channels are normals, after the points' linear maps.

    The (...) `batch_indices` select each point's map among the (B, 3, 3) `transforms`.
    """
    xp = get_array_module(transforms)
    scaled = transforms / xp.amax(abs(transforms), axis=(1, 2), keepdims=True)
    cofactors = convert_to_float32(xp.linalg.cross(xp.roll(scaled, -1, 1), xp.roll(scaled, -2, 1)))
    if xp is not np:
        cofactors = cofactors.to(features.device, non_blocking=cofactors.is_cpu)
    normals = (cofactors[batch_indices] * features[..., None, :3]).sum(-1)
    return xp.concatenate([normalize_vectors(normals), features[..., 3:]], axis=-1)
