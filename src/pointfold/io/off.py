"""Text OFF meshes, including ModelNet's, whose counts follow the keyword with no separator."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud, check_element_count
from pointfold.core.errors import ReadError
from pointfold.io.columns import Columns, check_not_truncated, split_matrix
from pointfold.io.polygons import RaggedArray, build_mesh
from pointfold.io.text import open_text

# The prefixes declare texture coordinates (ST), colors (C), normals (N), a homogeneous coordinate (4)
# and a dimension (n). The whole keyword is optional.
_KEYWORD = re.compile(r"((?:ST|[CN4]){0,5})OFF", re.IGNORECASE)
_MIN_BYTES_PER_LINE = 4


def read(path: Path, columns: Columns) -> Cloud:
    """Read the OFF file at `path`. `columns` is unused. Vertex normals and colors become fields."""
    with open_text(path) as file:
        lines = filter(None, (line.partition("#")[0].strip() for line in file))
        prefix, vertex_count, face_count = _parse_header(lines)
        check_element_count(vertex_count)
        check_element_count(face_count, "faces")
        line_count = vertex_count + face_count
        check_not_truncated(line_count, path.stat().st_size // _MIN_BYTES_PER_LINE, "vertices and faces")
        vertex_lines = list(islice(lines, vertex_count))
        face_lines = list(islice(lines, face_count))
    check_not_truncated(line_count, len(vertex_lines) + len(face_lines), "vertices and faces")
    if not vertex_lines:
        raise ReadError("the file holds no points")
    points, fields = _parse_vertices(vertex_lines, prefix)
    return build_mesh(points, fields, _parse_faces(face_lines), {})


def _parse_header(lines: Iterator[str]) -> tuple[str, int, int]:
    """Consume the header, and return the keyword's upper-case prefix, the vertex count and the face count."""
    line = next(lines, "")
    keyword = _KEYWORD.match(line)
    prefix = keyword[1] if keyword else ""
    tokens = line[keyword.end() if keyword else 0 :].split() or next(lines, "").split()
    if tokens and tokens[0].upper() == "BINARY":
        raise ReadError("binary OFF is not supported. Save it as text OFF or as PLY.")
    if prefix.endswith("n") and "OFF" in line:  # In an all-lower-case keyword, "n" means normals.
        dimension = tokens.pop(0) if tokens else ""
        if dimension != "3":
            raise ReadError(f"its vertices have dimension {dimension[:20]!r}, and 3 is expected")
        prefix = prefix[:-1]
        tokens = tokens or next(lines, "").split()
    if len(tokens) < 2 or not all(token.isdecimal() for token in tokens):
        raise ReadError("not an OFF file: expected the optional keyword 'OFF', then the vertex and face counts")
    return prefix.upper(), int(tokens[0]), int(tokens[1])


def _parse_vertices(lines: list[str], prefix: str) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return (N, 3) points and their fields, from `lines` with the columns that `prefix` declares."""
    matrix = np.loadtxt(lines, ndmin=2)
    if "4" in prefix:
        with np.errstate(divide="ignore", invalid="ignore"):
            matrix = np.column_stack([matrix[:, :3] / matrix[:, [3]], matrix[:, 4:]])
    names = ["x", "y", "z"]
    texture_names = ["s", "t"] if "ST" in prefix else []
    if "N" in prefix:
        names += ["nx", "ny", "nz"]
    if "C" in prefix:
        color_count = matrix.shape[1] - len(names) - len(texture_names)
        names += ["color_index"] if color_count == 1 else ["red", "green", "blue", "alpha"][: max(color_count, 0)]
    names += texture_names
    return split_matrix(matrix, tuple(names[: max(matrix.shape[1], 3)]))


def _parse_faces(lines: list[str]) -> RaggedArray:
    """Return each face's vertex indices. A color may follow them on the line, and is ignored."""
    if lines and all(line.startswith("3 ") for line in lines):
        return RaggedArray(np.full(len(lines), 3), np.loadtxt(lines, np.int64, usecols=(1, 2, 3)).ravel())
    corner_counts: list[int] = []
    vertex_indices: list[int] = []
    for line in lines:
        first_token, *tokens = line.split()
        corner_count = int(first_token)
        if not 0 <= corner_count <= len(tokens):
            raise ReadError(f"the face {line[:60]!r} declares {corner_count} corners, but lists {len(tokens)}")
        corner_counts.append(corner_count)
        vertex_indices += map(int, tokens[:corner_count])
    return RaggedArray(np.array(corner_counts, np.int64), np.array(vertex_indices, np.int64))
