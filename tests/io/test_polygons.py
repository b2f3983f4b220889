import struct

import numpy as np
import pytest
from helpers import write_file
from hypothesis import given, settings
from hypothesis import strategies as st

import pointfold as pf
from pointfold.io.polygons import MAX_CONCAVE_CORNERS, RaggedArray, build_mesh

MESH_FILES = {
    "a.off": b"OFF4 2 0\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n4 0 1 2 3\n3 0 1 2\n",
    "a.obj": b"v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\ng top\nf 1/1 2/2 3/3 4/4\ng side\nf -4 -3 -2\n",
    "text.stl": b"solid a\nfacet\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 1 1 0\nendloop\nendfacet\nendsolid\n",
    "binary.stl": b"solid".ljust(80) + struct.pack("<I12fH", 1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 1, 1, 0, 0),
}
INSERTIONS = st.binary(max_size=4) | st.sampled_from([b"-1", b"99999999", b"\n", b" ", b"nan"])
EDITS = st.lists(st.tuples(st.integers(0, 400), st.integers(0, 6), INSERTIONS), min_size=1, max_size=3)


def make_star_outline(seed, corner_count):
    """Return the corners of a star-shaped polygon as complex numbers."""
    radii = np.random.default_rng(seed).uniform(0.2, 1, corner_count)
    return radii * np.exp(2j * np.pi * np.arange(corner_count) / corner_count)


def triangulate_outline(outline):
    points = np.column_stack([outline.imag, np.ones(len(outline)), outline.real])
    return build_mesh(points, {}, RaggedArray(np.array([len(outline)]), np.arange(len(outline))), {})


@given(seed=st.integers(0, 999), corner_count=st.integers(4, 30), direction=st.sampled_from([1, -1]))
def test_concave_polygon_keeps_its_area(seed, corner_count, direction):
    outline = make_star_outline(seed, corner_count)
    expected = (outline.conj() * np.roll(outline, -1)).imag.sum() / 2
    assert triangulate_outline(outline[::direction]).compute_face_areas().sum() == pytest.approx(expected)


@given(seed=st.integers(0, 999))
def test_self_intersecting_polygon_gives_all_its_triangles(seed):
    outline = np.random.default_rng(seed).permutation(make_star_outline(seed, 12))
    faces = triangulate_outline(outline).faces
    assert len(faces) == 10
    assert set(faces.ravel()) == set(range(12))


def test_concave_polygon_past_the_limit_is_rejected():
    with pytest.raises(pf.ReadError, match="limit"):
        triangulate_outline(make_star_outline(0, MAX_CONCAVE_CORNERS + 1))


def test_polygon_with_two_corners_keeps_later_fields_aligned():
    corners = RaggedArray(np.array([2, 4]), np.array([0, 1, 0, 1, 2, 3]))
    cloud = build_mesh(np.eye(4, 3), {}, corners, {"part": np.array([7, 8])})
    assert cloud.polygons.tolist() == [1, 1]
    assert cloud.face_fields["part"].tolist() == [8, 8]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MESH_FILES)
@settings(max_examples=80)
@given(edits=EDITS)
def test_corrupt_mesh_gives_a_valid_cloud_or_a_read_error(tmp_path, name, edits):
    content = MESH_FILES[name]
    for offset, removed_count, insertion in edits:
        offset %= len(content) + 1
        content = content[:offset] + insertion + content[offset + removed_count :]
    try:
        cloud = pf.read(write_file(tmp_path / name, content))
    except pf.ReadError as error:
        assert name in str(error)
    else:
        assert cloud.faces is None or cloud.faces.max() < len(cloud)
