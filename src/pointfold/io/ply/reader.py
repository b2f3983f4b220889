"""Reading a cloud or mesh from a PLY file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import ReadError
from pointfold.io.columns import Columns, check_not_truncated, split_table
from pointfold.io.ply.ascii import parse_elements
from pointfold.io.ply.binary import decode_elements
from pointfold.io.ply.elements import Element, get_scalar_properties, get_vertex_indices
from pointfold.io.ply.header import read_header
from pointfold.io.polygons import RaggedArray, build_mesh

_MIN_ASCII_VALUE_SIZE = 2  # a digit and a separator


@dataclass(frozen=True)
class PlyHeader:
    """What the writer preserves from a PLY file."""

    comments: list[str]
    vertex_dtype: np.dtype  # the scalar properties of a vertex
    vertex_property_names: list[str]  # in file order, with the lists
    elements: dict[str, Element]  # all but the scalar properties of the vertices


def read(path: Path, columns: Columns) -> Cloud:
    """Return the cloud or mesh in the PLY file at `path`. The file names its properties, so `columns` is unused."""
    comments, elements = _read_elements(path)
    if "vertex" not in elements:
        raise ReadError("there is no vertex element")
    vertex = elements["vertex"]
    scalar_properties = get_scalar_properties(vertex)
    elements["vertex"] = {name: column for name, column in vertex.items() if name not in scalar_properties}
    vertex_dtype = np.dtype([(name, column.dtype) for name, column in scalar_properties.items()])
    header = PlyHeader(comments, vertex_dtype, list(vertex), elements)
    points, fields = split_table(scalar_properties)
    polygons = get_vertex_indices(elements.get("face", {}))
    if polygons is not None and len(polygons.counts):
        return build_mesh(points, fields, polygons, get_scalar_properties(elements["face"]), header)
    strips = get_vertex_indices(elements.get("tristrips", {}))
    if strips is not None:
        triangles, strip_indices = _triangulate_strips(strips)
        strip_fields = get_scalar_properties(elements["tristrips"])
        triangle_fields = {name: values[strip_indices] for name, values in strip_fields.items()}
        polygons = RaggedArray(np.full(len(triangles), 3), triangles.ravel())
        return build_mesh(points, fields, polygons, triangle_fields, header)
    return Cloud(points, fields, header=header)


def _read_elements(path: Path) -> tuple[list[str], dict[str, Element]]:
    """Return the comments and the elements of the file at `path`."""
    with path.open("rb") as file:
        header = read_header(file)
        body_size = path.stat().st_size - file.tell() + header.is_ascii  # The last value needs no separator.
        for element in header.elements.values():
            min_size = sum(
                _MIN_ASCII_VALUE_SIZE if header.is_ascii else property_.min_size for property_ in element.properties
            )
            check_not_truncated(element.record_count, body_size // min_size, "records")
        if header.is_ascii:
            return header.comments, parse_elements(file, header.elements)
        return header.comments, decode_elements(np.fromfile(file, np.uint8), header.elements)


def _triangulate_strips(strips: RaggedArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (F, 3) triangles of `strips`, in which -1 restarts a strip, and the (F,) record of each."""
    counts = strips.counts.astype(np.int64)
    indices = strips.values.astype(np.int64)
    if strips.values.dtype.kind == "u":
        indices[indices == 2**32 - 1] = -1
    record_indices = np.repeat(np.arange(len(counts)), counts)
    offsets = np.arange(len(indices))
    is_start = np.ones(len(indices), bool)
    is_start[1:] = (indices[:-1] == -1) | (record_indices[1:] != record_indices[:-1])
    strip_offsets = offsets - np.maximum.accumulate(offsets * is_start)
    ends = offsets[(strip_offsets >= 2) & (indices != -1)]
    is_odd = strip_offsets[ends] % 2  # Every other triangle of a strip has the opposite winding.
    triangles = indices[np.stack([ends - 2 + is_odd, ends - 1 - is_odd, ends], 1)]
    # Triangles with a repeated vertex only join one strip to the next.
    is_proper = (triangles != np.roll(triangles, 1, axis=1)).all(1)
    return triangles[is_proper], record_indices[ends[is_proper]]
