"""Parsing the rows of a text file into columns."""

import re
from array import array
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from pointfold.core.errors import ReadError
from pointfold.io.columns import check_not_truncated, find_axes, records_to_columns
from pointfold.io.strings import to_text_array
from pointfold.io.text.cells import is_blank, is_missing, is_number, iter_records, open_text, split_cells
from pointfold.io.text.layout import THOUSANDS_PATTERN, Layout


@dataclass(frozen=True)
class ParsedRows:
    """The values of a text file."""

    columns: list[np.ndarray]  # each (N,)
    decimal_mark: str | None
    thousands_example: str | None  # as in `Layout`
    skipped_lines: frozenset[int]  # indices of the non-empty lines, from the first point on, that hold no point


def parse_rows(path: Path, layout: Layout, axes: list[int]) -> ParsedRows:
    """Parse the file at `path`. `axes` holds the indices of x, y and z, which every row must have."""
    columns = _parse_with_numpy(path, layout)
    if columns is None:
        return _parse_by_line(path, layout, axes)
    check_not_truncated(layout.declared_count or 0, len(columns[0]))
    return ParsedRows(columns, layout.decimal_mark, layout.thousands_example, frozenset())


def _parse_with_numpy(path: Path, layout: Layout) -> list[np.ndarray] | None:
    """The fast path. Returns None unless the file holds only complete rows of numbers."""
    if not all(layout.is_numeric) or layout.decimal_mark == layout.delimiter == ",":
        return None
    column_count = len(layout.is_numeric)
    dtype = [(str(index), "i8" if index in layout.long_integer_columns else "f8") for index in range(column_count)]
    with open_text(path) as file:
        lines: Iterable[str] = islice(file, layout.first_row_index, None)
        if layout.has_footer:
            lines = (line for line in lines if not is_blank(line))
        if layout.decimal_mark == ",":
            lines = (line.replace(".", "?").replace(",", ".") for line in lines)
        try:
            records = np.loadtxt(lines, dtype, delimiter=layout.delimiter, quotechar='"', comments=None, ndmin=1)
        except ValueError:
            return None
    return list(records_to_columns(records).values())


def _parse_by_line(path: Path, layout: Layout, axes: list[int]) -> ParsedRows:
    """The general path, for missing values, text and comments. Its errors name the line."""
    column_count = len(layout.is_numeric)
    min_cell_count = column_count if layout.delimiter is None else max(axes) + 1
    float_indices = [index for index in range(column_count) if layout.is_numeric[index]]
    floats = {index: array("d") for index in float_indices if index not in layout.long_integer_columns}
    texts: dict[int, list[str]] = {index: [] for index in range(column_count) if index not in floats}
    declared_count = layout.declared_count or 0
    decimal_mark = layout.decimal_mark
    thousands_example = layout.thousands_example
    skipped_lines = set()
    with open_text(path) as file:
        for line_index, line in iter_records(islice(file, layout.first_row_index, None), layout.first_row_index):
            if is_blank(line):
                skipped_lines.add(line_index)
                continue
            cells = split_cells(line, layout.delimiter)
            is_count_line = layout.declared_count is not None and cells[0].isdecimal() and not any(cells[1:])
            if is_count_line or _is_annotation(line, cells, axes):
                declared_count += int(cells[0]) if is_count_line else 0  # the next scan of a PTS file
                skipped_lines.add(line_index)
                continue
            if len(cells) < min_cell_count or any(cells[column_count:]):
                raise ReadError(f"line {line_index + 1} has {len(cells)} cells, but the other rows have {column_count}")
            cells += [""] * (column_count - len(cells))
            for index, column in floats.items():
                cell = cells[index]
                if is_number(cell):
                    if decimal_mark is None and ("." in cell or "," in cell):
                        decimal_mark = "." if "." in cell else ","
                        thousands_example = cell if THOUSANDS_PATTERN.fullmatch(cell) else None
                    if ("," if decimal_mark == "." else ".") in cell:
                        raise ReadError(
                            f"line {line_index + 1}: {cell!r} has another decimal mark than the rows above, "
                            "or a thousands separator"
                        )
                    column.append(float(cell.replace(",", ".")))
                elif is_missing(cell):
                    column.append(np.nan)
                else:
                    raise ReadError(f"line {line_index + 1}: {cell[:40]!r} is not a plain number")
            for index, column_texts in texts.items():
                column_texts.append(cells[index])
    columns = [
        np.frombuffer(floats[index]) if index in floats else _convert_cells(texts[index])
        for index in range(column_count)
    ]
    check_not_truncated(declared_count, len(columns[0]))
    return ParsedRows(columns, decimal_mark, thousands_example, frozenset(skipped_lines))


def _is_annotation(line: str, cells: list[str], axes: list[int]) -> bool:
    """Return whether `line` is a footer or a repeated header, and not a point with missing or malformed values."""
    if any(map(is_number, cells)) or all(axis < len(cells) and is_missing(cells[axis]) for axis in axes):
        return False
    return find_axes(cells) is not None or len(re.findall(r"\d+", line)) < 3


def _convert_cells(cells: list[str]) -> np.ndarray:
    """Return a column as int64 or uint64 if all its `cells` fit, else as float64 if they are numbers, else as text."""
    if not any(map(is_number, cells)) or not all(is_number(cell) or is_missing(cell) for cell in cells):
        return to_text_array(cells)
    for dtype in np.int64, np.uint64:
        with suppress(ValueError, OverflowError):
            return np.array([int(cell) for cell in cells], dtype)
    return np.array([float(cell.replace(",", ".")) if is_number(cell) else np.nan for cell in cells])
