"""Running a scene network on one tile."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pointfold.core.errors import PointfoldError
from pointfold.inference.scenes.kernel import list_voxel_points, write_best_classes
from pointfold.models.engines import allows_cpu
from pointfold.models.model_file import StoredModel
from pointfold.models.scene_metadata import get_scene_features, validate_scene_config
from pointfold.networks.packed_layers import Weights
from pointfold.networks.packed_scene_net import CHUNK_SIZE, PackedSceneNet
from pointfold.networks.scene_novelty import SceneNovelty, compute_block_means
from pointfold.ops.voxel_statistics import compute_point_inputs
from pointfold.runtime.row_chunks import run_row_chunks
from pointfold.transforms.scenes.pyramid import FIXED_WIDTH, VoxelLevel
from pointfold.transforms.scenes.tiles import Tile, encode_tile


class PointClasses(NamedTuple):
    """The results for N points. A point that was not classified has the class -1 and the confidence 0."""

    classes: np.ndarray  # (N,) int16: an index into the model's classes
    confidence: np.ndarray  # (N,) float32
    log_novelty_sum: float = 0.0  # Over `voxel_count` voxels. Both add up over tiles: see `compute_novelty`.
    voxel_count: int = 0

    @classmethod
    def allocate(cls, point_count: int) -> "PointClasses":
        """Return the results for `point_count` points that are not classified."""
        return cls(np.full(point_count, -1, np.int16), np.zeros(point_count, np.float32))


def compute_novelty(log_novelty_sum: float, voxel_count: int) -> float:
    """Return how unlike the training data some tiles are, from their sums. Above 1 is `unknown`."""
    return float(np.exp(log_novelty_sum / voxel_count)) if voxel_count else 0.0


class TileClassifier:
    """The scene model `stored`, prepared for `device`, which defaults to the CPU. Several threads may use it at once.

    Attributes:
        config: The size of its network.
    """

    def __init__(self, stored: StoredModel, device: Any) -> None:
        metadata = stored.metadata
        weights = Weights(stored.arrays, "network.")
        try:
            self.config = validate_scene_config(metadata)
            channel_count = len(get_scene_features(metadata).channel_names)
            packed = PackedSceneNet(weights, len(metadata.classes), channel_count, self.config)
            self._novelty = SceneNovelty(
                mean=weights.get_array("novelty.mean", FIXED_WIDTH),
                whitening=weights.get_array("novelty.whitening", FIXED_WIDTH, FIXED_WIDTH),
            )
        except (KeyError, TypeError, ValueError, PointfoldError) as error:
            raise stored.create_mismatch_error(error) from error
        self._run_network: Callable[..., None] = partial(_run_packed, packed)
        if not allows_cpu(device):
            from pointfold.inference.scenes.torch_runner import create_runner

            self._run_network = create_runner(stored, device)

    def classify_tile(self, tile: Tile, is_core: np.ndarray) -> PointClasses:
        """Classify the points of the blocks where the (B,) `is_core` is true. The other blocks are the halo.

        This overwrites `tile.coordinates`.
        """
        levels, voxel_blocks = encode_tile(tile, len(self.config.widths))
        is_core_voxel = is_core[voxel_blocks]
        result = PointClasses.allocate(len(tile.coordinates))
        self._run_network(tile, levels, is_core_voxel, result)
        means, voxel_counts = compute_block_means(levels)
        log_novelty_sum = self._novelty.compute_log_distances(means[is_core]) @ voxel_counts[is_core]
        return result._replace(log_novelty_sum=float(log_novelty_sum), voxel_count=int(voxel_counts[is_core].sum()))


def _run_packed(
    network: PackedSceneNet, tile: Tile, levels: list[VoxelLevel], is_core: np.ndarray, result: PointClasses
) -> None:
    compute_outputs, frames = network.compute_voxel_outputs(levels)
    grid = levels[0].grid

    def classify_chunk(start: int, stop: int) -> None:
        rows, voxels = list_voxel_points(grid.order, grid.offsets[start : stop + 1], is_core[start:stop])
        if len(rows):
            inputs = compute_point_inputs(tile.coordinates, tile.features, rows, voxels, frames[start:stop])
            logits = network.compute_point_logits(compute_outputs(start, stop).take(voxels, 0), inputs)
            write_best_classes(logits, rows, result.classes, result.confidence)

    run_row_chunks(classify_chunk, len(is_core), CHUNK_SIZE)
