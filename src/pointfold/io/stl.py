"""Binary and text STL. Each triangle has its own three vertices, as in the file."""

import re
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud, check_element_count
from pointfold.core.errors import ReadError
from pointfold.io.columns import Columns, check_not_truncated
from pointfold.io.precision import warn_if_float32_is_coarse

_HEADER_SIZE = 84  # 80 bytes of free text, then the triangle count.
_TRIANGLE_DTYPE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_TEXT_BYTES_PER_VERTEX = 80
_TEXT_VERTEX = re.compile(rb"\svertex\s+((?:[-+.\d]|nan|inf)\S*[ \t]+\S+[ \t]+\S+)")


def read(path: Path, columns: Columns) -> Cloud:
    """Read the STL file at `path` as 3F points and F faces. `columns` is unused."""
    file_size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(512)
    declared_count = int.from_bytes(header[80:_HEADER_SIZE], "little")
    stored_count, extra_byte_count = divmod(max(file_size - _HEADER_SIZE, 0), _TRIANGLE_DTYPE.itemsize)
    has_binary_size = declared_count == stored_count > 0 and not extra_byte_count
    # A binary file's free text may start with "solid" too.
    if not has_binary_size and b"solid" in header[:80].lower() and b"\0" not in header:
        check_element_count(file_size // _TEXT_BYTES_PER_VERTEX, "vertices (an estimate)")
        points = _read_text_vertices(path)
    else:
        # A streaming writer may leave the count at 0.
        triangle_count = declared_count if declared_count or extra_byte_count else stored_count
        check_not_truncated(triangle_count, stored_count, "triangles")
        check_element_count(3 * triangle_count)
        points = np.fromfile(path, _TRIANGLE_DTYPE, triangle_count, offset=_HEADER_SIZE)["corners"].reshape(-1, 3)
        warn_if_float32_is_coarse(points)
    return Cloud(points, faces=np.arange(len(points)).reshape(-1, 3), polygons=np.arange(len(points) // 3))


def _read_text_vertices(path: Path) -> np.ndarray:
    text = path.read_bytes().lower()
    lines = _TEXT_VERTEX.findall(text)
    if b"endsolid" not in text[-1024:]:
        raise ReadError("truncated: the text does not end with 'endsolid'")
    facet_count = text.count(b"endloop")
    if not lines or len(lines) != 3 * facet_count:
        raise ReadError(f"expected triangles, but found {len(lines):,} vertices in {facet_count:,} facets")
    return np.loadtxt(lines, ndmin=2)
