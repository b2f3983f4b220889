"""Cheap measurements that suggest a better setting to the user."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from pointfold.inference.forward import forward_batch
from pointfold.models.engines import create_engine
from pointfold.models.metadata import ModelMetadata
from pointfold.models.model_file import find_model_file, read_model_file
from pointfold.training.loaders.objects import TrainingSubset

_BUNDLED_CLASSIFIER = "modelnet40"
_MAX_SMALL_CLOUD_COUNT = 1000
_MIN_CORRECT_MARGIN = 2  # In validation clouds. A smaller difference is noise.
_RIDGE_PENALTY = 0.1  # Relative to the mean squared norm of a descriptor.
_SIZE_WEIGHT = 0.3


def size_separates_classes(radii: np.ndarray, class_indices: np.ndarray) -> bool:
    """Return whether clouds that are adjacent in size have the same class far more often than by chance."""
    if len(radii) < 10:
        return False
    # The shuffle keeps equal radii, as in normalized data, from staying in the order of their directories.
    shuffled = np.random.default_rng(0).permutation(len(radii))
    size_order = shuffled[np.argsort(np.round(np.log(radii[shuffled]), 2), kind="stable")]
    agreement = np.mean(np.diff(class_indices[size_order]) == 0)
    chance_agreement = np.square(np.bincount(class_indices) / len(class_indices)).sum()
    margin = max(0.2, 2 / len(radii) ** 0.5)
    return bool(agreement > chance_agreement + margin * (1 - chance_agreement))


def suggest_fine_tuning(
    metadata: ModelMetadata, subset: TrainingSubset, validation_indices: np.ndarray, accuracy: float
) -> str | None:
    """Return a hint if fine-tuning the last layer of the bundled classifier beats a small model, or else None.

    Args:
        metadata: Of a classifier that was trained from scratch.
        subset: Its training clouds.
        validation_indices: The clouds of the same store on which both are scored.
        accuracy: The model's on those clouds, from 0 to 1.
    """
    settings = metadata.settings
    validation_count = len(validation_indices)
    min_correct_count = round(accuracy * validation_count) + _MIN_CORRECT_MARGIN
    is_small = len(subset.cloud_indices) <= _MAX_SMALL_CLOUD_COUNT
    has_bundled_inputs = settings.orientation == "upright" and not (metadata.spec.paper_protocol or subset.simulator)
    if not (is_small and has_bundled_inputs) or min_correct_count > validation_count:
        return None
    bundled = read_model_file(find_model_file(_BUNDLED_CLASSIFIER))
    if np.isin(subset.store.index["fingerprint"][validation_indices], bundled.arrays["fingerprints"]).any():
        return None  # It was trained on validation clouds.

    batch = subset.store.load_batch(np.concatenate([subset.cloud_indices, validation_indices]))
    features = forward_batch(create_engine(bundled, "cpu"), batch.to_arrays()).novelty_features
    descriptors = torch.from_numpy(features.build_descriptors()).double()
    if settings.use_size:
        descriptors = torch.cat([descriptors, _SIZE_WEIGHT * batch.radii.log()[:, None]], 1)
    predictions = _predict_by_ridge_regression(descriptors, subset.get_class_indices(subset.cloud_indices))
    correct_count = int((predictions == subset.get_class_indices(validation_indices)).sum())
    if correct_count < min_correct_count:
        return None
    return (
        f"fine-tuning only the last layer of the bundled {_BUNDLED_CLASSIFIER} scores "
        f"{correct_count / validation_count:.1%} on the validation clouds, and this model {accuracy:.1%}. "
        f"Try --init {_BUNDLED_CLASSIFIER}, whose weights are for research only."
    )


def _predict_by_ridge_regression(descriptors: Tensor, class_indices: Tensor) -> Tensor:
    """Fit the first rows of the (B, D) `descriptors` to their `class_indices`, and return the other rows' classes."""
    train_count = len(class_indices)
    centered = descriptors - descriptors[:train_count].mean(0)
    gram = centered[:train_count] @ centered[:train_count].T
    gram.diagonal().add_(_RIDGE_PENALTY * gram.diagonal().mean() + 1e-12)
    targets = one_hot(class_indices).double()
    weights = centered[:train_count].T @ torch.linalg.solve(gram, targets - targets.mean(0))
    return (centered[train_count:] @ weights + targets.mean(0)).argmax(1)
