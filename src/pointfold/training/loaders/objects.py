"""The loader of the object tasks: it samples, augments and encodes the clouds of a store."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

from pointfold.core.batch import Batch
from pointfold.datasets.store import ObjectStore, Targets
from pointfold.models.losses import TrainingBatch
from pointfold.models.model import Model
from pointfold.models.recipe import Recipe
from pointfold.networks.base import map_tensors
from pointfold.runtime.devices import get_encoding_device
from pointfold.runtime.distributed import get_rank, get_world_size
from pointfold.training.loaders.device_store import DeviceStore, fits_on_device
from pointfold.training.loaders.sampler import BalancedSampler
from pointfold.training.loaders.views import ViewSimulator
from pointfold.transforms.augment import (
    AugmentationConfig,
    PaperAugmentationConfig,
    augment_batch,
    augment_batch_as_papers,
    draw_uniform_samples,
    is_misoriented,
)
from pointfold.transforms.corrupt import corrupt_batch
from pointfold.transforms.features import count_feature_channels
from pointfold.transforms.preprocess import transform_to_batch_frame

# A load has a fixed cost on the host, so an accelerator encodes more clouds at once than a CPU.
_ACCELERATOR_LOAD_FACTOR = 16
_MAX_LOAD_SIZE = 4096


@dataclass(frozen=True)
class TrainingSubset:
    """The clouds of a store to train on, and the model's indices for the store's labels."""

    store: ObjectStore
    cloud_indices: np.ndarray
    class_indices: np.ndarray  # By the store's category.
    local_part_indices: np.ndarray  # By the store's part: its index among its category's parts.
    simulator: ViewSimulator | None = None  # Set under `simulate_scans`.

    def load_batch(self, cloud_indices: np.ndarray, first_index: int) -> Batch:
        """Return the clouds at `cloud_indices` without augmentation, or views that are numbered from `first_index`."""
        if self.simulator:
            return self.simulator.load_views(cloud_indices, first_index)
        return self.store.load_batch(cloud_indices)

    def load_targets(
        self, clouds: Batch, cloud_indices: np.ndarray, start_fractions: np.ndarray, target_count: int
    ) -> Targets:
        """Return `ObjectStore.load_targets` in the frames of `clouds`, which were loaded from `cloud_indices`."""
        if self.simulator:
            return self.simulator.load_targets(clouds, cloud_indices, start_fractions, target_count)
        return self.store.load_targets(cloud_indices, start_fractions, target_count)

    def get_class_indices(self, cloud_indices: np.ndarray) -> Tensor:
        """Return the model's class index for each of the store's clouds in `cloud_indices`."""
        return torch.from_numpy(self.class_indices[self.store.index["category"][cloud_indices]])


class TrainingLoader:
    """Batches of `subset` for `model`, as `recipe` says. Each sample depends on the seed and its index alone."""

    def __init__(self, subset: TrainingSubset, model: Model, recipe: Recipe) -> None:
        self.subset = subset
        self.recipe = recipe
        self.epoch_size: float = len(subset.cloud_indices)
        self._metadata = model.metadata
        self._network = model.network
        self._device = model.network.device
        self._local_batch_size = recipe.batch_size // get_world_size()
        self._part_table = torch.from_numpy(model.metadata.build_part_table())

        settings = model.metadata.settings
        categories = subset.store.index["category"][subset.cloud_indices]
        self._sampler = BalancedSampler(categories, recipe.class_sampling_exponent, settings.seed)
        self._encoding_device = get_encoding_device(self._device)
        self._store: ObjectStore | DeviceStore = subset.store
        feature_count = count_feature_channels(settings.features)
        needs_host = settings.corrupt or subset.simulator
        if not needs_host and fits_on_device(subset.store, feature_count, self._encoding_device):
            self._store = DeviceStore(subset.store, self._encoding_device)

        load_size = model.network.encoding_batch_size
        if self._device.type != "cpu":
            load_size = min(_ACCELERATOR_LOAD_FACTOR * load_size, _MAX_LOAD_SIZE)
        self.steps_per_load = max(load_size // self._local_batch_size, 1)

    def load_batches(self, first_step: int, step_count: int, progress: float) -> Iterator[TrainingBatch]:
        """Yield this process's batches for `step_count` steps from `first_step`, at the fraction `progress`."""
        start = first_step * self.recipe.batch_size
        stop = start + step_count * self.recipe.batch_size
        sample_indices = range(start + get_rank(), stop, get_world_size())
        samples = self._load_samples(sample_indices, progress)
        for offset in range(0, len(sample_indices), self._local_batch_size):
            yield map_tensors(itemgetter(slice(offset, offset + self._local_batch_size)), samples)

    def sample_augmented(
        self, sample_indices: range, config: AugmentationConfig | PaperAugmentationConfig
    ) -> tuple[np.ndarray, np.ndarray, Batch]:
        """Return the store's cloud index, the uniform random numbers and the augmented cloud of each sample.

        The batch's centers and transforms map the store's points, or a simulated view's, to the augmented ones.
        """
        cloud_indices, uniform_samples, clouds = self._sample_clouds(sample_indices)
        return cloud_indices, uniform_samples, self._augment_clouds(clouds, uniform_samples, config)

    def _sample_clouds(self, sample_indices: range) -> tuple[np.ndarray, np.ndarray, Batch]:
        span = sample_indices.stop - sample_indices.start
        seed = self._metadata.settings.seed
        uniform_samples = draw_uniform_samples(seed, sample_indices.start, span)[:: sample_indices.step]
        cloud_indices = self.subset.cloud_indices[self._sampler.get_indices(sample_indices)]
        if self.subset.simulator:
            clouds = self.subset.simulator.load_training_batch(cloud_indices, sample_indices)
        else:
            clouds = self._store.load_batch(cloud_indices)
        return cloud_indices, uniform_samples, clouds

    def _augment_clouds(
        self, batch: Batch, uniform_samples: np.ndarray, config: AugmentationConfig | PaperAugmentationConfig
    ) -> Batch:
        settings = self._metadata.settings
        rotations = None
        if settings.corrupt:
            batch, rotations = corrupt_batch(batch, settings.corrupt, uniform_samples[:, -2])

        inputs = batch.to(self._encoding_device)
        preprocessing = self._metadata.preprocessing
        if isinstance(config, AugmentationConfig):
            augmented = augment_batch(inputs, uniform_samples[:, :-2], config, preprocessing, rotations)
        else:
            orientation = preprocessing.orientation
            augmented = augment_batch_as_papers(inputs, uniform_samples[:, :-2], config, orientation, rotations)
        if settings.corrupt:  # Compose with the corruption's normalization, which is a uniform scale.
            centers = batch.centers + augmented.centers / batch.transforms[:, 0, :1]
            augmented = replace(augmented, centers=centers, transforms=augmented.transforms @ batch.transforms)
        return augmented

    def _load_samples(self, sample_indices: range, progress: float) -> TrainingBatch:
        config = self.recipe.compute_augmentation(progress)
        cloud_indices, uniform_samples, clouds = self._sample_clouds(sample_indices)
        batch = self._augment_clouds(clouds, uniform_samples, config)
        misoriented = np.zeros(len(cloud_indices), bool)
        if isinstance(config, AugmentationConfig):
            misoriented = is_misoriented(uniform_samples, config)
        samples = TrainingBatch(
            encoded=self._network.encode(batch, progress < self.recipe.low_resolution_fraction),
            class_indices=self.subset.get_class_indices(cloud_indices),
            is_misoriented=torch.from_numpy(misoriented),
        )
        if self._metadata.parts:
            samples = self._add_part_targets(samples, clouds, batch, cloud_indices, uniform_samples[:, -1])
        return map_tensors(lambda tensor: tensor.to(self._device), samples)

    def _add_part_targets(
        self,
        samples: TrainingBatch,
        clouds: Batch,
        batch: Batch,
        cloud_indices: np.ndarray,
        start_fractions: np.ndarray,
    ) -> TrainingBatch:
        samples = samples._replace(part_indices=self._part_table[samples.class_indices])
        local_part_indices = torch.tensor([*self.subset.local_part_indices, -1])  # The label -1 stays -1.
        if self.recipe.target_point_count is None:
            labels = self._network.gather_point_labels(samples.encoded, batch)
            return samples._replace(target_labels=local_part_indices.to(self._device)[labels])
        targets = self.subset.load_targets(clouds, cloud_indices, start_fractions, self.recipe.target_point_count)
        points, features = transform_to_batch_frame(
            batch, slice(None), targets.points, targets.features, self._metadata.preprocessing
        )
        labels = local_part_indices[targets.labels]
        return samples._replace(target_labels=labels, target_points=points, target_features=features)
