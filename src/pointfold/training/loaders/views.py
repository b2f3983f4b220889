"""The source of training clouds under `simulate_scans`."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from pointfold.core.batch import Batch
from pointfold.datasets.store import ObjectStore, Targets
from pointfold.transforms.augment import draw_uniform_samples
from pointfold.transforms.preprocess import PreprocessingConfig, transform_to_batch_frame
from pointfold.transforms.simulate import SimulationConfig, simulate_batch

# The other half of the samples are complete shapes, so that the model also accepts meshes and merged scans.
_TRAINING_VIEW_PROBABILITY = 0.5
# Offsets of the generator's 128-bit key, whose low half is the seed. Augmentation has the offset 0.
_TRAINING_KEY_OFFSET = 1 << 64
_CALIBRATION_KEY_OFFSET = 2 << 64
_MIN_VIEW_COUNT = 256
_MAX_VIEWS_PER_CLOUD = 16
_LOAD_SIZE = 128  # Limits the memory of the dense clouds and their rendering.


@dataclass(frozen=True)
class ViewSimulator:
    """Simulates views of the clouds of a store. Each view depends on `seed` and its sample index alone."""

    store: ObjectStore  # Written with `build_dense_config(preprocessing)`, and with point labels for a segmenter.
    config: SimulationConfig
    preprocessing: PreprocessingConfig
    seed: int

    def load_training_batch(self, cloud_indices: np.ndarray, sample_indices: range) -> Batch:
        """Return a view or the complete shape of each of (B,) `cloud_indices`, for the B `sample_indices` of a run."""
        span = sample_indices.stop - sample_indices.start
        uniform_samples = draw_uniform_samples(self.seed + _TRAINING_KEY_OFFSET, sample_indices.start, span)
        config = replace(self.config, view_probability=_TRAINING_VIEW_PROBABILITY)
        return self._simulate(cloud_indices, uniform_samples[:: sample_indices.step], config)

    def load_views(self, cloud_indices: np.ndarray, first_index: int) -> Batch:
        """Return a view of each of (B,) `cloud_indices` for calibration. The views are numbered from `first_index`."""
        uniform_samples = draw_uniform_samples(self.seed + _CALIBRATION_KEY_OFFSET, first_index, len(cloud_indices))
        return self._simulate(cloud_indices, uniform_samples, self.config)

    def load_targets(
        self, views: Batch, cloud_indices: np.ndarray, start_fractions: np.ndarray, target_count: int
    ) -> Targets:
        """As `ObjectStore.load_targets`, but among the visible points of `views`, and in their frames.

        A view that shows no labeled point gets the targets of its complete shape.
        """
        stored = self.store.load_targets(cloud_indices, start_fractions, target_count)
        points, features = transform_to_batch_frame(
            views, slice(None), stored.points, stored.features, self.preprocessing
        )
        labeled_rows = np.flatnonzero(views.labels.numpy() >= 0)
        offsets = np.searchsorted(labeled_rows, views.ptr.numpy())
        view_indices = np.flatnonzero(np.diff(offsets))
        counts = np.diff(offsets)[view_indices, None]
        starts = (start_fractions[view_indices, None] * counts).astype(np.int64)
        # A preprocessed cloud's points are in the order of their hashes, so consecutive ones are a random sample.
        rows = labeled_rows[offsets[view_indices, None] + (starts + np.arange(target_count)) % counts]
        points[view_indices] = views.points[rows]
        features[view_indices] = views.features[rows]
        stored.labels[view_indices] = views.labels[rows]
        return Targets(points, features, stored.labels)

    def _simulate(self, cloud_indices: np.ndarray, uniform_samples: np.ndarray, config: SimulationConfig) -> Batch:
        batches = []
        for start in range(0, len(cloud_indices), _LOAD_SIZE):
            shapes = self.store.load_batch(cloud_indices[start : start + _LOAD_SIZE])
            batches.append(
                simulate_batch(shapes, uniform_samples[start : start + _LOAD_SIZE], config, self.preprocessing)
            )
        return _concatenate_batches(batches)


def count_views_per_cloud(cloud_count: int) -> int:
    """Return how many views of each of `cloud_count` clouds give a stable estimate of a statistic."""
    return min(-(-_MIN_VIEW_COUNT // max(cloud_count, 1)), _MAX_VIEWS_PER_CLOUD)


def _concatenate_batches(batches: list[Batch]) -> Batch:
    names = "points", "features", "radii", "centers", "transforms", "labels"
    tensors = {name: torch.cat([getattr(batch, name) for batch in batches]) for name in names}
    point_counts = torch.cat([batches[0].ptr[:1], *(batch.ptr.diff() for batch in batches)])
    return replace(batches[0], ptr=point_counts.cumsum(0), **tensors)
