"""Copying a text file verbatim, with columns appended or replaced."""

import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from pointfold.core.errors import PointfoldError
from pointfold.io.columns import Columns, Fields, find_axes
from pointfold.io.text.cells import INLINE_COMMENT_PATTERN, is_blank, iter_records
from pointfold.io.text.formatting import CellFormatter
from pointfold.io.text.layout import FOOTER_PREFIX
from pointfold.io.text.reader import TextHeader

_BYTE_ORDER_MARK = "\ufeff"
_QUOTED_CELL = r'"(?:[^"]|"")*+"'


class LineCopier:
    """Copies the file that `header` describes. Each of the (N,) `fields` replaces its column, or is appended."""

    def __init__(self, header: TextHeader, fields: Fields) -> None:
        self._header = header
        self._delimiter = header.layout.delimiter
        self._separator = self._delimiter or " "
        self._formatter = CellFormatter(self._delimiter, header.decimal_mark)
        indices = {name: index for index, name in enumerate(header.names) if index not in header.axes}
        replaced = {name: values for name, values in fields.items() if name in indices}
        self._replaced_indices = [indices[name] for name in replaced]
        self._appended_names = [name for name in fields if name not in replaced]
        self._fields = replaced | dict(fields)
        escaped = re.escape(self._delimiter or "")
        delimited_cell = rf"(?:^|(?<={escaped}))(?: *{_QUOTED_CELL})?[^{escaped}]*"
        self._cell_pattern = re.compile(delimited_cell if self._delimiter else rf"{_QUOTED_CELL}\S*|\S+")

    def copy(self, source_path: Path, path: Path, point_count: int) -> Columns:
        """Copy the `point_count` rows of `source_path` to `path`. Returns the `columns` with which to read it."""
        if not self._fields:
            shutil.copyfile(source_path, path)
            return self._header.columns
        layout = self._header.layout
        header_index = layout.column_names.line_index if layout.column_names else None
        is_pts = layout.declared_count is not None and source_path.suffix.lower() == ".pts"
        needs_footer = header_index is None and (is_pts or layout.has_footer)
        with (
            source_path.open(encoding="utf-8", errors="surrogateescape", newline="") as source,
            path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as output,
        ):
            first_line = next(source)
            if first_line.startswith(_BYTE_ORDER_MARK):
                output.write(_BYTE_ORDER_MARK)
            newline = _split_newline(first_line)[1] or "\n"
            lines = chain([first_line.removeprefix(_BYTE_ORDER_MARK)], source)
            for index, record in iter_records(islice(lines, layout.first_row_index)):
                output.write(self._extend_header(record, newline) if index == header_index else record)
            if header_index is None and not needs_footer:
                output.write(self._format_header() + newline)
            output.writelines(self._iter_rows(lines, point_count, newline if needs_footer else ""))
            if needs_footer:
                output.write(FOOTER_PREFIX + self._format_header() + newline)
        return None if header_index is None else self._header.columns

    def _format_header(self) -> str:
        """Return a new header line, for a file that has none to extend."""
        names = list(self._header.names)
        for axis, name in zip(self._header.axes, "xyz", strict=True):
            names = [f"{name}_2" if other.lower() == name else other for other in names]
            names[axis] = name
        return self._separator.join(map(self._formatter.format_text, [*names, *self._appended_names]))

    def _extend_header(self, line: str, newline: str) -> str:
        assert self._header.layout.column_names is not None
        names = self._header.layout.column_names.names
        text, line_ending = _split_newline(line)
        new_cells = [self._formatter.format_text(name) for name in self._appended_names]
        if self._delimiter:
            text = self._edit_row(text, [], new_cells)
        else:  # Units and comment marks add words, so its words are not the columns.
            text, comment = _split_comment(text)
            text = " ".join([text, *["_"] * names.count(""), *new_cells]) + comment
        # Three columns are x, y and z under any names, but more columns are not.
        if self._header.columns is None and any(names[:3]) and find_axes(names) is None:
            return f"# {self._format_header()}{newline}{text}{line_ending}"
        return text + line_ending

    def _iter_rows(self, lines: Iterator[str], point_count: int, final_newline: str) -> Iterator[str]:
        """Yield the output for `lines`, which start at the first point. An unterminated one gets `final_newline`."""
        header = self._header
        separator = self._separator
        delimiter_count = len(header.names) - 1
        replaced_count = len(self._replaced_indices)
        has_footer = header.layout.has_footer
        rows = self._formatter.iter_rows(self._fields)
        row_count = 0
        for index, record in iter_records(lines, header.layout.first_row_index):
            text = record.rstrip("\r\n")
            line_ending = record[len(text) :] or final_newline
            if index in header.skipped_lines or not text.strip() or (has_footer and is_blank(text)):
                if not (has_footer and text.startswith(FOOTER_PREFIX)):
                    yield text + line_ending
                continue
            row_count += 1
            if row_count > point_count:
                break
            cells = next(rows)
            is_complete = self._delimiter is None or text.count(separator) == delimiter_count
            if is_complete and not replaced_count and '"' not in text and "#" not in text and "//" not in text:
                yield f"{text}{separator}{separator.join(cells)}{line_ending}"
            else:
                yield self._edit_row(text, cells[:replaced_count], cells[replaced_count:]) + line_ending
        if row_count != point_count:
            raise PointfoldError("the input file changed while it was being copied. Read it again.")

    def _edit_row(self, text: str, replacements: Sequence[str], new_cells: Sequence[str]) -> str:
        """Return the row `text` with `replacements` in the replaced columns, and `new_cells` after the last column."""
        text, comment = _split_comment(text)
        column_count = len(self._header.names)
        spans = [match.span() for match in islice(self._cell_pattern.finditer(text), column_count)]
        while len(spans) < column_count:  # A row may omit empty cells at its end.
            text += self._separator
            spans.append((len(text), len(text)))
        end = spans[-1][1]
        text = self._separator.join([text[:end], *new_cells]) + text[end:]
        for index, cell in sorted(zip(self._replaced_indices, replacements, strict=False), reverse=True):
            start, end = spans[index]
            text = text[:start] + cell + text[end:]
        return text + comment


def _split_newline(line: str) -> tuple[str, str]:
    text = line.rstrip("\r\n")
    return text, line[len(text) :]


def _split_comment(text: str) -> tuple[str, str]:
    """Return `text` up to its inline comment, and that comment. A header may itself start with a comment mark."""
    start = len(text) - len(text.lstrip("#/% "))
    match = None if '"' in text else INLINE_COMMENT_PATTERN.search(text, start)
    return (text[: match.start()], text[match.start() :]) if match else (text, "")
