"""3DmFV-Net and its smaller variants: their networks, recipes and loss."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.models.losses import TrainingBatch, compute_cross_entropy
from pointfold.models.metadata import ModelMetadata
from pointfold.models.recipe import OptimizerConfig, Recipe, build_published_recipe
from pointfold.networks import FisherNet
from pointfold.transforms.augment import PaperAugmentationConfig

_BATCH_SIZE = 64
_PAPER_EPOCHS = 200
_PAPER_EPOCHS_PER_DECAY = 20
_FAST_EPOCHS = {"inception": 30, "voxnet": 60, "mlp": 30, "linear": 30}
_FAST_AUGMENTATION = PaperAugmentationConfig((0.8, 1.25), 0.05)
_VOXNET_AUGMENTATION = PaperAugmentationConfig((0.7, 1.43), 0.12)  # Stronger, for its longer run.
_MIN_STEP_COUNT = 100


def build_network(metadata: ModelMetadata) -> FisherNet:
    """Return the untrained network that `metadata` describes."""
    settings = metadata.settings
    assert settings.grid and settings.variant
    return FisherNet(
        classes=len(metadata.classes),
        grid=settings.grid,
        parts=len(metadata.parts),
        body=_get_body(settings),
        sigma=settings.sigma,
        variant=settings.variant,
        fitted=settings.mixture == "em",
        category_input=settings.category_input is not False,
        **metadata.architecture or {},
    )


def build_recipe(
    settings: Settings, task: Task, cloud_count: int, pretrained_architecture: dict[str, Any] | None
) -> Recipe:
    """Return the published or the fast recipe, as `settings.recipe` says, for `cloud_count` training clouds."""
    batch_size = min(_BATCH_SIZE, max(cloud_count, 4))
    if settings.recipe == "paper":
        # A shorter run than the paper's has all of its decay steps sooner.
        epoch_count = max(settings.epochs or 0, _PAPER_EPOCHS)
        return build_published_recipe(
            learning_rate=1e-3,
            architecture=pretrained_architecture or {"global_batch_norm": False},
            augmentation=PaperAugmentationConfig((0.66, 1.5), 0.2),
            batch_size=batch_size,
            sample_count=_PAPER_EPOCHS * cloud_count,
            lr_decay_count=epoch_count / _PAPER_EPOCHS_PER_DECAY,
        )
    body = _get_body(settings)
    recipe = Recipe(
        architecture=pretrained_architecture or {"global_batch_norm": True},
        augmentation=_VOXNET_AUGMENTATION if body == "voxnet" else _FAST_AUGMENTATION,
        batch_size=batch_size,
        sample_count=max(_FAST_EPOCHS[body] * cloud_count, _MIN_STEP_COUNT * batch_size),
        optimizer=OptimizerConfig(muon_learning_rate=0),
        augmentation_decay_fraction=0.4 if body == "inception" else 0,
    )
    if task is Task.CLASSIFY:
        return recipe
    # On the body's large matrices, Muon would be a large part of each step.
    return replace(recipe, optimizer=OptimizerConfig(muon_prefix="segmenter."), class_sampling_exponent=0.8)


def compute_loss(
    network: FisherNet, batch: TrainingBatch, recipe: Recipe, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """Return the cross-entropy of the classes plus that of any parts, and the accuracy on `batch`."""
    output = network.outputs(batch.encoded)
    class_loss, class_accuracy = compute_cross_entropy(output.logits, batch.class_indices, recipe.label_smoothing)
    if batch.target_points is None:
        return class_loss, class_accuracy
    logits = network.point_logits(output.fields, batch.target_points, batch.class_indices)
    part_loss, part_accuracy = compute_cross_entropy(logits.mT, batch.get_target_parts())
    return class_loss + part_loss, part_accuracy


def _get_body(settings: Settings) -> str:
    return str(settings.model).partition("-")[2] or "inception"
