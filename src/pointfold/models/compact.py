"""The default model: its network, recipe and loss."""

from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.models.compact_packed import build_network_arguments
from pointfold.models.losses import TrainingBatch, compute_soft_iou_losses
from pointfold.models.metadata import ModelMetadata
from pointfold.models.recipe import OptimizerConfig, Recipe
from pointfold.networks import CompactConfig, CompactNet
from pointfold.transforms.augment import AugmentationConfig
from pointfold.transforms.features import has_normals

_MIN_STEP_COUNT = 200
_LARGE_SAMPLE_COUNT = 200_000  # Enough for larger batches, more weight decay and more partitions.
_LONG_RUN_FACTOR = 1.5  # Beyond this multiple of the default length, more samples gain little, and more partitions do.
_SAMPLES_PER_MINUTE = {Task.CLASSIFY: 125_000, Task.SEGMENT: 40_000}  # Fixed, so the network is the same on any CPU.
_MIN_SIMULATION_MINUTES = 0.4  # Even a few shapes have many distinct views.
_ESTIMATED_AXES = {"aligned": 0, "upright": 2, "any": 3}
_MIN_FRAME_CLOUD_COUNT = 1000  # Fewer clouds gain nothing from an estimated frame, which undoes their random poses.
_DESCRIPTOR_POINT_WIDTH = 32  # Faster than 64 on a large cloud, and level with it on validation data.
_SEGMENTER_CLASS_LOSS_WEIGHT = 0.2
_SEGMENTER_CONFIG = CompactConfig(
    partitions=128, grid=0, fine_width=96, coarse_width=160, top_width=256, head_width=192
)


def build_network(metadata: ModelMetadata) -> CompactNet:
    """Return the untrained network that `metadata` describes."""
    return CompactNet(**build_network_arguments(metadata))


def build_recipe(
    settings: Settings, task: Task, cloud_count: int, pretrained_architecture: dict[str, Any] | None
) -> Recipe:
    """Return the recipe for `cloud_count` training clouds. The default length grows more slowly than that count."""
    if task is Task.SEGMENT:
        config = _SEGMENTER_CONFIG
        augmentation = AugmentationConfig(
            max_log_scale=0.2, point_dropout_probability=0.2, occlusion_probability=0.1, allow_full_occlusion=False
        )
        misorientation_probability = 0.15
        sample_count = 1800 * cloud_count**0.58
        batch_size = 16 if cloud_count < 1000 else 32
    else:
        config = CompactConfig()
        augmentation = AugmentationConfig(outlier_probability=0.12)
        misorientation_probability = 0.2
        sample_count = 600 * cloud_count**0.75
        batch_size = 32 if cloud_count < 2000 else 64
    if settings.orientation == "upright" and "rotate" not in (settings.corrupt or ()):
        augmentation = replace(augmentation, misorientation_probability=misorientation_probability)
        sample_count *= 1.15
    if settings.orientation == "any":
        sample_count *= 2
    if settings.simulate_scans:
        sample_count = max(2 * sample_count, _MIN_SIMULATION_MINUTES * _SAMPLES_PER_MINUTE[task])
    sample_count = max(sample_count, _MIN_STEP_COUNT * batch_size)

    requested_count = sample_count
    if settings.epochs:
        requested_count = settings.epochs * cloud_count
    elif settings.minutes:
        requested_count = settings.minutes * _SAMPLES_PER_MINUTE[task]
    is_long_run = requested_count >= max(_LARGE_SAMPLE_COUNT, _LONG_RUN_FACTOR * sample_count)
    # At the default length, a segmenter loses a quarter of a point to the larger batch and weight decay.
    is_large_run = is_long_run or (requested_count >= _LARGE_SAMPLE_COUNT and task is Task.CLASSIFY)
    if is_large_run:
        config = replace(config, partitions=2 * config.partitions if is_long_run else 128)
    # Normals among the features would not follow a frame. Without one, descriptors add nothing to the patches.
    axis_count = 0 if has_normals(settings.features) else _ESTIMATED_AXES[str(settings.orientation)]
    if axis_count and cloud_count >= _MIN_FRAME_CLOUD_COUNT:
        config = replace(config, descriptors=True, point_width=_DESCRIPTOR_POINT_WIDTH)
    architecture = asdict(config)
    if pretrained_architecture:
        partition_count = max(pretrained_architecture["partitions"], config.partitions)
        architecture = pretrained_architecture | {"partitions": partition_count}
    architecture["estimated_axes"] = axis_count if architecture["descriptors"] else 0
    return Recipe(
        architecture=architecture,
        augmentation=augmentation,
        batch_size=2 * batch_size if is_large_run else batch_size,
        sample_count=sample_count,
        optimizer=OptimizerConfig(muon_weight_decay=0.4 if is_large_run else 0.15),
        low_resolution_fraction=0.6 if is_long_run else 0,
    )


def compute_loss(
    network: CompactNet, batch: TrainingBatch, recipe: Recipe, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """Return the loss and the accuracy on `batch`. `generator` supplies dropout's random numbers."""
    output = network.outputs(batch.encoded, generator)
    assert output.auxiliary_logits is not None
    # A misoriented class is a class of its own, so that pose can still separate the real classes.
    logits = torch.cat([output.logits, output.misoriented_logits], 1).float()
    targets = batch.class_indices + network.classes * batch.is_misoriented
    class_loss = cross_entropy(logits, targets, label_smoothing=recipe.label_smoothing)
    # Each coarse partition must predict the class too, so that the network does not rely on one detail.
    partition_targets = targets.repeat_interleave(output.auxiliary_logits.shape[1])
    partition_logits = output.auxiliary_logits.float().flatten(0, 1)
    class_loss = class_loss + cross_entropy(partition_logits, partition_targets, label_smoothing=recipe.label_smoothing)
    if not network.parts:
        return class_loss, (logits.argmax(1) == targets).float().mean()
    part_loss, part_accuracy = _compute_part_loss(network, output.fields, batch)
    return _SEGMENTER_CLASS_LOSS_WEIGHT * class_loss + part_loss, part_accuracy


def _compute_part_loss(network: CompactNet, decoder_features: tuple[Tensor, ...], batch: Any) -> tuple[Tensor, Tensor]:
    """Return the part loss and the point accuracy, over the clouds that are upright."""
    logits = network.compute_part_logits(
        decoder_features, batch.target_points, batch.class_indices, batch.part_indices, batch.target_features
    ).float()
    columns = torch.arange(logits.shape[1], device=logits.device)
    one_hot_targets = (batch.target_labels[:, None] == columns[:, None]).float()
    losses = compute_soft_iou_losses(logits, one_hot_targets, batch.part_indices >= 0)
    accuracies = ((logits * one_hot_targets).sum(1) == logits.amax(1)).float().mean(1)
    is_upright = ~batch.is_misoriented
    weights = is_upright / is_upright.sum().clamp(min=1)
    return (losses * weights).sum(), (accuracies * weights).sum()
