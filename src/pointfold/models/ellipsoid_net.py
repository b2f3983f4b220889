"""EllipsoidNet: its network, recipes and loss."""

from typing import Any

import torch
from torch import Tensor

from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.models.losses import TrainingBatch, compute_cross_entropy
from pointfold.models.metadata import ModelMetadata
from pointfold.models.recipe import OptimizerConfig, Recipe, build_published_recipe
from pointfold.networks import EllipsoidNet
from pointfold.transforms.augment import PaperAugmentationConfig

_BATCH_SIZE = 32
_PAPER_SEGMENTER_BATCH_SIZE = 4
_PAPER_EPOCHS = 2000
_FAST_EPOCHS = 45
_MIN_STEP_COUNT = 100


def build_network(metadata: ModelMetadata) -> EllipsoidNet:
    """Return the untrained network that `metadata` describes."""
    options = {name: getattr(metadata.settings, name) for name in metadata.spec.network_settings}
    return EllipsoidNet(len(metadata.classes), parts=len(metadata.parts), **options, **metadata.architecture or {})


def build_recipe(
    settings: Settings, task: Task, cloud_count: int, pretrained_architecture: dict[str, Any] | None
) -> Recipe:
    """Return the published or the fast recipe, as `settings.recipe` says, for `cloud_count` training clouds."""
    batch_size = min(_BATCH_SIZE, max(cloud_count, 4))
    if settings.recipe == "paper":
        return build_published_recipe(
            learning_rate=1e-4,
            architecture=pretrained_architecture or {"batch_norm": False, "cloud_coordinates": False},
            augmentation=PaperAugmentationConfig(),
            batch_size=_PAPER_SEGMENTER_BATCH_SIZE if task is Task.SEGMENT else batch_size,
            sample_count=_PAPER_EPOCHS * cloud_count,
            lr_decay_count=0,
            target_point_count=None,
        )
    return Recipe(
        architecture=pretrained_architecture or {"batch_norm": True, "cloud_coordinates": True},
        augmentation=PaperAugmentationConfig((0.8, 1.25), 0.05),
        batch_size=batch_size,
        sample_count=max(_FAST_EPOCHS * cloud_count, _MIN_STEP_COUNT * batch_size),
        optimizer=OptimizerConfig(muon_learning_rate=0),
        target_point_count=None,
        pixel_stride=8,
    )


def compute_loss(
    network: EllipsoidNet, batch: TrainingBatch, recipe: Recipe, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """Return the cross-entropy of the classes plus that of each level's pixels, and the accuracy on `batch`."""
    output = network.outputs(batch.encoded)
    loss, accuracy = compute_cross_entropy(output.logits, batch.class_indices, recipe.label_smoothing)
    if not network.parts:
        return loss, accuracy
    pixel_indices = _sample_pixel_indices(network.resolution, recipe.pixel_stride, network.device)
    targets = batch.get_target_parts().index_select(2, pixel_indices[0]).index_select(3, pixel_indices[1])
    level_logits = network.pixel_logits(output.fields, pixel_indices)
    for logits, level_targets in zip(level_logits, targets.split(network.level_sizes, 1), strict=True):
        pixel_loss, accuracy = compute_cross_entropy(logits.movedim(2, 4), level_targets)
        loss = loss + pixel_loss
    return loss, accuracy


def _sample_pixel_indices(resolution: int, stride: int, device: torch.device) -> Tensor:
    """Return (2, P) evenly spaced rows and columns, at random offsets that are drawn on `device`."""
    stride = min(stride, max(resolution // 2, 1))
    offsets = torch.randint(stride, (2, 1), device=device)
    return (offsets + torch.arange(0, resolution, stride, device=device)) % resolution
