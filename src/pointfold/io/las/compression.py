"""Streams of point records, uncompressed or LAZ."""

import multiprocessing
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import BinaryIO, Literal

import lazrs
import numpy as np

from pointfold.core.errors import ReadError
from pointfold.io.columns import check_not_truncated
from pointfold.io.las.dimensions import get_standard_length
from pointfold.io.las.header import LASZIP_KEY, LasHeader

CHUNK_SIZE = 2**20  # points
_MAX_PARALLEL_CHUNK_SIZE = 2**18  # points. The parallel decompressor allocates whole LAZ chunks.
_CHUNK_TABLE_POINTER_LENGTH = 8  # bytes before the first LAZ chunk
_CHUNKED_COMPRESSORS = 2, 3  # the first field of the LASzip VLR
# The parallel decompressor panics on some valid files, so it only reads those with a regular chunk table.
Backend = Literal["laszip", "lazrs", "parallel"]


def select_backend() -> Backend:
    """Return the decompressor for users' files: LASzip, the reference implementation, if it is installed."""
    return "laszip" if find_spec("laszip") else "lazrs"


def _can_use_threads() -> bool:
    """Return False in a worker process, because the thread pool of lazrs does not survive a fork."""
    return multiprocessing.parent_process() is None


def iter_records(file: BinaryIO, header: LasHeader, chunk_size: int, backend: Backend) -> Iterator[np.ndarray]:
    """Yield the point records of the open `file` as (at most `chunk_size`, record length) uint8 arrays."""
    if not header.point_count:
        return
    if backend == "parallel" and header.is_compressed and not has_regular_chunk_table(file, header):
        backend = select_backend()
    file.seek(header.block.get_field("point_offset"))
    decompress = _open_decompressor(file, header, backend) if header.is_compressed else None
    for start in range(0, header.point_count, chunk_size):
        records = np.empty((min(chunk_size, header.point_count - start), header.record_length), np.uint8)
        if decompress is None:
            byte_count = file.readinto(records.data)  # type: ignore[attr-defined]
            check_not_truncated(start + len(records), start + byte_count // header.record_length)
        else:
            decompress(records.reshape(-1))
        yield records


def has_regular_chunk_table(file: BinaryIO, header: LasHeader) -> bool:
    """Return whether the open LAZ `file` has small chunks of one size, and a table that covers all its points."""
    payload = header.get_payload(LASZIP_KEY)
    point_offset = file.seek(header.block.get_field("point_offset"))
    table_offset = int.from_bytes(file.read(_CHUNK_TABLE_POINTER_LENGTH), "little")
    if int.from_bytes(payload[:2], "little") not in _CHUNKED_COMPRESSORS or table_offset >= header.trailer_offset:
        return False
    try:
        vlr = lazrs.LazVlr(payload)
        if not 0 < vlr.chunk_size() <= _MAX_PARALLEL_CHUNK_SIZE:
            return False
        file.seek(table_offset + 4)  # after the table's version
        chunk_count = int.from_bytes(file.read(4), "little")
        if chunk_count != -(-header.point_count // vlr.chunk_size()) or chunk_count > table_offset:
            return False
        file.seek(point_offset)
        byte_count = sum(length for _, length in lazrs.read_chunk_table(file, vlr))
    except lazrs.LazrsError:
        return False
    return bool(point_offset + _CHUNK_TABLE_POINTER_LENGTH + byte_count == table_offset)


def read_laz_rows(file: BinaryIO, header: LasHeader, start: int, row_count: int) -> np.ndarray:
    """Return up to `row_count` point records from row `start` of the open LAZ `file`, which has a chunk table."""
    file.seek(header.block.get_field("point_offset"))
    decompressor = lazrs.LasZipDecompressor(file, header.get_payload(LASZIP_KEY))
    decompressor.seek(start)
    records = np.empty((min(row_count, header.point_count - start), header.record_length), np.uint8)
    decompressor.decompress_many(records.reshape(-1))
    return records


def _open_decompressor(file: BinaryIO, header: LasHeader, backend: Backend) -> Callable[[np.ndarray], None]:
    payload = header.get_payload(LASZIP_KEY)
    if not payload:
        raise ReadError("damaged: the points are compressed, but there is no LASzip VLR")
    item_length = lazrs.LazVlr(payload).item_size()
    if item_length != header.record_length:
        raise ReadError(f"damaged: a record has {header.record_length} bytes, and {item_length} in the LASzip VLR")
    if backend == "laszip":
        import laszip

        file.seek(0)
        return laszip.LasUnZipper(file).decompress_into
    if backend == "parallel" and _can_use_threads():
        return lazrs.ParLasZipDecompressor(file, payload).decompress_many
    return lazrs.LasZipDecompressor(file, payload).decompress_many


def build_laszip_payload(point_format: int, record_length: int) -> bytes:
    """Return the payload of the LASzip VLR for records of `point_format` and `record_length` bytes."""
    extra_length = record_length - get_standard_length(point_format)
    payload = bytes(lazrs.LazVlr.new_for_compression(point_format, extra_length).record_data())
    # lazrs declares version 2 of the waveform item of formats 4 and 5. Only version 1 exists, and LASzip checks it.
    return payload.replace(struct.pack("<3H", 9, 29, 2), struct.pack("<3H", 9, 29, 1))


@contextmanager
def open_record_writer(file: BinaryIO, header: LasHeader) -> Iterator[Callable[[np.ndarray], object]]:
    """Yield a function that appends flat uint8 point records to `file`, compressed if `header` says so."""
    if not header.is_compressed:
        yield lambda records: file.write(records.data)
        return
    compressor_type = lazrs.ParLasZipCompressor if _can_use_threads() else lazrs.LasZipCompressor
    compressor = compressor_type(file, lazrs.LazVlr(header.get_payload(LASZIP_KEY)))
    yield compressor.compress_many
    compressor.done()
