"""Classifying files in bounded memory, each with its neighbors as context."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError
from pointfold.datasets.cache import compute_digest, get_package_digest
from pointfold.inference.scenes.footprints import Footprint, NeighborIndex
from pointfold.inference.scenes.neighbor_context import SceneContext
from pointfold.inference.scenes.predictor import ScenePredictor
from pointfold.inference.scenes.receipts import compute_content_digest, get_entry_path
from pointfold.inference.scenes.spilled_scene import SpilledScene
from pointfold.inference.scenes.tiling import classify_scene_blocks
from pointfold.io.atomic import atomic_write_unnamed
from pointfold.runtime.distributed import all_gather_objects, get_rank, get_world_size
from pointfold.runtime.threads import get_shard_slice
from pointfold.transforms.scenes.context import CONTEXT_BLOCKS

MAX_SPILLED_FILES = 64  # Beyond either limit, the least recently used file is read again when it is next needed.
_MAX_SPILLED_BYTES = 8 * 2**30
_FOOTPRINT_ARRAYS = "keys", "counts", "bounds", "hashes", "sketches"
_READING_FRACTION = 0.3  # Of the time that reading and classifying a file takes.

ReportProgress = Callable[[float], None]  # Takes the fraction done.
OpenProgressBar = Callable[[str], AbstractContextManager[ReportProgress]]  # Takes a title.


def ignore_progress(fraction: float) -> None:
    """Report no progress."""


class ClassifiedScene(NamedTuple):
    """A file with a class for each of its points."""

    scene: SpilledScene
    novelty: float


class SceneStream:
    """Classifies each of `sources`, which are files or clouds. `up` and `columns` say how to read them."""

    def __init__(
        self, predictor: ScenePredictor, sources: Sequence[Path | Cloud], up: str | None = None, columns: Any = None
    ) -> None:
        self.sources = sources
        self._errors: dict[int, PointfoldError] = {}
        self._predictor = predictor
        self._up = up
        self._columns = columns
        self._spilled: dict[int, SpilledScene] = {}  # From the least recently used to the most.
        self._content_digests: dict[int, str] = {}
        self._index: NeighborIndex | None = None

    def index_sources(self, report_progress: ReportProgress, uses_cache: bool = False) -> list[int]:
        """Find where each file lies, and return the indices that this process is to classify, in a good order.

        Clouds in memory and `.bin` sweeps have no neighbors. With `uses_cache`, footprints are kept in the
        cache, so that a later run reads only the files that it classifies and their neighbors.
        """
        paths = [source if isinstance(source, Path) else Path("cloud.bin") for source in self.sources]
        tiles = [index for index, path in enumerate(paths) if path.suffix.lower() != ".bin"]
        order = list(range(len(paths)))
        if len(tiles) > 1:
            own_tiles = _select_shard(tiles)
            own_results: dict[int, Footprint | PointfoldError] = {}
            for position, index in enumerate(own_tiles):
                report = scale_progress(report_progress, position, len(own_tiles))
                try:
                    own_results[index] = self._find_footprint(index, uses_cache, report)
                except PointfoldError as error:
                    own_results[index] = error.with_traceback(None)
                report(1)
            footprints = [Footprint.create_empty()] * len(paths)
            for results, content_digests in all_gather_objects((own_results, self._content_digests)):
                self._content_digests |= content_digests
                for index, result in results.items():
                    if isinstance(result, Footprint):
                        footprints[index] = result
                    else:
                        self._errors[index] = result
            self._index = NeighborIndex(paths, footprints, self._predictor.halo_blocks + CONTEXT_BLOCKS)
            if len(tiles) > MAX_SPILLED_FILES:
                order = self._index.sort_spatially()
        return _select_shard(order)

    def find_neighbors(self, index: int) -> list[int]:
        """Return the indices of the sources that give context to source `index`, or raise its error from indexing."""
        if index in self._errors:
            raise self._errors[index]
        return self._index.find_neighbors(index) if self._index else []

    def get_content_digest(self, index: int) -> str:
        """Return the digest of the file `index`, as it was when this was first called."""
        if index not in self._content_digests:
            self._content_digests[index] = compute_content_digest(Path(str(self.sources[index])))
        return self._content_digests[index]

    def classify_source(
        self,
        index: int,
        neighbors: Sequence[int] = (),
        report_progress: ReportProgress = ignore_progress,
        select_blocks: Callable[[Footprint], np.ndarray] | None = None,
    ) -> ClassifiedScene:
        """Classify source `index`, with the sources `neighbors` as context.

        `select_blocks` returns (B,) bool for the source's footprint: the blocks to classify. The default is all.
        """
        reading_fraction = 0 if index in self._spilled else _READING_FRACTION
        scene = self._load_scene(index, lambda fraction: report_progress(reading_fraction * fraction))
        context = SceneContext(scene, self._predictor)
        for neighbor in neighbors:
            context.add_neighbor(self._load_scene(neighbor, ignore_progress))
        is_selected = select_blocks(scene.footprint) if select_blocks else slice(None)
        novelty = classify_scene_blocks(
            self._predictor,
            context,
            scene.footprint.keys[is_selected],
            lambda fraction: report_progress(reading_fraction + (1 - reading_fraction) * fraction),
        )
        if not neighbors:
            self._spilled.pop(index, None)
        return ClassifiedScene(scene, novelty)

    def _load_scene(self, index: int, report_progress: ReportProgress) -> SpilledScene:
        scene = self._spilled.pop(index, None)
        while self._spilled and (
            len(self._spilled) >= MAX_SPILLED_FILES
            or sum(other.blocks.file.size for other in self._spilled.values()) > _MAX_SPILLED_BYTES
        ):
            del self._spilled[next(iter(self._spilled))]
        for other in self._spilled.values():
            other.cloud = None
        if scene is None:
            scene = SpilledScene(self.sources[index], self._predictor, self._up, self._columns, report_progress)
        self._spilled[index] = scene
        return scene

    def _find_footprint(self, index: int, uses_cache: bool, report_progress: ReportProgress) -> Footprint:
        if not uses_cache:
            return self._load_scene(index, report_progress).footprint
        settings = self._predictor.metadata.settings
        options = settings.voxel_size, settings.classes, self._up or settings.up, self._columns
        path = get_entry_path(
            "footprints", self.get_content_digest(index), compute_digest(get_package_digest(), options)
        )
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as arrays:
            os.utime(path)
            crs = tuple(array.tobytes() for name, array in arrays.items() if name.startswith("arr_"))
            return Footprint(**{name: arrays[name] for name in _FOOTPRINT_ARRAYS}, crs=crs)
        footprint = self._load_scene(index, report_progress).footprint
        with suppress(PointfoldError), atomic_write_unnamed(path) as temporary_path, temporary_path.open("wb") as file:
            named_arrays = {name: getattr(footprint, name) for name in _FOOTPRINT_ARRAYS}
            np.savez(file, *(np.frombuffer(payload, np.uint8) for payload in footprint.crs), **named_arrays)
        return footprint


def scale_progress(report_progress: ReportProgress, position: int, count: int) -> ReportProgress:
    """Return a function that reports the fraction done of item `position` of `count` as a fraction of them all."""
    return lambda fraction: report_progress((position + fraction) / count)


def _select_shard(indices: list[int]) -> list[int]:
    """Return this process's shard. It is contiguous, so that adjacent files are mostly read by one process."""
    return indices[get_shard_slice(get_rank(), get_world_size(), len(indices))]
