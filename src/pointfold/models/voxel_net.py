"""The scene model: how to build its network, its recipe, and its loss."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from pointfold.models.metadata import ModelMetadata
from pointfold.models.recipe import OptimizerConfig, Recipe
from pointfold.models.scene_metadata import get_scene_features, validate_scene_config
from pointfold.networks.scene_config import SceneNetConfig
from pointfold.networks.scene_net import SceneNet
from pointfold.transforms.scenes.crops import CropConfig

BATCH_VOXELS = 8000
# The default run grows more slowly than the data. The longest takes under 10 minutes on two cores.
_STEPS_PER_MILLION_POINTS = 3600
_STEP_EXPONENT = 0.6
_MIN_STEPS = 200
_FINE_TUNING_FRACTION = 0.4  # Of the steps and of the learning rate.
_MAX_STEPS = 8000
_CLASS_WEIGHT_EXPONENT = -0.25


def build_network(metadata: ModelMetadata) -> SceneNet:
    """Return the untrained network that `metadata` describes. Raise a PointfoldError if `metadata` is inconsistent."""
    config = validate_scene_config(metadata)
    return SceneNet(len(metadata.classes), len(get_scene_features(metadata).channel_names), config)


def build_recipe(labeled_point_count: int, pretrained_architecture: dict[str, Any] | None) -> Recipe:
    """Return the recipe for scenes with `labeled_point_count` points to learn from. A sample is a voxel."""
    step_count = _STEPS_PER_MILLION_POINTS * (labeled_point_count / 1e6) ** _STEP_EXPONENT
    fraction = _FINE_TUNING_FRACTION if pretrained_architecture else 1
    return Recipe(
        architecture=pretrained_architecture or asdict(SceneNetConfig()),
        augmentation=CropConfig(),
        batch_size=BATCH_VOXELS,
        sample_count=BATCH_VOXELS * round(max(fraction * min(step_count, _MAX_STEPS), _MIN_STEPS)),
        peak_learning_rate_scale=fraction,
        optimizer=OptimizerConfig(muon_learning_rate=0.007, muon_weight_decay=0.15),
    )


def compute_class_weights(class_counts: Any) -> Tensor:
    """Return the (classes,) weights of the cross-entropy, from each class's number of training points."""
    return (torch.as_tensor(class_counts, dtype=torch.float32) + 1) ** _CLASS_WEIGHT_EXPONENT


def compute_loss(logits: Tensor, targets: Tensor, class_weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the loss and the accuracy of (P, classes) `logits`, where P may be 0.

    The loss is the weighted cross-entropy, plus one minus the mean soft IoU of the classes that are in `targets`.
    """
    log_probabilities = logits.T.contiguous().log_softmax(0)  # Reductions over a short last axis are slow.
    one_hot_targets = (targets == torch.arange(len(class_weights), device=targets.device)[:, None]).float()
    counts = one_hot_targets.sum(1)
    cross_entropy = -((log_probabilities * one_hot_targets).sum(1) @ class_weights) / (counts @ class_weights).clamp(
        min=1e-9
    )
    probabilities = log_probabilities.clamp(min=-30).exp()
    intersections = (probabilities * one_hot_targets).sum(1)
    ious = intersections / (probabilities.sum(1) + counts - intersections + 1)
    is_present = counts > 0
    loss = cross_entropy + ((1 - ious) * is_present).sum() / is_present.sum().clamp(min=1)
    with torch.no_grad():
        accuracy = (one_hot_targets * (log_probabilities == log_probabilities.amax(0))).sum() / counts.sum().clamp(
            min=1
        )
    return loss, accuracy
