"""Classifying the points of a scene in memory.

The result is a function of the set of points. It depends on no row order, and on no tile or file boundary: a point's
class depends only on the points within `halo_blocks` of its block, and on the context raster within CONTEXT_BLOCKS
of those.
"""

from typing import Any, NamedTuple

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.inference.scenes.results import ScenePrediction
from pointfold.inference.scenes.tile_classifier import PointClasses, TileClassifier, compute_novelty
from pointfold.models.model_file import StoredModel
from pointfold.models.scene_metadata import get_class_names, get_scene_features
from pointfold.ops.blocks import Blocks, sort_into_blocks
from pointfold.transforms.scenes.context import ContextRaster
from pointfold.transforms.scenes.coordinates import get_scene_points
from pointfold.transforms.scenes.tiles import build_tile, find_halo, split_into_tiles

MAX_TILE_POINTS = 6_000_000  # In a tile's core, where a voxel counts as `_VOXEL_COST` more. It bounds the memory.
_VOXEL_COST = 6
_USUAL_BLOCK_VOXELS = 2000  # In a sparser block, nearly every point has its own voxel.


class SortedPoints(NamedTuple):
    """A cloud's usable points, sorted into blocks."""

    blocks: Blocks
    features: np.ndarray  # (M, F) int16, in the sorted order, before the context rescales them


class ScenePredictor:
    """A trained scene model, prepared for prediction on `device`. Several threads may use it at once."""

    def __init__(self, model: StoredModel, device: Any) -> None:
        self.tile_classifier = TileClassifier(model, device)
        assert model.metadata.settings.voxel_size
        self.metadata = model.metadata
        self.voxel_size: float = model.metadata.settings.voxel_size
        self.halo_blocks: int = self.tile_classifier.config.halo_blocks
        self.features = get_scene_features(model.metadata)
        self.names = get_class_names(model.metadata)
        self.codes = np.array([*self.names, -1], np.int32)  # Indexed by class, where the class -1 has the code -1.

    def sort_points(self, cloud: Cloud, up: str | None = None) -> SortedPoints:
        """Quantize and sort `cloud`, which may be any subset of a scene. `up` overrides the model's up axis."""
        settings = self.metadata.settings
        blocks = sort_into_blocks(get_scene_points(cloud, up or settings.up, settings.classes), self.voxel_size)
        return SortedPoints(blocks, self.features.read(cloud).take(blocks.rows, 0))

    def create_raster(self) -> ContextRaster:
        """Return an empty context raster for this model's features."""
        return ContextRaster(self.features.is_standardized)

    def classify_blocks(
        self, points: SortedPoints, raster: ContextRaster, core: np.ndarray | None = None
    ) -> PointClasses:
        """Classify the blocks with the ascending indices `core`, or all. The results are in the sorted order.

        `points` must hold every point of the scene within `halo_blocks` of those blocks, and `raster` every point
        within CONTEXT_BLOCKS more.
        """
        keys, offsets = points.blocks.keys, points.blocks.offsets
        core = np.arange(len(keys)) if core is None else core
        result = PointClasses.allocate(int(offsets[-1]))
        log_novelty_sum = 0.0
        voxel_count = 0
        point_counts = np.diff(offsets)[core]
        costs = point_counts + _VOXEL_COST * np.minimum(point_counts, _USUAL_BLOCK_VOXELS)
        for group in split_into_tiles(keys[core], costs, MAX_TILE_POINTS):
            indices = find_halo(keys, keys[core[group]], self.halo_blocks)
            is_core = np.isin(indices, core[group])
            tile = build_tile(points.blocks, points.features, indices, raster)
            tile_result = self.tile_classifier.classify_tile(tile, is_core)
            for position in np.flatnonzero(is_core):
                source = slice(*tile.offsets[position : position + 2])
                target = slice(*offsets[indices[position] : indices[position] + 2])
                result.classes[target] = tile_result.classes[source]
                result.confidence[target] = tile_result.confidence[source]
            log_novelty_sum += tile_result.log_novelty_sum
            voxel_count += tile_result.voxel_count
        return result._replace(log_novelty_sum=log_novelty_sum, voxel_count=voxel_count)

    def classify_cloud(self, cloud: Cloud, up: str | None = None) -> PointClasses:
        """Classify every usable point of `cloud`, with no other context. The results are in its row order."""
        points = self.sort_points(cloud, up)
        raster = self.create_raster()
        raster.add_points(*points)
        result = self.classify_blocks(points, raster)
        output = PointClasses.allocate(len(cloud))
        rows = points.blocks.rows.astype(np.intp)
        output.classes[rows] = result.classes
        output.confidence[rows] = result.confidence
        return result._replace(classes=output.classes, confidence=output.confidence)

    def predict(self, cloud: Cloud, up: str | None = None) -> ScenePrediction:
        """As `classify_cloud`, with class codes in place of indices."""
        result = self.classify_cloud(cloud, up)
        novelty = compute_novelty(result.log_novelty_sum, result.voxel_count)
        return ScenePrediction(cloud, self.codes[result.classes], result.confidence, dict(self.names), novelty)
