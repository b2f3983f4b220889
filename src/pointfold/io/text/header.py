"""Finding the line that names the columns of a text file."""

import re
import warnings
from dataclasses import dataclass

from pointfold.core.errors import PointfoldWarning, ReadError
from pointfold.io.columns import UNIT_PATTERN, find_axes
from pointfold.io.text.cells import is_blank, is_number, split_cells, trim_cells

_STOP_WORDS = frozenset("of the from for in on at by with and".split())
_PREFIX_PATTERN = re.compile(r"(columns?|fields?|format):?", re.IGNORECASE)
# CloudCompare writes these names without quotes, even between spaces.
_MULTIWORD_NAME_PATTERN = re.compile(
    r"(?:original cloud index|scalar field(?: #\d+)?|coord\. [xyz]|c2[cm] (?:absolute|signed) distances|"
    r"return number|number of (?:returns|neighbors)|scan direction(?: flag)?|edge of flight line|flightline edge|"
    r"scan angle(?: rank)?|user data|point source id|gps time|near infrared|scanner channel|"
    r"(?:synthetic|keypoint|withheld|overlap) flag|m3c2 distance|distance uncertainty|significant change|"
    r"normal change rate|surface (?:density|variation)|volume density|(?:mean|gaussian) curvature|dip direction)"
    r"(?!\S)|\S+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ColumnNames:
    """The names that a file gives its columns."""

    names: list[str]  # one per column; "" where it has none
    line_index: int | None  # their line, if it has exactly the rows' format, so that more names can be appended


def find_column_names(
    lines: dict[int, str], delimiter: str | None, filled_count: int, column_count: int
) -> ColumnNames | None:
    """Return the last of `lines` that names x, y and z, or else the last that could be a list of names.

    `lines` holds the records above the points, by line index. The rows have `column_count` cells, of which the
    first row fills `filled_count`.
    """
    fallback = None
    mismatched_names = None
    for line_index, line in reversed(lines.items()):
        names, has_row_format = _split_names(line, delimiter, column_count)
        axes = find_axes(names)
        if filled_count <= len(names) <= column_count:
            padded_names = names + [""] * (column_count - len(names))
            column_names = ColumnNames(padded_names, line_index if has_row_format else None)
            if axes:
                return column_names
            is_candidate = fallback is None and has_row_format and not is_blank(line)
            if is_candidate and (delimiter or not _is_title(names)):
                fallback = column_names
        elif axes == [0, 1, 2] and delimiter is None and len(names) > column_count:
            if column_count > 3:
                warnings.warn(
                    f"the header has {len(names)} words for {column_count} columns, so the columns after x, y and z "
                    "are unnamed. Quote names that hold spaces, or name the columns with --columns.",
                    PointfoldWarning,
                    stacklevel=2,
                )
            return ColumnNames(names[:3] + [""] * (column_count - 3), None)
        elif axes and not (is_blank(line) and len(names) > column_count):  # A comment may just mention the axes.
            mismatched_names = names
    if mismatched_names:
        raise ReadError(
            f"the header has {len(mismatched_names)} names but the rows have {filled_count} cells. "
            "Decimal commas need another separator, or quotes."
        )
    return fallback


def _split_names(line: str, delimiter: str | None, column_count: int) -> tuple[list[str], bool]:
    """Return the names in `line`, and whether the line holds nothing else and uses the rows' `delimiter`."""
    text = line.strip("\r\n\ufeff").lstrip("#/% ")
    names = trim_cells(split_cells(text if delimiter else UNIT_PATTERN.sub("", text), delimiter))
    has_row_format = len(names) > 1
    if len(names) == 1:  # A comment may use another delimiter than the rows.
        names = re.split(r"[\s,;]+", UNIT_PATTERN.sub("", names[0]).strip())
    if len(names) >= 3 and _PREFIX_PATTERN.fullmatch(names[0]):
        names = names[1:]
        has_row_format = has_row_format and delimiter is None
    if delimiter is None and len(names) > column_count:
        names = _MULTIWORD_NAME_PATTERN.findall(" ".join(names))
    if delimiter is None and len(names) > column_count and names[column_count].lower() in _STOP_WORDS:
        return names[:column_count], False  # as in "x y z intensity of the first scan"
    return names, has_row_format


def _is_title(words: list[str]) -> bool:
    """Return whether `words` is a title whose word count happens to equal the column count."""
    if any(is_number(word) or word.lower() in _STOP_WORDS for word in words):
        return True
    return len(words) <= 3 and max(map(len, words)) > 1


def find_pandas_names(rows: list[list[str]]) -> list[str] | None:
    """Return the column names if the first of `rows` is pandas' default header (0,1,2), and otherwise None.

    The numbered columns are unnamed. Named columns may follow them.
    """
    header = rows[0]
    start = 1 if header[0] == "" else 0  # the index column
    numbers = [cell for cell in header[start:] if is_number(cell)]
    if len(numbers) < 3 or header[start : start + len(numbers)] != [str(index) for index in range(len(numbers))]:
        return None
    if len(rows) < 2 or not all("." in cell for cells in rows[1:] for cell in cells[start : start + 3]):
        return None
    return ["" if is_number(cell) else cell for cell in header]
