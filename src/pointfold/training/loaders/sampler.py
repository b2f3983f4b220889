"""The order in which training visits clouds."""

from functools import lru_cache

import numpy as np


class BalancedSampler:
    """An endless sequence of indices into `class_indices`, which depends on `seed` alone.

    A class is sampled in proportion to its cloud count to the power `class_sampling_exponent`.
    """

    def __init__(self, class_indices: np.ndarray, class_sampling_exponent: float, seed: int) -> None:
        weights = np.bincount(class_indices)[class_indices] ** (class_sampling_exponent - 1.0)
        self._cumulative_weights = np.cumsum(weights)
        self._seed = seed
        self._get_epoch = lru_cache(maxsize=2)(self._sample_epoch)

    def get_indices(self, sample_indices: range) -> np.ndarray:
        """Return the sequence's values at `sample_indices`."""
        epochs, offsets = np.divmod(np.array(sample_indices), len(self._cumulative_weights))
        return np.concatenate(
            [self._get_epoch(epoch)[offsets[epochs == epoch]] for epoch in np.unique(epochs).tolist()]
        )

    def _sample_epoch(self, epoch: int) -> np.ndarray:
        """Systematic sampling, so that each cloud's count is as close to its expectation as it can be."""
        rng = np.random.default_rng([self._seed, epoch])
        cloud_count = len(self._cumulative_weights)
        positions = (np.arange(cloud_count) + rng.random()) / cloud_count * self._cumulative_weights[-1]
        return rng.permutation(np.searchsorted(self._cumulative_weights[:-1], positions))
