"""One file of a scene, read once and spilled to disk."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.datasets.scenes.sources import read_scene
from pointfold.inference.scenes.footprints import Footprint
from pointfold.inference.scenes.predictor import ScenePredictor
from pointfold.inference.scenes.spill import BlockSpill
from pointfold.inference.scenes.tile_classifier import PointClasses
from pointfold.io import is_las, las
from pointfold.io.las.header import LasHeader
from pointfold.io.las.wkt import get_crs_definition
from pointfold.runtime.threads import get_worker_count, run_workers

CHUNK_SIZE = 1_000_000  # Rows of a LAS file in memory at once. A multiple of the usual LAZ chunk.
_MAX_WORKER_COUNT = 4  # Chunks that are sorted at once.


class _RowChunk(NamedTuple):
    row_count: int
    spill_index: int  # Among the chunks of the `BlockSpill`.
    records_offset: int  # Of a LAS chunk's point records in the spill file.


class SpilledScene:
    """The usable points of the file `path`, or of a cloud, ready to be read by block.

    Attributes:
        header: The header of a LAS file, whose rows are then available in chunks. Otherwise None.
        cloud: The whole cloud, for a format that is not read in chunks. It may be set to None to free memory.
        blocks: The points, and the predicted classes.
        raster: The context raster of these points alone.
        footprint: The blocks that have points.
    """

    def __init__(
        self,
        source: Path | Cloud,
        predictor: ScenePredictor,
        up: str | None,
        columns: Any,
        report_progress: Callable[[float], None],
    ) -> None:
        self.source = source
        self.header = las.read_header(source) if isinstance(source, Path) and is_las(source) else None
        self.cloud: Cloud | None = None
        self.blocks = BlockSpill(len(predictor.features.channel_names))
        self.raster = predictor.create_raster()
        self.footprint = Footprint.create_empty()
        self._columns = columns
        self._chunks: list[_RowChunk] = []
        lock = threading.Lock()

        def add_chunk(chunk: Cloud, records: np.ndarray | None = None) -> _RowChunk:
            points = predictor.sort_points(chunk, up)
            raster = predictor.create_raster()
            raster.add_points(*points)
            footprint = Footprint.from_blocks(points.blocks)
            with lock:
                self.raster.merge(raster)
                self.footprint = self.footprint.merge(footprint)
            # Storing the records spares a second decompression.
            records_offset = 0 if records is None else self.blocks.file.append(records)
            return _RowChunk(len(chunk), self.blocks.append(points), records_offset)

        def add_records(batch: Sequence[tuple[LasHeader, np.ndarray]], index: int) -> _RowChunk:
            header, records = batch[index]
            return add_chunk(las.build_cloud(header, records, Path(str(source))), records)

        if not (self.header and isinstance(source, Path)):
            self._chunks.append(add_chunk(self.read_cloud()))
            return
        # The decompressor uses all cores and holds the GIL, so it alternates with the workers.
        worker_count = get_worker_count(_MAX_WORKER_COUNT, 1)
        for batch in batched(las.iter_record_chunks(source, CHUNK_SIZE), worker_count):
            self._chunks += run_workers(partial(add_records, batch), len(batch))
            report_progress(self.row_count / self.header.point_count)
        self.footprint = replace(self.footprint, crs=get_crs_definition(self.header))

    @property
    def row_count(self) -> int:
        """The number of rows, usable or not."""
        return sum(chunk.row_count for chunk in self._chunks)

    def read_cloud(self) -> Cloud:
        """Return the whole cloud, which is read again unless `cloud` holds it."""
        if self.cloud is None:
            self.cloud = read_scene(self.source, self._columns) if isinstance(self.source, Path) else self.source
        return self.cloud

    def iter_records(self) -> Iterator[np.ndarray]:
        """Yield the (N, record length) uint8 point records of each chunk of a LAS file."""
        assert self.header
        for chunk in self._chunks:
            yield self.blocks.file.read(chunk.records_offset, np.uint8, chunk.row_count, self.header.record_length)

    def iter_clouds(self) -> Iterator[Cloud]:
        """Yield each chunk as a cloud. A format other than LAS has one chunk."""
        if self.header and isinstance(self.source, Path):
            return (las.build_cloud(self.header, records, self.source) for records in self.iter_records())
        return iter([self.read_cloud()])

    def iter_classes(self, with_confidence: bool = True) -> Iterator[PointClasses]:
        """Yield the results for each chunk, in row order. The confidence is 0 unless `with_confidence` is true."""
        for chunk in self._chunks:
            yield self.blocks.read_classes(chunk.spill_index, chunk.row_count, with_confidence)
