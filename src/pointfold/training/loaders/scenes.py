"""Training batches of scenes: augmented crops, side by side on one lattice."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointfold.datasets.scenes.training_data import SceneTrainingData
from pointfold.models.recipe import Recipe
from pointfold.networks.scene_net import LevelInput
from pointfold.ops.blocks.lattice import BLOCK_CELLS, VOXEL_BITS, VOXEL_UNITS
from pointfold.ops.voxel_statistics import compute_point_inputs
from pointfold.ops.voxelization import voxelize
from pointfold.runtime.distributed import get_rank, get_world_size
from pointfold.transforms.scenes.crops import Crop, Cropper
from pointfold.transforms.scenes.pyramid import VoxelLevel, build_pyramid

_MAX_CROPS = 32  # In a shard, however few voxels they hold.
_PREFETCH_THREADS = 2


class SceneBatch(NamedTuple):
    """The inputs of `SceneNet`, and the targets of P points."""

    levels: list[LevelInput]
    point_voxels: Tensor  # (P,) int32
    point_inputs: Tensor  # (P, ·) float32
    targets: Tensor  # (P,) int64 class indices

    def to(self, device: torch.device) -> "SceneBatch":
        """Return the same batch on `device`."""
        tensors = self.point_voxels, self.point_inputs, self.targets
        levels = [level.to(device) for level in self.levels]
        return SceneBatch(levels, *(tensor.to(device, non_blocking=True) for tensor in tensors))


class SceneLoader:
    """Draws batches that depend on `seed` and the step alone. A sample is one of the finest voxels.

    On a CPU, a batch has two shards, for two worker threads or processes. For another `device`, it has one shard per
    process, which background threads prepare.
    """

    steps_per_load = 32

    def __init__(
        self, data: SceneTrainingData, recipe: Recipe, level_count: int, seed: int, device: torch.device
    ) -> None:
        self._data = data
        self._level_count = level_count
        self._seed = seed
        self._prefetches = device.type != "cpu"
        self.shard_count = 1 if self._prefetches or get_world_size() > 1 else 2  # In this process.
        self._shard_size = recipe.batch_size // min(self.shard_count * get_world_size(), 2)
        channel_names = data.features.channel_names
        self._cropper = Cropper(
            data.store.blocks, data.channels, channel_names, 2 ** (level_count - 1), recipe.augmentation
        )

        block_counts = data.block_class_counts * ~data.split.is_validation[:, None]
        self.class_counts = block_counts.sum(0)
        self.epoch_size = float(data.store.voxel_counts[block_counts.any(1)].sum())
        self._cumulative_counts = np.ascontiguousarray(block_counts.cumsum(0).T)
        weights = self.class_counts**recipe.augmentation.class_exponent
        self._class_probabilities = weights / weights.sum()

    def load_batches(
        self, first_step: int, step_count: int, progress: float
    ) -> Iterator[Sequence[Callable[[], SceneBatch]]]:
        """Yield, for each of `step_count` steps from `first_step`, a function that returns each of its shards."""
        shards = [get_rank() * self.shard_count + index for index in range(self.shard_count)]
        steps = range(first_step, first_step + step_count)
        if not self._prefetches:
            yield from ([partial(self.sample_shard, step, shard) for shard in shards] for step in steps)
            return
        with ThreadPoolExecutor(_PREFETCH_THREADS) as pool:
            yield from [[pool.submit(self.sample_shard, step, shard).result for shard in shards] for step in steps]

    def sample_pyramid(
        self, generator: np.random.Generator, balances_scenes: bool = False
    ) -> tuple[list[VoxelLevel], list[np.ndarray]]:
        """Draw a shard's crops. Returns their pyramid, and the first four fields of `Crop` for all their points.

        With `balances_scenes`, each scene is equally likely, and classes play no part.
        """
        crops = self._sample_crops(generator, balances_scenes)
        # Crops are more than one of the coarsest voxels apart, so that none is another's neighbor.
        pitch = int(2 * self._cropper.config.radius + 3 * self._cropper.alignment) * VOXEL_UNITS
        for index, crop in enumerate(crops):
            crop.coordinates[:, 0] += index * pitch
        coordinates, features, rows, cells = (np.concatenate([crop[field] for crop in crops]) for field in range(4))
        grid = voxelize(coordinates, VOXEL_BITS)

        store = self._data.store
        first_points = grid.order[grid.offsets[:-1]]
        crop_indices = np.searchsorted(np.cumsum([len(crop.rows) for crop in crops]), first_points, "right")
        gains, shifts = np.array([crop.height_transform for crop in crops])[crop_indices].T[:, :, None]
        terrain = store.blocks.terrain.reshape(-1, store.blocks.terrain.shape[-1]).take(cells[first_points], 0)
        terrain = (terrain * gains + shifts).astype(np.int32)
        return build_pyramid(grid, coordinates, features, terrain, self._level_count), [
            coordinates,
            features,
            rows,
            cells,
        ]

    def sample_shard(self, step: int, shard: int) -> SceneBatch:
        """Draw the shard with the index `shard` of the batch for `step`."""
        generator = np.random.default_rng([self._seed, step, shard])
        pyramid, (coordinates, features, rows, cells) = self.sample_pyramid(generator)
        grid = pyramid[0].grid
        store = self._data.store
        levels = [LevelInput.from_level(level) for level in pyramid]

        # The loss covers about one labeled point per voxel. `positions` index the points in their voxels' order.
        classes = self._data.label_classes.take(store.labels.take(rows))
        positions = np.flatnonzero((classes >= 0).take(grid.order))
        if len(positions) > self._shard_size:
            positions = positions[np.sort(generator.integers(len(positions), size=self._shard_size))]
        points = grid.order[positions]
        source_coordinates = store.blocks.coordinates.take(rows[points], 0)
        is_learned = ~self._data.split.find_excluded_points(cells[points] // BLOCK_CELLS**2, source_coordinates)
        points = points[is_learned]
        voxels = (np.searchsorted(grid.offsets, positions[is_learned], "right") - 1).astype(np.int32)
        inputs = compute_point_inputs(coordinates, features, points, voxels, levels[0].descriptors.numpy())
        return SceneBatch(levels, *map(torch.from_numpy, (voxels, inputs, classes[points].astype(np.int64))))

    def _sample_crops(self, generator: np.random.Generator, balances_scenes: bool) -> list[Crop]:
        """Draw crops until the last is as likely to leave the shard below its size as above it."""
        store = self._data.store
        crops: list[Crop] = []
        voxel_count = 0
        while len(crops) < _MAX_CROPS and voxel_count * (1 + 0.5 / max(len(crops), 1)) < self._shard_size:
            block, row = self._sample_scene_point(generator) if balances_scenes else self._sample_class_point(generator)
            point = store.blocks.coordinates[row]
            crops.append(self._cropper.cut_crop(store.get_scene_blocks(block), block, point, generator))
            voxel_count += len(voxelize(crops[-1].coordinates, VOXEL_BITS).cells)
        return crops

    def _sample_class_point(self, generator: np.random.Generator) -> tuple[int, int]:
        """Return the block and the row in the store of a training point of a random class."""
        store = self._data.store
        class_index = generator.choice(len(self.class_counts), p=self._class_probabilities)
        rank = generator.integers(self.class_counts[class_index])
        block = int(np.searchsorted(self._cumulative_counts[class_index], rank, "right"))
        start, stop = store.blocks.offsets[block : block + 2]
        members = np.flatnonzero((self._data.label_classes == class_index).take(store.labels[start:stop]))
        return block, int(start + generator.choice(members))

    def _sample_scene_point(self, generator: np.random.Generator) -> tuple[int, int]:
        """Return the block and the row in the store of any point of a random scene."""
        offsets = self._data.store.blocks.offsets
        boundaries = np.unique(offsets[self._data.store.scene_offsets])
        scene = generator.integers(len(boundaries) - 1)
        row = int(generator.integers(boundaries[scene], boundaries[scene + 1]))
        return int(np.searchsorted(offsets, row, "right")) - 1, row
