"""A scene's points on disk, in chunks that are each sorted by block, so that any region can be read on its own."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pointfold.core.errors import PointfoldError
from pointfold.datasets.cache import get_cache_directory
from pointfold.inference.scenes.predictor import SortedPoints
from pointfold.inference.scenes.spill_kernel import scatter_segments
from pointfold.inference.scenes.tile_classifier import PointClasses
from pointfold.ops.blocks import Blocks
from pointfold.transforms.scenes.tiles import gather_blocks


def pack_keys(keys: np.ndarray) -> np.ndarray:
    """Return (B, 2) block `keys` as (B,) int64 values that sort in the same order."""
    return (keys[:, 0] << 32) + keys[:, 1]


class SpillFile:
    """Arrays in an anonymous temporary file, which the system deletes even if the process is killed. Thread-safe."""

    def __init__(self) -> None:
        self.size = 0  # bytes
        self._directory = get_cache_directory("scenes")
        self._lock = threading.Lock()
        with self._access():
            self._file = tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)

    def allocate(self, byte_count: int) -> int:
        """Extend the file by `byte_count` zeros, and return their offset."""
        with self._access():
            self.size += byte_count
            self._file.truncate(self.size)
            return self.size - byte_count

    def append(self, array: np.ndarray) -> int:
        """Write `array` at the end of the file, and return its offset."""
        offset = self.allocate(array.nbytes)
        self.write(offset, array)
        return offset

    def write(self, offset: int, array: np.ndarray) -> None:
        """Write `array` at the byte `offset`."""
        with self._access():
            self._file.seek(offset)
            self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def read(self, offset: int, dtype: DTypeLike, *shape: int) -> np.ndarray:
        """Return the array of `dtype` and `shape` at the byte `offset`."""
        array = np.empty(shape, dtype)
        with self._access():
            self._file.seek(offset)
            self._file.readinto(array.reshape(-1).view(np.uint8).data)
        return array

    @contextmanager
    def _access(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            raise PointfoldError(
                f"cannot store temporary data in {self._directory}: {error.strerror}. "
                "Set POINTFOLD_CACHE to a directory with about 70 free bytes for each point of a file."
            ) from error


class _Chunk(NamedTuple):
    """One call to `BlockSpill.append`. The entries from `keys` on are the byte offsets of its arrays."""

    file: SpillFile
    bounds: np.ndarray  # (2, 2): the minimum and maximum block key
    block_count: int
    point_count: int
    keys: int  # packed
    offsets: int
    rows: int
    coordinates: int
    features: int
    classes: int  # The class index plus 1, so that zeros mean unclassified.
    confidence: int


class _Run(NamedTuple):
    """Blocks that are consecutive in a chunk."""

    chunk: _Chunk
    start: int  # The first point's index in the chunk.
    blocks: np.ndarray  # The index of each block among the requested keys.
    counts: np.ndarray  # Each block's points in this chunk.


class Region(NamedTuple):
    """The points of some blocks, and where `BlockSpill.write_classes` stores their results."""

    points: SortedPoints  # A block may have no points. `rows` is empty.
    runs: list[tuple[_Run, np.ndarray]]  # With the index in `points` at which each of the run's blocks starts.


class BlockSpill:
    """Points with `feature_count` channels, and their predicted classes. Even the chunks' indices are on disk."""

    def __init__(self, feature_count: int) -> None:
        self.file = SpillFile()
        self._feature_count = feature_count
        self._chunks: list[_Chunk] = []
        self._lock = threading.Lock()

    def append(self, points: SortedPoints) -> int:
        """Store `points` as a new chunk, and return its index. Thread-safe."""
        keys, offsets, rows, coordinates = points.blocks
        bounds = np.stack([keys.min(0), keys.max(0)]) if len(keys) else np.zeros((2, 2), np.int64)
        arrays = pack_keys(keys), offsets, rows, coordinates, points.features
        point_count = len(coordinates)
        byte_offsets = [*map(self.file.append, arrays), *(self.file.allocate(size * point_count) for size in (2, 4))]
        with self._lock:
            self._chunks.append(_Chunk(self.file, bounds, len(keys), point_count, *byte_offsets))
            return len(self._chunks) - 1

    def write_classes(self, region: Region, result: PointClasses, is_core: np.ndarray) -> None:
        """Store the `result` for the points of `region` that are from this spill, in the blocks `is_core`."""
        for run, starts in region.runs:
            if run.chunk.file is not self.file:
                continue
            chunk_starts = run.start + np.cumsum(run.counts) - run.counts
            for group in _split_consecutive(np.flatnonzero(is_core[run.blocks])):
                offsets = np.stack([starts[group], starts[group] + run.counts[group]], 1).ravel()
                _, classes, confidence = gather_blocks(offsets, np.arange(0, len(offsets), 2), *result[:2])
                first = int(chunk_starts[group[0]])
                self.file.write(run.chunk.classes + 2 * first, classes + np.int16(1))
                self.file.write(run.chunk.confidence + 4 * first, confidence)

    def read_classes(self, chunk_index: int, row_count: int, with_confidence: bool) -> PointClasses:
        """Return the results of a chunk, in the order of the `row_count` rows that it was sorted from."""
        chunk = self._chunks[chunk_index]
        rows = self.file.read(chunk.rows, np.int32, chunk.point_count).astype(np.intp)
        result = PointClasses.allocate(row_count)
        result.classes[rows] = self.file.read(chunk.classes, np.int16, chunk.point_count) - np.int16(1)
        if with_confidence:
            result.confidence[rows] = self.file.read(chunk.confidence, np.float32, chunk.point_count)
        return result

    def _find_runs(self, keys: np.ndarray) -> Iterator[_Run]:
        packed_keys = pack_keys(keys)
        low = keys.min(0)
        high = keys.max(0)
        for chunk in self._chunks:
            if not chunk.block_count or np.any(chunk.bounds[0] > high) or np.any(chunk.bounds[1] < low):
                continue
            chunk_keys = self.file.read(chunk.keys, np.int64, chunk.block_count)
            offsets = self.file.read(chunk.offsets, np.int64, chunk.block_count + 1)
            positions = np.searchsorted(chunk_keys, packed_keys).clip(max=chunk.block_count - 1)
            for group in _split_consecutive(positions[chunk_keys[positions] == packed_keys]):
                blocks = np.searchsorted(packed_keys, chunk_keys[group])
                yield _Run(chunk, int(offsets[group[0]]), blocks, offsets[group + 1] - offsets[group])


def read_blocks(spills: list[BlockSpill], keys: np.ndarray) -> Region:
    """Return the points that `spills` have in the blocks with the sorted (B, 2) `keys`. B is at least 1."""
    runs = [run for spill in spills for run in spill._find_runs(keys)]
    counts = np.zeros(len(keys), np.int64)
    for run in runs:
        counts[run.blocks] += run.counts
    offsets = np.r_[0, np.cumsum(counts)]
    coordinates = np.empty((offsets[-1], 3), np.int32)
    features = np.empty((offsets[-1], spills[0]._feature_count), np.int16)
    cursors = offsets[:-1].copy()
    located_runs = []
    for run in runs:
        starts = cursors[run.blocks]
        cursors[run.blocks] += run.counts
        located_runs.append((run, starts))
        point_count = int(run.counts.sum())
        for target, offset in (coordinates, run.chunk.coordinates), (features, run.chunk.features):
            width = target.shape[1]
            source = run.chunk.file.read(
                offset + run.start * width * target.itemsize, target.dtype, point_count * width
            )
            scatter_segments(source, run.counts * width, starts * width, target.reshape(-1))
    blocks = Blocks(keys, offsets, np.zeros(0, np.int32), coordinates)
    return Region(SortedPoints(blocks, features), located_runs)


def _split_consecutive(indices: np.ndarray) -> list[np.ndarray]:
    """Split the ascending `indices` into runs of consecutive values."""
    return np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1) if len(indices) else []
