"""Recognition of earlier outputs: which are finished, and which may be replaced.

A LAS file holds its own prediction mark. For any other format, a receipt in the cache records what was written.
"""

import hashlib
import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pointfold import io
from pointfold.core.errors import PointfoldError
from pointfold.datasets.cache import compute_digest, get_cache_directory
from pointfold.io import las
from pointfold.io.atomic import check_replaceable
from pointfold.io.read_errors import translate_read_errors


class _Receipt(NamedTuple):
    digest: str  # Of the model, the options and the inputs.
    content_digest: str  # Of the output.


def compute_content_digest(path: Path) -> str:
    """Return a 24-digit hexadecimal hash of the bytes of the file `path`."""
    with translate_read_errors(path), path.open("rb") as file:
        return compute_digest(hashlib.file_digest(file, "sha256").digest())


def get_entry_path(directory_name: str, first_digest: str, second_digest: str) -> Path:
    """Return the path of an entry in the cache directory `directory_name`. It expires if it goes unused."""
    return _get_directory(directory_name, os.environ.get("POINTFOLD_CACHE")) / f"{first_digest}-{second_digest}"


def write_receipt(path: Path, digest: str) -> None:
    """Record that the non-LAS file `path` is, with its present content, the result of the prediction `digest`."""
    with suppress(OSError):  # Without a receipt, the file is predicted again.
        _get_receipt_path(path).write_text(json.dumps(_Receipt(digest, compute_content_digest(path))))


def is_finished(path: Path, digest: str) -> bool:
    """Return whether `path` holds the result of the prediction `digest`. A LAS file may have been corrected since."""
    if not path.is_file():
        return False
    if io.is_las(path):
        return las.read_prediction_digest(path) == digest
    receipt = _read_receipt(path)
    return receipt is not None and receipt == (digest, compute_content_digest(path))


def is_recorded_output(path: Path) -> bool:
    """Return whether a receipt shows that the file `path` holds predictions."""
    receipt = _read_receipt(path)
    return receipt is not None and path.is_file() and receipt.content_digest == compute_content_digest(path)


def check_output_replaceable(path: Path, overwrite: bool) -> None:
    """Raise a `PointfoldError` if `path` exists and is not an unedited earlier output, unless `overwrite` is true."""

    def is_earlier_output(path: Path) -> bool:
        if io.is_las(path):
            if io.is_labeled_output(path):
                return True
            is_edited = bool(las.read_prediction_digest(path))
        else:
            is_edited = _read_receipt(path) is not None
            if is_recorded_output(path) if is_edited else io.is_labeled_output(path):
                return True
        if is_edited:
            raise PointfoldError(
                f"{path} was changed after it was predicted, and replacing it would lose the changes. "
                "Choose another path, or allow it with --overwrite (overwrite=True)."
            )
        return False

    check_replaceable(path, is_earlier_output, overwrite)


@cache
def _get_directory(name: str, cache_root: str | None) -> Path:
    """`get_cache_directory` lists the directory to expire its entries, so it is called once for each `cache_root`."""
    return get_cache_directory(name)


def _get_receipt_path(path: Path) -> Path:
    return get_entry_path("predictions", compute_digest(os.path.realpath(path)), compute_digest("receipt"))


def _read_receipt(path: Path) -> _Receipt | None:
    receipt_path = _get_receipt_path(path)
    try:
        os.utime(receipt_path)
        return _Receipt(*json.loads(receipt_path.read_text()))
    except (OSError, ValueError, TypeError):
        return None
