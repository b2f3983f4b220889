"""The directories of preprocessed data and unfinished runs, and the digests that name their entries."""

import atexit
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.machinery import SOURCE_SUFFIXES
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np

from pointfold.datasets.dataset import Dataset

_RETENTION_SECONDS = 30 * 24 * 60 * 60
_DIGEST_LENGTH = 24
_ENTRY_NAME = re.compile(r"[0-9a-f]{24}(-[0-9a-f]{24}|\.resume)|building-\w{8}")


def get_cache_directory(name: str) -> Path:
    """Return the directory `name` under $POINTFOLD_CACHE or the user's cache; a temporary one if it is read-only."""
    directory = _get_cache_root() / name
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return _create_temporary_directory()
    _remove_expired_entries(directory)
    return directory


def _get_cache_root() -> Path:
    if root := os.environ.get("POINTFOLD_CACHE"):
        return Path(root)
    from platformdirs import user_cache_path

    return user_cache_path("pointfold")


def _remove_expired_entries(directory: Path) -> None:
    """Remove the entries that have gone unused for the retention period. Other files are left alone."""
    for entry in directory.iterdir():
        with suppress(OSError):
            if not _ENTRY_NAME.fullmatch(entry.name) or time.time() - entry.stat().st_mtime <= _RETENTION_SECONDS:
                continue
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()


def _create_temporary_directory() -> Path:
    """Return a private directory that is removed when the process exits."""
    directory = Path(tempfile.mkdtemp(prefix="pointfold-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


def compute_digest(*values: object) -> str:
    """Return a 24-digit hexadecimal hash of the `repr` of `values`."""
    return hashlib.sha256(repr(values).encode(errors="replace")).hexdigest()[:_DIGEST_LENGTH]


def compute_source_digest(dataset: Dataset, source_indices: Iterable[int]) -> str:
    """Return a digest that changes when a source is added, removed, relabeled or modified, or when the code is."""
    state = hashlib.sha256(get_package_digest().encode())
    for index in source_indices:
        source = dataset.sources[index]
        description = index, source.category, source.up, _get_file_state(source.data), _get_file_state(source.labels)
        state.update(repr(description).encode())
    return state.hexdigest()[:_DIGEST_LENGTH]


def _get_file_state(path: str | None) -> tuple[str, int, int, int] | None:
    if not path:
        return None
    try:
        status = os.stat(path)
    except OSError:
        return None  # Reading the file reports the error.
    # The change time detects a copy that keeps the old size and modification time.
    return os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def compute_code_digest(package: Traversable) -> str:
    """Return a digest of the content of every module in `package`, whatever the modules' names and directories.

    It covers all modules, because readers are imported on demand and a list of the relevant ones could go stale.
    """
    module_hashes = []
    directories = [package]
    while directories:
        for entry in directories.pop().iterdir():
            if entry.name.endswith(tuple(SOURCE_SUFFIXES)):
                module_hashes.append(hashlib.sha256(entry.read_bytes()).digest())
            elif entry.name != "__pycache__" and entry.is_dir():
                directories.append(entry)
    return compute_digest(sorted(module_hashes))


@cache
def get_package_digest() -> str:
    # NumPy's random streams, which select the targets, may change between its versions.
    return compute_digest(compute_code_digest(files("pointfold")), np.__version__)
