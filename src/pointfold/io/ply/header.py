"""Parsing and formatting a PLY header."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from pointfold.core.cloud import check_element_count
from pointfold.core.errors import ReadError
from pointfold.io.columns import deduplicate_names
from pointfold.io.ply.elements import Element, ElementDeclaration, Property, get_record_count
from pointfold.io.polygons import RaggedArray

TYPE_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
_TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}
_TYPE_CODES |= {np.dtype(code).name: code for code in [*TYPE_NAMES, "i8", "u8"]}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_MAX_HEADER_SIZE = 2**20  # bytes
_MAX_LINE_SIZE = 2**16  # bytes


@dataclass(frozen=True)
class ParsedHeader:
    """The contents of a PLY header."""

    is_ascii: bool
    comments: list[str]
    elements: dict[str, ElementDeclaration]


def read_header(file: BinaryIO) -> ParsedHeader:
    """Parse the header at the start of `file`, and leave the file's position at the first record."""
    lines = _iter_lines(file)
    if next(lines, "").removeprefix("\ufeff").strip().lower() != "ply":
        raise ReadError("not a PLY file: it does not start with 'ply'")
    byte_order = ""
    comments: list[str] = []
    elements: dict[str, ElementDeclaration] = {}
    properties: list[Property] = []
    for line in lines:
        keyword, *tokens = line.split() or [""]
        match keyword.lower(), tokens:
            case "end_header", _ if byte_order:
                elements = {name: element for name, element in elements.items() if element.properties}
                return ParsedHeader(byte_order == "=", comments, elements)
            case "format", [name, *_] if name.lower() in _BYTE_ORDERS:
                byte_order = _BYTE_ORDERS[name.lower()]
            case "element", [name, count] if name not in elements:
                check_element_count(int(count), f"{name!r} records")
                properties = []
                elements[name] = ElementDeclaration(int(count), properties)
            case "property", ["list", count_type, value_type, name] if {count_type, value_type} <= _TYPE_CODES.keys():
                count_dtype = np.dtype(byte_order + _TYPE_CODES[count_type])
                properties.append(Property(name, np.dtype(byte_order + _TYPE_CODES[value_type]), count_dtype))
            case "property", [value_type, _, *_] if value_type in _TYPE_CODES:
                name = deduplicate_names([*(other.name for other in properties), "_".join(tokens[1:])])[-1]
                properties.append(Property(name, np.dtype(byte_order + _TYPE_CODES[value_type]), None))
            case (("comment" | "obj_info"), _):
                comments.append(line.strip())
            case (("format" | "element" | "property"), _):
                raise ReadError(f"cannot parse the header line {line.strip()[:80]!r}")
    raise ReadError("the header has no format line, or no end_header")


def _iter_lines(file: BinaryIO) -> Iterator[str]:
    """Yield lines that end as the first one does: in LF, or in CR alone, after which an LF byte is binary data."""
    terminator = b"\r" if re.match(rb"[^\r\n]*\r[^\r\n]", file.read(16)) else b"\n"
    file.seek(0)
    while (start := file.tell()) < _MAX_HEADER_SIZE and (chunk := file.readline(_MAX_LINE_SIZE)):
        line = chunk.partition(terminator)[0]
        if terminator == b"\r" and terminator in chunk:
            file.seek(start + len(line) + 1)
        yield line.decode(errors="surrogateescape")


def format_header(comments: list[str], elements: dict[str, Element]) -> bytes:
    """Return the header of a little-endian binary file that holds `comments` and `elements`."""
    lines = ["ply", "format binary_little_endian 1.0", *comments]
    for element_name, element in elements.items():
        lines.append(f"element {element_name} {get_record_count(element)}")
        for name, column in element.items():
            if isinstance(column, RaggedArray):
                lines.append(f"property list {_get_type_name(column.counts)} {_get_type_name(column.values)} {name}")
            else:
                lines.append(f"property {_get_type_name(column)} {name}")
    return "\n".join([*lines, "end_header\n"]).encode(errors="surrogateescape")


def _get_type_name(values: np.ndarray) -> str:
    return TYPE_NAMES.get(values.dtype.str[1:], values.dtype.name)
