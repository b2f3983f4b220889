"""Fitting the novelty score of an object model."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from pointfold.networks.novelty_scores import NoveltyFeatures, NoveltyScorer

_CLASS_SHRINKAGE = 0.05
_SCENE_SHRINKAGE = 0.02
_SCENE_COVARIANCE_WEIGHT = 0.2

_DISTANCE_FALSE_POSITIVE_RATE = 0.025
_SCENE_FALSE_POSITIVE_RATE = 0.005
_VOLUME_FALSE_POSITIVE_RATE = 0.01
_VOLUME_MARGIN = 1.05
_MIN_SCENE_THRESHOLD = 0.35  # The objects' mean scores 0, and the scenes' mean scores 1.
_MIN_VOLUME_THRESHOLD = 0.008  # Above a noisy scan of a surface. A cube of noise fills 0.02.

_MIN_VALIDATION_COUNT = 5  # With fewer validation clouds, the thresholds are also cross-fitted.
_MIN_QUANTILE_COUNT = 25  # With fewer validation clouds, one atypical cloud would set a quantile.
_MAX_TAIL_RATIO = 1.6  # The usual ratio of the distance threshold to the median distance.
_CLASS_FOLD_COUNT = 8
_SCENE_FOLD_COUNT = 2  # This fit has four times as many dimensions, and is much slower.
# The network was trained on every fold, so new clouds are farther from their class than cross-fitted ones.
_CROSS_FIT_MARGIN = 1.25


class NoveltyDetector(nn.Module):
    """The arrays of a `NoveltyScorer` as buffers, and the method that fits them.

    Args:
        class_count: The number of classes.
        embedding_width: The channel count of `NoveltyFeatures.embeddings`.
        pooled_width: The channel count of `NoveltyFeatures.pooled`, over all groups.
    """

    def __init__(self, class_count: int, embedding_width: int, pooled_width: int) -> None:
        super().__init__()
        self.whitening = nn.Buffer(torch.zeros(embedding_width, embedding_width))
        self.means = nn.Buffer(torch.zeros(class_count, embedding_width))
        self.to_scenes = nn.Buffer(torch.zeros(embedding_width + pooled_width + 1))
        self.limits = nn.Buffer(torch.ones(3))

    @property
    def scorer(self) -> NoveltyScorer:
        """The scorer that shares these buffers."""
        return NoveltyScorer(self.whitening, self.means, self.to_scenes, self.limits)

    def fit(
        self,
        train_features: NoveltyFeatures,
        class_indices: Tensor,
        cloud_indices: Tensor,
        validation_features: NoveltyFeatures | None,
        scene_features: NoveltyFeatures,
    ) -> None:
        """Fit the three measures and their thresholds.

        Args:
            train_features: Of M augmented samples of the training clouds.
            class_indices: (M,) the class of each sample.
            cloud_indices: (M,) the training cloud of each sample.
            validation_features: Of the validation clouds, or None if there are none.
            scene_features: Of synthetic scenes.
        """
        objects = torch.as_tensor(train_features.build_descriptors()).double()
        embeddings = objects[:, : len(self.whitening)]
        scenes = torch.as_tensor(scene_features.build_descriptors()).double()

        def score_distances(is_held_out: Tensor) -> Tensor:
            self._fit_classes(embeddings[~is_held_out], class_indices[~is_held_out])
            return self.scorer.compute_distances(embeddings[is_held_out].float())

        def score_scenes(is_held_out: Tensor) -> Tensor:
            self._fit_scene_discriminant(objects[~is_held_out], scenes)
            return self.scorer.compute_scene_scores(objects[is_held_out].float())

        distance_threshold = 0.0
        scene_scores = []
        if validation_features is None or len(validation_features.embeddings) < _MIN_VALIDATION_COUNT:
            distances = _cross_fit(score_distances, class_indices, cloud_indices, _CLASS_FOLD_COUNT)
            distance_threshold = _CROSS_FIT_MARGIN * distances.quantile(1 - _DISTANCE_FALSE_POSITIVE_RATE).item()
            scene_scores.append(_cross_fit(score_scenes, class_indices, cloud_indices, _SCENE_FOLD_COUNT))

        self._fit_classes(embeddings, class_indices)
        self._fit_scene_discriminant(objects, scenes)
        scene_scores.append(self.scorer.compute_scene_scores(objects.float()))
        if validation_features is not None:
            descriptors = torch.as_tensor(validation_features.build_descriptors())
            validation_threshold = _estimate_distance_threshold(self.scorer.compute_distances(descriptors))
            distance_threshold = max(distance_threshold, validation_threshold)
            scene_scores.append(self.scorer.compute_scene_scores(descriptors))
        scene_threshold = max(scores.quantile(1 - _SCENE_FALSE_POSITIVE_RATE).item() for scores in scene_scores)
        volume_quantile = float(np.quantile(train_features.occupied_volumes, 1 - _VOLUME_FALSE_POSITIVE_RATE))
        self.limits[0] = distance_threshold + 1e-6
        self.limits[1] = max(_VOLUME_MARGIN * volume_quantile, _MIN_VOLUME_THRESHOLD)
        self.limits[2] = max(scene_threshold, _MIN_SCENE_THRESHOLD)

    def _fit_classes(self, embeddings: Tensor, class_indices: Tensor) -> None:
        memberships = (class_indices == torch.arange(len(self.means))[:, None]).double()
        means = memberships @ embeddings / memberships.sum(1, keepdim=True).clamp(min=1)
        covariance = _shrink_covariance((embeddings - means[class_indices]).T.cov(), _CLASS_SHRINKAGE)
        whitening = torch.linalg.cholesky(covariance).inverse().T
        self.whitening.copy_(whitening)
        self.means.copy_(means @ whitening)

    def _fit_scene_discriminant(self, objects: Tensor, scenes: Tensor) -> None:
        mean_difference = scenes.mean(0) - objects.mean(0)
        covariance = objects.T.cov() + _SCENE_COVARIANCE_WEIGHT * scenes.T.cov()
        weights = torch.linalg.solve(_shrink_covariance(covariance, _SCENE_SHRINKAGE), mean_difference)
        weights /= (weights @ mean_difference).clamp(min=1e-12)
        self.to_scenes.copy_(torch.cat([weights, -objects.mean(0)[None] @ weights]))


def _cross_fit(
    score_fold: Callable[[Tensor], Tensor], class_indices: Tensor, cloud_indices: Tensor, fold_count: int
) -> Tensor:
    """Return every sample's score under a fit to other clouds. `score_fold` takes the mask of the held-out samples.

    In-sample scores understate those of new clouds, and more so the fewer training clouds there are.
    """
    # Consecutive ranks go to different folds, which spreads each class evenly.
    _, ranks = (class_indices * (cloud_indices.max() + 1) + cloud_indices).unique(return_inverse=True)
    if ranks.max() == 0:  # A single cloud.
        ranks = torch.arange(len(ranks))
    folds = ranks % fold_count
    return torch.cat([score_fold(folds == fold) for fold in folds.unique()])


def _estimate_distance_threshold(validation_distances: Tensor) -> float:
    cloud_count = len(validation_distances)
    # A small sample understates the tail.
    threshold = validation_distances.quantile(1 - _DISTANCE_FALSE_POSITIVE_RATE) * (1 + 2 / cloud_count)
    if cloud_count < _MIN_QUANTILE_COUNT:
        threshold = threshold.minimum(_MAX_TAIL_RATIO * validation_distances.quantile(0.5))
    return threshold.item()


def _shrink_covariance(covariance: Tensor, shrinkage: float) -> Tensor:
    return covariance + (shrinkage * covariance.diagonal().mean() + 1e-12) * torch.eye(len(covariance))
