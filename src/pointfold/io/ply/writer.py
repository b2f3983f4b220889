"""Writing a cloud or mesh as binary PLY."""

from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.io.columns import Fields, flatten_vector_fields, join_table, merge_fields, select_numeric_fields
from pointfold.io.ply.binary import encode_element
from pointfold.io.ply.elements import Element, get_record_count, get_scalar_properties, get_vertex_indices
from pointfold.io.ply.header import TYPE_NAMES, format_header
from pointfold.io.ply.reader import PlyHeader
from pointfold.io.polygons import RaggedArray
from pointfold.io.precision import cast_if_exact


def write(cloud: Cloud, path: Path, added: Fields, added_to_faces: Fields) -> None:
    """Write `cloud` to `path`, with the (N, ...) fields `added` and the (F,) triangle fields `added_to_faces`.

    A cloud that was read from PLY keeps its comments, property types, polygons and other elements.
    """
    header = cloud.header if isinstance(cloud.header, PlyHeader) else PlyHeader([], np.dtype([]), [], {"vertex": {}})
    elements = dict(header.elements)
    scalar_properties = _to_properties(join_table(cloud, added, header.vertex_dtype), header.vertex_dtype)
    vertex: Element = {**scalar_properties, **elements["vertex"]}
    elements["vertex"] = {name: vertex[name] for name in header.vertex_property_names if name in vertex} | vertex
    if cloud.faces is not None:
        polygons = get_vertex_indices(elements.get("face", {}))
        if polygons is not None and len(polygons.counts) and cloud.polygons is not None:
            elements["face"] = _add_polygon_fields(elements["face"], cloud.polygons, added_to_faces)
        elif added_to_faces or "tristrips" not in elements:  # A strip cannot hold a value per triangle.
            triangles = RaggedArray(np.full(len(cloud.faces), 3, np.uint8), cloud.faces.astype(np.int32).ravel())
            face_properties = _to_properties(merge_fields(cloud.face_fields, added_to_faces), np.dtype([]))
            elements["face"] = {"vertex_indices": triangles, **face_properties}
    with path.open("wb") as file:
        file.write(format_header(header.comments, elements))
        for element in elements.values():
            file.write(encode_element(element).data)


def _add_polygon_fields(face: Element, polygon_indices: np.ndarray, triangle_fields: Fields) -> Element:
    """Return `face` with `triangle_fields` as properties. A polygon that has no triangle gets -1."""
    polygon_fields = {}
    for name, values in triangle_fields.items():
        polygon_fields[name] = np.full(get_record_count(face), -1).astype(values.dtype)
        polygon_fields[name][polygon_indices] = values
    return {**face, **merge_fields(get_scalar_properties(face), _to_properties(polygon_fields, np.dtype([])))}


def _to_properties(fields: Fields, source_dtype: np.dtype) -> dict[str, np.ndarray]:
    """Return `fields` as numeric scalar properties.

    Standard PLY has no 64-bit integers, so one stays only if `source_dtype` has it or no other type is exact.
    """
    properties = select_numeric_fields(flatten_vector_fields(fields), "PLY")
    source_names = source_dtype.names or ()
    for name, values in properties.items():
        if values.dtype.str[1:] in TYPE_NAMES or (name in source_names and source_dtype[name] == values.dtype):
            continue
        narrowed = cast_if_exact(values, np.dtype("i4"))
        properties[name] = cast_if_exact(values, np.dtype("f8")) if narrowed is values else narrowed
    return properties
