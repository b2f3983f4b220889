"""Estimating a cloud's up axis, by running the network on its six axis-aligned poses."""

from collections.abc import Sequence

import numpy as np

from pointfold.core.batch import split_into_slices
from pointfold.core.cloud import Cloud
from pointfold.core.settings import UP_AXES
from pointfold.inference.forward import forward_batch
from pointfold.inference.postprocessing import select_up_axis
from pointfold.models.metadata import ModelMetadata
from pointfold.networks.engine import Engine
from pointfold.transforms.preprocess import PreprocessingConfig, preprocess_clouds

_CLOUDS_PER_BATCH = 32
_POSE_COUNT = len(UP_AXES)


def estimate_up_axis(engine: Engine, clouds: Sequence[Cloud], metadata: ModelMetadata) -> list[str]:
    """Return the most probable up axis of each of `clouds`, for the model with `engine` and `metadata`."""
    config = metadata.preprocessing
    up_axes = []
    for cloud_slice in split_into_slices(len(clouds), _CLOUDS_PER_BATCH):
        samples = [_downsample_cloud(cloud, config) for cloud in clouds[cloud_slice]]
        poses = [sample for sample in samples for _ in UP_AXES]
        preprocessed = preprocess_clouds(poses, config, UP_AXES * len(samples))
        logits = np.zeros((len(poses), engine.classes), np.float32)
        misoriented_logits = np.full_like(logits, -np.inf)
        valid_indices = [index for index in range(len(poses)) if index not in preprocessed.errors]
        if valid_indices:
            output = forward_batch(engine, preprocessed.batch)
            logits[valid_indices] = output.logits
            misoriented_logits[valid_indices, : output.misoriented_logits.shape[1]] = output.misoriented_logits
        shape = len(samples), _POSE_COUNT, engine.classes
        axis_indices = select_up_axis(logits.reshape(shape), misoriented_logits.reshape(shape), metadata.up_axis_prior)
        up_axes += [UP_AXES[index] for index in axis_indices.tolist()]
    return up_axes


def _downsample_cloud(cloud: Cloud, config: PreprocessingConfig) -> Cloud:
    """Return a large cloud's sample, so that its rows are read once and not once per pose."""
    if cloud.faces is not None or len(cloud) < 8 * config.points:
        return cloud
    row_indices = preprocess_clouds([cloud], config).row_indices
    fields = {name: values[row_indices] for name, values in cloud.fields.items()} if config.features else {}
    return Cloud(cloud.usable_points[row_indices], fields)
