"""Formatting fields as the cells of a text file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from pointfold.core.errors import PointfoldError
from pointfold.io.atomic import escape_csv_formula
from pointfold.io.columns import (
    Fields,
    deduplicate_names,
    flatten_vector_fields,
    is_packed_rgb,
    to_color_bits,
    unpack_rgb,
)
from pointfold.io.strings import decode_texts

_CHUNK_ROW_COUNT = 2**16
_NEEDS_QUOTES_PATTERN = re.compile(r'["\r\n#]|//')


@dataclass(frozen=True)
class CellFormatter:
    """Formats values for a file with a given delimiter and decimal mark."""

    delimiter: str | None  # None is whitespace
    decimal_mark: str = "."

    def format_text(self, text: str) -> str:
        """Return `text` as one cell, which a spreadsheet will not evaluate as a formula."""
        text = escape_csv_formula(text) or "NA"
        has_delimiter = self.delimiter in text if self.delimiter else text.split() != [text]
        if has_delimiter or _NEEDS_QUOTES_PATTERN.search(text):
            return '"' + text.replace('"', '""') + '"'
        return text

    def iter_rows(self, fields: Fields) -> Iterator[tuple[str, ...]]:
        """Yield the cells of each row of the (N,) `fields`."""
        columns = [chain.from_iterable(self._iter_chunks(name, values)) for name, values in fields.items()]
        return zip(*columns, strict=True)

    def _iter_chunks(self, name: str, values: np.ndarray) -> Iterator[Sequence[str]]:
        values = _to_integers_if_exact(values)
        for start in range(0, len(values), _CHUNK_ROW_COUNT):
            yield self._format_values(name, values[start : start + _CHUNK_ROW_COUNT])

    def _format_values(self, name: str, values: np.ndarray) -> list[str]:
        if values.dtype.kind not in "fiu":
            texts = decode_texts(values)
            if texts is None:
                raise PointfoldError(f"cannot write the field {name!r} as text: it has a variable length per point")
            cells_by_text = {text: self.format_text(text) for text in set(texts)}
            return [cells_by_text[text] for text in texts]
        cells = list(map(str, values.tolist()))
        if values.dtype.kind == "f" and self.decimal_mark == ",":
            quote = '"' if self.delimiter == "," else ""
            return [quote + cell.replace(".", ",") + quote for cell in cells]
        return cells


def to_text_columns(table: Fields) -> dict[str, np.ndarray]:
    """Return `table` as (N,) columns. Packed colors are unpacked, since as floats many of them are NaN."""
    names = []
    columns = []
    for name, values in table.items():
        if not is_packed_rgb(name, values):
            names.append(name)
            columns.append(values)
            continue
        names += ["red", "green", "blue"]
        columns += list(unpack_rgb(values).T)
        if name.lower() == "rgba":
            names.append("alpha")
            columns.append(to_color_bits(values) >> 24)
    return flatten_vector_fields(dict(zip(deduplicate_names(names), columns, strict=True)))


def _to_integers_if_exact(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "b":
        return values.astype(np.uint8)
    with np.errstate(invalid="ignore", over="ignore"):
        is_integer = values.dtype.kind == "f" and np.all(values == np.rint(values)) and np.all(np.abs(values) < 2**53)
    return values.astype(np.int64) if is_integer else values
