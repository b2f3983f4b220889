import struct
import warnings

import numpy as np
import pytest
from helpers import make_random_cloud, write_file
from hypothesis import given
from hypothesis import strategies as st

import pointfold as pf
from pointfold import io

HEADER = "ply\nformat {} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n{}end_header\n"
FACE_ELEMENT = "element face 2\nproperty list uchar int vertex_indices\nproperty uchar part\n"
STRIP_ELEMENT = "element tristrips {}\nproperty list int int vertex_indices\n"
SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], "<f4")
ROWS = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"
ASCII_HEADER = HEADER.format("ascii", 4, FACE_ELEMENT)
ASCII_BODY = ROWS + "4 0 1 2 3 7\n3 0 1 2 8\n"
BINARY_HEADER = HEADER.format("binary_little_endian", 4, FACE_ELEMENT)
BINARY_BODY = SQUARE.tobytes() + struct.pack("<B4iBB3iB", 4, 0, 1, 2, 3, 7, 3, 0, 1, 2, 8)
MESHES = {
    "ascii": ASCII_HEADER + ASCII_BODY,
    "ascii_crlf": (ASCII_HEADER + ASCII_BODY).replace("\n", "\r\n"),
    "ascii_cr": (ASCII_HEADER + ASCII_BODY).replace("\n", "\r"),
    "one_line": ASCII_HEADER + ASCII_BODY.replace("\n", " "),
    "one_value_per_line": ASCII_HEADER + ASCII_BODY.replace(" ", "\n"),
    "two_records_per_line": ASCII_HEADER + "0 0 0 1 0 0\n1 1 0 0 1 0\n4 0 1 2 3 7\n3 0 1 2 8\n",
    "undeclared_values": ASCII_HEADER + ASCII_BODY.replace("\n", " 255\n"),
    "binary": BINARY_HEADER.encode() + BINARY_BODY,
    "binary_crlf": BINARY_HEADER.replace("\n", "\r\n").encode() + BINARY_BODY,
    "binary_cr": BINARY_HEADER.replace("\n", "\r").encode() + BINARY_BODY,
}
TYPE_NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint", "i8": "int64"}
TYPE_NAMES |= {"f4": "float", "f8": "double"}


@pytest.mark.parametrize("variant", MESHES)
def test_reads_mesh_in_file_order(tmp_path, variant):
    cloud = pf.read(write_file(tmp_path / "mesh.ply", MESHES[variant]))
    np.testing.assert_array_equal(cloud.points, SQUARE)
    assert cloud.faces.tolist() == [[0, 1, 2], [0, 2, 3], [0, 1, 2]]
    assert cloud.polygons.tolist() == [0, 0, 1]
    assert cloud.face_fields["part"].tolist() == [7, 7, 8]


def test_line_feed_byte_after_cr_header_is_data(tmp_path):
    body = b"\n" + SQUARE.tobytes()[1:]
    header = HEADER.format("binary_little_endian", 4, "").replace("\n", "\r")
    cloud = pf.read(write_file(tmp_path / "cloud.ply", header.encode() + body))
    np.testing.assert_array_equal(cloud.points.ravel(), np.frombuffer(body, "<f4"))


@pytest.mark.parametrize("strips", ["5 0 1 3 2 -1", "7 0 1 3 -1 3 1 2", "3 0 1 3\n3 3 1 2", "6 0 1 3 2 2 2"])
def test_triangle_strips_become_faces_with_one_winding(tmp_path, strips):
    header = HEADER.format("ascii", 4, STRIP_ELEMENT.format(len(strips.splitlines())))
    assert pf.read(write_file(tmp_path / "mesh.ply", header + ROWS + strips)).faces.tolist() == [[0, 1, 3], [3, 1, 2]]


def test_write_back_keeps_strips_and_stores_face_labels(tmp_path):
    header = HEADER.format("ascii", 4, STRIP_ELEMENT.format(1))
    cloud = pf.read(write_file(tmp_path / "mesh.ply", header + ROWS + "4 0 1 3 2"))
    io.write(cloud, tmp_path / "output.ply", {}, {"label": np.array([5, 6], np.int32)})
    output = pf.read(tmp_path / "output.ply")
    np.testing.assert_array_equal(output.faces, cloud.faces)
    assert output.face_fields["label"].tolist() == [5, 6]
    assert STRIP_ELEMENT.format(1).encode() in (tmp_path / "output.ply").read_bytes()


def test_ascii_keeps_digits_that_declared_float_would_lose(tmp_path):
    path = write_file(tmp_path / "cloud.ply", HEADER.format("ascii", 2, "") + "1 5400000.11 0\n2 5400000.12 1\n")
    assert pf.read(path).points[:, 1].tolist() == [5400000.11, 5400000.12]


def write_float32_cloud(path, offset):
    points = (make_random_cloud(0, 200) + np.array(offset, float)).astype("<f4")
    return write_file(path, HEADER.format("binary_little_endian", 200, "").encode() + points.tobytes())


def test_float32_utm_coordinates_warn_of_lost_precision(tmp_path):
    with pytest.warns(pf.PointfoldWarning, match=r"precision.*float32.*steps of 0\.5"):
        pf.read(write_float32_cloud(tmp_path / "cloud.ply", [5e5, 5.4e6, 0]))


def test_float32_at_small_offset_does_not_warn(tmp_path):
    with warnings.catch_warnings(action="error"):
        assert len(pf.read(write_float32_cloud(tmp_path / "cloud.ply", [1000, 1000, 0]))) == 200


def test_replaced_properties_keep_their_types(tmp_path):
    vertex_text = ROWS.replace("\n", " 9\n")
    header = HEADER.format("ascii", 4, "property ushort part\n" + FACE_ELEMENT)
    cloud = pf.read(write_file(tmp_path / "mesh.ply", header + ASCII_BODY.replace(ROWS, vertex_text)))
    io.write(cloud, tmp_path / "output.ply", {"part": np.arange(4)}, {"part": np.array([1, 1, 2])})
    output = pf.read(tmp_path / "output.ply")
    np.testing.assert_array_equal(output.fields["part"], np.arange(4, dtype=np.uint16), strict=True)
    np.testing.assert_array_equal(output.face_fields["part"], np.array([1, 1, 2], np.uint8), strict=True)


@given(
    seed=st.integers(0, 999),
    type_codes=st.lists(st.sampled_from(list(TYPE_NAMES)), max_size=4),
    coordinate_code=st.sampled_from(["f4", "f8", "i4"]),
    count_code=st.sampled_from(["u1", "i2", "u4"]),
)
def test_write_back_only_appends_the_new_property(tmp_path, seed, type_codes, coordinate_code, count_code):
    rng = np.random.default_rng(seed)
    layout = [(axis, coordinate_code) for axis in "zxy"] + [(f"field{i}", code) for i, code in enumerate(type_codes)]
    vertices = np.zeros(6, [*layout, ("label", "i4")])
    for name in vertices.dtype.names:
        vertices[name] = rng.uniform(0, 100, 6)
    leading_lines = "ply\nformat binary_little_endian 1.0\ncomment EPSG:25832 é\nobj_info scan 3\nelement vertex 6\n"
    leading_lines += "".join(f"property {TYPE_NAMES[code]} {name}\n" for name, code in layout)
    trailing_lines = f"element face 2\nproperty list {TYPE_NAMES[count_code]} uint vertex_index\n"
    trailing_lines += "element camera 1\nproperty double focal\nend_header\n"
    polygons = [rng.permutation(6)[: rng.integers(3, 6)].astype("u4") for _ in range(2)]
    other_elements = b"".join(np.array(len(ring), count_code).tobytes() + ring.tobytes() for ring in polygons)
    other_elements += rng.bytes(8)
    source_vertices = vertices[[name for name, _ in layout]].astype(layout).tobytes()
    path = write_file(tmp_path / "in.ply", (leading_lines + trailing_lines).encode() + source_vertices + other_elements)
    io.write(pf.read(path), tmp_path / "out.ply", {"label": vertices["label"]}, {})
    expected_header = leading_lines + "property int label\n" + trailing_lines
    assert (tmp_path / "out.ply").read_bytes() == expected_header.encode() + vertices.tobytes() + other_elements
