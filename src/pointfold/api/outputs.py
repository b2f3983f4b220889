"""The files that prediction, export and encoding write: their paths, and recognition of earlier outputs."""

import csv
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pointfold import io
from pointfold.core.errors import PointfoldError
from pointfold.io.atomic import (
    atomic_write,
    check_no_overwrite,
    check_replaceable,
    check_writable,
    escape_csv_formula,
)

_CSV_COLUMNS = "path", "label", "confidence", "unknown", "object", "error"
_CSV_HEADER = ",".join(f'"{name}"' for name in _CSV_COLUMNS).encode()
_ARRAY_SUFFIXES = ".npy", ".h5", ".hdf5"


@contextmanager
def open_prediction_csv(
    path: Path, input_files: Sequence[str], overwrite: bool
) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Yield a function that appends one record to the CSV file of class predictions at `path`, written atomically.

    Unless `overwrite` is true, an existing file must be an earlier CSV of predictions, and none of `input_files`.
    """
    if path.suffix.lower() != ".csv":
        raise PointfoldError(f"a classifier's output must be a .csv file, not {path}. For JSON, use --json.")
    check_no_overwrite([path], input_files, overwrite)
    check_replaceable(path, _is_prediction_csv, overwrite)
    with (
        atomic_write(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(_CSV_COLUMNS)

        def write_record(record: Mapping[str, Any]) -> None:
            values = (record.get(name, "") for name in _CSV_COLUMNS)
            writer.writerow(escape_csv_formula(value) if isinstance(value, str) else value for value in values)

        yield write_record


def plan_labeled_outputs(
    input_paths: Sequence[Path],
    input_files: Sequence[str],
    output: Path,
    overwrite: bool,
    is_earlier_output: Callable[[Path], bool] = io.is_labeled_output,
) -> dict[str, Path]:
    """Return the output path of each input file's labeled copy, after checking that all may be written.

    Args:
        input_paths: The files and directories that the user gave.
        input_files: The files that those expand to.
        output: A cloud file, for a single input; or a directory, where each file keeps its relative path and, if
            that is writable, its format.
        overwrite: Whether to allow replacing an input file, or a file that is not an earlier labeled output.
        is_earlier_output: Returns whether an existing file is such an output.
    """
    output_paths = map_output_paths(input_paths, input_files, output, get_output_name)
    io.check_format(output_paths[input_files[0]])
    check_no_overwrite(output_paths.values(), input_files, overwrite)
    for path in output_paths.values():
        check_replaceable(path, is_earlier_output, overwrite)
    check_writable(output_paths[input_files[0]])
    return output_paths


def map_output_paths(
    input_paths: Sequence[Path], input_files: Sequence[str], output: Path, get_name: Callable[[str], str]
) -> dict[str, Path]:
    """As `plan_labeled_outputs`, with no checks of existing files. `get_name` maps a file's relative path."""
    if output.suffix and not output.is_dir():
        if len(input_files) > 1:
            raise PointfoldError(f"{len(input_files)} files cannot all be written to {output}. Give a directory.")
        return {input_files[0]: output}
    directories = [os.path.abspath(path if path.is_dir() else path.parent) for path in input_paths]
    directories += {os.path.dirname(os.path.abspath(file)) for file in input_files}  # A manifest may list any file.
    root = os.path.commonpath(directories)
    output_paths = {file: output / get_name(os.path.relpath(file, root)) for file in input_files}
    if len(set(output_paths.values())) < len(output_paths):
        raise PointfoldError(f"two inputs would have the same name in {output}. Predict them separately.")
    return output_paths


def _is_prediction_csv(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.readline(len(_CSV_HEADER) + 2).rstrip(b"\r\n") == _CSV_HEADER
    except OSError:
        return False


def get_output_name(input_name: str) -> str:
    """Return `input_name` with a writable suffix. COPC is written as plain LAZ."""
    if input_name.lower().endswith(io.WRITABLE):
        return re.sub(r"(?i)\.copc(?=\.laz$)", "", input_name)
    return input_name + (".npz" if input_name.lower().endswith(_ARRAY_SUFFIXES) else ".ply")
