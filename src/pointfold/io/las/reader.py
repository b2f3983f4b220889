"""Reading a LAS file as one `Cloud`, or as one for each chunk of its rows."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud, check_element_count
from pointfold.core.errors import PointfoldError, PointfoldWarning, ReadError
from pointfold.io.columns import Columns
from pointfold.io.las.compression import CHUNK_SIZE, Backend, iter_records, select_backend
from pointfold.io.las.dimensions import get_standard_dimensions
from pointfold.io.las.header import LasHeader, parse_header
from pointfold.io.read_errors import translate_read_errors

BLOCK_SIZE = 2**14  # records that stay in the CPU cache while several dimensions are processed
_LOW_NOISE = 7
_HIGH_NOISE = 18
_WAVEFORM_FORMATS = 4, 5, 9, 10  # lazrs does not accept every version of their waveform item


class LasFields(Mapping[str, np.ndarray]):
    """The fields of raw point `records`, decoded on access. `points` are the coordinates decoded from them."""

    def __init__(self, header: LasHeader, records: np.ndarray, points: np.ndarray) -> None:
        self.header = header
        self.records = records
        self.points = points

    def __getitem__(self, name: str) -> np.ndarray:
        return self.header.layout.dimensions[name].decode(self.records)

    def __contains__(self, name: object) -> bool:
        return name in self.header.layout.dimensions

    def __iter__(self) -> Iterator[str]:
        return iter(self.header.layout.dimensions)

    def __len__(self) -> int:
        return len(self.header.layout.dimensions)


def read(path: Path, columns: Columns) -> Cloud:
    """Read all points of the LAS or LAZ file `path`. `columns` does not apply to this format."""
    with path.open("rb") as file:
        header = parse_header(file)
        check_element_count(header.point_count)
        if header.point_count == 0:
            raise ReadError("the file holds no points")
        _warn_excess_descriptors(header, path)
        if header.is_compressed:
            # The buffer grows by chunks, so that a false point count fails before its memory is allocated.
            buffer = bytearray()
            for chunk in iter_records(file, header, CHUNK_SIZE, select_backend()):
                buffer += chunk.data
            records = np.frombuffer(buffer, np.uint8).reshape(-1, header.record_length)
        else:
            records = next(iter_records(file, header, header.point_count, select_backend()))
    return build_cloud(header, records, path)


def read_header(path: Path) -> LasHeader:
    """Return the header of the LAS or LAZ file `path`, without reading its points."""
    with translate_read_errors(path), path.open("rb") as file:
        return parse_header(file)


def iter_chunks(path: Path, chunk_size: int = CHUNK_SIZE) -> Iterator[Cloud]:
    """Yield the LAS or LAZ file `path` in row order, as clouds of at most `chunk_size` points.

    Memory use is proportional to `chunk_size`, and the file may hold any number of points.
    """
    return (build_cloud(header, records, path) for header, records in iter_record_chunks(path, chunk_size))


def iter_record_chunks(path: Path, chunk_size: int = CHUNK_SIZE) -> Iterator[tuple[LasHeader, np.ndarray]]:
    """As `iter_chunks`, but yield the header and each chunk's (N, record length) uint8 point records."""
    if chunk_size < 1:
        raise PointfoldError(f"chunk_size must be at least 1, not {chunk_size}")
    with translate_read_errors(path), path.open("rb") as file:
        header = parse_header(file)
        _warn_excess_descriptors(header, path)
        backend: Backend = select_backend() if header.point_format in _WAVEFORM_FORMATS else "parallel"
        for records in iter_records(file, header, chunk_size, backend):
            yield header, records


def _warn_excess_descriptors(header: LasHeader, path: Path) -> None:
    if header.layout.excess_descriptor_count:
        message = (
            f"{path}: {header.layout.excess_descriptor_count} descriptor(s) of the Extra Bytes VLR do not match "
            f"the {header.record_length}-byte point records, and are ignored."
        )
        warnings.warn(message, PointfoldWarning, stacklevel=2)


def build_cloud(header: LasHeader, records: np.ndarray, path: Path) -> Cloud:
    """Return the cloud of the (N, record length) uint8 `records`, which are any rows of the file `path`."""
    dimensions = get_standard_dimensions(header.point_format)
    scales = header.block.get_field("scales")
    offsets = header.block.get_field("offsets")
    has_withheld_flag = header.block.get_field("version") != (1, 0)
    points = np.empty((len(records), 3))
    # The pages of these masks take no memory until they are written.
    withheld = np.zeros(len(records), bool)
    noise = np.zeros(len(records), bool)
    for start in range(0, len(records), BLOCK_SIZE):
        rows = slice(start, start + BLOCK_SIZE)
        for axis, name in enumerate("XYZ"):
            np.add(dimensions[name].get_view(records[rows]) * scales[axis], offsets[axis], out=points[rows, axis])
        flags = dimensions["withheld"].decode(records[rows])
        if has_withheld_flag and flags.any():
            withheld[rows] = flags
        class_codes = np.ascontiguousarray(dimensions["classification"].decode(records[rows]))
        is_noise = (class_codes == _LOW_NOISE) | (class_codes == _HIGH_NOISE)
        if is_noise.any():
            noise[rows] = is_noise
    return Cloud(
        points,
        LasFields(header, records, points),
        path=path,
        header=header,
        up="+z",
        withheld=withheld if withheld.any() else None,
        noise=noise if noise.any() else None,
        unit_lengths=header.coordinate_system.unit_lengths,
        is_geographic=header.coordinate_system.is_geographic,
    )
