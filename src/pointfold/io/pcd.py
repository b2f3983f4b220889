"""The Point Cloud Library's PCD format: ascii, binary and binary_compressed."""

import struct
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pointfold.core.cloud import Cloud, check_element_count
from pointfold.core.errors import PointfoldWarning, ReadError
from pointfold.io.columns import (
    Columns,
    Fields,
    check_not_truncated,
    columns_to_records,
    deduplicate_names,
    is_packed_rgb,
    join_table,
    records_to_columns,
    select_numeric_fields,
    split_table,
    to_color_bits,
    warn_dropped_faces,
)
from pointfold.io.precision import cast_to_declared

_PADDING_PREFIX = "padding "  # No field name holds a space.
_MAX_LZF_RATIO = 88  # Three bytes copy at most 264.
_MAX_HEADER_SIZE = 2**20  # bytes
_MAX_RECORD_SIZE = 2**20  # bytes
_DEFAULT_VIEWPOINT = "0 0 0 1 0 0 0"


@dataclass(frozen=True)
class PcdHeader:
    """What the writer preserves from a PCD file's header."""

    record_dtype: np.dtype
    height: int
    viewpoint: str
    comments: list[bytes]


def read(path: Path, columns: Columns) -> Cloud:
    """Return the cloud in the PCD file at `path`. The file names its fields, so `columns` is unused."""
    with path.open("rb") as file:
        entries, comments = _read_header(file)
        record_dtype = _build_record_dtype(entries)
        height = int(entries.get("HEIGHT", ["1"])[0])
        point_count = int(entries["POINTS"][0]) if "POINTS" in entries else int(entries["WIDTH"][0]) * height
        check_element_count(point_count)
        if point_count == 0:
            raise ReadError("the file holds no points")
        body_size = path.stat().st_size - file.tell()
        encoding = entries["DATA"][0].lower()
        if encoding == "ascii":
            check_not_truncated(point_count, (body_size + 1) // (2 * len(entries["FIELDS"])))
            fields = _read_ascii(file, record_dtype, point_count)
        elif encoding == "binary":
            check_not_truncated(point_count, body_size // record_dtype.itemsize)
            fields = records_to_columns(np.fromfile(file, record_dtype, point_count))
        elif encoding == "binary_compressed":
            fields = _read_compressed(file, record_dtype, point_count, body_size)
        else:
            raise ReadError(f"unknown DATA encoding {encoding!r}")
    fields = {name: values for name, values in fields.items() if not name.startswith(_PADDING_PREFIX)}
    header = PcdHeader(record_dtype, height, " ".join(entries.get("VIEWPOINT", [])), comments)
    return Cloud(*split_table(fields), header=header)


def _read_header(file: BinaryIO) -> tuple[dict[str, list[str]], list[bytes]]:
    """Return the header's tokens by keyword, and its comment lines."""
    entries = {}
    comments = []
    while file.tell() < _MAX_HEADER_SIZE and (line := file.readline(2**16)):
        keyword, *tokens = line.decode("utf-8-sig", "replace").split() or [""]
        if keyword.startswith("#"):
            comments.append(line[line.index(b"#") :].rstrip(b"\r\n"))
        entries[keyword.upper()] = tokens
        if {"DATA", "FIELDS"} <= entries.keys():
            return entries, comments
    raise ReadError("not a PCD file: its header needs FIELDS and DATA lines")


def _build_record_dtype(entries: dict[str, list[str]]) -> np.dtype:
    names = deduplicate_names(_PADDING_PREFIX if name == "_" else name for name in entries["FIELDS"])
    sizes = entries.get("SIZE", ["4"] * len(names))
    types = [code.lower() for code in entries.get("TYPE", ["F"] * len(names))]
    counts = entries.get("COUNT", ["1"] * len(names))
    if not len(names) == len(sizes) == len(types) == len(counts) or set(types) - set("fiu"):
        raise ReadError("FIELDS, SIZE, TYPE and COUNT do not agree")
    layout = []
    for name, size, type_code, count in zip(names, sizes, types, counts, strict=True):
        shape = () if int(count) == 1 else (int(count),)
        layout.append((name, f"<{type_code}{int(size)}", shape))
    return np.dtype(layout)


def _read_ascii(file: BinaryIO, record_dtype: np.dtype, point_count: int) -> dict[str, np.ndarray]:
    dtypes = {name: record_dtype[name] for name in record_dtype.names or ()}
    # float64 would round 64-bit integers, such as timestamps.
    parse_dtype = np.dtype(
        [(name, dtype.base if dtype.base.itemsize == 8 else np.float64, dtype.shape) for name, dtype in dtypes.items()]
    )
    if parse_dtype.itemsize > _MAX_RECORD_SIZE:
        raise ReadError(f"COUNT gives each point more than {_MAX_RECORD_SIZE:,} bytes")
    rows = np.loadtxt(filter(bytes.strip, file), parse_dtype, ndmin=1)[:point_count]
    check_not_truncated(point_count, len(rows))
    fields = {}
    for name, dtype in dtypes.items():
        if dtype.kind == "f" and is_packed_rgb(name, np.empty(0, dtype)):
            _warn_if_colors_are_nan(name, rows[name])
            fields[name] = to_color_bits(rows[name]).view(dtype)
        else:
            fields[name] = cast_to_declared(rows[name], dtype.base)
    return fields


def _warn_if_colors_are_nan(name: str, values: np.ndarray) -> None:
    if nan_count := np.count_nonzero(np.isnan(values)):
        message = f"{nan_count:,} values of {name!r} are printed as nan, so their colors are lost. Save it as binary."
        warnings.warn(message, PointfoldWarning, stacklevel=2)


def _read_compressed(file: BinaryIO, record_dtype: np.dtype, point_count: int, body_size: int) -> dict[str, np.ndarray]:
    from pointfold.io.lzf import decompress

    compressed_size, data_size = struct.unpack("<II", file.read(8))
    check_not_truncated(compressed_size, body_size - 8, "compressed bytes")
    dtypes = {name: record_dtype[name] for name in record_dtype.names or ()}
    if data_size < point_count * record_dtype.itemsize:  # PCL omits the padding.
        dtypes = {name: dtype for name, dtype in dtypes.items() if not name.startswith(_PADDING_PREFIX)}
    max_data_size = min(data_size, compressed_size * _MAX_LZF_RATIO)
    check_not_truncated(point_count, max_data_size // sum(dtype.itemsize for dtype in dtypes.values()))
    data = np.empty(max_data_size, np.uint8)
    if decompress(np.fromfile(file, np.uint8, compressed_size), data) != data_size:
        raise ReadError("the compressed data is corrupt")
    fields = {}
    offset = 0
    for name, dtype in dtypes.items():  # The data is stored field by field.
        end = offset + point_count * dtype.itemsize
        fields[name] = data[offset:end].view(dtype.base).reshape(point_count, *dtype.shape)
        offset = end
    return fields


def write(cloud: Cloud, path: Path, added: Fields, added_to_faces: Fields) -> None:
    """Write `cloud` and the (N, ...) fields `added` to `path` as binary PCD, which cannot store `added_to_faces`."""
    warn_dropped_faces(cloud, "PCD")
    header = cloud.header if isinstance(cloud.header, PcdHeader) else PcdHeader(np.dtype([]), 1, "", [])
    fields = select_numeric_fields(join_table(cloud, added, header.record_dtype), "PCD")
    height = header.height if header.height > 0 and len(cloud) % header.height == 0 else 1
    entries = {
        "VERSION": 0.7,
        "FIELDS": " ".join(fields),
        "SIZE": " ".join(str(values.itemsize) for values in fields.values()),
        "TYPE": " ".join(values.dtype.kind.upper() for values in fields.values()),
        "COUNT": " ".join(str(values[0].size) for values in fields.values()),
        "WIDTH": len(cloud) // height,
        "HEIGHT": height,
        "VIEWPOINT": header.viewpoint or _DEFAULT_VIEWPOINT,
        "POINTS": len(cloud),
        "DATA": "binary",
    }
    with path.open("wb") as file:
        file.writelines(comment + b"\n" for comment in header.comments)
        file.write("".join(f"{keyword} {value}\n" for keyword, value in entries.items()).encode())
        columns_to_records(fields).tofile(file)
