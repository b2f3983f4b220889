"""Checks that a LAS or LAZ file holds what was written to it."""

import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pointfold.core.errors import ReadError
from pointfold.io.las.compression import CHUNK_SIZE, has_regular_chunk_table, iter_records, read_laz_rows
from pointfold.io.las.header import LasHeader, parse_header
from pointfold.io.las.reader import BLOCK_SIZE
from pointfold.io.read_errors import translate_read_errors
from pointfold.io.verification import VerificationError

_LAZ_CHUNK_SIZE = 50_000  # points, as lazrs writes them
_SAMPLE_INTERVAL = 16  # LAZ chunks


class RecordChecksums:
    """CRC-32s of the point records of a file of `row_count` rows, as they are written.

    With `is_sampled`, the first LAZ chunk, the last and every 16th also get their own, and only those are
    decompressed for verification.
    """

    def __init__(self, row_count: int, is_sampled: bool) -> None:
        starts = range(0, row_count if is_sampled else 0, _LAZ_CHUNK_SIZE)
        self.total = 0
        self.by_start_row = dict.fromkeys([*starts[::_SAMPLE_INTERVAL], *starts[-1:]], 0)

    def update(self, records: np.ndarray, first_row: int) -> None:
        """Add the next (N, record length) uint8 `records`, which start at row `first_row` of the file."""
        self.total = zlib.crc32(records.data, self.total)
        for start in range(first_row - first_row % _LAZ_CHUNK_SIZE, first_row + len(records), _LAZ_CHUNK_SIZE):
            if start in self.by_start_row:
                part = records[max(start - first_row, 0) : start + _LAZ_CHUNK_SIZE - first_row]
                self.by_start_row[start] = zlib.crc32(part.data, self.by_start_row[start])


def verify_file(path: Path, expected: LasHeader, checksums: RecordChecksums) -> None:
    """Raise a `VerificationError` unless `path` has the `expected` header, and point records with `checksums`."""
    with translate_read_errors(None, VerificationError), path.open("rb") as file:
        actual = parse_header(file)
        if checksums.by_start_row:
            has_same_records = has_regular_chunk_table(file, actual) and all(
                zlib.crc32(read_laz_rows(file, actual, start, _LAZ_CHUNK_SIZE).data) == checksum
                for start, checksum in checksums.by_start_row.items()
            )
        else:
            has_same_records = _compute_checksum(file, actual) == checksums.total
    if actual.block != expected.block or list(actual.layout.dimensions) != list(expected.layout.dimensions):
        raise VerificationError("its header differs")
    actual_vlrs = [*actual.vlrs, *actual.evlrs]
    expected_vlrs = [*expected.vlrs, *expected.evlrs]
    if len(actual_vlrs) < len(expected_vlrs) or any(
        first.header != second.header or first.payload.data != second.payload.data
        for first, second in zip(actual_vlrs, expected_vlrs, strict=False)
    ):
        raise VerificationError("its variable-length records differ")
    if not has_same_records:
        raise VerificationError("its point records differ")


def is_unedited_prediction(path: Path) -> bool:
    """Return whether the LAS or LAZ file `path` has a prediction mark, and the point records that the mark records."""
    try:
        with translate_read_errors(path), path.open("rb") as file:
            header = parse_header(file)
            mark = header.prediction_mark
            return mark is not None and _compute_checksum(file, header) == mark.checksum
    except ReadError:
        return False


def read_prediction_digest(path: Path) -> str:
    """Return the digest in the prediction mark of `path`, or "" if it is missing, truncated or has no mark."""
    try:
        with translate_read_errors(path), path.open("rb") as file:
            header = parse_header(file)
            is_truncated = header.is_compressed and header.point_count and not has_regular_chunk_table(file, header)
    except ReadError:
        return ""
    return header.prediction_mark.digest if header.prediction_mark and not is_truncated else ""


def _compute_checksum(file: BinaryIO, header: LasHeader) -> int:
    checksum = 0
    for records in iter_records(file, header, CHUNK_SIZE if header.is_compressed else BLOCK_SIZE, "parallel"):
        checksum = zlib.crc32(records.data, checksum)
    return checksum
