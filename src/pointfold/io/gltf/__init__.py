"""glTF 2.0 and GLB: the default scene as one cloud, with node transforms applied and +y up."""

import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointfold.core.cloud import Cloud, check_element_count
from pointfold.core.errors import PointfoldWarning, ReadError
from pointfold.io.columns import Columns
from pointfold.io.gltf.accessors import get_element_count
from pointfold.io.gltf.document import Document
from pointfold.io.gltf.nodes import MeshNode, compute_world_matrices, find_mesh_nodes
from pointfold.io.gltf.primitives import POINTS, TRIANGLES, Geometry, read_joint_matrices, read_primitive
from pointfold.io.polygons import repeat_names
from pointfold.io.precision import warn_if_float32_is_coarse

_MODE_TOPOLOGIES = dict(enumerate(["points", "lines", "lines", "lines", "triangles", "triangles", "triangles"]))


@dataclass(frozen=True)
class _Primitive:
    """A primitive's JSON, and its size before any data is read."""

    description: dict[str, Any]
    topology: str  # "points", "lines" or "triangles"
    drop_unused_vertices: bool
    vertex_count: int  # An upper bound where unused vertices are dropped.
    face_count: int


def read(path: Path, columns: Columns) -> Cloud:
    """Read the glTF or GLB file at `path`. `columns` is unused.

    Normals, vertex colors and custom attributes (`_LABEL` as `label`) become fields. The face field `node`
    holds each triangle's node name.
    """
    document = Document(path)
    world_matrices = compute_world_matrices(document)
    nodes = find_mesh_nodes(document, world_matrices)
    mesh_primitives = _select_primitives(document, nodes)

    geometries = []
    node_names = []
    decoded_meshes: dict[tuple[Any, ...], list[Geometry]] = {}
    with np.errstate(invalid="ignore", over="ignore"):  # Non-finite coordinates stay in their rows.
        for node in nodes:
            mesh_index = node.description["mesh"]
            if not mesh_primitives[mesh_index]:
                continue
            skin_index = node.description.get("skin")
            weights = node.description.get("weights", document.get_item("meshes", mesh_index).get("weights", []))
            key = mesh_index, skin_index, *weights
            if key not in decoded_meshes:
                joints = None if skin_index is None else read_joint_matrices(document, skin_index, world_matrices)
                decoded_meshes[key] = [
                    read_primitive(document, primitive.description, weights, joints, primitive.drop_unused_vertices)
                    for primitive in mesh_primitives[mesh_index]
                ]
            matrices = node.read_instance_matrices(document)
            for geometry in decoded_meshes[key]:
                geometries.append(geometry.instantiate(matrices))
                node_names.append(node.name)
    # Only the largest primitive is checked: a small detail far from the origin does not make the shape imprecise.
    stored_points = max((geometry.points for mesh in decoded_meshes.values() for geometry in mesh), key=len)
    if stored_points.dtype == np.float32:
        warn_if_float32_is_coarse(stored_points)
    return _concatenate_geometries(geometries, node_names)


def _list_primitives(document: Document, mesh_indices: list[int]) -> dict[int, list[_Primitive]]:
    """Return the primitives that have vertices, for each of `mesh_indices`."""
    descriptions = [
        (mesh_index, description)
        for mesh_index in mesh_indices
        for description in document.get_item("meshes", mesh_index).get("primitives", [])
        if "POSITION" in description.get("attributes", {})
    ]
    position_use_counts = Counter(description["attributes"]["POSITION"] for _, description in descriptions)
    primitives: dict[int, list[_Primitive]] = {mesh_index: [] for mesh_index in mesh_indices}
    for mesh_index, description in descriptions:
        mode = description.get("mode", TRIANGLES)
        if mode not in _MODE_TOPOLOGIES:
            raise ReadError(f"meshes[{mesh_index}] has the unknown primitive mode {mode!r}")
        position_index = description["attributes"]["POSITION"]
        vertex_count = get_element_count(document, position_index)
        index_count = get_element_count(document, description.get("indices", position_index))
        # Some exporters give all primitives one vertex array, which must not be repeated for each.
        drop_unused_vertices = mode == POINTS or position_use_counts[position_index] > 1
        if drop_unused_vertices:
            vertex_count = min(vertex_count, index_count)
        face_count = index_count // 3 if mode == TRIANGLES else index_count - 2 if mode > TRIANGLES else 0
        if index_count > 0 and face_count >= 0:
            primitive = _Primitive(description, _MODE_TOPOLOGIES[mode], drop_unused_vertices, vertex_count, face_count)
            primitives[mesh_index].append(primitive)
    return primitives


def _select_primitives(document: Document, nodes: list[MeshNode]) -> dict[int, list[_Primitive]]:
    """Return the primitives to read for each mesh index, after checking their total size against the limits.

    A cloud is either a surface or a point set, so a scene with both gives the one with more vertices.
    Lines, such as a CAD model's edges, are read only from a scene that has neither.
    """
    instance_counts: Counter[int] = Counter()
    for node in nodes:
        instance_counts[node.description["mesh"]] += node.count_instances(document)
    mesh_primitives = _list_primitives(document, list(instance_counts))
    vertex_counts: Counter[str] = Counter()
    face_count = 0
    for mesh_index, primitives in mesh_primitives.items():
        for primitive in primitives:
            vertex_counts[primitive.topology] += instance_counts[mesh_index] * primitive.vertex_count
            face_count += instance_counts[mesh_index] * primitive.face_count
    if not vertex_counts.total():
        raise ReadError("the scene holds no mesh or points")

    topology, omitted_topology = sorted(["triangles", "points"], key=lambda name: -vertex_counts[name])
    if not vertex_counts[topology]:
        topology = "lines"
    check_element_count(vertex_counts[topology])
    if topology == "triangles":
        check_element_count(face_count, "faces")
    if vertex_counts[omitted_topology]:
        message = (
            f"{document.path}: the scene has both points and triangles. Its {topology} are read, and its "
            f"{omitted_topology} ({vertex_counts[omitted_topology]:,} vertices) are omitted."
        )
        warnings.warn(message, PointfoldWarning, stacklevel=2)
    return {
        mesh_index: [primitive for primitive in primitives if primitive.topology == topology]
        for mesh_index, primitives in mesh_primitives.items()
    }


def _concatenate_geometries(geometries: list[Geometry], node_names: list[str]) -> Cloud:
    points = _concatenate_arrays([geometry.points for geometry in geometries])
    fields = _concatenate_fields(geometries)
    face_counts = [len(geometry.faces) for geometry in geometries]
    if not any(face_counts):
        return Cloud(points, fields, up="+y")
    faces = np.empty((sum(face_counts), 3), np.int64)
    vertex_offset = 0
    for geometry, end in zip(geometries, np.cumsum(face_counts), strict=True):
        np.add(geometry.faces, vertex_offset, out=faces[end - len(geometry.faces) : end], dtype=np.int64)
        vertex_offset += len(geometry.points)
    face_fields = {"node": repeat_names(node_names, face_counts)}
    return Cloud(points, fields, faces, np.arange(len(faces)), face_fields, up="+y")


def _concatenate_fields(geometries: list[Geometry]) -> dict[str, np.ndarray]:
    """Colors and normals are kept if every primitive has them. A custom attribute is NaN where one lacks it."""
    fields: dict[str, np.ndarray] = {}
    colors = [geometry.colors for geometry in geometries if geometry.colors is not None]
    if len(colors) == len(geometries):
        fields.update(zip(("red", "green", "blue"), _concatenate_arrays(colors).T, strict=True))
    normals = [geometry.normals for geometry in geometries if geometry.normals is not None]
    if len(normals) == len(geometries):
        fields.update(zip(("nx", "ny", "nz"), _concatenate_arrays(normals).T, strict=True))
    row_shapes = {name: values.shape[1:] for geometry in geometries for name, values in geometry.custom_fields.items()}
    for name, row_shape in row_shapes.items():
        blocks = [
            geometry.custom_fields.get(name, np.broadcast_to(np.float32("nan"), (len(geometry.points), *row_shape)))
            for geometry in geometries
        ]
        fields[name] = np.concatenate(blocks)
    return fields


def _concatenate_arrays(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
