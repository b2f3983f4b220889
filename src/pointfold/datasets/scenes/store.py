"""The training scenes, sorted into blocks in memory-mapped files, so that they may be larger than memory."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from typing import IO

import numpy as np

from pointfold.core.errors import PointfoldError
from pointfold.core.settings import Settings
from pointfold.datasets.cache import get_cache_directory
from pointfold.datasets.dataset import add_error_source
from pointfold.datasets.labels import PartLabels
from pointfold.datasets.scenes.measurement import count_voxel_points
from pointfold.datasets.scenes.sources import LabeledScene
from pointfold.ops.blocks import Blocks, rescale_features, sort_into_blocks
from pointfold.ops.blocks.lattice import BLOCK_CELLS, MISSING
from pointfold.transforms.scenes.context import SURFACE_COUNT, ContextRaster
from pointfold.transforms.scenes.coordinates import get_scene_points
from pointfold.transforms.scenes.features import SceneFeatures
from pointfold.transforms.scenes.tiles import Tile, gather_blocks, split_into_tiles

_MAX_LABELS = 1000
_TERRAIN_SHAPE = BLOCK_CELLS, BLOCK_CELLS, SURFACE_COUNT


@dataclass(frozen=True)
class SceneStore:
    """M points in B blocks. Each scene's blocks are consecutive, and sorted by key."""

    # Its coordinates, features and terrain are memory-mapped. All scenes share one lattice, so equal keys are equal
    # locations.
    blocks: Tile
    labels: np.ndarray  # (M,) int16, memory-mapped: an index into `label_names`
    label_names: list[str]  # Every label in the data, as text. Entry 0 is "", for a point that has none.
    label_counts: np.ndarray  # (B, labels) int32: each block's point count for each entry of `label_names`
    voxel_counts: np.ndarray  # (B,) occupied voxels
    scene_offsets: np.ndarray  # (scenes + 1,): scene s holds the blocks from scene_offsets[s] to scene_offsets[s + 1]
    has_values: np.ndarray  # (F,) bool: whether any point has a real value in the feature channel

    def get_scene_blocks(self, block: int) -> slice:
        """Return the blocks of the scene that holds `block`."""
        scene = np.searchsorted(self.scene_offsets, block, "right") - 1
        return slice(int(self.scene_offsets[scene]), int(self.scene_offsets[scene + 1]))

    def read_tile(self, indices: np.ndarray, channels: np.ndarray) -> tuple[Tile, np.ndarray]:
        """Return the blocks `indices` of one scene, with the feature `channels`, and their points' labels."""
        keys, offsets, coordinates, features, terrain = self.blocks
        offsets, coordinates, features, labels = gather_blocks(offsets, indices, coordinates, features, self.labels)
        return Tile(keys[indices], offsets, coordinates, features.take(channels, 1), terrain[indices]), labels


def build_scene_store(
    scenes: Iterable[LabeledScene], settings: Settings, voxel_size: float, features: SceneFeatures
) -> SceneStore:
    """Write `scenes`, one at a time, to anonymous temporary files, which the system deletes when the process ends."""
    directory = get_cache_directory("scenes")
    label_indices = {"": 0}
    has_values = np.zeros(len(features.channel_names), bool)
    keys = []
    label_counts = []
    voxel_counts = []
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile(dir=directory, buffering=0)) for _ in range(4)]
        for scene in scenes:
            try:
                blocks = sort_into_blocks(get_scene_points(scene.cloud, settings.up, settings.classes), voxel_size)
                values = features.read(scene.cloud).take(blocks.rows, 0)
                labels = _index_labels(scene.labels, label_indices).take(blocks.rows)
            except PointfoldError as error:
                raise add_error_source(scene.name, error) from error
            terrain = _apply_context(blocks, values, features)
            try:
                for array, file in zip((blocks.coordinates, values, terrain, labels), files, strict=True):
                    array.tofile(file)
            except OSError as error:
                advice = "Set POINTFOLD_CACHE to a directory with about 30 free bytes for each point."
                raise PointfoldError(f"cannot store the scenes in {directory}: {error}. {advice}") from error
            has_values |= np.array([(channel != MISSING).any() for channel in values.T], bool)
            keys.append(blocks.keys)
            label_counts.append(_count_labels(labels, blocks.offsets, len(label_indices)))
            voxel_counts.append(np.array([len(counts) for counts in count_voxel_points(blocks)], int))

        counts = np.concatenate([np.pad(own, ((0, 0), (0, len(label_indices) - own.shape[1]))) for own in label_counts])
        offsets = np.r_[0, np.cumsum(counts.sum(1))]
        point_count = int(offsets[-1])
        all_blocks = Tile(
            np.concatenate(keys),
            offsets,
            _map_file(files[0], np.int32, (point_count, 3)),
            _map_file(files[1], np.int16, (point_count, len(has_values))),
            _map_file(files[2], np.int32, (len(counts), *_TERRAIN_SHAPE)),
        )
        return SceneStore(
            blocks=all_blocks,
            labels=_map_file(files[3], np.int16, (point_count,)),
            label_names=list(label_indices),
            label_counts=counts,
            voxel_counts=np.concatenate(voxel_counts),
            scene_offsets=np.cumsum([0, *map(len, keys)]),
            has_values=has_values,
        )


def _index_labels(labels: PartLabels, label_indices: dict[str, int]) -> np.ndarray:
    """Return each point's int16 entry in `label_indices`, to which new labels are added."""
    table = [label_indices.setdefault(name, len(label_indices)) for name in labels.names]
    if len(label_indices) > _MAX_LABELS:
        raise PointfoldError(f"the scenes have more than {_MAX_LABELS:,} different labels, which is the limit")
    return np.array([*table, 0], np.int16)[labels.codes]  # The code -1, for no label, selects the last entry.


def _apply_context(blocks: Blocks, values: np.ndarray, features: SceneFeatures) -> np.ndarray:
    """Rescale a scene's feature `values` in place. Returns the terrain of its blocks."""
    raster = ContextRaster(features.is_standardized)
    raster.add_points(blocks, values)
    terrain = np.empty((len(blocks.keys), *_TERRAIN_SHAPE), np.int32)
    shifts, gains = np.empty((2, len(blocks.keys), values.shape[1]))
    for indices in split_into_tiles(blocks.keys, np.zeros(len(blocks.keys)), 0):
        terrain[indices], shifts[indices], gains[indices] = raster.compute_context(blocks.keys[indices])
    rescale_features(values, blocks.offsets, shifts, gains)
    return terrain


def _count_labels(labels: np.ndarray, offsets: np.ndarray, label_count: int) -> np.ndarray:
    counts = [np.bincount(labels[start:stop], minlength=label_count) for start, stop in pairwise(offsets)]
    return np.array(counts, np.int32).reshape(-1, label_count)


def _map_file(file: IO[bytes], dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    if 0 in shape:
        return np.zeros(shape, dtype)
    return np.asarray(np.memmap(file, dtype, "r", shape=shape))
