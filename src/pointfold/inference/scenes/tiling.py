"""Classifying a spilled scene in tiles that fit a memory budget."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointfold.inference.scenes.footprints import Footprint
from pointfold.inference.scenes.neighbor_context import SceneContext
from pointfold.inference.scenes.predictor import ScenePredictor
from pointfold.inference.scenes.spill import pack_keys, read_blocks
from pointfold.inference.scenes.tile_classifier import compute_novelty
from pointfold.runtime.threads import get_worker_count, run_workers
from pointfold.transforms.scenes.tiles import find_halo, split_into_tiles

MAX_TILE_BYTES = 420_000_000  # With the halo. Smaller tiles spend more of their time on it.
_BYTES_PER_POINT = 70
_BYTES_PER_VOXEL = 1150
_MAX_WORKER_COUNT = 2  # Tiles in memory at once. One's serial steps overlap the other's parallel ones.


class TilePlan(NamedTuple):
    """The blocks of one tile."""

    indices: np.ndarray  # Into the footprint, in ascending order: the core and its halo.
    is_core: np.ndarray
    byte_count: float  # The estimated memory of its classification.


def plan_tiles(footprint: Footprint, core_keys: np.ndarray, halo_blocks: int) -> list[TilePlan]:
    """Divide the blocks `core_keys` of `footprint` into tiles of one block, or of at most MAX_TILE_BYTES."""
    keys = footprint.keys
    byte_counts = _BYTES_PER_POINT * footprint.counts + _BYTES_PER_VOXEL * footprint.estimate_voxel_counts()

    def split_blocks(blocks: np.ndarray, max_bytes: float) -> list[np.ndarray]:
        return [blocks[group] for group in split_into_tiles(keys[blocks], byte_counts[blocks], int(max_bytes))]

    pending = split_blocks(np.searchsorted(pack_keys(keys), pack_keys(core_keys)), MAX_TILE_BYTES)
    tiles = []
    while pending:
        core = pending.pop()
        indices = find_halo(keys, keys[core], halo_blocks)
        byte_count = byte_counts[indices].sum()
        if byte_count > MAX_TILE_BYTES and len(core) > 1:
            pending += split_blocks(core, byte_counts[core].sum() - 1)
        else:
            tiles.append(TilePlan(indices, np.isin(indices, core), byte_count))
    return tiles


def classify_scene_blocks(
    predictor: ScenePredictor, context: SceneContext, core_keys: np.ndarray, report_progress: Callable[[float], None]
) -> float:
    """Store the classes of the scene's own points in the blocks `core_keys`, and return their novelty."""
    # The largest tiles go first, so that the workers finish together.
    pending = sorted(plan_tiles(context.footprint, core_keys, predictor.halo_blocks), key=lambda tile: tile.byte_count)
    tile_count = len(pending)
    novelty_sums: list[tuple[float, int]] = []
    lock = threading.Lock()

    def classify_tile(tile: TilePlan) -> None:
        region = read_blocks(context.spills, context.footprint.keys[tile.indices])
        result = predictor.classify_blocks(region.points, context.raster, np.flatnonzero(tile.is_core))
        context.spills[0].write_classes(region, result, tile.is_core)
        with lock:
            novelty_sums.append((result.log_novelty_sum, result.voxel_count))
            report_progress(len(novelty_sums) / tile_count)

    def pop_tile() -> TilePlan | None:
        with lock:
            return pending.pop() if pending else None

    def classify_tiles(worker_index: int) -> None:
        while tile := pop_tile():
            classify_tile(tile)

    is_oversized = any(tile.byte_count > MAX_TILE_BYTES for tile in pending)
    try:
        run_workers(classify_tiles, 1 if is_oversized else get_worker_count(tile_count, 1, _MAX_WORKER_COUNT))
    finally:
        with lock:
            pending.clear()  # After an error or an interrupt, the workers stop at the end of their tiles.
    return compute_novelty(math.fsum(total for total, _ in novelty_sums), sum(count for _, count in novelty_sums))
