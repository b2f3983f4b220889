"""The up directions that manifests give: in a column `up`, or in three columns."""

import math
import os
from collections.abc import Iterable, Mapping

from pointfold.core.errors import PointfoldError
from pointfold.core.up_axis import parse_up_axis, parse_vector

COMPONENT_COLUMNS = ("up_x", "up_y", "up_z")
UP_COLUMNS = ("up", *COMPONENT_COLUMNS)
_UNIT_TOLERANCE = 0.02


def name_component_columns(columns: list[str], header_cells: list[str], records: Iterable[list[str]]) -> list[str]:
    """Return the standard names `columns`, where those whose `header_cells` are x, y and z are the up vector's.

    That holds only if they are a unit vector in each of `records`, because positions have the same names.
    """
    names = [cell.strip().lower() for cell in header_cells]
    if set(UP_COLUMNS) & set(columns) or not {"x", "y", "z"} <= set(names):
        return columns
    indices = [names.index(name) for name in "xyz"]
    vectors = [[cells[index] for index in indices] for cells in records if len(cells) > max(indices)]
    lengths = [math.hypot(*_parse_components(vector)) for vector in vectors if any(vector)]
    if not lengths or not all(abs(length - 1) < _UNIT_TOLERANCE for length in lengths):
        return columns
    components = dict(zip(indices, COMPONENT_COLUMNS, strict=True))
    return [components.get(index, name) for index, name in enumerate(columns)]


def read_row_up(row: Mapping[str, str], location: str) -> str | None:
    """Return the up direction in the non-empty cells `row`, or None. `location` starts an error's message."""
    components = [row[name] for name in COMPONENT_COLUMNS if name in row]
    if components and "up" in row:
        raise PointfoldError(f"{location}: both up and up_x, up_y, up_z are given. Keep one.")
    try:
        return parse_up_axis([text.replace(",", ".") for text in components] or row.get("up"))
    except PointfoldError as error:
        raise PointfoldError(f"{location}: {error}") from error


def get_path_key(path: str) -> str:
    """Return the form of `path` under which a manifest's row and a directory's file are equal."""
    return os.path.normcase(os.path.abspath(path))


def _parse_components(texts: list[str]) -> tuple[float, ...]:
    return parse_vector([text.replace(",", ".") for text in texts])  # A spreadsheet may write decimal commas.
