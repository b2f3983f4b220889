"""Decoding the intensity, color and validity of one E57 scan from its bit-packed byte streams."""

import struct
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from pointfold.core.errors import ReadError
from pointfold.io.columns import check_not_truncated

ATTRIBUTE_NAMES = {"intensity": "intensity", "red": "colorRed", "green": "colorGreen", "blue": "colorBlue"}
_COORDINATE_STATES = {"cartesianX": "cartesianInvalidState", "sphericalRange": "sphericalInvalidState"}
_INTENSITY_STATE = "isIntensityInvalid"
_COLOR_STATE = "isColorInvalid"
_CHECKSUM_LENGTH = 4  # bytes at the end of each page
_DATA_PACKET = 1
_INT64_RANGE = (-(2**63), 2**63 - 1)


class Scan:
    """A `data3D` child `element` of the E57 file `path`, whose pages have `page_length` bytes."""

    def __init__(self, element: Element, path: Path, page_length: int) -> None:
        points = element.findall("{*}points")[0]
        self._element = element
        self._path = path
        self._page_length = page_length
        self._file_offset = int(points.get("fileOffset", 0))
        self.record_count = int(points.get("recordCount", 0))
        # One byte stream for each attribute, in this order. Attributes of extensions keep their namespace.
        namespace = points.tag.removesuffix("points")
        attributes = points.iterfind("{*}prototype//*")
        self.prototype = {node.tag.removeprefix(namespace): node for node in attributes if not len(node)}
        self.has_attribute_states = _INTENSITY_STATE in self.prototype or _COLOR_STATE in self.prototype

    def decode_fields(self, names: list[str]) -> dict[str, np.ndarray]:
        """Return the fields `names` of the valid points, as float32, with NaN where a value is absent."""
        streams = self._read_streams(
            {*ATTRIBUTE_NAMES.values(), *_COORDINATE_STATES.values(), _INTENSITY_STATE, _COLOR_STATE}
        )
        is_valid = np.zeros(self.record_count, bool)
        for coordinate, state in _COORDINATE_STATES.items():
            if coordinate in self.prototype:
                is_valid |= self._decode(state, streams) == 0 if state in streams else True
        fields = {}
        for name in names:
            attribute = ATTRIBUTE_NAMES[name]
            values = np.full(self.record_count, np.nan, np.float32)
            if attribute in streams:
                stored = self._decode(attribute, streams)
                values[:] = stored if name == "intensity" else self._normalize(attribute, stored)
            state = _INTENSITY_STATE if name == "intensity" else _COLOR_STATE
            if state in streams:
                values[self._decode(state, streams) != 0] = np.nan
            fields[name] = values[is_valid]
        return fields

    def _read_logical_bytes(self, file_offset: int, length: int) -> bytes:
        """Return `length` bytes from `file_offset` on, without page checksums, which the library has verified."""
        first_page, start = divmod(file_offset, self._page_length)
        page_count = (start + length - 1) // (self._page_length - _CHECKSUM_LENGTH) + 1
        check_not_truncated((first_page + page_count) * self._page_length, self._path.stat().st_size, "bytes")
        pages = np.fromfile(self._path, np.uint8, page_count * self._page_length, offset=first_page * self._page_length)
        return pages.reshape(page_count, -1)[:, :-_CHECKSUM_LENGTH].tobytes()[start : start + length]

    def _read_streams(self, attributes: set[str]) -> dict[str, bytearray]:
        """Return the byte stream of each of `attributes` that the scan has."""
        section_length, data_offset = struct.unpack("<8xQQ", self._read_logical_bytes(self._file_offset, 24))
        section = self._read_logical_bytes(self._file_offset, section_length)
        page_count = data_offset // self._page_length - self._file_offset // self._page_length
        position = data_offset - self._file_offset - page_count * _CHECKSUM_LENGTH
        streams = {name: bytearray() for name in self.prototype if name in attributes}
        while position + 6 <= len(section):
            packet_type, length_minus_one, stream_count = struct.unpack_from("<BxHH", section, position)
            if packet_type == _DATA_PACKET:
                if stream_count != len(self.prototype):
                    raise ReadError(
                        f"damaged: a packet has {stream_count} streams for {len(self.prototype)} attributes"
                    )
                lengths = struct.unpack_from(f"<{stream_count}H", section, position + 6)
                start = position + 6 + 2 * stream_count
                for name, length in zip(self.prototype, lengths, strict=True):
                    if name in streams:
                        streams[name] += section[start : start + length]
                    start += length
            position += length_minus_one + 1
        return streams

    def _decode(self, attribute: str, streams: dict[str, bytearray]) -> np.ndarray:
        """Return the (record_count,) values of `attribute`."""
        node = self.prototype[attribute]
        if node.get("type") == "Float":
            dtype = "<f4" if node.get("precision") == "single" else "<f8"
            return np.frombuffer(streams[attribute], dtype, self.record_count)
        minimum = int(node.get("minimum", _INT64_RANGE[0]))
        bit_count = (int(node.get("maximum", _INT64_RANGE[1])) - minimum).bit_length()
        integers = _unpack_integers(streams[attribute], bit_count, self.record_count) + np.uint64(minimum % 2**64)
        return _apply_scale(node, integers.view(np.int64))

    def _normalize(self, attribute: str, values: np.ndarray) -> np.ndarray:
        """Map `values` to the range from 0 to 1 by the scan's limits, or else by those of the attribute's type."""
        node = self.prototype[attribute]
        limits = []
        for end in "Minimum", "Maximum":
            limit = self._element.find(f"*/{{*}}{attribute}{end}")
            if limit is not None:
                limits.append(_apply_scale(limit, np.array(float(limit.text or 0))))
            elif end.lower() in node.attrib:
                limits.append(_apply_scale(node, np.array(float(node.attrib[end.lower()]))))
        if len(limits) < 2 or not 0 < limits[1] - limits[0] < np.inf:
            return values
        return np.clip((values - limits[0]) / (limits[1] - limits[0]), 0, 1)


def _apply_scale(node: Element, values: np.ndarray) -> np.ndarray:
    if node.get("type") != "ScaledInteger":
        return values
    return values * float(node.get("scale", 1)) + float(node.get("offset", 0))


def _unpack_integers(stream: bytearray, bit_count: int, count: int) -> np.ndarray:
    """Return the `count` uint64 values of `bit_count` bits each in `stream`, which is little-endian."""
    check_not_truncated(count * bit_count, 8 * len(stream), "bits of an attribute")
    if bit_count == 0:
        return np.zeros(count, np.uint64)
    # Eight values fill `bit_count` bytes, so each of the eight starts at a fixed bit of such a group.
    group_count = (count + 7) // 8
    data = stream.ljust(group_count * bit_count + 16, b"\0")
    values = np.empty((group_count, 8), np.uint64)
    for index in range(8):
        start, shift = divmod(index * bit_count, 8)
        values[:, index] = np.ndarray(group_count, "<u8", data, start, (bit_count,)) >> shift
        if shift + bit_count > 64:
            values[:, index] |= np.ndarray(group_count, "<u8", data, start + 8, (bit_count,)) << (64 - shift)
    return values.ravel()[:count] & np.uint64(2**bit_count - 1)
