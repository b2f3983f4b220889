"""The score of how unlike the training data a cloud's shape is, on arrays or tensors. Above 1, it is `unknown`."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pointfold.core.arrays import Array, get_array_module, normalize_vectors


class NoveltyFeatures(NamedTuple):
    """The inputs of `NoveltyScorer` for B clouds."""

    embeddings: Array  # (B, embedding_width)
    pooled: Array  # (B, groups, pooled_width / groups)
    occupied_volumes: Array  # (B,)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Return the features of all the clouds in `batches`, which hold NumPy arrays."""
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def build_descriptors(self) -> Array:
        """Return the concatenation of the embedding and each pooled group, all as unit vectors."""
        pooled = normalize_vectors(self.pooled).reshape(self.pooled.shape[0], -1)
        return get_array_module(pooled).concatenate([normalize_vectors(self.embeddings), pooled], axis=1)


class NoveltyScorer(NamedTuple):
    """The maximum of three measures, each divided by its threshold.

    The Mahalanobis distance from the embedding to the nearest class detects other kinds of object. The occupied volume
    detects noise, which a network that was trained on surfaces may assign to any class. A linear discriminant against
    synthetic scenes detects streets and rooms.
    """

    whitening: Array  # (embedding_width, embedding_width)
    means: Array  # (classes, embedding_width), whitened
    to_scenes: Array  # (embedding_width + pooled_width + 1,) the discriminant's weights, then its bias
    limits: Array  # (3,) the thresholds of the three measures

    def compute_novelty(self, features: NoveltyFeatures) -> Array:
        """Return the (B,) novelty of the clouds with `features`."""
        descriptors = features.build_descriptors()
        measures = (
            self.compute_distances(descriptors),
            features.occupied_volumes,
            self.compute_scene_scores(descriptors),
        )
        xp = get_array_module(descriptors)
        return xp.amax(xp.stack(measures, axis=1) / self.limits, axis=1)

    def compute_distances(self, descriptors: Array) -> Array:
        """Return the (B,) distance to the nearest class, from (B, at least embedding_width) `descriptors`."""
        xp = get_array_module(descriptors)
        # One product for each cloud. A larger one would wake the BLAS library's threads, which then spin.
        whitened = descriptors[:, None, : self.whitening.shape[0]] @ self.whitening
        nearest = ((self.means * self.means).sum(1) - 2 * whitened @ self.means.T).argmin(2)
        differences = (whitened - self.means[nearest])[:, 0]
        return xp.sqrt((differences * differences).sum(1))

    def compute_scene_scores(self, descriptors: Array) -> Array:
        """Return the (B,) discriminant of `descriptors`: 0 at the objects' mean, and 1 at the scenes' mean."""
        return (descriptors * self.to_scenes[:-1]).sum(1) + self.to_scenes[-1]
