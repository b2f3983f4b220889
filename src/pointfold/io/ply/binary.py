"""Decoding and encoding the records of a binary PLY file."""

import struct

import numpy as np

from pointfold.io.columns import check_not_truncated, columns_to_records
from pointfold.io.ply.elements import (
    Element,
    ElementDeclaration,
    Property,
    build_element,
    get_record_count,
    get_scalar_properties,
)
from pointfold.io.polygons import RaggedArray

_COUNT_SUFFIX = " count"  # No property name holds a space.


def decode_elements(data: np.ndarray, declarations: dict[str, ElementDeclaration]) -> dict[str, Element]:
    """Return the elements in the uint8 array `data`, which is the body of a file, by name."""
    elements = {}
    for name, declaration in declarations.items():
        elements[name], byte_count = _decode_element(data, declaration.record_count, declaration.properties)
        data = data[byte_count:]
    return elements


def _decode_element(data: np.ndarray, record_count: int, properties: list[Property]) -> tuple[Element, int]:
    """Return the element at the start of `data`, and its size in bytes."""
    check_not_truncated(record_count, len(data) // sum(property_.min_size for property_ in properties), "records")
    # In most files every record's lists are as long as the first record's, and NumPy decodes those in one step.
    first_record = _decode_by_record(data, min(record_count, 1), properties)[0]
    layout: list[tuple[str, np.dtype, tuple[int, ...]]] = []
    for property_ in properties:
        column = first_record[property_.name]
        if isinstance(column, RaggedArray) and property_.count_dtype:
            layout.append((property_.name + _COUNT_SUFFIX, property_.count_dtype, ()))
            layout.append((property_.name, property_.dtype, (len(column.values),)))
        else:
            layout.append((property_.name, property_.dtype, ()))
    byte_count = np.dtype(layout).itemsize * record_count
    if byte_count > len(data):
        return _decode_by_record(data, record_count, properties)
    records = data[:byte_count].view(layout)
    element: Element = {}
    for property_ in properties:
        if not property_.count_dtype:
            element[property_.name] = records[property_.name]
            continue
        lengths = records[property_.name + _COUNT_SUFFIX]
        if (lengths != lengths[:1]).any():
            return _decode_by_record(data, record_count, properties)
        element[property_.name] = RaggedArray(lengths, records[property_.name].ravel())
    return element, byte_count


def _decode_by_record(data: np.ndarray, record_count: int, properties: list[Property]) -> tuple[Element, int]:
    view = data.data
    offset = 0
    buffers = [bytearray() for _ in properties]
    list_lengths: list[list[int]] = [[] for _ in properties]
    count_formats = [property_.count_dtype and _get_struct(property_.count_dtype) for property_ in properties]
    for record_index in range(record_count):
        for property_, buffer, lengths, count_format in zip(
            properties, buffers, list_lengths, count_formats, strict=True
        ):
            length = 1
            if count_format:
                length = int(count_format.unpack_from(view, offset)[0])
                lengths.append(length)
                offset += count_format.size
            end = offset + length * property_.dtype.itemsize
            if not offset <= end <= len(data):
                check_not_truncated(record_count, record_index, "records")
            buffer += view[offset:end]
            offset = end
    values = [np.frombuffer(buffer, property_.dtype) for property_, buffer in zip(properties, buffers, strict=True)]
    return build_element(properties, values, list_lengths), offset


def _get_struct(dtype: np.dtype) -> struct.Struct:
    code = {"i8": "q", "u8": "Q"}.get(dtype.str[1:], dtype.char)
    return struct.Struct(dtype.str[0].replace("|", "<") + code)


def encode_element(element: Element) -> np.ndarray:
    """Return the little-endian records of `element` as a uint8 array."""
    scalar_properties = get_scalar_properties(element)
    if len(scalar_properties) == len(element):
        return columns_to_records(scalar_properties).view(np.uint8)
    # A record is a sequence of segments: one per scalar, and two per list (its length, then its values).
    ones = np.ones(get_record_count(element), np.int64)
    segments = []
    for column in element.values():
        if isinstance(column, RaggedArray):
            segments += [RaggedArray(ones, column.counts), column]
        else:
            segments.append(RaggedArray(ones, column))
    sizes = np.stack([segment.counts.astype(np.int64) * segment.values.itemsize for segment in segments], 1)
    segment_indices = np.repeat(np.tile(np.arange(len(segments), dtype=np.uint16), len(sizes)), sizes.ravel())
    output = np.empty(len(segment_indices), np.uint8)
    for index, segment in enumerate(segments):
        values = np.ascontiguousarray(segment.values, segment.values.dtype.newbyteorder("<"))
        output[segment_indices == index] = values.view(np.uint8)
    return output
