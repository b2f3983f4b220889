"""The ground that a file covers, and which files are each other's neighbors."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from pointfold.inference.scenes.spill import pack_keys
from pointfold.inference.scenes.spill_kernel import SKETCH_BITS, fill_block_footprints
from pointfold.io.las.wkt import is_same_crs
from pointfold.ops.blocks import Blocks, sort_into_blocks
from pointfold.ops.blocks.lattice import BLOCK_UNITS, VOXEL_UNITS

# Two files cover the same ground if this fraction of either one's points lies within the other.
_MAX_COVERAGE = 0.5
# Files that hold copies of each other's points are tiles with a buffer, unless both are covered to this fraction.
_MAX_BUFFER_COVERAGE = 0.9
# Files whose centroids are closer than this, in radii of the smaller, cover the same ground. It spares a
# directory of sweeps a comparison of every pair's blocks.
_MIN_CENTROID_DISTANCE = 0.1


@dataclass(frozen=True, eq=False)
class Footprint:
    """The B blocks in which a file has usable points, in about 60 bytes each."""

    keys: np.ndarray  # (B, 2) int64, sorted
    counts: np.ndarray  # (B,) int64 points
    bounds: np.ndarray  # (B, 2, 2) int32: the minimum and maximum x and y in the block, in lattice units
    hashes: np.ndarray  # (B,) uint64: the least hash of any point, which two sets share as often as they overlap
    sketches: np.ndarray  # (B,) uint64: a bit for each hash of a sample of the voxels, for `estimate_voxel_counts`
    crs: tuple[bytes, ...] = ()  # From `get_crs_definition`.

    @classmethod
    def create_empty(cls) -> "Footprint":
        """Return the footprint of no points."""
        return cls.from_blocks(sort_into_blocks(np.zeros((0, 3)), 1.0))

    @classmethod
    def from_blocks(cls, blocks: Blocks) -> "Footprint":
        """Return the footprint of `blocks`, none of which is empty."""
        bounds = np.empty((len(blocks.keys), 2, 2), np.int32)
        hashes, sketches = np.empty((2, len(blocks.keys)), np.uint64)
        fill_block_footprints(blocks.keys, blocks.offsets, blocks.coordinates, bounds, hashes, sketches)
        return cls(blocks.keys, np.diff(blocks.offsets), bounds, hashes, sketches)

    def merge(self, other: "Footprint") -> "Footprint":
        """Return the footprint of the points of this one and of `other`."""
        keys = np.concatenate([self.keys, other.keys])
        order = np.argsort(pack_keys(keys), kind="stable")
        _, starts = np.unique(pack_keys(keys)[order], return_index=True)
        bounds = np.concatenate([self.bounds, other.bounds])[order]
        return replace(
            self,
            keys=keys[order[starts]],
            counts=np.add.reduceat(np.concatenate([self.counts, other.counts])[order], starts),
            bounds=np.stack([np.minimum.reduceat(bounds[:, 0], starts), np.maximum.reduceat(bounds[:, 1], starts)], 1),
            hashes=np.minimum.reduceat(np.concatenate([self.hashes, other.hashes])[order], starts),
            sketches=np.bitwise_or.reduceat(np.concatenate([self.sketches, other.sketches])[order], starts),
        )

    def estimate_voxel_counts(self) -> np.ndarray:
        """Return each block's number of occupied voxels, by linear counting. Only sums over blocks are accurate."""
        empty_fractions = np.maximum(64 - np.bitwise_count(self.sketches), 0.25) / 64
        return np.asarray(-np.log(empty_fractions) * 64 * 2**SKETCH_BITS)

    def measure_distances(self, keys: np.ndarray, max_distance: int) -> np.ndarray:
        """Return the (K,) Chebyshev distance in blocks from each of `keys`, or infinity beyond `max_distance`."""
        distances, _ = KDTree(self.keys).query(keys, p=np.inf, distance_upper_bound=max_distance + 0.5)
        return np.asarray(distances)

    @cached_property
    def extent(self) -> np.ndarray:
        """(7,) in blocks: the minimum and maximum key, the points' centroid, and their root-mean-square radius."""
        if not len(self.keys):
            return np.full(7, np.nan)
        centers = self.keys + self.bounds.mean(1) / BLOCK_UNITS
        centroid = np.average(centers, 0, self.counts)
        radius = np.sqrt(np.average(((centers - centroid) ** 2).sum(1), weights=self.counts))
        return np.array([*self.keys.min(0), *self.keys.max(0), *centroid, radius])


def covers_same_ground(first: Footprint, second: Footprint) -> bool:
    """Return whether two files largely cover the same ground, as sweeps and repeat surveys do."""
    _, *shared = np.intersect1d(pack_keys(first.keys), pack_keys(second.keys), True, return_indices=True)
    first_bounds = first.bounds[shared[0]]
    second_bounds = second.bounds[shared[1]]
    low = np.maximum(first_bounds[:, 0], second_bounds[:, 0])
    high = np.minimum(first_bounds[:, 1], second_bounds[:, 1])
    shared_areas = _compute_areas(low, high)
    coverages = [
        float(footprint.counts[indices] @ (shared_areas / _compute_areas(bounds[:, 0], bounds[:, 1])))
        / footprint.counts.sum()
        for footprint, indices, bounds in zip((first, second), shared, (first_bounds, second_bounds), strict=True)
    ]
    if np.any(first.hashes[shared[0]] == second.hashes[shared[1]]):
        return bool(min(coverages) > _MAX_BUFFER_COVERAGE)
    return bool(max(coverages) > _MAX_COVERAGE)


def _compute_areas(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the areas of rectangles, widened by a voxel so that a single point or scan line has one."""
    return np.asarray((high - low + VOXEL_UNITS).clip(0).prod(1, np.float64))


class NeighborIndex:
    """Finds the files that give context to each of `paths`, within `radius` blocks, given their `footprints`."""

    def __init__(self, paths: Sequence[Path], footprints: Sequence[Footprint], radius: int) -> None:
        self._paths = [os.path.abspath(path) for path in paths]
        self._footprints = footprints
        self._radius = radius
        self._extents = np.array([footprint.extent for footprint in footprints]).reshape(-1, 7)

    def find_neighbors(self, index: int) -> list[int]:
        """Return the indices of the neighbors of file `index`. No two of them cover the same ground.

        Where two surveys both have an adjoining tile, the one whose path is more like that of the file is chosen.
        """
        footprint = self._footprints[index]
        distances = np.linalg.norm(self._extents[:, 4:6] - self._extents[index, 4:6], axis=1)
        is_apart = distances >= _MIN_CENTROID_DISTANCE * np.minimum(self._extents[:, 6], self._extents[index, 6])
        candidates = [
            other
            for other in np.flatnonzero(is_apart & self._compare_bounds(index, self._radius)).tolist()
            if other != index
            and not covers_same_ground(footprint, self._footprints[other])
            and is_same_crs(footprint.crs, self._footprints[other].crs)
            and np.isfinite(footprint.measure_distances(self._footprints[other].keys, self._radius)).any()
        ]
        is_chosen = np.zeros(len(self._paths), bool)
        neighbors = []
        for candidate in sorted(candidates, key=lambda other: self._rank_path(index, other)):
            overlapping = np.flatnonzero(is_chosen & self._compare_bounds(candidate, 0)).tolist()
            if not any(covers_same_ground(self._footprints[candidate], self._footprints[i]) for i in overlapping):
                is_chosen[candidate] = True
                neighbors.append(candidate)
        return neighbors

    def sort_spatially(self) -> list[int]:
        """Return the file indices along a Z-order curve, on which consecutive files have most neighbors in common."""
        centroids = np.nan_to_num(self._extents[:, 4:6] - np.fmin.reduce(self._extents[:, 4:6])).astype(np.int64)
        # Reading binary digits in base 4 puts a zero bit between them.
        codes = [2 * int(f"{x:b}", 4) + int(f"{y:b}", 4) for x, y in centroids]
        return sorted(range(len(codes)), key=codes.__getitem__)

    def _compare_bounds(self, index: int, margin: int) -> np.ndarray:
        """Return which files have bounding rectangles within `margin` blocks of that of file `index`."""
        low = self._extents[:, :2]
        high = self._extents[:, 2:4]
        return np.asarray(((low <= high[index] + margin) & (high >= low[index] - margin)).all(1))

    def _rank_path(self, index: int, other: int) -> tuple[bool, float, str]:
        path = self._paths[index]
        other_path = self._paths[other]
        is_elsewhere = os.path.dirname(path) != os.path.dirname(other_path)
        return is_elsewhere, -SequenceMatcher(None, path, other_path, False).ratio(), other_path
