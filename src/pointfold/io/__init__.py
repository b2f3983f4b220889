"""Reading and writing clouds. Each format has a module, which is imported on first use."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError, ReadError, format_suggestion
from pointfold.io.atomic import atomic_write
from pointfold.io.columns import Columns, parse_columns
from pointfold.io.predicted import find_predicted_fields
from pointfold.io.read_errors import translate_read_errors
from pointfold.io.verification import VerificationError, verify_cloud, warn_copc_name

_SUFFIXES_BY_MODULE = {
    "ply": ".ply",
    "pcd": ".pcd",
    "las": ".las .laz",
    "e57": ".e57",
    "text": ".xyz .txt .csv .pts .tsv .asc .xyzn .xyzrgb",
    "arrays": ".npy .npz .h5 .hdf5",
    "velodyne": ".bin",
    "off": ".off",
    "obj": ".obj",
    "stl": ".stl",
    "gltf": ".gltf .glb",
}
FORMATS = {suffix: module for module, suffixes in _SUFFIXES_BY_MODULE.items() for suffix in suffixes.split()}
WRITABLE = (".ply", ".pcd", ".las", ".laz", ".xyz", ".txt", ".csv", ".pts", ".tsv", ".asc", ".npz")

PathLike = str | os.PathLike[str]


def read(path: PathLike, columns: str | Sequence[str | int] | None = None) -> Cloud:
    """Read a point cloud or mesh.

    Args:
        path: The file. Its suffix selects the format.
        columns: For text, `.bin` and plain arrays: x, y and z by zero-based index ("3,4,5") or by header name
            ("E,N,H"), or the names of the columns in order ("_,intensity,x,y,z").

    Returns:
        The `Cloud`, with its rows in file order.

    Raises:
        ReadError: The file is missing, damaged, ambiguous or exceeds a limit.
    """
    path = Path(path)
    parsed_columns = parse_columns(columns)
    with translate_read_errors(path):
        cloud = _read_file(path, parsed_columns)
    return replace(cloud, path=path)


def _read_file(path: Path, columns: Columns) -> Cloud:
    file_size = path.stat().st_size
    suffix = path.suffix.lower()
    if path.is_dir():
        raise ReadError("this is a directory, not a cloud file (or it was searched, and contains none)")
    if suffix not in FORMATS:
        raise ReadError(f"unknown format {suffix!r}. {format_suggestion(suffix, FORMATS)}")
    if file_size == 0:
        raise ReadError("the file is empty")
    cloud: Cloud = _import_format_module(path).read(path, columns)
    if not len(cloud):
        raise ReadError("the file holds no points")
    return cloud


def write(cloud: Cloud, path: Path, added: Mapping[str, np.ndarray], added_to_faces: Mapping[str, np.ndarray]) -> None:
    """Write a cloud to a temporary file, verify that it reads back, and only then replace `path`.

    Args:
        cloud: N points, and F triangles if it is a mesh.
        path: The output file. Its suffix selects the format.
        added: (N,) fields to add, by name. A field of `cloud` with the same name is replaced.
        added_to_faces: (F,) face fields to add, likewise.
    """
    check_format(path)
    if not len(cloud):
        raise PointfoldError(f"cannot write {path}: the cloud has no points")
    warn_copc_name(path)
    with atomic_write(path) as temporary_path:
        # A writer returns the `columns` that its output must be read with, if it needs any.
        columns = _import_format_module(path).write(cloud, temporary_path, added, added_to_faces)
        if not is_las(path):  # the LAS writer verifies its output in chunks
            with translate_read_errors(None, VerificationError), warnings.catch_warnings(action="ignore"):
                written_cloud = _read_file(temporary_path, columns)
            verify_cloud(written_cloud, cloud, added)


def is_labeled_output(path: Path) -> bool:
    """Return whether `path` is a cloud file with predicted labels, which a new prediction may replace.

    A scene model's LAS output no longer counts once its points have been edited.
    """
    if path.suffix.lower() not in WRITABLE:
        return False
    if is_las(path) and _import_format_module(path).is_unedited_prediction(path):
        return True
    try:
        with warnings.catch_warnings(action="ignore"):
            cloud = next(_import_format_module(path).iter_chunks(path, 1024), None) if is_las(path) else read(path)
    except PointfoldError:
        return False
    if cloud is None:
        return False
    mark = getattr(cloud.header, "prediction_mark", None)
    return bool(set(find_predicted_fields(cloud, strict=True)) - set(mark.fields if mark else ()))


def check_format(path: Path) -> None:
    """Raise a `PointfoldError` unless the suffix of `path` is that of a writable format."""
    if path.suffix.lower() not in WRITABLE:
        raise PointfoldError(f"cannot write {path}. Use one of: {', '.join(WRITABLE)}.")


def is_las(path: Path) -> bool:
    """Return whether the suffix of `path` is that of LAS or LAZ."""
    return FORMATS.get(path.suffix.lower()) == "las"


def _import_format_module(path: Path) -> Any:
    return import_module(f"pointfold.io.{FORMATS[path.suffix.lower()]}")
