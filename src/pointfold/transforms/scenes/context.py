"""Wide context from a coarse raster: terrain surfaces, and the local scale of each point feature.

The raster holds minima and integer sums, so it is the same however the points are split or ordered.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from pointfold.ops.blocks import Blocks, summarize_blocks
from pointfold.ops.blocks.lattice import BLOCK_CELLS, FEATURE_UNITS, NO_HEIGHT, VOXEL_UNITS

WINDOW_RADII = 2, 7, 24  # In raster cells of 4 voxels: the windows are 20, 60 and 196 voxels wide.
SURFACE_COUNT = 2 * len(WINDOW_RADII)  # An erosion and an opening for each window.
CONTEXT_BLOCKS = -(-(2 * max(WINDOW_RADII) + 1) // BLOCK_CELLS)  # How far the context reaches, in blocks.
SCALE_RADIUS = 2  # A feature's scale is measured over 5 × 5 blocks.
_PIT_DEPTH = 2 * VOXEL_UNITS  # A cell this far below all but one of its neighbors holds low noise.
_MIN_VARIANCE = 0.25  # In squared fixed-point units. A feature that varies less is a constant placeholder.


class BlockContext(NamedTuple):
    """The context of B blocks."""

    terrain: np.ndarray  # (B, 8, 8, SURFACE_COUNT) int32: the z of each surface in each raster cell, in lattice units
    shifts: np.ndarray  # (B, F) float64, for `rescale_features`
    gains: np.ndarray  # (B, F) float64


class ContextRaster:
    """The lowest point of each raster cell and the feature moments of each block, in about 400 bytes per block."""

    def __init__(self, is_standardized: np.ndarray) -> None:
        """`is_standardized` is (F,) bool: the feature channels that are rescaled by their local mean and deviation."""
        self.is_standardized = is_standardized
        self.keys = np.zeros((0, 2), np.int64)
        self._lowest = np.zeros((0, BLOCK_CELLS, BLOCK_CELLS), np.int32)
        self._moments = np.zeros((0, len(is_standardized), 3), np.int64)

    def add_points(self, blocks: Blocks, features: np.ndarray) -> None:
        """Add the points of `blocks`, whose (M, F) int16 `features` are in the sorted order."""
        self._add_summaries(blocks.keys, *summarize_blocks(blocks, features))

    def merge(self, other: "ContextRaster", indices: np.ndarray | slice = slice(None)) -> None:
        """Add the points that were added to `other`, in its blocks `indices` or in all."""
        self._add_summaries(other.keys[indices], other._lowest[indices], other._moments[indices])

    def _add_summaries(self, keys: np.ndarray, lowest: np.ndarray, moments: np.ndarray) -> None:
        if not len(keys):
            return
        keys = np.concatenate([self.keys, keys])
        order = np.lexsort(keys.T[::-1])
        starts = np.flatnonzero(np.r_[True, np.diff(keys[order], axis=0).any(1)])
        self.keys = keys[order[starts]]
        self._lowest = np.minimum.reduceat(np.concatenate([self._lowest, lowest])[order], starts)
        self._moments = np.add.reduceat(np.concatenate([self._moments, moments])[order], starts)

    def compute_context(self, keys: np.ndarray) -> BlockContext:
        """Compute the context of the blocks with the (B, 2) `keys`, whose points must have been added.

        Time and memory grow with the area of their bounding rectangle.
        """
        low = keys.min(0) - CONTEXT_BLOCKS
        high = keys.max(0) + CONTEXT_BLOCKS
        first, stop = np.searchsorted(self.keys[:, 0], [low[0], high[0] + 1])
        nearby = first + np.flatnonzero((self.keys[first:stop, 1] >= low[1]) & (self.keys[first:stop, 1] <= high[1]))
        origin = self.keys[nearby].min(0)
        x, y = (self.keys[nearby] - origin).T
        target_x, target_y = (keys - origin).T
        width, depth = x.max() + 1, y.max() + 1

        lowest = np.full((width, BLOCK_CELLS, depth, BLOCK_CELLS), NO_HEIGHT, np.int32)
        lowest[x, :, y] = self._lowest[nearby]
        surfaces = _compute_surfaces(lowest.reshape(width * BLOCK_CELLS, -1))
        terrain = np.stack([surface.reshape(lowest.shape)[target_x, :, target_y] for surface in surfaces], -1)

        size = 2 * SCALE_RADIUS + 1
        moments = np.zeros((width + size - 1, depth + size - 1, *self._moments.shape[1:]), np.int64)
        moments[x + SCALE_RADIUS, y + SCALE_RADIUS] = self._moments[nearby]
        sums = sliding_window_view(moments, (size, size), (0, 1))[target_x, target_y].sum((-1, -2))
        counts = np.maximum(sums[..., 0], 1)
        means = sums[..., 1] / counts
        variances = sums[..., 2] / counts - means**2
        gains = np.where(self.is_standardized, FEATURE_UNITS / np.sqrt(np.maximum(variances, _MIN_VARIANCE)), 1.0)
        return BlockContext(terrain, means * self.is_standardized, gains * (variances > _MIN_VARIANCE))


def _compute_surfaces(lowest: np.ndarray) -> list[np.ndarray]:
    """Return the erosion and the opening, for each window, of a 2D raster of lowest points.

    An opening removes what is narrower than its window and follows a slope, so it tells a roof from a hill.
    """
    is_empty = lowest == NO_HEIGHT
    third_lowest = ndimage.rank_filter(lowest, 2, 3, mode="constant", cval=NO_HEIGHT)
    is_pit = (lowest < third_lowest - _PIT_DEPTH) & (third_lowest != NO_HEIGHT)
    lowest = np.where(is_pit, third_lowest, lowest)
    surfaces = []
    for radius in WINDOW_RADII:
        eroded = ndimage.minimum_filter(lowest, 2 * radius + 1, mode="nearest")
        opened = ndimage.maximum_filter(np.where(is_empty, -NO_HEIGHT, eroded), 2 * radius + 1, mode="nearest")
        surfaces += [eroded, opened]
    return surfaces
