"""Wavefront OBJ. Vertices keep their order, and groups, objects and materials become face fields."""

import re
import warnings
from array import array
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldWarning, ReadError
from pointfold.io.columns import Columns
from pointfold.io.polygons import RaggedArray, build_mesh, repeat_names

MAX_BYTES = 2**31  # OBJ declares no element count to check.
_FACE_FIELD_NAMES = {"g": "group", "o": "object", "usemtl": "material"}
# In a name, only a "#" between spaces starts a comment: 3ds Max writes "Material #25".
_COMMENT_AFTER_NAME = re.compile(r"(?<!\S)#(?!\S).*")


def read(path: Path, columns: Columns) -> Cloud:
    """Read the OBJ file at `path`. `columns` is unused.

    Vertex colors become the fields `red`, `green` and `blue`. A file with no faces also gives `nx`, `ny` and `nz`.
    """
    if path.stat().st_size >= MAX_BYTES:
        raise ReadError(f"an OBJ file must be under {MAX_BYTES >> 30} GB. Save it as binary PLY.")
    vertex_lines: list[str] = []
    normal_lines: list[str] = []
    corner_counts = array("q")
    vertex_indices = array("q")
    names_by_offset: dict[str, dict[int, str]] = {}  # For each face field: the name that starts at a polygon index.
    # Escaping keeps names in another encoding distinct.
    with path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
        for line in file:
            if line.endswith("\\\n") and "#" not in line:
                segments = [line]
                while segments[-1].endswith("\\\n"):
                    segments.append(next(file, ""))
                line = "".join(segments).replace("\\\n", " ")
            tokens = line.partition("#")[0].split()
            keyword = tokens.pop(0) if tokens else ""
            if keyword == "f":
                indices = [int(token.partition("/")[0]) for token in tokens]
                vertex_indices.extend([index + len(vertex_lines) if index < 0 else index - 1 for index in indices])
                corner_counts.append(len(indices))
            elif keyword == "v":
                vertex_lines.append(" ".join(tokens))
            elif keyword == "vn":
                normal_lines.append(" ".join(tokens))
            elif keyword in _FACE_FIELD_NAMES:
                name = _COMMENT_AFTER_NAME.sub("", line.strip().removeprefix(keyword)).strip()
                names_by_offset.setdefault(_FACE_FIELD_NAMES[keyword], {0: ""})[len(corner_counts)] = name
            elif keyword == "surf":
                raise ReadError("it holds free-form (NURBS) surfaces. Export it as a polygon mesh.")

    points, fields = _parse_vertices(vertex_lines, path)
    if not corner_counts and len(normal_lines) == len(points):  # With faces, normals belong to corners.
        fields.update(zip(("nx", "ny", "nz"), np.loadtxt(normal_lines, ndmin=2).T, strict=True))
    polygon_fields = {
        field_name: repeat_names(list(names.values()), np.diff([*names, len(corner_counts)]))
        for field_name, names in names_by_offset.items()
    }
    corners = RaggedArray(np.asarray(corner_counts), np.asarray(vertex_indices))
    return build_mesh(points, fields, corners, polygon_fields)


def _parse_vertices(lines: list[str], path: Path) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return (N, 3) points and their color fields from `lines` of single-spaced numbers."""
    if not lines:
        raise ReadError("the file holds no vertices: expected lines that start with 'v', in UTF-8 text")
    column_counts = np.array([line.count(" ") + 1 for line in lines])
    if column_counts.min() < 3:
        raise ReadError(f"vertex {column_counts.argmin() + 1:,} has fewer than three coordinates")
    if column_counts.min() < 6:
        return np.loadtxt(lines, ndmin=2, usecols=range(3)), {}
    matrix = np.loadtxt(lines, ndmin=2, usecols=range(min(column_counts.min(), 7)))
    colors = matrix[:, 3:6]
    # Seven columns are x y z r g b a, or x y z w r g b. In a polygon mesh, w is 1.
    if matrix.shape[1] == 7 and np.all(matrix[:, 3] == 1):
        if np.all(matrix[:, 6] == 1) and not np.all(colors == 1):
            message = f"{path}: its vertex colors are omitted, because they could be 'w r g b' or 'r g b a'."
            warnings.warn(message, PointfoldWarning, stacklevel=2)
            return matrix[:, :3], {}
        colors = matrix[:, 4:7]
    return matrix[:, :3], dict(zip(("red", "green", "blue"), colors.T, strict=True))
