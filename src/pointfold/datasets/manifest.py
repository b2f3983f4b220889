"""A dataset given as a manifest: a CSV file of path and label, and optionally split, group, sidecar and up."""

import csv
import os
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pointfold.core.errors import PointfoldError, format_suggestion
from pointfold.core.task import Task
from pointfold.datasets.dataset import SPLITS, Source
from pointfold.datasets.directories import find_sidecars
from pointfold.datasets.manifest_up import UP_COLUMNS, get_path_key, name_component_columns, read_row_up
from pointfold.datasets.names import fold_name
from pointfold.io import FORMATS
from pointfold.io.text import check_utf8, open_text

_COLUMNS_BY_SPELLING = {
    **dict.fromkeys(("path", "file", "filename", "filepath"), "path"),
    **dict.fromkeys(("label", "class", "category"), "label"),
    **{name: name for name in ("split", "group", "sidecar")},
    **{name.replace("_", ""): name for name in UP_COLUMNS},
}
_HEADER_SEARCH_LENGTH = 2**14  # In characters.
_HEADER_SEARCH_LINE_COUNT = 50

_Row = dict[str, str]  # The non-empty cells, by column.


@dataclass(frozen=True)
class ManifestHeader:
    """The line of a manifest that names its columns."""

    line_number: int  # From 1.
    delimiter: str
    columns: list[str]  # Standard names, with "" for a column that is not used.

    @property
    def adds_up_only(self) -> bool:
        """Whether the manifest gives nothing but up directions."""
        return set(self.columns) <= {"", "path", *UP_COLUMNS}


def find_manifest_header(path: Path) -> ManifestHeader | None:
    """Return the header of the file at `path`, or None if the file is not a manifest."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return None
    try:
        with open_text(path) as file:
            lines = file.read(_HEADER_SEARCH_LENGTH).replace("\0", "").split("\n")
    except OSError:
        return None  # Reading it as a cloud reports the error.
    for line_number, line in enumerate(lines[:_HEADER_SEARCH_LINE_COUNT], 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line.lstrip("\ufeff")], delimiter=delimiter, skipinitialspace=True), [])
            columns = [_get_column_name(cell) for cell in cells]
            if "path" not in columns:
                continue
            complete_lines = lines[line_number:-1] or lines[line_number:]
            records = (
                next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), []) for text in complete_lines
            )
            columns = name_component_columns(columns, cells, records)
            if sum(map(bool, columns)) > 1:
                return ManifestHeader(line_number, delimiter, columns)
    return None


def read_manifest(path: Path, header: ManifestHeader, task: Task | None) -> list[Source]:
    """Return a source for each row below `header` in the manifest at `path`.

    Only the `task` of classification requires labels. None reads the rows for prediction.
    """
    for name in filter(None, header.columns):
        if header.columns.count(name) > 1:
            raise PointfoldError(f"{path}: several columns could be the {name}. Keep one.")
    rows = []
    for location, cells in _iter_records(path, header):
        row = {name: cell for name, cell in zip(header.columns, cells, strict=False) if name and cell}
        is_repeated_header = row.get("path", "").lstrip("\ufeff").lower() in _COLUMNS_BY_SPELLING
        if not row or cells[0].startswith("# ") or is_repeated_header:
            continue
        if any(cells[len(header.columns) :]):
            raise PointfoldError(
                f"{location}: there are more cells than the header has. Quote text that holds {header.delimiter!r}."
            )
        if task is Task.CLASSIFY and "label" not in header.columns and set(UP_COLUMNS) & set(header.columns):
            row |= _find_directory_label(row)
        _validate_row(row, location, task)
        if up := read_row_up(row, location):
            row["up"] = up
        rows.append(row | {name: _resolve_path(row[name], path.parent) for name in ("path", "sidecar") if name in row})

    sidecars = find_sidecars([row["path"] for row in rows if "sidecar" not in row]) if task is Task.SEGMENT else {}
    return [
        Source(
            row["path"],
            category=row.get("label"),
            split=split,
            group=fold_name(row.get("group", "")) or None,
            labels=row.get("sidecar", sidecars.get(row["path"])),
            up=row.get("up"),
        )
        for row, split in zip(rows, _assign_splits(rows, path), strict=True)
    ]


def read_manifest_up_axes(headers: Mapping[str, ManifestHeader | None]) -> dict[str, str]:
    """Return up directions by `get_path_key`, from those files in `headers`, by path, that give nothing else."""
    sources = []
    for path, header in headers.items():
        if header and header.adds_up_only:
            sources += read_manifest(Path(path), header, None)
    return {get_path_key(source.data): source.up for source in sources if source.up}


def _find_directory_label(row: _Row) -> _Row:
    """Return a row whose label is the innermost directory of the path that is not a split, if there is one."""
    directories = row.get("path", "").replace("\\", "/").split("/")[:-1]
    names = [name for name in directories if name.strip(".") and name.lower() not in SPLITS]
    return {"label": names[-1]} if names else {}


def _get_column_name(cell: str) -> str:
    return _COLUMNS_BY_SPELLING.get("".join(filter(str.isalpha, cell.lower())), "")


def _iter_records(path: Path, header: ManifestHeader) -> Iterator[tuple[str, list[str]]]:
    """Yield the location and the stripped cells of each record below `header`."""
    with open_text(path) as file:
        lines = list(islice(file, header.line_number, None))
    reader = csv.reader([*lines, "\n"], delimiter=header.delimiter, skipinitialspace=True)
    while reader.line_num < len(lines):
        first_index = reader.line_num
        location = f"{path}, line {header.line_number + first_index + 1}"
        quote_error = PointfoldError(f"{location}: a quote is not closed. Close or remove it.")
        try:
            cells = next(reader)
        except csv.Error as error:  # The cell exceeds the parser's size limit.
            raise quote_error from error
        # Only a column that is not used, such as a comment, may span lines, and it must not absorb other records.
        continuation_lines = lines[first_index + 1 : reader.line_num]
        spans_lines = any(name and "\n" in cell.strip() for name, cell in zip(header.columns, cells, strict=False))
        absorbs_record = any(_lists_cloud(line, header) for line in continuation_lines)
        if reader.line_num > len(lines) or spans_lines or absorbs_record:
            raise quote_error
        yield location, [cell.strip() for cell in cells]


def _lists_cloud(line: str, header: ManifestHeader) -> bool:
    """Return whether `line`, split at each delimiter, has the name of a cloud file in the path column."""
    cells = line.split(header.delimiter)
    index = header.columns.index("path")
    return index < len(cells) and os.path.splitext(cells[index].strip(' "\n'))[1].lower() in FORMATS


def _validate_row(row: _Row, location: str, task: Task | None) -> None:
    check_utf8("".join(row.values()), location)
    for name in ("path", "label") if task is Task.CLASSIFY else ("path",):
        if name not in row:
            raise PointfoldError(f"{location}: the {name} is missing")
    if "split" in row and row["split"].lower() not in SPLITS:
        suggestion = format_suggestion(row["split"], ("train", "val", "test"))
        raise PointfoldError(f"{location}: unknown split {row['split']!r}. {suggestion}")


def _resolve_path(text: str, directory: Path) -> str:
    """Return the path `text` relative to `directory`, in the Unicode form under which the file exists."""
    text = text.replace("\\", "/")
    if not text.isascii():
        spellings = (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))
        text = next((spelling for spelling in spellings if os.path.exists(directory / spelling)), text)
    return str(directory / text)


def _assign_splits(rows: list[_Row], path: Path) -> list[str | None]:
    """Return each row's split. A row without one takes that of its path or its group."""
    splits: dict[tuple[str, str], str] = {}
    for row in rows:
        if "split" not in row:
            continue
        split = SPLITS[row["split"].lower()]
        for column in "group", "path":
            if column in row and splits.setdefault(_get_key(row, column), split) != split:
                other_split = splits[_get_key(row, column)]
                raise PointfoldError(f"{path}: the {column} {row[column]!r} is in both {other_split} and {split}")
    return [splits.get(_get_key(row, "path")) or splits.get(_get_key(row, "group")) for row in rows]


def _get_key(row: _Row, column: str) -> tuple[str, str]:
    return column, fold_name(row.get(column, "")) if column == "group" else row[column]
