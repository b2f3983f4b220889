"""A glTF mesh primitive as vertices, triangles and fields, in the pose that the file gives it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pointfold.core.cloud import check_vertex_indices
from pointfold.core.errors import ReadError
from pointfold.io.gltf.accessors import read_accessor
from pointfold.io.gltf.document import Document

POINTS, LINES, LINE_LOOP, LINE_STRIP, TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = range(7)


@dataclass(frozen=True)
class Geometry:
    """The V vertices and F triangles of a primitive."""

    points: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3) integers; F is 0 for points and lines.
    normals: np.ndarray | None  # (V, 3)
    colors: np.ndarray | None  # (V, 3) uint8
    custom_fields: dict[str, np.ndarray]  # Each (V,) or (V, k).

    def instantiate(self, matrices: np.ndarray) -> "Geometry":
        """Return one copy for each of the (K, 4, 4) `matrices`, concatenated, with float64 points."""
        instance_count = len(matrices)
        linear_maps = matrices[:, :3, :3]
        points = self.points.astype(np.float64)
        if instance_count > 1 or not np.array_equal(matrices[0], np.eye(4)):
            points = points @ linear_maps.mT
            points += matrices[:, None, :3, 3]
        # A reflection reverses the winding, so the corners are swapped to keep each face pointing outward.
        is_mirrored = np.linalg.det(linear_maps) < 0
        faces = self.faces[None]
        if instance_count > 1 or is_mirrored[0]:
            faces = faces + len(self.points) * np.arange(instance_count)[:, None, None]
            faces[is_mirrored] = faces[is_mirrored][..., [0, 2, 1]]
        normals = self.normals
        if normals is not None:
            normals = _normalize(normals @ _compute_normal_matrices(linear_maps).mT).reshape(-1, 3)
        colors = None if self.colors is None else np.tile(self.colors, (instance_count, 1))
        custom_fields = {
            name: np.tile(values, (instance_count, 1)[: values.ndim]) for name, values in self.custom_fields.items()
        }
        return Geometry(points.reshape(-1, 3), faces.reshape(-1, 3), normals, colors, custom_fields)


def read_primitive(
    document: Document,
    primitive: dict[str, Any],
    morph_weights: list[float],
    joint_matrices: np.ndarray | None,
    drop_unused_vertices: bool,
) -> Geometry:
    """Decode the JSON `primitive`.

    `morph_weights` has a weight for each morph target. `joint_matrices` is (J, 4, 4) for a skinned mesh.
    With `drop_unused_vertices`, only the vertices that the primitive's indices name are kept, in file order.
    """
    attributes = primitive["attributes"]
    points = read_accessor(document, attributes["POSITION"], 3)
    vertex_count = len(points)
    row_indices: np.ndarray | slice = slice(None)
    if "indices" in primitive:
        indices = read_accessor(document, primitive["indices"], 1)[:, 0]
        if indices.dtype.kind == "f":
            raise ReadError(f"accessors[{primitive['indices']}] holds vertex indices that are not integers")
        check_vertex_indices(indices, vertex_count)
        if drop_unused_vertices:
            row_indices, indices = np.unique(indices, return_inverse=True)
    else:
        indices = np.arange(vertex_count)

    def read_attribute(accessor_index: int, component_count: int | None = None) -> np.ndarray:
        return read_accessor(document, accessor_index, component_count, vertex_count)[row_indices]

    points = points[row_indices]
    normals = read_attribute(attributes["NORMAL"], 3) if "NORMAL" in attributes else None
    for weight, target in zip(morph_weights, primitive.get("targets", []), strict=False):
        if weight and "POSITION" in target:
            points = points + np.float64(weight) * read_attribute(target["POSITION"], 3)
        if weight and "NORMAL" in target and normals is not None:
            normals = normals + np.float64(weight) * read_attribute(target["NORMAL"], 3)

    if joint_matrices is not None and "JOINTS_0" in attributes:
        skin_matrices = np.zeros((len(points), 3, 4))
        for name in attributes:
            if name.startswith("JOINTS_"):
                joints = read_attribute(attributes[name], 4)
                weights = read_attribute(attributes[name.replace("JOINTS", "WEIGHTS")], 4)
                for column in range(4):
                    skin_matrices += weights[:, column, None, None] * joint_matrices[joints[:, column], :3]
        linear_maps = skin_matrices[..., :3]
        points = np.matvec(linear_maps, points) + skin_matrices[..., 3]
        if normals is not None:
            normals = np.matvec(_compute_normal_matrices(linear_maps), normals)

    colors = _convert_colors(read_attribute(attributes["COLOR_0"])) if "COLOR_0" in attributes else None
    custom_fields = {}
    for name, accessor_index in attributes.items():
        if name.startswith("_"):
            values = read_attribute(accessor_index)
            custom_fields[name[1:].lower()] = values[:, 0] if values.shape[1] == 1 else values
    faces = _assemble_triangles(indices, primitive.get("mode", TRIANGLES))
    return Geometry(points, faces, normals, colors, custom_fields)


def read_joint_matrices(document: Document, skin_index: int, world_matrices: np.ndarray) -> np.ndarray:
    """Return the (J, 4, 4) matrices that move a mesh with each joint of skin `skin_index`."""
    skin = document.get_item("skins", skin_index)
    matrices = world_matrices[skin["joints"]]
    if "inverseBindMatrices" in skin:
        inverse_bind_matrices = read_accessor(document, skin["inverseBindMatrices"], 16).reshape(-1, 4, 4).mT
        matrices = matrices @ inverse_bind_matrices[: len(matrices)]
    return np.asarray(matrices)


def _assemble_triangles(indices: np.ndarray, mode: int) -> np.ndarray:
    """Return the (F, 3) triangles that `mode` makes of the vertex `indices`."""
    if mode == TRIANGLES:
        if len(indices) % 3:
            raise ReadError(f"a TRIANGLES primitive has {len(indices):,} vertices, which is not a multiple of 3")
        return indices.reshape(-1, 3)
    if mode < TRIANGLES:
        return np.empty((0, 3), np.int64)
    faces = np.column_stack([indices[:-2], indices[1:-1], indices[2:]])
    if mode == TRIANGLE_FAN:
        faces[:, 0] = indices[:1]
    else:
        faces[1::2] = faces[1::2, [0, 2, 1]]  # The winding of a strip alternates.
    return faces


def _compute_normal_matrices(linear_maps: np.ndarray) -> np.ndarray:
    """Return the inverse transposes of (K, 3, 3) matrices up to a positive factor. Singular ones are allowed."""
    cofactors = np.cross(linear_maps[:, [1, 2, 0]], linear_maps[:, [2, 0, 1]])
    return np.where(np.linalg.det(linear_maps)[:, None, None] < 0, -cofactors, cofactors)


def _normalize(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1), np.float32)


def _convert_colors(values: np.ndarray) -> np.ndarray:
    """Return (V, 3) uint8 colors from RGB or RGBA values in [0, 1], or over the range of an integer type."""
    maximum = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    return np.rint(np.nan_to_num(values[:, :3] * (255 / maximum)).clip(0, 255)).astype(np.uint8)
