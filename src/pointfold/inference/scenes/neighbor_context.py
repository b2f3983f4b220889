"""The context that neighboring files give a scene, without the points that their buffers repeat."""

import numpy as np
from scipy.spatial import KDTree

from pointfold.inference.scenes.footprints import Footprint
from pointfold.inference.scenes.predictor import ScenePredictor, SortedPoints
from pointfold.inference.scenes.spill import BlockSpill, read_blocks
from pointfold.inference.scenes.spilled_scene import CHUNK_SIZE, SpilledScene
from pointfold.ops.blocks import Blocks
from pointfold.ops.blocks.lattice import BLOCK_BITS, VOXEL_UNITS
from pointfold.transforms.scenes.context import CONTEXT_BLOCKS, SCALE_RADIUS
from pointfold.transforms.scenes.tiles import split_into_tiles

_COPY_TOLERANCE = VOXEL_UNITS // 16  # How far a file's own scale and offset may have moved a copy of a point.


class SceneContext:
    """What the classification of `scene` needs: its own points, and those of its neighbors nearby.

    Attributes:
        spills: The points of `scene`, then those that its neighbors add.
        footprint: The blocks of both.
        raster: The context raster of both, and of the neighbors' more distant blocks.
    """

    def __init__(self, scene: SpilledScene, predictor: ScenePredictor) -> None:
        self.spills = [scene.blocks, BlockSpill(len(predictor.features.channel_names))]
        self.footprint = scene.footprint
        self.raster = predictor.create_raster()
        self.raster.merge(scene.raster)
        self._core = scene.footprint
        self._halo_blocks = predictor.halo_blocks

    def add_neighbor(self, neighbor: SpilledScene) -> None:
        """Add the points of `neighbor` that are near the scene and are not copies of points that were added."""
        keys = neighbor.footprint.keys
        distances = self._core.measure_distances(keys, self._halo_blocks + CONTEXT_BLOCKS)
        # Further out, only the raster's minima matter, and copies do not change those.
        is_near = distances <= self._halo_blocks + SCALE_RADIUS
        self.raster.merge(neighbor.raster, np.flatnonzero(np.isfinite(distances) & ~is_near))
        near = np.flatnonzero(is_near)
        for group in split_into_tiles(keys[near], neighbor.footprint.counts[near], CHUNK_SIZE):
            points = self._remove_copies(read_blocks([neighbor.blocks], keys[near[group]]).points)
            self.spills[1].append(points)
            self.raster.add_points(*points)
            self.footprint = self.footprint.merge(Footprint.from_blocks(points.blocks))

    def _remove_copies(self, points: SortedPoints) -> SortedPoints:
        keys, offsets, rows, coordinates = points.blocks
        earlier = read_blocks(self.spills, keys).points.blocks
        is_kept = np.ones(len(coordinates), bool)
        for block in np.flatnonzero(np.diff(earlier.offsets)):
            own_rows = slice(*offsets[block : block + 2])
            originals = earlier.coordinates[slice(*earlier.offsets[block : block + 2])]
            is_kept[own_rows] = ~find_copies(coordinates[own_rows], originals)
        if is_kept.all():
            return points
        counts = np.add.reduceat(is_kept, offsets[:-1], dtype=np.int64)
        blocks = Blocks(keys[counts > 0], np.r_[0, np.cumsum(counts[counts > 0])], rows, coordinates[is_kept])
        return SortedPoints(blocks, points.features[is_kept])


def find_copies(coordinates: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Return (N,) bool: which of one block's (N, 3) lattice `coordinates` are copies of the (M, 3) `originals`.

    A copy is equal to its original. Where few are equal but nearly all are close, two files have rounded the same
    points differently, and the close ones are copies.
    """
    is_within = np.ones(len(coordinates), bool)
    for values, original_values in zip(coordinates.T[:2], originals.T[:2], strict=True):
        is_within &= values >= original_values.min() - _COPY_TOLERANCE
        is_within &= values <= original_values.max() + _COPY_TOLERANCE
    candidates = coordinates[is_within]
    is_copy = np.zeros(len(coordinates), bool)
    if not len(candidates):
        return is_copy
    weights = np.array([1, 1 << BLOCK_BITS, 1 << 2 * BLOCK_BITS])
    is_match = np.isin(candidates @ weights, originals @ weights)
    # Along a cut without a buffer, the candidates form a narrow strip, in which points may be close by chance.
    if is_match.mean() < 0.5 and np.ptp(candidates[:, :2], axis=0).min() > 4 * _COPY_TOLERANCE:
        tree = KDTree(originals, balanced_tree=False)
        is_close = np.isfinite(tree.query(candidates, p=np.inf, distance_upper_bound=_COPY_TOLERANCE)[0])
        if is_close.mean() > 0.9:
            is_match = is_close
    is_copy[is_within] = is_match
    return is_copy
