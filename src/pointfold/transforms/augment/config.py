"""The settings of augmentation, and the random numbers that determine each training sample."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_UNIFORMS_PER_SAMPLE = 32


@dataclass(frozen=True)
class AugmentationConfig:
    """The augmentation of the compact model. There is no mirroring, which would swap left and right parts."""

    max_log_scale: float = 0.25  # The largest change in the logarithm of an axis's scale.
    point_dropout_probability: float = 0.25  # Of keeping as few as 15% of the points.
    occlusion_probability: float = 0.15  # Of thinning or removing the points beyond a random plane.
    allow_full_occlusion: bool = True  # Whether all the points beyond that plane may be removed.
    jitter: float = 0.01  # The largest standard deviation of the noise, in radii.
    outlier_probability: float = 0  # Of a few outliers that are too near for preprocessing to remove.
    pose_error_probability: float = 0.15  # Of a pose that canonicalization could have chosen in error.
    misorientation_probability: float = 0  # Of a wrong up axis, from which a model learns to estimate the axis.


@dataclass(frozen=True)
class PaperAugmentationConfig:
    """The papers' augmentation of a normalized cloud. The result is not scaled back into the unit ball."""

    scales: tuple[float, float] = (1, 1)  # The range of each axis's scale.
    shift: float = 0  # The largest translation along each axis, in radii.
    jitter: float = 0.01  # The standard deviation of the noise, which is clipped at five times this.

    def scale_strength(self, factor: float) -> "PaperAugmentationConfig":
        """Return this augmentation at `factor` times its strength: 0 gives the identity."""
        low, high = self.scales
        return PaperAugmentationConfig((low**factor, high**factor), factor * self.shift, factor * self.jitter)


class SampleParameters(NamedTuple):
    """The random parameters of B training samples, as the kernel and its reference take them."""

    seeds: np.ndarray  # (B,) int64 initial states of the per-point generator.
    keep_probabilities: np.ndarray  # (B, 2) of a point before the occlusion plane, and of one beyond it.
    occlusion_planes: np.ndarray  # (B, 4) the unit normal, and the distance from the origin.
    matrices: np.ndarray  # (B, 3, 3) linear maps.
    jitters: np.ndarray  # (B,) standard deviations of the noise, in radii.
    outlier_counts: np.ndarray  # (B,) int64. A sample has at most one outlier per 100 points.


def draw_uniform_samples(seed: int, first_index: int, sample_count: int) -> np.ndarray:
    """Return (sample_count, 32) numbers in [0, 1) for the training samples from `first_index` in the run of `seed`."""
    bit_generator = np.random.Philox(key=seed, counter=first_index * _UNIFORMS_PER_SAMPLE // 4)
    return np.random.Generator(bit_generator).random((sample_count, _UNIFORMS_PER_SAMPLE))


def is_misoriented(uniform_samples: np.ndarray, config: AugmentationConfig) -> np.ndarray:
    """Return the (B,) mask of the samples to which `augment_batch` gives a wrong up axis, given the same arguments."""
    return uniform_samples[:, 0] < config.misorientation_probability
