"""Writing a cloud as delimited text."""

from pathlib import Path

from pointfold.core.cloud import Cloud
from pointfold.io.columns import Columns, Fields, join_table, warn_dropped_faces
from pointfold.io.source import find_new_fields, reread_source
from pointfold.io.text.copier import LineCopier
from pointfold.io.text.formatting import CellFormatter, to_text_columns
from pointfold.io.text.layout import FOOTER_PREFIX
from pointfold.io.text.reader import TextHeader, read

_DELIMITERS = {".csv": ",", ".tsv": "\t"}  # Other suffixes use a space.


def write(cloud: Cloud, path: Path, added: Fields, added_to_faces: Fields) -> Columns:
    """Write `cloud` and the (N, ...) fields `added` to `path`. Text has no faces, so `added_to_faces` is unused.

    If the cloud was read from a file with the same suffix, that file's lines are copied verbatim, with the new
    columns appended. Returns the `columns` with which to read the output.
    """
    warn_dropped_faces(cloud, "text")
    suffix = path.suffix.lower()
    formatter = CellFormatter(_DELIMITERS.get(suffix))
    if isinstance(cloud.header, TextHeader) and cloud.path and cloud.path.suffix.lower() == suffix:
        source = reread_source(cloud, read, added)
        if source is not None:
            new_fields = to_text_columns(find_new_fields(source.fields, cloud.fields, added))
            return LineCopier(source.header, new_fields).copy(cloud.path, path, len(cloud))
        formatter = CellFormatter(cloud.header.layout.delimiter, cloud.header.decimal_mark)
    _write_table(to_text_columns(join_table(cloud, added)), path, formatter, len(cloud))
    return None


def _write_table(table: Fields, path: Path, formatter: CellFormatter, point_count: int) -> None:
    separator = formatter.delimiter or " "
    header = separator.join(map(formatter.format_text, table))
    is_pts = path.suffix.lower() == ".pts"
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.write(f"{point_count if is_pts else header}\n")
        file.writelines(separator.join(cells) + "\n" for cells in formatter.iter_rows(table))
        if is_pts:
            file.write(f"{FOOTER_PREFIX}{header}\n")
