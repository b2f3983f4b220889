"""Writing a cloud as NPZ."""

import shutil
import zipfile
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError
from pointfold.io.arrays.containers import open_arrays
from pointfold.io.arrays.reader import FACE_PREFIX, ArrayHeader, read
from pointfold.io.columns import (
    Columns,
    Fields,
    columns_to_records,
    deduplicate_names,
    merge_fields,
    records_to_columns,
)
from pointfold.io.precision import cast_if_exact
from pointfold.io.source import find_new_fields, reread_source
from pointfold.io.strings import decode_texts

# A text field that exceeds both limits when padded to its longest value is rejected.
_MAX_PADDED_SIZE = 2**27  # bytes
_MAX_PADDING_RATIO = 16


def write(cloud: Cloud, path: Path, added: Fields, added_to_faces: Fields) -> Columns:
    """Write `cloud` to `path`, with the (N, ...) fields `added` and the (F,) triangle fields `added_to_faces`.

    If the cloud was read from an NPZ file, all of that file's arrays keep their names, shapes and dtypes.
    Returns the `columns` with which to read the output.
    """
    if isinstance(cloud.header, ArrayHeader) and cloud.path and cloud.path.suffix.lower() == ".npz":
        source = reread_source(cloud, read, {**added, **added_to_faces})
        if source is not None:
            fields = find_new_fields(source.fields, cloud.fields, added)
            face_fields = find_new_fields(source.face_fields, cloud.face_fields, added_to_faces)
            _copy_npz(cloud.path, path, _build_new_arrays(cloud.path, source, fields, face_fields))
            return cloud.header.columns
    arrays = {"points": cloud.points}
    if cloud.faces is not None:
        arrays["faces"] = cloud.faces
        face_fields = merge_fields(cloud.face_fields, added_to_faces)
        arrays |= {FACE_PREFIX + name: values for name, values in face_fields.items()}
    fields = merge_fields(cloud.fields, added)
    reserved_names = {*arrays, "faces"}
    field_names = deduplicate_names([*reserved_names, *fields])[len(reserved_names) :]
    write_npz(path, arrays | dict(zip(field_names, fields.values(), strict=True)))
    return None


def _build_new_arrays(source_path: Path, source: Cloud, fields: Fields, face_fields: Fields) -> dict[str, np.ndarray]:
    """Return the arrays, by name, that store `fields` and `face_fields` in a copy of the file that holds `source`."""
    header: ArrayHeader = source.header
    merged_fields = merge_fields(source.fields, fields)
    merged_face_fields = merge_fields(source.face_fields, face_fields)
    arrays = {FACE_PREFIX + name: merged_face_fields[name] for name in face_fields}
    table_fields = {}
    for name in fields:
        values = merged_fields[name]
        if name in header.table_columns and name in source.fields and name not in header.array_names:
            table_fields[name] = values
        else:
            arrays[header.array_names.get(name, name)] = values.reshape(*header.row_shape, *values.shape[1:])
    for name in arrays:
        if name in header.reserved_names:
            raise PointfoldError(
                f"{source_path} has an array {name!r} that is not a field, and would be replaced. "
                "Choose another name with --field (field=)."
            )
    if table_fields and header.table_name:
        with open_arrays(source_path) as stored_arrays:
            table = stored_arrays[header.table_name].load()
        arrays[header.table_name] = _replace_columns(table, header.table_columns, table_fields)
    return arrays


def _replace_columns(table: np.ndarray, column_names: list[str], fields: Fields) -> np.ndarray:
    if table.dtype.names:
        return columns_to_records(records_to_columns(table.reshape(-1)) | dict(fields)).reshape(table.shape)
    columns = {name: cast_if_exact(values, table.dtype) for name, values in fields.items()}
    table = table.astype(np.result_type(table, *columns.values()))
    for name, values in columns.items():
        table[..., column_names.index(name)] = values.reshape(table.shape[:-1])
    return table


def _copy_npz(source_path: Path, path: Path, new_arrays: Fields) -> None:
    """Copy an archive member by member, in constant memory, with `new_arrays` replacing or following its arrays."""
    pending = dict(new_arrays)
    with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(path, "w") as archive:
        archive.comment = source.comment
        for member in source.infolist():
            archive.compression = member.compress_type
            name = member.filename.removesuffix(".npy")
            if name in pending:
                _write_member(archive, name, pending.pop(name))
                continue
            with source.open(member) as reader, archive.open(member.filename, "w", force_zip64=True) as writer:
                shutil.copyfileobj(reader, writer)
        for name, values in pending.items():
            _write_member(archive, name, values)


def write_npz(path: Path, arrays: Fields) -> None:
    """Write `arrays` to `path` by name. Unlike `np.savez`, this accepts any name (such as "file") and never pickles."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in arrays.items():
            _write_member(archive, name, values)


def _write_member(archive: zipfile.ZipFile, name: str, values: np.ndarray) -> None:
    if values.dtype.hasobject:
        values = _to_fixed_width(name, values)
    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
        np.lib.format.write_array(file, values, allow_pickle=False)


def _to_fixed_width(name: str, values: np.ndarray) -> np.ndarray:
    texts = decode_texts(values)
    if texts is None:
        raise PointfoldError(f"cannot write the field {name!r} to NPZ: it has a variable length per point")
    width = max(map(len, texts), default=0)
    padded_size = 4 * width * len(texts)
    if padded_size > max(_MAX_PADDED_SIZE, _MAX_PADDING_RATIO * 4 * sum(map(len, texts))):
        raise PointfoldError(
            f"cannot write the field {name!r} to NPZ: padding every value to the longest, of {width:,} characters, "
            f"would take {padded_size / 1e6:,.0f} MB. Write .csv instead."
        )
    return np.array(texts, str).reshape(values.shape)
