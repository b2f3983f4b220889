"""The training batch of the object tasks, and the loss terms that several models share."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


class TrainingBatch(NamedTuple):
    """B augmented, encoded clouds with their labels, on the network's device. A classifier's has no part labels."""

    encoded: Any
    class_indices: Tensor  # (B,)
    is_misoriented: Tensor  # (B,) bool: whether augmentation gave the cloud a wrong up axis
    part_indices: Tensor | None = None  # (B, S) the parts of each cloud's category, padded with -1
    target_labels: Tensor | None = None  # (B, ...) columns of `part_indices`, or -1 for no label
    target_points: Tensor | None = None  # (B, Q, 3) in the clouds' frames
    target_features: Tensor | None = None  # (B, Q, F)

    def get_target_parts(self) -> Tensor:
        """Return `target_labels` as indices into all of the model's parts, or -1."""
        assert self.part_indices is not None and self.target_labels is not None
        labels = self.target_labels.flatten(1)
        parts = torch.where(labels < 0, -1, self.part_indices.gather(1, labels.clamp(min=0)))
        return parts.view(self.target_labels.shape)


def compute_cross_entropy(logits: Tensor, targets: Tensor, label_smoothing: float = 0) -> tuple[Tensor, Tensor]:
    """Return the mean cross-entropy and the accuracy of (..., C) `logits`, over the (...) `targets` that are not -1."""
    logits = logits.flatten(0, -2).float()
    targets = targets.flatten()
    target_count = (targets >= 0).sum().clamp(min=1)
    loss = cross_entropy(logits, targets, ignore_index=-1, reduction="sum", label_smoothing=label_smoothing)
    return loss / target_count, (logits.argmax(1) == targets).sum() / target_count


def compute_soft_iou_losses(logits: Tensor, one_hot_targets: Tensor, is_valid_part: Tensor) -> Tensor:
    """Return each cloud's cross-entropy plus one minus its mean soft IoU, in which small parts count fully.

    `logits` and `one_hot_targets` are (B, S, Q), `is_valid_part` is (B, S), and the result is (B,).
    """
    log_probabilities = logits.log_softmax(1)
    probabilities = log_probabilities.clamp(min=-30).exp()  # Bounded, so that none is denormal.
    intersections = (probabilities * one_hot_targets).sum(2)
    unions = probabilities.sum(2) + one_hot_targets.sum(2) - intersections
    mean_ious = ((intersections + 1) / (unions + 1) * is_valid_part).sum(1) / is_valid_part.sum(1)
    cross_entropies = -(log_probabilities * one_hot_targets).sum(1).mean(1)
    return cross_entropies + 1 - mean_ious
