"""Listing the arrays in an NPY, NPZ or HDF5 file, without loading them."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from pointfold.core.cloud import MAX_POINTS, check_element_count
from pointfold.core.errors import ReadError, import_optional
from pointfold.io.columns import check_not_truncated
from pointfold.io.strings import decode_texts, to_text_array

_MAX_VALUE_COUNT = 8 * MAX_POINTS
_MAX_COMPRESSION_RATIO = 2000  # more than any HDF5 filter achieves


@dataclass(frozen=True)
class StoredArray:
    """An array in an open file."""

    shape: tuple[int, ...]
    dtype: np.dtype
    loader: Callable[[], np.ndarray]

    def load(self) -> np.ndarray:
        """Return the array's values. Raises ReadError, before allocating, if it is too large or truncated."""
        check_element_count(math.prod(self.shape[:-1] if len(self.shape) > 1 else self.shape))
        if math.prod(self.shape) >= _MAX_VALUE_COUNT:
            raise ReadError(f"an array of shape {self.shape} exceeds the limit of {_MAX_VALUE_COUNT:,} values")
        return self.loader()


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """Open the file at `path`, and yield its arrays by name. The one array of an NPY file is named "points"."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        with path.open("rb") as file:
            yield {"points": _describe_npy(file, path.stat().st_size)}
    elif suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if _is_array_member(member.filename)]
            yield {
                member.filename.removesuffix(".npy"): _describe_npy(archive.open(member), member.file_size)
                for member in members
            }
    else:
        h5py = import_optional("h5py", "reading HDF5")
        nodes: dict[str, Any] = {}
        with h5py.File(path, "r") as hdf5_file:
            hdf5_file.visititems(nodes.__setitem__)
            yield {
                name: StoredArray(node.shape or (), node.dtype, partial(_load_dataset, name, node))
                for name, node in nodes.items()
                if isinstance(node, h5py.Dataset)
            }


def _is_array_member(name: str) -> bool:
    return name.endswith(".npy") and not name.startswith("__MACOSX/")


def _describe_npy(file: IO[bytes], file_size: int) -> StoredArray:
    npy_format = np.lib.format
    is_version_1 = npy_format.read_magic(file) == (1, 0)
    read_header = npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
    shape, _, dtype = read_header(file)
    data_size = file_size - file.tell()

    def load_values() -> np.ndarray:
        if dtype.hasobject:
            raise ReadError("it holds pickled Python objects, which are never loaded. Save plain arrays.")
        check_not_truncated(math.prod(shape), data_size // max(dtype.itemsize, 1), "values")
        file.seek(0)
        return npy_format.read_array(file, allow_pickle=False)

    return StoredArray(shape, dtype, load_values)


def _load_dataset(name: str, dataset: Any) -> np.ndarray:
    if dataset.external or dataset.is_virtual:
        raise ReadError(f"{name!r} is stored in another file")
    storage_size = dataset.id.get_storage_size()
    if dataset.compression is None:
        check_not_truncated(dataset.nbytes or 0, storage_size, f"bytes of {name!r}")
    elif dataset.nbytes > _MAX_COMPRESSION_RATIO * storage_size:
        raise ReadError(f"truncated: {name!r} has shape {dataset.shape} but only {storage_size:,} stored bytes")
    values = np.asarray(dataset[()])
    texts = decode_texts(values) if values.dtype.kind in "SO" else None
    return values if texts is None else to_text_array(texts).reshape(values.shape)
