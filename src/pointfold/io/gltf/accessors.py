"""glTF accessors as NumPy arrays: strided, sparse and normalized."""

from typing import Any

import numpy as np

from pointfold.core.cloud import check_element_count
from pointfold.core.errors import ReadError
from pointfold.io.columns import check_not_truncated
from pointfold.io.gltf.document import Document

_COMPONENT_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5124: "<i4", 5125: "<u4", 5126: "<f4"}
_COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT2": 4, "MAT3": 9, "MAT4": 16}


def get_element_count(document: Document, index: int) -> int:
    """Return the element count that accessor `index` declares, without reading its data."""
    element_count: int = document.get_item("accessors", index)["count"]
    check_element_count(element_count, "accessor elements")
    return element_count


def read_accessor(
    document: Document, index: int, component_count: int | None = None, element_count: int | None = None
) -> np.ndarray:
    """Return accessor `index` as an (element_count, component_count) array, which may be read-only.

    Normalized integers become float32 in [0, 1] or [-1, 1]; other values keep their type. A count that is
    given must match the accessor's.
    """
    accessor = document.get_item("accessors", index)
    if accessor["componentType"] not in _COMPONENT_DTYPES or accessor["type"] not in _COMPONENT_COUNTS:
        raise ReadError(f"accessors[{index}] has an unknown type or componentType")
    dtype = np.dtype(_COMPONENT_DTYPES[accessor["componentType"]])
    shape = get_element_count(document, index), _COMPONENT_COUNTS[accessor["type"]]
    expected_shape = element_count or shape[0], component_count or shape[1]
    if shape != expected_shape:
        raise ReadError(f"accessors[{index}] has shape {shape}, where {expected_shape} is expected")

    sparse = accessor.get("sparse")
    if "bufferView" in accessor:
        values = _read_elements(document, accessor, dtype, shape)
    else:
        # The elements that `sparse` omits are zero. They take no bytes, so only a known count is trusted.
        stored_count = len(_read_sparse_indices(document, sparse)) if sparse else 0
        if element_count is None and (not stored_count or shape[0] - stored_count > document.byte_count):
            raise ReadError(f"accessors[{index}] declares {shape[0]:,} elements, but stores {stored_count:,}")
        values = np.zeros(shape, dtype)

    if sparse:
        row_indices = _read_sparse_indices(document, sparse)
        if np.any((row_indices < 0) | (row_indices >= len(values))):
            raise ReadError(f"accessors[{index}] has a sparse index outside its {len(values):,} elements")
        values = values.copy()
        values[row_indices] = _read_elements(document, sparse["values"], dtype, (len(row_indices), shape[1]))
    if accessor.get("normalized") and dtype.kind in "iu":
        return np.maximum(values / np.float32(np.iinfo(dtype).max), -1, dtype=np.float32)
    return values


def _read_sparse_indices(document: Document, sparse: dict[str, Any]) -> np.ndarray:
    dtype = np.dtype(_COMPONENT_DTYPES[sparse["indices"]["componentType"]])
    return _read_elements(document, sparse["indices"], dtype, (sparse["count"], 1))[:, 0]


def _read_elements(document: Document, location: dict[str, Any], dtype: np.dtype, shape: tuple[int, int]) -> np.ndarray:
    """Return a view of the elements at `location`, which has a "bufferView" and may have a "byteOffset"."""
    view_index = location["bufferView"]
    content = document.read_buffer_view(view_index)
    element_size = shape[1] * dtype.itemsize
    stride = document.get_item("bufferViews", view_index).get("byteStride") or element_size
    if stride < element_size:
        raise ReadError(f"bufferViews[{view_index}] has byteStride {stride} for elements of {element_size} bytes")
    offset = location.get("byteOffset", 0)
    end = offset + (shape[0] - 1) * stride + element_size
    check_not_truncated(end, len(content), f"bytes in bufferViews[{view_index}]")
    return np.ndarray(shape, dtype, content, offset, (stride, dtype.itemsize))
