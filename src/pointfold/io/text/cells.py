"""Splitting text into records and cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

from pointfold.core.errors import ReadError

_COMMENT_PREFIXES = ("#", "//", "%")
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING_VALUES = frozenset(("", "na", "n/a", *_SPREADSHEET_ERRORS, "null", "none", "-", "-nan(ind)", "1.#qnan"))
INLINE_COMMENT_PATTERN = re.compile(r"\s(#|//)(\s.*)?$")
_NUMBER_PATTERN = re.compile(r"[+-]?((\d+([.,]\d+|\.)?|[.,]\d+)(e[+-]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_OPEN_QUOTE_PATTERN = re.compile(r'(^|[,;|\s])"([^"]|"")*+$')
_THREE_NUMBERS_PATTERN = re.compile(r"\d[,;|\s]++[-+]?[\d.]++[,;|\s]++[-+]?\d")
_MAX_RECORD_LINE_COUNT = 100


def open_text(path: Path) -> TextIO:
    """Open `path` as UTF-8 with an optional byte-order mark. An invalid byte is read as U+FFFD."""
    return path.open(encoding="utf-8-sig", errors="replace")


def check_utf8(text: str, source: str) -> None:
    """Raise ReadError, naming `source`, if `text` was not valid UTF-8. Replaced bytes could merge two names."""
    if "\0" in text or "\ufffd" in text:
        raise ReadError(f"{source} is not UTF-8 text. Save it as UTF-8.")


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, with a decimal point or comma and no thousands separator."""
    return _NUMBER_PATTERN.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty, or a marker such as NA or #DIV/0!."""
    return cell.lower() in MISSING_VALUES


def is_blank(line: str) -> bool:
    """Return whether `line` is a comment, or holds only delimiters."""
    text = line.strip(' \t\r\n,;|"\x1a\ufeff\xa0')
    return not text or (text.startswith(_COMMENT_PREFIXES) and not text.lower().startswith(_SPREADSHEET_ERRORS))


def split_cells(line: str, delimiter: str | None) -> list[str]:
    """Return the unquoted, stripped cells of `line`, without an inline comment. `delimiter` None is whitespace."""
    line = line.replace("\u2212", "-").replace("\xa0", " ").lstrip("\ufeff")
    if '"' in line:
        text = line.rstrip("\r\n") if delimiter else line.strip().replace("\t", " ")
        try:
            cells = next(csv.reader([text], delimiter=delimiter or " ", skipinitialspace=True), [])
        except csv.Error:  # The quotes do not enclose cells under this delimiter.
            cells = [text]
    elif "#" in line or "//" in line:
        cells = INLINE_COMMENT_PATTERN.sub("", line).split(delimiter)
    else:
        cells = line.split(delimiter)
    return [cell.strip() for cell in cells]


def trim_cells(cells: list[str]) -> list[str]:
    """Return `cells` without the empty ones at the end."""
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def iter_records(lines: Iterable[str], start: int = 0) -> Iterator[tuple[int, str]]:
    """Yield the index of each record's first line, counting from `start`, and its text with its line endings.

    A record is one line, or several if a quoted cell holds line breaks. An unclosed quote never absorbs a point.
    """
    indexed_lines = enumerate(lines, start)
    for index, line in indexed_lines:
        if '"' not in line or line.count('"') % 2 == 0 or is_blank(line) or not _OPEN_QUOTE_PATTERN.search(line):
            yield index, line
            continue
        pending = [line]
        for _, continuation in islice(indexed_lines, _MAX_RECORD_LINE_COUNT):
            pending.append(continuation)
            if _THREE_NUMBERS_PATTERN.search(continuation.partition('"')[0]):
                break
            if continuation.count('"') % 2:
                pending = ["".join(pending)]
                break
        yield from enumerate(pending, index)
