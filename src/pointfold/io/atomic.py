"""Atomic file replacement, and the checks that protect existing files."""

import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pointfold.core.errors import PointfoldError

_OVERWRITE_HINT = "Choose another path, or allow it with --overwrite (overwrite=True)."
_HOST_ID = f"{zlib.crc32(platform.node().encode(errors='replace')):08x}"
_TEMPORARY_NAME = re.compile(r"\.pointfold-(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{32}(\.\w+)?")
_STALE_SECONDS = 86400


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the suffix of `path`. It replaces `path` only if the block raises nothing.

    An existing file keeps its permissions. If `path` is a symbolic link, its target is replaced.
    """
    with _create_temporary_file(path) as (temporary_path, target_path):
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if target_path.exists():
            shutil.copymode(target_path, temporary_path)
        temporary_path.replace(target_path)


@contextmanager
def atomic_write_unnamed(path: Path) -> Iterator[Path]:
    """As `atomic_write`, but the temporary path may have any suffix, and a killed process leaves nothing behind.

    The file has no directory entry until it is complete. Where the system lacks O_TMPFILE, this is `atomic_write`.
    """
    check_writable(path)
    descriptor = None
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # Not every file system supports it.
            descriptor = os.open(os.path.dirname(os.path.realpath(path)), os.O_TMPFILE | os.O_RDWR, 0o600)
    if descriptor is None:
        with atomic_write(path) as temporary_path:
            yield temporary_path
        return
    unnamed_path = Path(f"/proc/self/fd/{descriptor}")
    try:
        yield unnamed_path
        os.fsync(descriptor)
        with atomic_write(path) as temporary_path:
            shutil.copymode(temporary_path, unnamed_path)
            temporary_path.unlink()
            os.link(unnamed_path, temporary_path, src_dir_fd=descriptor)  # src_dir_fd selects linkat, which follows.
    except OSError as error:
        raise PointfoldError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        os.close(descriptor)


def remove_stale_temporary_files(directory: Path) -> None:
    """Delete the temporary files of `atomic_write` in `directory` whose process has ended, or that are a day old."""
    for path in directory.glob(".pointfold-*"):
        match = _TEMPORARY_NAME.fullmatch(path.name)
        if match is None:
            continue
        with suppress(OSError):
            has_ended = match["host"] == _HOST_ID and _has_process_ended(int(match["pid"]))
            if has_ended or time.time() - path.stat().st_mtime > _STALE_SECONDS:
                path.unlink()


def _has_process_ended(pid: int) -> bool:
    if os.name != "posix":  # Elsewhere, signal 0 is not a query.
        return False
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@contextmanager
def _create_temporary_file(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield an empty temporary file in the directory of the file that `path` resolves to, and that file's path."""
    target_path = Path(os.path.realpath(path))
    temporary_path = target_path.parent / f".pointfold-{_HOST_ID}-{os.getpid()}-{uuid.uuid4().hex}{path.suffix}"
    try:
        if target_path.is_dir():
            raise PointfoldError(f"cannot write {path}: it is a directory")
        if target_path.exists() and not target_path.is_file():
            raise PointfoldError(f"cannot write {path}: it is not a regular file")
        target_path.parent.mkdir(parents=True, exist_ok=True)
        # The new content of a private file must not be readable while it is written.
        temporary_path.touch(0o600 if target_path.exists() else 0o666, exist_ok=False)
        try:
            yield temporary_path, target_path
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise PointfoldError(f"cannot write {path}: {error.strerror or error}") from error


def check_writable(path: Path) -> None:
    """Raise a `PointfoldError` if `atomic_write(path)` would fail to create its temporary file."""
    with _create_temporary_file(path):
        pass


def check_replaceable(path: Path, is_earlier_output: Callable[[Path], bool], overwrite: bool) -> None:
    """Raise a `PointfoldError` if writing `path` would destroy a file that is not an earlier output.

    Args:
        path: The output file. It may be absent or empty.
        is_earlier_output: Returns whether an existing, non-empty file is an output of the kind about to be written.
        overwrite: Whether any file may be replaced.
    """
    if overwrite or not os.path.isfile(path) or path.stat().st_size == 0:
        return
    if not is_earlier_output(path):
        raise PointfoldError(f"{path} exists and is not an earlier output of this kind. {_OVERWRITE_HINT}")


def check_no_overwrite(outputs: Iterable[Path], inputs: Iterable[str | Path], overwrite: bool) -> None:
    """Raise a `PointfoldError` if one of `outputs` is one of `inputs`, under any name or link, unless `overwrite`."""
    if overwrite:
        return
    outputs_by_id = {_get_file_id(path): path for path in outputs if os.path.exists(path)}
    if not outputs_by_id:
        return
    for path in filter(os.path.exists, inputs):
        output = outputs_by_id.get(_get_file_id(path))
        if output is not None:
            raise PointfoldError(f"{output} is an input file. {_OVERWRITE_HINT}")


def _get_file_id(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def escape_csv_formula(text: str) -> str:
    """Return `text` as a CSV cell that a spreadsheet displays and does not evaluate as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return "'" + text if is_formula else text
