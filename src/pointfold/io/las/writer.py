"""Writing LAS and LAZ in chunks. Every file is read back and verified."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError
from pointfold.io.atomic import atomic_write_unnamed
from pointfold.io.columns import Fields, warn_dropped_faces
from pointfold.io.las.compression import CHUNK_SIZE, iter_records, open_record_writer, select_backend
from pointfold.io.las.conversion import convert_cloud
from pointfold.io.las.dimensions import FIRST_EXTENDED_FORMAT, MAX_LEGACY_CLASS_CODE
from pointfold.io.las.editing import (
    add_dimensions,
    convert_records,
    set_compression,
    set_prediction_mark,
    upgrade_header,
)
from pointfold.io.las.extra_bytes import CONFIDENCE_PREFIX
from pointfold.io.las.header import LasHeader
from pointfold.io.las.prediction_mark import PredictionMark
from pointfold.io.las.reader import BLOCK_SIZE, LasFields, read_header
from pointfold.io.las.verification import RecordChecksums, verify_file
from pointfold.io.predicted import CONFIDENCE_NAME
from pointfold.io.read_errors import translate_read_errors
from pointfold.io.verification import warn_copc_name

_NO_LABEL = -1


class Rewriter:
    """Appends the point records of a source file to an output file, with the values of some fields set."""

    def __init__(
        self,
        source: LasHeader,
        header: LasHeader,
        names: Iterable[str],
        write_bytes: Callable[[np.ndarray], object],
        checksums: RecordChecksums,
    ) -> None:
        self._source = source
        self._header = header
        self._names = list(names)
        self._write_bytes = write_bytes
        self._checksums = checksums
        self.row_count = 0

    def write(self, chunk: Cloud, values: Fields) -> None:
        """Write the next `chunk` of `iter_chunks`, with an (N,) array in `values` for each declared field."""
        if not isinstance(chunk.fields, LasFields):
            raise PointfoldError("chunk must be a cloud from iter_chunks")
        self.write_records(chunk.fields.records, values)

    def write_records(self, source_records: np.ndarray, values: Fields) -> None:
        """Write (N, source record length) uint8 `source_records`, with `values` as in `write`."""
        _check_value_shapes({name: values[name] for name in self._names}, len(source_records))
        records = np.zeros((len(source_records), self._header.record_length), np.uint8)
        for start in range(0, len(records), BLOCK_SIZE):
            rows = slice(start, start + BLOCK_SIZE)
            convert_records(source_records[rows], self._source.point_format, records[rows], self._header.point_format)
            for name in self._names:
                self._encode_field(records[rows], name, values[name][rows])
            self._checksums.update(records[rows], self.row_count + start)
        self._write_bytes(records.reshape(-1))
        self.row_count += len(records)

    def _encode_field(self, records: np.ndarray, name: str, values: np.ndarray) -> None:
        dimension = self._header.layout.dimensions[name]
        if dimension.dtype.kind == "u" and values.dtype.kind == "i" and dimension.element_count == 1:
            # An unsigned dimension cannot store "no label", so such a row keeps its value: noise stays noise.
            values = np.where(values == _NO_LABEL, dimension.decode(records), values)
        dimension.encode(records, values, name)


def write(cloud: Cloud, path: Path, added: Fields, added_to_faces: Fields) -> None:
    """Write `cloud` to `path` with the (N,) fields `added`. LAS has no faces, so `added_to_faces` is ignored."""
    warn_dropped_faces(cloud, "LAS")
    _write_chunks(*split_into_records(cloud, added), path, _is_laz(path), added)


def split_into_records(cloud: Cloud, added: Fields) -> tuple[LasHeader, Iterator[np.ndarray]]:
    """Return the header of `cloud` and its point records in chunks: those that were read, or else a conversion.

    A conversion leaves out the fields that `added` replaces.
    """
    if isinstance(cloud.fields, LasFields) and cloud.fields.points is cloud.points:
        records = cloud.fields.records
        return cloud.fields.header, (records[start : start + CHUNK_SIZE] for start in range(0, len(cloud), CHUNK_SIZE))
    conversion = convert_cloud(cloud, added)
    return conversion.header, conversion.iter_records()


def rewrite(source: Path, output: Path, values: Fields) -> None:
    """Copy the LAS or LAZ file `source` to `output` atomically, in bounded memory, with some fields set.

    `values` holds an (N,) array, which may be memory-mapped, for each field. See `open_rewriter`.
    """
    header = read_header(source)
    _check_output_name(output)
    with atomic_write_unnamed(output) as temporary_path:
        _write_chunks(header, _iter_file_records(source, header), temporary_path, _is_laz(output), values)


@contextmanager
def open_rewriter(
    source: Path | LasHeader,
    output: Path,
    dtypes: Mapping[str, DTypeLike],
    max_class_code: int = 0,
    *,
    mark: PredictionMark | None = None,
    verifies_sample: bool = False,
) -> Iterator[Rewriter]:
    """Yield a `Rewriter` that must be given every chunk of `iter_chunks(source)`, in order.

    Args:
        source: A LAS or LAZ file, or the header of the records that will be given.
        output: The `.las` or `.laz` file to write. It is replaced only once the new content is verified.
        dtypes: The type of each field to write, by name. A field that `source` has is replaced, and keeps its
            type; if that is unsigned, a value of -1 leaves the row unchanged. Any other becomes an extra dimension.
        max_class_code: The largest value to be written to `classification`. Above 31, point formats 0 to 5 are
            upgraded to their LAS 1.4 equivalents.
        mark: The record of a scene model's prediction to store. Its checksum is filled in.
        verifies_sample: Whether to verify a LAZ output by its chunk table and a sample of its chunks, not by all.
    """
    header = source if isinstance(source, LasHeader) else read_header(source)
    _check_output_name(output)
    with (
        atomic_write_unnamed(output) as path,
        _open_output(header, path, _is_laz(output), dtypes, max_class_code, mark, verifies_sample) as rewriter,
    ):
        yield rewriter


def _is_laz(path: Path) -> bool:
    return path.suffix.lower() == ".laz"


def _check_output_name(output: Path) -> None:
    if output.suffix.lower() not in (".las", ".laz"):
        raise PointfoldError(f"cannot write {output} in chunks. Use .las or .laz.")
    warn_copc_name(output)


def _iter_file_records(path: Path, header: LasHeader) -> Iterator[np.ndarray]:
    with translate_read_errors(path), path.open("rb") as file:
        yield from iter_records(file, header, CHUNK_SIZE, select_backend())


def _check_value_shapes(values: Fields, row_count: int) -> None:
    for name, array in values.items():
        if array.shape != (row_count,):
            raise PointfoldError(f"the LAS field {name!r} must have shape ({row_count},), not {array.shape}")


def _write_chunks(
    source: LasHeader, chunks: Iterable[np.ndarray], path: Path, is_compressed: bool, values: Fields
) -> None:
    _check_value_shapes(values, source.point_count)
    dtypes = {name: array.dtype for name, array in values.items()}
    max_class_code = values["classification"].max(initial=0) if "classification" in values else 0
    with _open_output(source, path, is_compressed, dtypes, max_class_code) as rewriter:
        for records in chunks:
            rows = slice(rewriter.row_count, rewriter.row_count + len(records))
            rewriter.write_records(records, {name: array[rows] for name, array in values.items()})


@contextmanager
def _open_output(
    source: LasHeader,
    path: Path,
    is_compressed: bool,
    dtypes: Mapping[str, DTypeLike],
    max_class_code: int,
    mark: PredictionMark | None = None,
    verifies_sample: bool = False,
) -> Iterator[Rewriter]:
    header = source
    if max_class_code > MAX_LEGACY_CLASS_CODE and source.point_format < FIRST_EXTENDED_FORMAT:
        header = upgrade_header(header)
    descriptions = {
        name: CONFIDENCE_PREFIX + label for label, name in pairwise(dtypes) if CONFIDENCE_NAME.fullmatch(name)
    }
    header = add_dimensions(header, {name: _get_stored_dtype(name, dtypes[name]) for name in dtypes}, descriptions)
    header = set_compression(header, is_compressed)
    if mark:
        header = set_prediction_mark(header, mark)
    checksums = RecordChecksums(source.point_count, verifies_sample and is_compressed)
    with path.open("wb") as file:
        _write_header(file, header)
        header.block.set_field("vlr_count", len(header.vlrs))
        header.block.set_field("point_offset", file.tell())
        with open_record_writer(file, header) as write_bytes:
            rewriter = Rewriter(source, header, dtypes, write_bytes, checksums)
            yield rewriter
            if rewriter.row_count != source.point_count:
                raise PointfoldError(f"{rewriter.row_count:,} rows were written, of {source.point_count:,}")
        _write_trailer(file, source, header)
        if mark:
            header = set_prediction_mark(header, replace(mark, checksum=checksums.total))
        file.seek(0)
        _write_header(file, header)
    verify_file(path, header, checksums)


def _write_header(file: BinaryIO, header: LasHeader) -> None:
    file.write(header.block)
    for vlr in header.vlrs:
        file.write(vlr.header + vlr.payload.tobytes())
    file.write(header.padding)


def _get_stored_dtype(name: str, dtype: DTypeLike) -> np.dtype:
    dtype = np.dtype(dtype)
    if dtype.kind not in "fiub" or dtype.itemsize > 8:
        raise PointfoldError(f"LAS cannot hold the field {name!r} of type {dtype}")
    return np.promote_types(dtype, {"f": np.float32, "b": np.uint8}.get(dtype.kind, dtype))


def _write_trailer(file: BinaryIO, source: LasHeader, header: LasHeader) -> None:
    """Append the trailer of `source` without the EVLRs that `header` lacks, and update the offsets in `header`."""
    trailer_offset = file.seek(0, 2)
    removed_evlrs = [evlr for evlr in source.evlrs if evlr not in header.evlrs]
    start = 0
    for evlr in removed_evlrs:
        file.write(source.trailer[start : evlr.file_offset - source.trailer_offset].data)
        start = evlr.file_offset - source.trailer_offset + evlr.length
    file.write(source.trailer[start:].data)
    for name in "waveform_offset", "evlr_offset":
        offset = header.block.get_field(name)
        if offset and 0 <= offset - source.trailer_offset <= len(source.trailer):
            removed_length = sum(evlr.length for evlr in removed_evlrs if evlr.file_offset < offset)
            header.block.set_field(name, offset - source.trailer_offset - removed_length + trailer_offset)
        elif offset:  # it pointed to nothing, and must not point into the new records
            header.block.set_field(name, 0)
    if removed_evlrs:
        header.block.set_field("evlr_count", len(header.evlrs))
        if not header.evlrs:
            header.block.set_field("evlr_offset", 0)
