"""Inferring the layout of a text file of points from its first lines."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pointfold.core.cloud import check_element_count
from pointfold.core.errors import ReadError
from pointfold.io.text.cells import is_blank, is_missing, is_number, iter_records, open_text, split_cells, trim_cells
from pointfold.io.text.header import ColumnNames, find_column_names, find_pandas_names

# PTS has no header line, so its column names go in a comment after the last point, which other programs never reach.
FOOTER_PREFIX = "# columns: "

_SAMPLE_SIZE = 2**16  # characters
_SAMPLE_ROW_COUNT = 24
_DELIMITERS = (";", "\t", "|", ",", None)  # None is any whitespace
THOUSANDS_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_LONG_INTEGER_PATTERN = re.compile(r"[+-]?\d{16,}")  # float64 may round it


@dataclass(frozen=True)
class Layout:
    """The format of a text file's rows, and what the lines around them declare."""

    delimiter: str | None  # None is any whitespace
    decimal_mark: str | None  # None if the first rows hold only integers
    first_row_index: int  # the index of the first point's line
    is_numeric: tuple[bool, ...]  # per column
    long_integer_columns: frozenset[int]
    column_names: ColumnNames | None
    declared_count: int | None  # from a line that gives the number of points
    has_footer: bool
    thousands_example: str | None  # a cell such as "1,250", if every decimal mark could be a thousands separator


def find_layout(path: Path) -> Layout:
    """Return the layout of the text file at `path`. Raises ReadError if it holds no points, or is ambiguous."""
    records = dict(iter_records(_read_first_lines(path)))
    content = {index: line for index, line in records.items() if not is_blank(line)}
    last_lines = list(content.values())[-6:]
    delimiter = max(_DELIMITERS, key=lambda candidate: _score_delimiter(last_lines, candidate))
    cells_by_line = {index: split_cells(line, delimiter) for index, line in content.items()}
    is_numeric = _find_numeric_columns(list(cells_by_line.values()))
    if not is_numeric:
        example = f", such as {last_lines[-1].strip()[:60]!r}" if last_lines else ""
        raise ReadError(f"found no rows with three numbers{example}. Thousands separators and units are not read.")
    first_row_index = next(index for index, cells in cells_by_line.items() if _is_point(cells, is_numeric))
    preamble = {index: line for index, line in records.items() if index < first_row_index}
    rows = [cells for index, cells in cells_by_line.items() if index >= first_row_index]
    declared_count = _find_declared_count([cells for index, cells in cells_by_line.items() if index in preamble])

    column_names = find_column_names(preamble, delimiter, len(trim_cells(rows[0])), len(is_numeric))
    if column_names is None and delimiter == "," and (pandas_names := find_pandas_names(rows)):
        column_names = ColumnNames(pandas_names, first_row_index)
        first_row_index += 1
    footer_names = [] if declared_count is None else _read_footer_names(path, delimiter)
    has_footer = len(footer_names) == len(is_numeric)
    if has_footer:
        column_names = ColumnNames(footer_names, None)

    decimals = [cell for cells in rows for cell in cells if ("." in cell or "," in cell) and is_number(cell)]
    could_be_thousands = decimals and all(map(THOUSANDS_PATTERN.fullmatch, decimals))
    return Layout(
        delimiter=delimiter,
        decimal_mark=_find_decimal_mark(decimals),
        first_row_index=first_row_index,
        is_numeric=is_numeric,
        long_integer_columns=_find_long_integer_columns(rows, len(is_numeric)),
        column_names=column_names,
        declared_count=declared_count,
        has_footer=has_footer,
        thousands_example=decimals[0] if could_be_thousands else None,
    )


def _read_first_lines(path: Path) -> list[str]:
    """Return the lines above the points, and about `_SAMPLE_ROW_COUNT` points."""
    with open_text(path) as file:
        text = file.read(_SAMPLE_SIZE)
    if "\0" in text:
        raise ReadError("this is binary or UTF-16, not UTF-8 text. Save it as UTF-8.")
    lines = text.split("\n")
    if len(text) == _SAMPLE_SIZE:
        lines.pop()  # incomplete
    check_element_count(path.stat().st_size * len(lines) // len(text) if text else 0, "lines (an estimate)")
    row_indices = (index for index, line in enumerate(lines) if line.lstrip(' \t"+-.')[:1].isdecimal())
    line_count = next(islice(row_indices, _SAMPLE_ROW_COUNT, None), 200)
    return [line + "\n" for line in lines[:line_count]]


def _read_footer_names(path: Path, delimiter: str | None) -> list[str]:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _SAMPLE_SIZE, 0))
        _, prefix, footer = file.read().rpartition(FOOTER_PREFIX.encode())
    lines = footer.strip().splitlines() if prefix else []
    return split_cells(lines[0].decode(errors="replace"), delimiter) if len(lines) == 1 else []


def _score_delimiter(lines: list[str], delimiter: str | None) -> tuple[int, int]:
    """Prefer more rows with three numbers; then, to tell "1,5 2,5" from "1, 5", fewer cells with several numbers."""
    point_count = 0
    unsplit_count = 0
    for line in lines:
        cells = split_cells(line, delimiter)
        if sum(map(is_number, cells)) >= 3:
            point_count += 1
            unsplit_count += sum(len(tokens) > 1 and all(map(is_number, tokens)) for tokens in map(str.split, cells))
    return point_count, -unsplit_count


def _find_numeric_columns(rows: list[list[str]]) -> tuple[bool, ...]:
    """Return whether each column holds a number, in rows with three numbers and the most common cell count."""
    masks = [tuple(map(is_number, cells)) for cells in rows]
    masks = [mask for mask in masks if sum(mask) >= 3]
    if not masks:
        return ()
    column_count = Counter(map(len, masks)).most_common(1)[0][0]
    masks = [mask for mask in masks if len(mask) == column_count]
    return tuple(any(column) for column in zip(*masks, strict=True))


def _is_point(cells: list[str], is_numeric: tuple[bool, ...]) -> bool:
    """Return True for a corrupt row too, so that it is reported and not skipped as a title."""
    cells = trim_cells(cells)
    number_count = sum(map(is_number, cells))
    if number_count == len(cells) or set(cells) == {"-"}:  # Dashes below a header are a row of units.
        return number_count >= 2
    numeric_cells = [cell for cell, is_expected in zip(cells, is_numeric, strict=False) if is_expected]
    valid_count = sum(is_number(cell) or is_missing(cell) for cell in numeric_cells)
    expected_count = sum(is_numeric)
    if len(cells) > len(is_numeric):
        return False
    if number_count >= 3 and valid_count == len(numeric_cells):  # Its last cells may be empty.
        return True
    is_complete = len(cells) >= expected_count
    return is_complete and 2 * valid_count > expected_count and (number_count > 0 or valid_count == expected_count)


def _find_declared_count(rows: list[list[str]]) -> int | None:
    counts = [int(cells[0]) for cells in map(trim_cells, rows) if len(cells) == 1 and cells[0].isdecimal()]
    return counts[-1] if counts else None


def _find_long_integer_columns(rows: list[list[str]], column_count: int) -> frozenset[int]:
    return frozenset(
        index
        for cells in rows
        for index, cell in enumerate(cells[:column_count])
        if len(cell) >= 16 and _LONG_INTEGER_PATTERN.fullmatch(cell)
    )


def _find_decimal_mark(decimals: list[str]) -> str | None:
    with_comma = next((cell for cell in decimals if "," in cell), None)
    with_point = next((cell for cell in decimals if "." in cell), None)
    if with_comma and with_point:
        raise ReadError(
            f"{with_comma!r} and {with_point!r} mix commas and points, so one may be a thousands separator. "
            "Save the file with one decimal mark and no thousands separator."
        )
    return "," if with_comma else "." if with_point else None
