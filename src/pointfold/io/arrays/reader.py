"""Assembling a cloud from named arrays. Only the arrays that the cloud uses are loaded.

A (B, N, 3) stack is read as one cloud, with a field that holds the index of each point's object.
An organized (H, W, 3) depth frame is read as one object.
"""

import math
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldWarning, ReadError
from pointfold.io.arrays.containers import StoredArray, open_arrays
from pointfold.io.arrays.organized import is_organized_frame
from pointfold.io.columns import Columns, deduplicate_names, find_axes, name_columns, records_to_columns, split_table
from pointfold.io.strings import decode_texts, to_text_array

STACK_FIELD = "cloud"
FACE_PREFIX = "face_"
_POINT_ARRAY_NAMES = ("points", "xyz", "data", "vertices", "pos", "coord", "coords", "pointcloud", "point_cloud")
_MAX_COLUMN_COUNT = 64
# An array that exceeds both sizes, in bytes, is not loaded as a field.
_MAX_FIELD_SIZE = 2**27
_MAX_FIELD_SIZE_PER_POINT = 512


@dataclass(frozen=True)
class ArrayHeader:
    """Where a cloud's data is among its file's arrays."""

    columns: Columns  # the user's argument
    row_shape: tuple[int, ...]  # (N,), (B, N) or (H, W)
    table_name: str | None  # the array that holds the points; None if x, y and z are separate arrays
    table_columns: list[str]  # the names of its columns
    array_names: dict[str, str]  # by field name, for the fields that have an array of their own
    reserved_names: tuple[str, ...]  # the arrays that are not fields, and must not be replaced by one


def read(path: Path, columns: Columns) -> Cloud:
    """Return the cloud in the NPY, NPZ or HDF5 file at `path`. `columns` locates x, y and z in a plain array."""
    with open_arrays(path) as arrays:
        return _assemble_cloud(arrays, columns)


def _assemble_cloud(arrays: dict[str, StoredArray], columns: Columns) -> Cloud:
    axis_names = [] if "points" in arrays else _find_axis_arrays(arrays)
    table_name = None if axis_names else _find_table(arrays)
    is_stack = False
    if table_name is None:
        table = {name: arrays[name].load() for name in axis_names}
        axes: list[int] | None = [0, 1, 2]
        row_shape = arrays[axis_names[0]].shape
    else:
        table, axes, row_shape = _load_table(arrays[table_name], columns)
        is_stack = len(row_shape) == 2
    points, fields = split_table(table, axes)
    remaining = {name: array for name, array in arrays.items() if name != table_name and name not in axis_names}
    if is_stack and not any(_is_per_object(array, row_shape) for array in remaining.values()):
        is_stack = not is_organized_frame(points.reshape(*row_shape, 3))

    faces = remaining.pop("faces").load() if "faces" in remaining and len(row_shape) == 1 else None
    group_prefix = "".join(axis_names[0].rpartition("/")[:2]) if axis_names else ""
    face_fields = {}
    array_names = {}
    for name, array in remaining.items():
        if faces is not None and name.startswith(FACE_PREFIX) and array.shape == faces.shape[:1]:
            face_fields[name.removeprefix(FACE_PREFIX)] = array.load()
        elif (values := _load_field(name, array, row_shape)) is not None:
            field_name = name if name.removeprefix(group_prefix) in arrays else name.removeprefix(group_prefix)
            fields[field_name] = values
            array_names[field_name] = name
    field_arrays = {*array_names.values(), *(FACE_PREFIX + name for name in face_fields)}
    reserved_names = tuple(name for name in arrays if name not in field_arrays)
    header = ArrayHeader(columns, row_shape, table_name, list(table), array_names, reserved_names)
    if not is_stack:
        return Cloud(points, fields, faces, face_fields=face_fields, header=header)
    object_field = deduplicate_names([*fields, STACK_FIELD])[-1]
    fields[object_field] = np.repeat(np.arange(row_shape[0], dtype=np.int32), row_shape[1])
    return Cloud(points, fields, header=header, object_field=object_field)


def _find_axis_arrays(arrays: dict[str, StoredArray]) -> list[str]:
    """Return the names of separate (N,) arrays for x, y and z, which share an HDF5 group, or []."""
    names_by_group: dict[str, list[str]] = {}
    for name, array in arrays.items():
        if len(array.shape) == 1:
            names_by_group.setdefault(name.rpartition("/")[0], []).append(name)
    candidates = {}
    for group, names in names_by_group.items():
        if axes := find_axes([name.rpartition("/")[2] for name in names]):
            candidates[group] = [names[axis] for axis in axes]
    if "" not in candidates and _find_named_tables(arrays):
        return []
    if "" not in candidates and len(candidates) > 1:
        raise ReadError(f"several groups hold x, y and z: {', '.join(map(repr, candidates))}. Save one per file.")
    axis_names = candidates.get("") or next(iter(candidates.values()), [])
    if len({arrays[name].shape for name in axis_names}) > 1:
        raise ReadError(f"the arrays {', '.join(map(repr, axis_names))} differ in length")
    return axis_names


def _find_named_tables(arrays: dict[str, StoredArray]) -> list[str]:
    """Return the arrays that have the most preferred of `_POINT_ARRAY_NAMES`."""
    for expected_name in _POINT_ARRAY_NAMES:
        if names := [name for name in arrays if name.lower().rpartition("/")[2] == expected_name]:
            return names
    return []


def _find_table(arrays: dict[str, StoredArray]) -> str:
    candidates = _find_named_tables(arrays)
    candidates = candidates or [name for name, array in arrays.items() if array.dtype.names or _is_matrix(array)]
    if len(candidates) != 1:
        names = ", ".join(map(repr, arrays))
        raise ReadError(f"cannot tell which array holds the points among: {names}. Name it 'points'.")
    return candidates[0]


def _is_matrix(array: StoredArray) -> bool:
    return len(array.shape) in (2, 3) and 3 <= array.shape[-1] <= _MAX_COLUMN_COUNT and array.dtype.kind in "fiu"


def _load_table(
    array: StoredArray, columns: Columns
) -> tuple[dict[str, np.ndarray], list[int] | None, tuple[int, ...]]:
    """Return the named (N, ...) columns of `array`, the indices of x, y and z if known, and the shape of its rows."""
    values = array.load()
    if values.dtype.names:
        return records_to_columns(values.reshape(-1)), None, (values.size,)
    if not _is_matrix(array) or (values.shape[-2] == 3 and values.shape[-1] > 10):
        raise ReadError(f"the points must have shape (N, 3 or more) or (B, N, 3 or more), not {values.shape}")
    names, axes = name_columns(values.shape[-1], None, columns)
    return dict(zip(names, values.reshape(-1, len(names)).T, strict=True)), axes, values.shape[:-1]


def _is_per_object(array: StoredArray, row_shape: tuple[int, ...]) -> bool:
    return len(row_shape) == 2 and array.shape in ((row_shape[0],), (row_shape[0], 1))


def _load_field(name: str, array: StoredArray, row_shape: tuple[int, ...]) -> np.ndarray | None:
    """Return `array` with one row per point, or None if it describes neither the points nor the objects."""
    point_count = math.prod(row_shape)
    if array.shape[: len(row_shape)] == row_shape and not array.dtype.names:
        size = math.prod(array.shape) * array.dtype.itemsize
        if size <= max(_MAX_FIELD_SIZE, _MAX_FIELD_SIZE_PER_POINT * point_count):
            return array.load().reshape(point_count, *array.shape[len(row_shape) :])
        message = f"the array {name!r} is not read as a field: it has {size // point_count:,} bytes per point"
        warnings.warn(f"{message}, and the limit is {_MAX_FIELD_SIZE_PER_POINT}", PointfoldWarning, stacklevel=2)
    elif _is_per_object(array, row_shape):
        values = array.load().ravel()
        texts = decode_texts(values) if values.dtype.kind in "SU" else None
        return np.repeat(values if texts is None else to_text_array(texts), row_shape[1])
    return None
