"""Delimited text, with one point per line."""

from pointfold.io.text.cells import check_utf8, is_blank, is_number, open_text
from pointfold.io.text.reader import read
from pointfold.io.text.writer import write

__all__ = ["check_utf8", "is_blank", "is_number", "open_text", "read", "write"]
