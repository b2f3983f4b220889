"""Reading a cloud from delimited text, and rejecting files whose coordinates are ambiguous."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud, check_element_count
from pointfold.core.errors import ReadError
from pointfold.io.columns import Columns, name_columns, split_table
from pointfold.io.text.layout import Layout, find_layout
from pointfold.io.text.rows import parse_rows

_CONVENTIONAL_NAMES = {  # by suffix and column count
    (".pts", 4): "x y z intensity",
    (".pts", 7): "x y z intensity red green blue",
    (".xyzn", 6): "x y z nx ny nz",
    (".xyzrgb", 6): "x y z red green blue",
}
_POINT_ID_SAMPLE_COUNT = 1000


@dataclass(frozen=True)
class TextHeader:
    """What the writer needs in order to copy the source file's lines."""

    layout: Layout
    columns: Columns  # the user's argument
    names: list[str]  # one per column
    axes: list[int]  # the indices of x, y and z
    decimal_mark: str
    skipped_lines: frozenset[int]  # as in `ParsedRows`


def read(path: Path, columns: Columns) -> Cloud:
    """Return the cloud in the text file at `path`. `columns` overrides the file's own column names."""
    layout = find_layout(path)
    column_count = len(layout.is_numeric)
    file_names = layout.column_names.names if layout.column_names else []
    conventional_names = _CONVENTIONAL_NAMES.get((path.suffix.lower(), column_count), "").split()
    names, axes = name_columns(column_count, file_names if any(file_names) else conventional_names, columns)
    for axis in axes:
        if not layout.is_numeric[axis]:
            raise ReadError(
                f"column {axis} (counting from 0) does not hold plain numbers. If x, y and z are "
                "elsewhere, give their indices, as in --columns 1,2,3. Thousands separators are not read."
            )
    check_element_count(layout.declared_count or 0)
    rows = parse_rows(path, layout, axes)
    if columns is None and not any(file_names[:3]) and column_count > 3 and all(layout.is_numeric[:4]):
        _check_no_point_ids(rows.columns)
    if rows.thousands_example:
        _check_no_thousands([rows.columns[axis] for axis in axes], rows.thousands_example)
    points, fields = split_table(dict(zip(names, rows.columns, strict=True)), axes)
    fields = {name: values for name, values in fields.items() if values.dtype.kind != "U" or any(values)}
    header = TextHeader(layout, columns, names, axes, rows.decimal_mark or ".", rows.skipped_lines)
    return Cloud(points, fields, header=header)


def _check_no_point_ids(columns: list[np.ndarray]) -> None:
    """Raise ReadError if the first of four or more unnamed `columns` looks like point ids, and not like x."""
    ids = columns[0][:_POINT_ID_SAMPLE_COUNT]
    if len(ids) < 2 or not np.all(ids == np.rint(ids)):
        return
    steps = np.diff(ids)
    is_sequence = len(ids) > 3 and np.all(steps > 0) and np.median(steps) == 1
    # A grid has integer x too, but repeats its values.
    is_distinct = len(np.unique(ids)) > 0.9 * len(ids)
    has_fractions = [np.any(values[: len(ids)] > np.floor(values[: len(ids)])) for values in columns[1:3]]
    if is_sequence or (is_distinct and all(has_fractions)):
        raise ReadError(
            "the first column holds distinct integers, so it may be a point number and not x. "
            "Give the indices of x, y and z with --columns 1,2,3 or --columns 0,1,2."
        )


def _check_no_thousands(coordinates: list[np.ndarray], example: str) -> None:
    """Raise ReadError if a column mixes values such as 1.25, written like `example`, and integers such as 998."""
    for values in coordinates:
        magnitudes = np.abs(values[np.isfinite(values)])
        is_integer = magnitudes == np.rint(magnitudes)
        fractions = magnitudes[~is_integer]
        integers = magnitudes[is_integer]
        # With a thousands separator, nothing is below 1 but 0, and no integer has four digits.
        if not len(fractions) or not len(integers) or fractions.min() < 1 or integers.max() >= 1000:
            continue
        if integers.max() >= max(100, 20 * fractions.min()) and integers.max() > fractions.max() + 50:
            raise ReadError(
                f"{example!r} beside {integers.max():.0f} suggests that it has a thousands separator, "
                "and not a decimal mark. Save the file with no thousands separator."
            )
