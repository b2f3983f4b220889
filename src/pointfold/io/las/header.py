"""Everything in a LAS file but its point records: the public header block, the VLRs and the extended VLRs."""

import os
import struct
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np

from pointfold.core.errors import ReadError
from pointfold.io.columns import check_not_truncated
from pointfold.io.las.crs import GEOKEYS_KEY, WKT_KEY, CoordinateSystem, parse_coordinate_system
from pointfold.io.las.dimensions import POINT_FORMATS, get_standard_length
from pointfold.io.las.extra_bytes import EXTRA_BYTES_KEY, RecordLayout, parse_record_layout
from pointfold.io.las.prediction_mark import MARK_KEY, PredictionMark, parse_prediction_mark

LASZIP_KEY = (b"laszip encoded", 22204)
COMPRESSED_BIT = 0x80  # of point_format
WKT_BIT = 0x10  # of global_encoding
BLOCK_LENGTHS = (227, 227, 227, 235, 375)  # of the public header block, by minor version
_VLR_HEADER = struct.Struct("<H16sHH32s")
_EVLR_HEADER = struct.Struct("<H16sHQ32s")
_MAX_COPIED_TRAILER_LENGTH = 2**24  # a longer one, such as waveform data, is memory-mapped
_BLOCK_FIELDS = {  # byte offset and struct format
    "signature": (0, "4s"),
    "global_encoding": (6, "<H"),
    "version": (24, "2B"),
    "generating_software": (58, "32s"),
    "creation_date": (90, "<2H"),
    "block_length": (94, "<H"),
    "point_offset": (96, "<I"),
    "vlr_count": (100, "<I"),
    "point_format": (104, "B"),
    "record_length": (105, "<H"),
    "legacy_point_count": (107, "<I"),
    "legacy_return_counts": (111, "<5I"),
    "scales": (131, "<3d"),
    "offsets": (155, "<3d"),
    "bounds": (179, "<6d"),  # maximum and minimum of x, then of y and z
    "waveform_offset": (227, "<Q"),
    "evlr_offset": (235, "<Q"),
    "evlr_count": (243, "<I"),
    "point_count": (247, "<Q"),
    "return_counts": (255, "<15Q"),
}


class HeaderBlock(bytearray):
    """The bytes of the public header block, with access to its fields by name."""

    @property
    def standard_length(self) -> int:
        """The number of bytes that the block's LAS version defines. Any others are user data."""
        return min(len(self), BLOCK_LENGTHS[min(self[25], 4)])

    def get_field(self, name: str) -> Any:
        """Return the number or tuple in the field `name`, or 0 if the block's LAS version lacks it."""
        offset, layout = _BLOCK_FIELDS[name]
        if offset + struct.calcsize(layout) > self.standard_length:
            return 0
        values = struct.unpack_from(layout, self, offset)
        return values[0] if len(values) == 1 else values

    def set_field(self, name: str, *values: Any) -> None:
        """Store `values` in the field `name`."""
        offset, layout = _BLOCK_FIELDS[name]
        struct.pack_into(layout, self, offset, *values)


@dataclass(frozen=True, eq=False)
class Vlr:
    """A variable-length record, or an extended one (EVLR)."""

    header: bytes
    payload: np.ndarray  # uint8
    file_offset: int = 0

    @property
    def key(self) -> tuple[bytes, int]:
        """The user id and record id."""
        return self.header[2:18].partition(b"\0")[0], int.from_bytes(self.header[18:20], "little")

    @property
    def length(self) -> int:
        """The length in bytes, with the header."""
        return len(self.header) + len(self.payload)

    def replace_payload(self, payload: bytes) -> "Vlr":
        """Return a (non-extended) VLR with the same ids and description, and another `payload`."""
        header = self.header[:20] + struct.pack("<H", len(payload)) + self.header[-32:]
        return Vlr(header, np.frombuffer(payload, np.uint8))


def build_vlr(key: tuple[bytes, int], payload: bytes, description: bytes) -> Vlr:
    """Return a VLR with the user id and record id `key`."""
    return Vlr(_VLR_HEADER.pack(0, *key, len(payload), description), np.frombuffer(payload, np.uint8))


@dataclass(frozen=True, eq=False)
class LasHeader:
    """The parts of a LAS file around its point records, as stored."""

    block: HeaderBlock
    vlrs: list[Vlr] = field(default_factory=list)
    padding: bytes = b""  # between the VLRs and the point records
    trailer: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))  # all bytes after the point records
    trailer_offset: int = 0
    evlrs: list[Vlr] = field(default_factory=list)  # views of `trailer`

    @property
    def point_format(self) -> int:
        """The point data record format, from 0 to 10."""
        return self.block.get_field("point_format") & 0x3F

    @property
    def is_compressed(self) -> bool:
        """Whether the point records are LAZ."""
        return bool(self.block.get_field("point_format") & COMPRESSED_BIT)

    @property
    def record_length(self) -> int:
        """The length in bytes of an uncompressed point record."""
        return self.block.get_field("record_length")

    @property
    def point_count(self) -> int:
        """The number of point records."""
        return self.block.get_field("point_count") or self.block.get_field("legacy_point_count")

    @property
    def bounds(self) -> np.ndarray:
        """The (2, 3) minimum and maximum coordinates that the header declares, in the file's units."""
        return np.reshape(self.block.get_field("bounds"), (3, 2)).T[::-1]

    @cached_property
    def layout(self) -> RecordLayout:
        """The dimensions of the point records."""
        payload = b"".join(vlr.payload.tobytes() for vlr in self.find_vlrs(EXTRA_BYTES_KEY))
        return parse_record_layout(self.point_format, self.record_length, payload)

    @property
    def predicted_fields(self) -> dict[str, str]:
        """The names of the fields that the file marks as predicted labels, by the name of their confidence field."""
        return self.layout.predicted_fields

    @cached_property
    def prediction_mark(self) -> PredictionMark | None:
        """The record that a scene model wrote with its prediction, or None."""
        return parse_prediction_mark(self.get_payload(MARK_KEY))

    @cached_property
    def coordinate_system(self) -> CoordinateSystem:
        """The units that the GeoTIFF keys or the WKT declare."""
        prefers_wkt = bool(self.block.get_field("global_encoding") & WKT_BIT)
        return parse_coordinate_system(
            self.get_payload(GEOKEYS_KEY), self.get_payload(WKT_KEY), prefers_wkt, self.bounds
        )

    def find_vlrs(self, key: tuple[bytes, int]) -> list[Vlr]:
        """Return the VLRs and EVLRs with the user id and record id `key`."""
        return [vlr for vlr in (*self.vlrs, *self.evlrs) if vlr.key == key]

    def get_payload(self, key: tuple[bytes, int]) -> bytes:
        """Return the payload of the first VLR or EVLR with `key`, or no bytes."""
        return next((vlr.payload.tobytes() for vlr in self.find_vlrs(key)), b"")


def parse_header(file: BinaryIO) -> LasHeader:
    """Read and validate everything in the open LAS `file` but its point records."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    block = HeaderBlock(file.read(BLOCK_LENGTHS[0]))
    if not block.startswith(b"LASF"):
        raise ReadError("not a LAS file: it does not start with 'LASF'")
    check_not_truncated(BLOCK_LENGTHS[0], file_size, "header bytes")
    point_offset = block.get_field("point_offset")
    block_length = block.get_field("block_length")
    check_not_truncated(point_offset, file_size, "header bytes")
    if not len(block) <= block_length <= point_offset:
        raise ReadError(f"damaged: the header has {block_length} bytes, and the points start at byte {point_offset}")
    block += file.read(block_length - len(block))
    vlr_bytes = np.frombuffer(file.read(point_offset - block_length), np.uint8)
    vlrs = _parse_vlrs(vlr_bytes, block_length, block.get_field("vlr_count"), _VLR_HEADER)
    padding = vlr_bytes[sum(vlr.length for vlr in vlrs) :].tobytes()

    trailer_offset = _find_trailer_offset(LasHeader(block, vlrs), file_size)
    if file_size - trailer_offset > _MAX_COPIED_TRAILER_LENGTH:
        trailer = np.asarray(np.memmap(file, np.uint8, "r", trailer_offset))
    else:
        file.seek(trailer_offset)
        trailer = np.frombuffer(file.read(), np.uint8)
    evlrs = []
    evlr_offset = block.get_field("evlr_offset")
    if evlr_offset >= trailer_offset:
        evlr_count = block.get_field("evlr_count")
        evlrs = _parse_vlrs(trailer[evlr_offset - trailer_offset :], evlr_offset, evlr_count, _EVLR_HEADER)
        check_not_truncated(evlr_count, len(evlrs), "extended variable-length records")
    return LasHeader(block, vlrs, padding, trailer, trailer_offset, evlrs)


def _parse_vlrs(data: np.ndarray, file_offset: int, count: int, header_struct: struct.Struct) -> list[Vlr]:
    """Return the first `count` records in `data`, or as many as it holds. `data` starts at `file_offset`."""
    vlrs: list[Vlr] = []
    start = 0
    while len(vlrs) < count and start + header_struct.size <= len(data):
        payload_start = start + header_struct.size
        header = data[start:payload_start].tobytes()
        end = payload_start + header_struct.unpack(header)[3]
        if end > len(data):
            break
        vlrs.append(Vlr(header, data[payload_start:end], file_offset + start))
        start = end
    return vlrs


def _find_trailer_offset(header: LasHeader, file_size: int) -> int:
    """Validate the size of the point records, and return the file offset after them."""
    if header.point_format >= len(POINT_FORMATS):
        raise ReadError(f"unknown LAS point format {header.point_format}")
    if header.record_length < get_standard_length(header.point_format):
        raise ReadError(f"damaged: {header.record_length} bytes are too few for point format {header.point_format}")
    point_offset = header.block.get_field("point_offset")
    evlr_offset = header.block.get_field("evlr_offset") if header.block.get_field("evlr_count") else 0
    if header.is_compressed:
        offsets = (evlr_offset, header.block.get_field("waveform_offset"))
        return min([file_size, *(offset for offset in offsets if offset > point_offset)])
    end = min(evlr_offset, file_size) if evlr_offset > point_offset else file_size
    check_not_truncated(header.point_count, (end - point_offset) // header.record_length)
    return point_offset + header.point_count * header.record_length
