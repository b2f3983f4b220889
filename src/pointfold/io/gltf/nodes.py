"""The glTF node hierarchy: which meshes a scene holds, in which order, and under which transforms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pointfold.core.errors import ReadError
from pointfold.io.gltf.accessors import get_element_count, read_accessor
from pointfold.io.gltf.document import Document

_DEFAULT_TRANSFORM = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}


@dataclass(frozen=True)
class MeshNode:
    """A node that draws a mesh, once or as several instances."""

    name: str  # The node's name, or else its index.
    description: dict[str, Any]  # The node's JSON.
    world_matrix: np.ndarray  # (4, 4)

    def get_instance_accessors(self) -> dict[str, int]:
        """Return the accessor index of each EXT_mesh_gpu_instancing attribute, or {} without instancing."""
        instancing = self.description.get("extensions", {}).get("EXT_mesh_gpu_instancing", {})
        return dict(instancing.get("attributes", {}))

    def count_instances(self, document: Document) -> int:
        """Return how many times the node draws its mesh."""
        return max((get_element_count(document, index) for index in self.get_instance_accessors().values()), default=1)

    def read_instance_matrices(self, document: Document) -> np.ndarray:
        """Return the (instance_count, 4, 4) world matrices of the node's instances."""
        accessors = self.get_instance_accessors()
        if not accessors:
            return self.world_matrix[None]
        instance_count = self.count_instances(document)
        if len(read_accessor(document, next(iter(accessors.values())))) != instance_count:
            raise ReadError(f"the instance attributes of node {self.name!r} differ in length")
        components = [
            read_accessor(document, accessors[name.upper()], len(default), instance_count)
            if name.upper() in accessors
            else np.tile(default, (instance_count, 1))
            for name, default in _DEFAULT_TRANSFORM.items()
        ]
        return np.asarray(self.world_matrix @ _compose_matrices(*components))


def compute_world_matrices(document: Document) -> np.ndarray:
    """Return the (node_count, 4, 4) matrices from each node's coordinates to the scene's."""
    nodes = document.description.get("nodes", [])
    if not nodes:
        return np.empty((0, 4, 4))
    components = [
        np.array([node.get(name, default) for node in nodes], np.float64)
        for name, default in _DEFAULT_TRANSFORM.items()
    ]
    matrices = _compose_matrices(*components)
    parents = _find_parents(document)
    visited_count = 0
    for index in _traverse_nodes(document, _find_roots(document, parents), include_hidden=True):
        if "matrix" in nodes[index]:
            matrices[index] = np.reshape(nodes[index]["matrix"], (4, 4), order="F")
        if index in parents:
            matrices[index] = matrices[parents[index]] @ matrices[index]
        visited_count += 1
    if visited_count < len(nodes):
        raise ReadError("its node hierarchy has a cycle")
    return matrices


def find_mesh_nodes(document: Document, world_matrices: np.ndarray) -> list[MeshNode]:
    """Return the visible mesh nodes of the default scene, depth first, with siblings in file order.

    A file with no scene gives all its nodes, and a file with no nodes gives each of its meshes once.
    """
    description = document.description
    if not description.get("nodes"):
        meshes = description.get("meshes", [])
        return [MeshNode(mesh.get("name") or str(i), {"mesh": i}, np.eye(4)) for i, mesh in enumerate(meshes)]
    if description.get("scenes"):
        roots = document.get_item("scenes", description.get("scene", 0)).get("nodes", [])
    else:
        roots = _find_roots(document, _find_parents(document))
    mesh_nodes = []
    for index in _traverse_nodes(document, roots, include_hidden=False):
        node = description["nodes"][index]
        if "mesh" in node:
            # The joints alone position a skinned mesh.
            world_matrix = np.eye(4) if "skin" in node else world_matrices[index]
            mesh_nodes.append(MeshNode(str(node.get("name") or index), node, world_matrix))
    return mesh_nodes


def _find_parents(document: Document) -> dict[int, int]:
    parents: dict[int, int] = {}
    for index, node in enumerate(document.description["nodes"]):
        for child in node.get("children", []):
            if parents.setdefault(child, index) != index:
                raise ReadError(f"nodes[{child!r}] has several parents, or is in a cycle: the nodes must form trees")
    return parents


def _find_roots(document: Document, parents: dict[int, int]) -> list[int]:
    return [index for index in range(len(document.description["nodes"])) if index not in parents]


def _traverse_nodes(document: Document, roots: Sequence[int], include_hidden: bool) -> Iterator[int]:
    """Yield each node index under `roots` once, in preorder. It uses no recursion, so any depth works."""
    stack = list(reversed(roots))
    visited = set()
    while stack:
        index = stack.pop()
        node = document.get_item("nodes", index)
        is_visible = node.get("extensions", {}).get("KHR_node_visibility", {}).get("visible", True)
        if index not in visited and (is_visible or include_hidden):
            visited.add(index)
            yield index
            stack.extend(reversed(node.get("children", [])))


def _compose_matrices(translations: np.ndarray, quaternions: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return (K, 4, 4) matrices from (K, 3) translations, (K, 4) x, y, z, w quaternions and (K, 3) scales."""
    matrices = np.tile(np.eye(4), (len(translations), 1, 1))
    if quaternions[:, :3].any():
        from scipy.spatial.transform import Rotation

        is_rotated = quaternions[:, :3].any(axis=1)
        matrices[is_rotated, :3, :3] = Rotation.from_quat(quaternions[is_rotated].astype(np.float64)).as_matrix()
    matrices[:, :3, :3] *= scales[:, None, :]
    matrices[:, :3, 3] = translations
    return matrices
