"""Locating x, y and z among a table's columns, and converting between tables and clouds."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError, PointfoldWarning, ReadError
from pointfold.io.precision import cast_if_exact, warn_if_float32_is_coarse

Columns = tuple[str, ...] | None
Fields = Mapping[str, np.ndarray]

UNIT_PATTERN = re.compile(r"\s*[(\[][^()\[\]]*[)\]]")
_AXIS_AFFIX_PATTERN = re.compile(r"[\W_]+|coordinates?|coords?|position|pos|points?|cartesian")
_AXIS_NAMES = (
    ("x", "easting", "east", "longitude", "lon", "long"),
    ("y", "northing", "north", "latitude", "lat"),
    ("z", "elevation", "elev", "height", "altitude", "alt"),
)
_CHUNK_ROW_COUNT = 2**14  # A chunk of points stays in the CPU cache while its three columns are filled.
_DEFAULT_NAN_BITS = 0x7FC00000


def parse_columns(columns: str | Sequence[str | int] | None) -> Columns:
    """Validate the user's `columns` (comma-separated, or a sequence), and return it as a tuple of strings."""
    if columns is None:
        return None
    items = columns.split(",") if isinstance(columns, str) else columns
    tokens = tuple(str(item).strip() for item in items)
    if len(set(tokens)) < 3 or (len(tokens) > 3 and find_axes(tokens) is None):
        raise PointfoldError(
            f"columns {','.join(tokens)!r} must give x, y and z: as three indices from 0 (3,4,5), "
            "as three header names (E,N,H), or by naming the columns in order (_,intensity,x,y,z)"
        )
    return tokens


def find_axes(names: Sequence[str]) -> list[int] | None:
    """Return the indices of x, y and z in `names`, or None. "X (m)", "pos_x" and "Easting" all name x."""
    stems = [_AXIS_AFFIX_PATTERN.sub("", UNIT_PATTERN.sub("", name.lower())) for name in names]
    axes = []
    for axis, axis_names in enumerate(_AXIS_NAMES):
        exact_names = (axis_names[0], f"points:{axis}")
        matches = [index for index, name in enumerate(names) if name.lower() in exact_names]
        for axis_name in axis_names:
            matches = matches or [index for index, stem in enumerate(stems) if stem == axis_name]
        if not matches:
            return None
        if len(matches) > 1:
            raise ReadError(f"several columns could be {axis_names[0]}. Choose with --columns.")
        axes += matches
    return axes


def name_columns(column_count: int, header: Sequence[str] | None, columns: Columns) -> tuple[list[str], list[int]]:
    """Return a unique name for each of `column_count` columns, and the indices of x, y and z.

    `header` holds the file's own names, with "" for an unnamed column. The user's `columns` overrides it.
    """
    names = list(header or [""] * column_count)
    lowercase_names = [name.lower() for name in names]
    axes: list[int] | None
    if columns is None:
        axes = find_axes(names)
        if axes is None and (column_count == 3 or not any(names[:3])):
            axes = [0, 1, 2]
    elif len(columns) == 3 and all(token.lower() in lowercase_names for token in columns):
        axes = [lowercase_names.index(token.lower()) for token in columns]
    elif all(token.isdecimal() for token in columns):
        axes = [int(token) for token in columns]
    else:
        axes = find_axes(columns)
        names[: len(columns)] = columns
    if axes is None:
        context = f"among the columns {_format_names(header)}" if header else "without a header"
        raise ReadError(f"cannot find x, y and z {context}. Give their indices from 0, as in --columns 1,2,3.")
    required_count = max(max(axes) + 1, len(names))
    if required_count > column_count:
        raise ReadError(f"there are only {column_count} columns, and {required_count} are needed")
    names = [f"column{index}" if name in ("", "_") else name for index, name in enumerate(names)]
    return deduplicate_names(names), axes


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:60]) for name in names)


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names` with a suffix (`_2`, `_3`, ...) on each repeated name."""
    next_suffixes: dict[str, int] = {}
    for name in names:
        candidate = name
        while candidate in next_suffixes:
            candidate = f"{name}_{next_suffixes[name]}"
            next_suffixes[name] += 1
        next_suffixes[candidate] = 2
    return list(next_suffixes)


def split_table(table: Fields, axes: Sequence[int] | None = None) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Split the named (N, ...) columns of `table` into (N, 3) float64 points and the remaining fields.

    `axes` holds the indices of x, y and z, which are found by name by default.
    Warns if the coordinates are stored as float32 and have lost precision.
    """
    names = list(table)
    axes = axes or find_axes(names)
    if axes is None:
        raise ReadError(f"cannot find x, y and z among the fields {_format_names(names)}")
    coordinates = [table[names[axis]] for axis in axes]
    points = np.empty((len(coordinates[0]), 3))
    with np.errstate(invalid="ignore"):  # signaling NaNs
        for start in range(0, len(points), _CHUNK_ROW_COUNT):
            rows = slice(start, start + _CHUNK_ROW_COUNT)
            for axis, values in enumerate(coordinates):
                points[rows, axis] = values[rows]
    float32_axes = [axis for axis, values in enumerate(coordinates) if values.dtype.char == "f"]
    warn_if_float32_is_coarse(points, float32_axes)
    return points, {name: table[name] for index, name in enumerate(names) if index not in axes}


def split_matrix(matrix: np.ndarray, columns: Columns) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Split an (N, C) `matrix` into (N, 3) float64 points and (N,) fields, as the user's `columns` directs."""
    names, axes = name_columns(matrix.shape[1], None, columns)
    return split_table(dict(zip(names, matrix.T, strict=True)), axes)


def records_to_columns(records: np.ndarray) -> dict[str, np.ndarray]:
    """Return a view of each field of the structured array `records`, by name."""
    return {name: records[name] for name in records.dtype.names or ()}


def columns_to_records(table: Fields) -> np.ndarray:
    """Return the (N, ...) columns of `table` as one packed, little-endian (N,) structured array."""
    layout = [(name, values.dtype.newbyteorder("<"), values.shape[1:]) for name, values in table.items()]
    records = np.empty(len(next(iter(table.values()))), layout)
    for name, values in table.items():
        records[name] = values
    return records


def merge_fields(fields: Fields, added: Fields) -> dict[str, np.ndarray]:
    """Return `fields` updated with `added`. A replaced field keeps its dtype where that holds the new values."""
    merged = dict(fields)
    for name, values in added.items():
        merged[name] = cast_if_exact(values, fields[name].dtype) if name in fields else values
    return merged


def join_table(cloud: Cloud, added: Fields, source_dtype: np.dtype | None = None) -> dict[str, np.ndarray]:
    """Return the coordinates and fields of `cloud`, and `added`, as named columns: the inverse of `split_table`.

    The columns keep the names and order of the structured `source_dtype`, and its types where that is lossless.
    """
    source_names = list(source_dtype.names or ()) if source_dtype else []
    axis_names = [source_names[index] for index in find_axes(source_names) or ()] or ["x", "y", "z"]
    table = {}
    for name, values in zip(axis_names, cloud.points.T, strict=True):
        table[name] = cast_if_exact(values, source_dtype[name]) if source_dtype and name in source_names else values
    fields = merge_fields(cloud.fields, added)
    table |= zip(deduplicate_names([*table, *fields])[3:], fields.values(), strict=True)
    return {name: table[name] for name in source_names if name in table} | table


def flatten_vector_fields(table: Fields) -> dict[str, np.ndarray]:
    """Return `table` with each (N, K) field `name` split into the (N,) columns `name_0`, `name_1`, ..."""
    names = []
    columns = []
    for name, values in table.items():
        if values.ndim == 1:
            names.append(name)
            columns.append(values)
        else:
            components = values.reshape(len(values), -1).T
            names += [f"{name}_{index}" for index in range(len(components))]
            columns += list(components)
    return dict(zip(deduplicate_names(names), columns, strict=True))


def select_numeric_fields(table: Fields, format_name: str) -> dict[str, np.ndarray]:
    """Return the fields of `table` that the binary format `format_name` can store, under names without spaces."""
    selected = {}
    names = deduplicate_names(re.sub(r"\s+", "_", name) for name in table)
    for name, values in zip(names, table.values(), strict=True):
        if values.dtype.kind not in "fiub":
            warn_dropped_data(f"the text field {name!r}", format_name, ".csv or .npz")
        elif values.dtype.kind == "b":
            selected[name] = values.astype(np.uint8)
        else:
            selected[name] = values.astype(np.float32) if values.dtype == np.float16 else values
    return selected


def is_packed_rgb(name: str, values: np.ndarray) -> bool:
    """Return whether the field `name` holds one 32-bit color per point, as PCL's `rgb` and `rgba` do."""
    is_32_bit = values.dtype.kind in "fiu" and values.dtype.itemsize == 4
    return name.lower() in ("rgb", "rgba") and values.ndim == 1 and is_32_bit


def to_color_bits(values: np.ndarray) -> np.ndarray:
    """Return the (N,) uint32 bits 0xAARRGGBB of (N,) packed colors.

    A float32 holds the bits themselves. A float64 was parsed from text, which prints either the bits as
    an integer or the float32 that they spell.
    """
    if values.dtype.kind != "f":
        return values.astype(np.uint32)
    if values.dtype.itemsize > 4:
        is_missing = np.isnan(values)
        if np.all(is_missing | ((values >= 0) & (values < 2**32) & (values == np.rint(values)))):
            return np.where(is_missing, _DEFAULT_NAN_BITS, values).astype(np.uint32)
    with np.errstate(invalid="ignore", over="ignore"):
        return values.astype(np.float32).view(np.uint32)


def unpack_rgb(values: np.ndarray) -> np.ndarray:
    """Return (N, 3) uint8 red, green and blue from (N,) or (N, 1) packed colors of any numeric dtype.

    A color that was printed as "nan" has lost its bits, and is black.
    """
    bits = to_color_bits(values.reshape(-1))
    colors = (bits[:, None] >> np.array([16, 8, 0], np.uint32)).astype(np.uint8)
    colors[bits == _DEFAULT_NAN_BITS] = 0
    return colors


def warn_dropped_faces(cloud: Cloud, format_name: str) -> None:
    """Warn if `cloud` has faces, which the format `format_name` cannot store."""
    if cloud.faces is not None:
        warn_dropped_data("faces", format_name, ".ply or .npz")


def warn_dropped_data(description: str, format_name: str, alternatives: str) -> None:
    """Warn that `format_name` cannot store the data in `description`, and suggest the formats in `alternatives`."""
    message = f"{format_name} cannot hold {description}. Write {alternatives} to keep everything."
    warnings.warn(message, PointfoldWarning, stacklevel=2)


def check_not_truncated(declared_count: int, available_count: int, item_name: str = "points") -> None:
    """Raise ReadError if a header's `declared_count` of `item_name` exceeds the file's `available_count`."""
    if available_count < declared_count:
        raise ReadError(
            f"truncated: the header gives {declared_count:,} {item_name}, "
            f"but the file holds at most {available_count:,}"
        )
