"""Extra Bytes descriptors, which name and type the bytes that follow a record's standard dimensions."""

import re
from dataclasses import dataclass, replace

import numpy as np

from pointfold.io.columns import deduplicate_names
from pointfold.io.las.dimensions import Dimension, get_standard_dimensions, get_standard_length

EXTRA_BYTES_KEY = (b"LASF_Spec", 4)
DESCRIPTOR_LENGTH = 192
MAX_DESCRIPTOR_COUNT = 0xFFFF // DESCRIPTOR_LENGTH
MAX_NAME_LENGTH = 32  # bytes
UNDESCRIBED_NAME = "ExtraBytes"
# Descriptions that this package writes, each followed by a field name.
REPLACES_PREFIX = "exact "  # holds the values that do not fit the standard dimension of that name
CONFIDENCE_PREFIX = "confidence of "  # that field holds predicted labels

_DATA_TYPES = [np.dtype(f"<{code}") for code in "u1 i1 u2 i2 u4 i4 u8 i8 f4 f8".split()]  # data types 1 to 10
_HAS_NO_DATA = 1
_HAS_RANGE = 2 | 4
_HAS_SCALE = 8
_HAS_OFFSET = 16


@dataclass(frozen=True)
class RecordLayout:
    """The dimensions of a file's point records."""

    dimensions: dict[str, Dimension]  # by field name, without X, Y and Z
    descriptors: list[bytes]  # those that lie within the record
    excess_descriptor_count: int
    undescribed_length: int  # bytes at the end of the record
    predicted_fields: dict[str, str]  # label field name by confidence field name


def parse_record_layout(point_format: int, record_length: int, payload: bytes) -> RecordLayout:
    """Return the layout of records of `record_length` bytes, given the concatenated Extra Bytes `payload`."""
    standard_dimensions = get_standard_dimensions(point_format)
    dimensions = dict(standard_dimensions)
    descriptor_count = len(payload) // DESCRIPTOR_LENGTH
    descriptors: list[bytes] = []
    predicted_fields: dict[str, str] = {}
    end = get_standard_length(point_format)
    for index in range(min(descriptor_count, record_length)):
        descriptor = payload[index * DESCRIPTOR_LENGTH : (index + 1) * DESCRIPTOR_LENGTH]
        dimension = _parse_descriptor(descriptor, end, index)
        if dimension is None or dimension.end > record_length:
            break
        descriptors.append(descriptor)
        name = _decode_text(descriptor[4:36]) or UNDESCRIBED_NAME
        description = _decode_text(descriptor[160:])
        replaced_name = description.removeprefix(REPLACES_PREFIX)
        previous = dimensions.get(UNDESCRIBED_NAME)
        if previous and previous.end == end and re.fullmatch(rf"{UNDESCRIBED_NAME}_part\d+", name):
            dimensions[UNDESCRIBED_NAME] = replace(previous, element_count=dimension.end - previous.start)
        elif description.startswith(REPLACES_PREFIX) and replaced_name in standard_dimensions:
            dimensions[replaced_name] = dimension
        elif dimension.element_count:
            name = deduplicate_names([*dimensions, name])[-1] if name in dimensions else name
            if description.startswith(CONFIDENCE_PREFIX):
                labels = [
                    key for key in dimensions if _decode_text(_encode_text(CONFIDENCE_PREFIX + key)) == description
                ]
                predicted_fields |= {name: labels[-1]} if labels else {}
            dimensions[name] = dimension
        end = dimension.end
    if end < record_length:
        name = deduplicate_names([*dimensions, UNDESCRIBED_NAME])[-1]
        dimensions[name] = Dimension(end, np.dtype("u1"), record_length - end)
    for axis in "XYZ":
        del dimensions[axis]
    excess_count = descriptor_count - len(descriptors)
    return RecordLayout(dimensions, descriptors, excess_count, record_length - end, predicted_fields)


def _parse_descriptor(descriptor: bytes, start: int, index: int) -> Dimension | None:
    """Return the dimension at byte `start` of the record, or None if its data type is undefined."""
    data_type, options = descriptor[2:4]
    if data_type == 0:  # untyped bytes, counted by `options`
        return Dimension(start, np.dtype("u1"), options, descriptor_index=index)
    if data_type > 3 * len(_DATA_TYPES):
        return None
    dtype = _DATA_TYPES[(data_type - 1) % len(_DATA_TYPES)]
    count = (data_type - 1) // len(_DATA_TYPES) + 1
    dimension = Dimension(start, dtype, count, descriptor_index=index)
    if options & _HAS_NO_DATA:
        no_data = np.frombuffer(descriptor, f"<{dtype.kind}8", count, 40)
        with np.errstate(over="ignore", invalid="ignore"):
            dimension = replace(dimension, no_data=no_data.astype(dtype))
    if options & (_HAS_SCALE | _HAS_OFFSET):
        scales = np.frombuffer(descriptor, "<f8", count, 112) if options & _HAS_SCALE else np.ones(count)
        offsets = np.frombuffer(descriptor, "<f8", count, 136) if options & _HAS_OFFSET else np.zeros(count)
        dimension = replace(dimension, scales=scales, offsets=offsets)
    return dimension


def build_descriptor(name: str, dtype: np.dtype, description: str = "") -> bytes:
    """Return the descriptor of a scalar dimension `name` of numeric `dtype`."""
    return _pack_descriptor(_DATA_TYPES.index(dtype.newbyteorder("<")) + 1, 0, name, description)


def build_untyped_descriptors(byte_count: int) -> list[bytes]:
    """Return descriptors for `byte_count` undescribed bytes, after which other dimensions can be described."""
    part_length = 7  # laspy mistakes a larger byte count for the scale and offset flags
    return [
        _pack_descriptor(0, min(part_length, byte_count - start), UNDESCRIBED_NAME + (f"_part{start}" if start else ""))
        for start in range(0, byte_count, part_length)
    ]


def clear_value_metadata(descriptor: bytes) -> bytes:
    """Return `descriptor` without its minimum, maximum and no_data flags, which do not describe replaced values."""
    if descriptor[2] == 0:
        return descriptor
    return descriptor[:3] + bytes([descriptor[3] & ~(_HAS_RANGE | _HAS_NO_DATA)]) + descriptor[4:]


def _pack_descriptor(data_type: int, options: int, name: str, description: str = "") -> bytes:
    return (bytes([0, 0, data_type, options]) + _encode_text(name)).ljust(160, b"\0") + _encode_text(description)


def _encode_text(text: str) -> bytes:
    return text.encode(errors="replace")[:MAX_NAME_LENGTH].decode(errors="ignore").encode().ljust(32, b"\0")


def _decode_text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")
