"""Parsing the records of an ASCII PLY file."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import BinaryIO

import numpy as np

from pointfold.core.errors import ReadError
from pointfold.io.columns import check_not_truncated
from pointfold.io.ply.elements import Element, ElementDeclaration, Property, build_element
from pointfold.io.precision import cast_to_declared


def parse_elements(file: BinaryIO, declarations: dict[str, ElementDeclaration]) -> dict[str, Element]:
    """Return the elements from the current position of `file`, by name. Closes `file`.

    Nearly every file has one record per line. The format allows any whitespace, so where the lines do not match the
    header, the body is one stream of tokens, provided that the header accounts for exactly all of them. Failing
    that, each line is a record with undeclared values at its end.
    """
    start = file.tell()
    with io.TextIOWrapper(file, encoding="latin-1") as text:
        with suppress(ValueError, ReadError):
            return _parse_lines(text, declarations, allow_surplus=False)
        text.seek(start)
        with suppress(ValueError):
            return _parse_stream(text, declarations)
        text.seek(start)
        return _parse_lines(text, declarations, allow_surplus=True)


def _parse_lines(
    text: Iterable[str], declarations: dict[str, ElementDeclaration], allow_surplus: bool
) -> dict[str, Element]:
    elements = {}
    for name, declaration in declarations.items():
        properties = declaration.properties
        lines = islice(filter(str.strip, text), declaration.record_count)
        if declaration.record_count and not any(property_.count_dtype for property_ in properties):
            elements[name] = _parse_scalar_lines(lines, declaration, allow_surplus)
            continue
        parser = _RecordParser(properties)
        for line in lines:
            tokens = line.split()
            if parser.parse_record(tokens, 0) < len(tokens) and not allow_surplus:
                raise ValueError("a line holds more than one record")
        check_not_truncated(declaration.record_count, parser.record_count, "records")
        elements[name] = parser.build_element()
    return elements


def _parse_scalar_lines(lines: Iterator[str], declaration: ElementDeclaration, allow_surplus: bool) -> Element:
    properties = declaration.properties
    first_lines = list(islice(lines, 1))
    check_not_truncated(1, len(first_lines), "or more records")
    dtype = [(property_.name, _get_parse_dtype(property_)) for property_ in properties]
    used_columns = range(len(properties)) if allow_surplus else None
    records = np.loadtxt(chain(first_lines, lines), dtype, ndmin=1, usecols=used_columns)
    check_not_truncated(declaration.record_count, len(records), "records")
    return {property_.name: cast_to_declared(records[property_.name], property_.dtype) for property_ in properties}


def _parse_stream(text: io.TextIOWrapper, declarations: dict[str, ElementDeclaration]) -> dict[str, Element]:
    tokens = text.read().split()
    offset = 0
    elements = {}
    for name, declaration in declarations.items():
        parser = _RecordParser(declaration.properties)
        for _ in range(declaration.record_count):
            offset = parser.parse_record(tokens, offset)
        elements[name] = parser.build_element()
    if offset < len(tokens):
        raise ValueError("the body holds more values than the header declares")
    return elements


def _get_parse_dtype(property_: Property) -> np.dtype:
    """Return float64, which keeps the digits that a declared type may lose, but for 64-bit integers."""
    return property_.dtype if property_.dtype.itemsize == 8 else np.dtype(np.float64)


class _RecordParser:
    """Collects the tokens of an element's records by property."""

    def __init__(self, properties: list[Property]) -> None:
        self.record_count = 0
        self._properties = properties
        self._tokens: list[list[str]] = [[] for _ in properties]
        self._list_lengths: list[list[int]] = [[] for _ in properties]
        is_list = [property_.count_dtype is not None for property_ in properties]
        self._columns = list(zip(is_list, self._tokens, self._list_lengths, strict=True))

    def parse_record(self, tokens: list[str], offset: int) -> int:
        """Consume the record that starts at `tokens[offset]`, and return the offset after it."""
        for is_list, column, lengths in self._columns:
            length = 1
            if is_list and offset < len(tokens):
                length = int(tokens[offset])
                lengths.append(length)
                offset += 1
            if not 0 <= length <= len(tokens) - offset:
                raise ValueError(f"too few values in the record {' '.join(tokens[:12])[:60]!r}")
            column += tokens[offset : offset + length]
            offset += length
        self.record_count += 1
        return offset

    def build_element(self) -> Element:
        """Return the records consumed so far."""
        values = []
        for property_, tokens in zip(self._properties, self._tokens, strict=True):
            dtype = _get_parse_dtype(property_)
            column = np.array(list(map(float if dtype.kind == "f" else int, tokens)), dtype)
            values.append(cast_to_declared(column, property_.dtype))
        return build_element(self._properties, values, self._list_lengths)
