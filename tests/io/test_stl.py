import struct

import numpy as np
import pytest
from helpers import write_file

import pointfold as pf

TRIANGLE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0]], "<f4")
FACET = "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 1 1 0\nendloop\nendfacet\n"


@pytest.fixture
def read_stl(tmp_path):
    return lambda content: pf.read(write_file(tmp_path / "a.stl", content))


def encode_binary(declared_count=1, header=b"", triangle=TRIANGLE):
    return header.ljust(80) + struct.pack("<I3f", declared_count, 0, 0, 1) + triangle.tobytes() + b"\0\0"


@pytest.mark.parametrize(
    "content",
    [
        f"solid a\n{FACET}endsolid\n",
        f"solid vertex test\n{FACET}endsolid\n".upper().replace("\n", "\r\n"),
        encode_binary(),
        encode_binary(header=b"solid"),
        encode_binary() + b"padding",
        encode_binary(declared_count=0),
    ],
    ids=["text", "upper case", "binary", "binary starting with solid", "trailing bytes", "count of 0"],
)
def test_variants_give_the_same_triangle(read_stl, content):
    cloud = read_stl(content)
    np.testing.assert_array_equal(cloud.points, TRIANGLE)
    assert cloud.faces.tolist() == [[0, 1, 2]]


def test_nan_vertices_do_not_shift_later_triangles(read_stl):
    cloud = read_stl(f"solid\n{FACET.replace('vertex 0 0 0', 'vertex nan nan nan') * 3}{FACET}endsolid")
    assert cloud.compute_face_areas().tolist() == [0, 0, 0, 0.5]


def test_coarse_float32_coordinates_warn(read_stl):
    with pytest.warns(pf.PointfoldWarning, match="float32"):
        read_stl(encode_binary(triangle=TRIANGLE + 5e6))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"solid a\n{FACET}", "truncated"),
        ("solid\n" + FACET.replace("endloop", "vertex 0 1 0\nendloop") * 3 + "endsolid", "12 vertices in 3 facets"),
        (encode_binary(150_000_000), "truncated"),
        (encode_binary(4_000_000_000), "truncated"),
    ],
    ids=["no endsolid", "quads", "large count", "huge count"],
)
def test_invalid_file_is_rejected(read_stl, content, message):
    with pytest.raises(pf.ReadError, match=message):
        read_stl(content)
