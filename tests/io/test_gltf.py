import base64
import json
import struct
import tracemalloc

import numpy as np
import pytest
import trimesh
from helpers import write_file
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import pointfold as pf

SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], "f4")
SQUARE_INDICES = np.array([0, 1, 2, 0, 2, 3], "u2")
UP_NORMALS = np.tile(np.array([0, 0, 1], "f4"), (4, 1))
COMPONENT_TYPES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}
ELEMENT_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
ROTATION_90_DEGREES = [0, 0, 0.5**0.5, 0.5**0.5]  # About z.


class GltfBuilder:
    """A glTF file whose scene is node 0, which draws mesh 0. Tests edit `description`."""

    def __init__(self, directory):
        self.directory = directory
        self.buffer = b""
        self.description = {
            "asset": {"version": "2.0"},
            "scenes": [{"nodes": [0]}],
            "nodes": [{"mesh": 0}],
            "meshes": [{"primitives": []}],
            "accessors": [],
            "bufferViews": [],
        }

    def add_buffer_view(self, values):
        views = self.description["bufferViews"]
        views.append({"buffer": 0, "byteOffset": len(self.buffer), "byteLength": values.nbytes})
        self.buffer += values.tobytes() + bytes(-values.nbytes % 4)
        return len(views) - 1

    def add_accessor(self, values, **properties):
        accessor = {
            "bufferView": self.add_buffer_view(values),
            "componentType": COMPONENT_TYPES[values.dtype.name],
            "count": len(values),
            "type": ELEMENT_TYPES[values[0].size],
        }
        self.description["accessors"].append(accessor | properties)
        return len(self.description["accessors"]) - 1

    def add_primitive(self, points=SQUARE, indices=SQUARE_INDICES, mode=4, **attributes):
        """Each of `points` and `attributes` is an array or an accessor index."""
        accessors = {
            name: values if isinstance(values, int) else self.add_accessor(values)
            for name, values in ({"POSITION": points} | attributes).items()
        }
        primitive = {"attributes": accessors, "mode": mode}
        if indices is not None:
            primitive["indices"] = self.add_accessor(np.asarray(indices, "u2"))
        self.description["meshes"][0]["primitives"].append(primitive)
        return primitive

    def make_sparse(self, row_indices, values):
        indices = {"bufferView": self.add_buffer_view(np.array(row_indices, "u2")), "componentType": 5123}
        return {"count": len(row_indices), "indices": indices, "values": {"bufferView": self.add_buffer_view(values)}}

    def write(self, uri=None):
        uri = uri or "data:application/octet-stream;base64," + base64.b64encode(self.buffer).decode()
        buffers = [{"byteLength": len(self.buffer), "uri": uri}]
        return write_file(self.directory / "a.gltf", json.dumps(self.description | {"buffers": buffers}))

    def encode_glb(self):
        text = json.dumps(self.description | {"buffers": [{"byteLength": len(self.buffer)}]}).encode()
        text += b" " * (-len(text) % 4)
        chunks = struct.pack("<I4s", len(text), b"JSON") + text
        chunks += struct.pack("<I4s", len(self.buffer), b"BIN") + self.buffer
        return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks

    def read(self, uri=None):
        return pf.read(self.write(uri))


@pytest.fixture
def gltf(tmp_path):
    return GltfBuilder(tmp_path / "model")


@pytest.fixture
def square(gltf):
    gltf.add_primitive()
    return gltf


def compute_face_normals(cloud):
    a, b, c = cloud.points[cloud.faces.T]
    return np.cross(b - a, c - a)


def get_normals(cloud):
    return np.column_stack([cloud.fields[name] for name in ("nx", "ny", "nz")])


def test_glb_is_read_with_y_up(square, tmp_path):
    cloud = pf.read(write_file(tmp_path / "a.glb", square.encode_glb()))
    np.testing.assert_array_equal(cloud.points, SQUARE)
    assert cloud.faces.tolist() == [[0, 1, 2], [0, 2, 3]]
    assert cloud.up == "+y"


def test_nested_scene_matches_trimesh(tmp_path):
    scene = trimesh.Scene()
    parent = None
    for index, matrix in enumerate(trimesh.transformations.random_rotation_matrix(np.eye(3) / 3 + 0.2, num=3)):
        matrix[:3, 3] = index, 2, 3
        box = trimesh.creation.box([1, 2, index + 1])
        parent = scene.add_geometry(box, node_name=f"box{index}", parent_node_name=parent, transform=matrix)
    scene.export(tmp_path / "a.glb")
    cloud = pf.read(tmp_path / "a.glb")
    expected = scene.to_mesh().triangles.reshape(-1, 3)
    np.testing.assert_allclose(np.sort(cloud.points[cloud.faces.ravel()], 0), np.sort(expected, 0), atol=1e-6)


def test_interleaved_attributes_are_read_by_stride(gltf):
    positions = gltf.add_accessor(SQUARE)
    normals = gltf.add_accessor(UP_NORMALS, byteOffset=12)
    view_index = gltf.add_buffer_view(np.hstack([SQUARE + 5, UP_NORMALS]))
    gltf.description["bufferViews"][view_index]["byteStride"] = 24
    for accessor in gltf.description["accessors"]:
        accessor["bufferView"] = view_index
    gltf.add_primitive(positions, NORMAL=normals)
    cloud = gltf.read()
    np.testing.assert_array_equal(cloud.points, SQUARE + 5)
    np.testing.assert_array_equal(get_normals(cloud), UP_NORMALS)


def test_sparse_accessor_replaces_elements(gltf):
    gltf.add_primitive(gltf.add_accessor(SQUARE, sparse=gltf.make_sparse([2], np.array([[1, 3, 0]], "f4"))))
    assert gltf.read().points.tolist() == [[0, 0, 0], [1, 0, 0], [1, 3, 0], [0, 1, 0]]


def test_sparse_accessor_without_buffer_view_starts_from_zeros(square):
    accessor = square.description["accessors"][0]
    del accessor["bufferView"]
    accessor["sparse"] = square.make_sparse([1, 2, 3], SQUARE[1:])
    np.testing.assert_array_equal(square.read().points, SQUARE)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2"])
def test_normalized_positions_are_dequantized(gltf, dtype):
    limits = np.iinfo(dtype)
    quantized = np.where(SQUARE, limits.max, limits.min).astype(dtype)
    gltf.add_primitive(gltf.add_accessor(quantized, normalized=True))
    gltf.description["extensionsRequired"] = ["KHR_mesh_quantization"]
    np.testing.assert_array_equal(gltf.read().points, np.where(SQUARE, 1, np.sign(limits.min)))


def test_unnormalized_integer_positions_are_scaled_by_the_node(gltf):
    gltf.add_primitive((1000 * SQUARE).astype("u2"))
    gltf.description["nodes"][0]["scale"] = [0.001] * 3
    np.testing.assert_allclose(gltf.read().points, SQUARE)


@pytest.mark.parametrize(("mode", "indices"), [(4, SQUARE_INDICES), (5, [0, 1, 3, 2]), (6, [0, 1, 2, 3]), (6, None)])
def test_triangle_modes_cover_the_square_with_one_winding(gltf, mode, indices):
    gltf.add_primitive(indices=indices, mode=mode)
    assert compute_face_normals(gltf.read()).tolist() == [[0, 0, 1], [0, 0, 1]]


@pytest.mark.parametrize("mode", [0, 1, 2, 3])
def test_points_and_lines_give_a_point_cloud(gltf, mode):
    gltf.add_primitive(indices=None, mode=mode)
    cloud = gltf.read()
    np.testing.assert_array_equal(cloud.points, SQUARE)
    assert cloud.faces is None


def test_indexed_points_omit_unused_vertices(gltf):
    gltf.add_primitive(indices=[1, 3], mode=0)
    np.testing.assert_array_equal(gltf.read().points, SQUARE[[1, 3]])


def test_lines_beside_triangles_are_ignored(square):
    square.add_primitive(np.tile(SQUARE, (5, 1)), None, mode=1)
    np.testing.assert_array_equal(square.read().points, SQUARE)


@pytest.mark.parametrize(("point_count", "expected_count", "omitted"), [(300, 300, "triangles"), (2, 4, "points")])
def test_scene_with_points_and_triangles_gives_the_larger_and_warns(square, point_count, expected_count, omitted):
    square.add_primitive(np.random.default_rng(0).random((point_count, 3), "f4"), None, mode=0)
    with pytest.warns(pf.PointfoldWarning, match=f"its {omitted} .* are omitted"):
        cloud = square.read()
    assert len(cloud) == expected_count
    assert (cloud.faces is None) == (omitted == "triangles")


def test_vertex_array_shared_by_primitives_is_not_repeated(gltf):
    positions = gltf.add_accessor(np.concatenate([SQUARE, SQUARE + 2]))
    gltf.add_primitive(positions)
    gltf.add_primitive(positions, SQUARE_INDICES + 4)
    cloud = gltf.read()
    np.testing.assert_array_equal(cloud.points, np.concatenate([SQUARE, SQUARE + 2]))
    assert cloud.faces.ravel().tolist() == [*SQUARE_INDICES, *SQUARE_INDICES + 4]


def test_vertex_offsets_do_not_overflow_16_bit_indices(gltf):
    gltf.add_primitive(np.tile(SQUARE, (2**14, 1)))
    gltf.add_primitive()
    assert gltf.read().faces[-1].tolist() == [2**16, 2**16 + 2, 2**16 + 3]


def test_point_attributes_become_fields(gltf):
    gltf.add_primitive(indices=None, mode=0, NORMAL=UP_NORMALS, _LABEL=np.array([5, 5, 6, 7], "u1"))
    cloud = gltf.read()
    np.testing.assert_array_equal(get_normals(cloud), UP_NORMALS)
    assert cloud.fields["label"].tolist() == [5, 5, 6, 7]


def test_custom_attribute_is_nan_in_primitives_that_lack_it(square):
    square.add_primitive(_LABEL=np.arange(4, dtype="u2"))
    np.testing.assert_array_equal(square.read().fields["label"], [np.nan] * 4 + [0, 1, 2, 3])


@pytest.mark.parametrize(("dtype", "maximum"), [("f4", 1), ("u1", 255), ("u2", 65535)])
def test_vertex_colors_become_8_bit(gltf, dtype, maximum):
    colors = (np.tile([0.2, 0.4, 1, 1], (4, 1)) * maximum).astype(dtype)
    gltf.add_primitive(COLOR_0=gltf.add_accessor(colors, normalized=dtype != "f4"))
    fields = gltf.read().fields
    assert [fields[name][0] for name in ("red", "green", "blue")] == [51, 102, 255]


def test_faces_follow_depth_first_node_order(square):
    square.description["scenes"] = [{"nodes": [0, 1, 2]}]
    square.description["nodes"] = [{"mesh": 0, "name": name} for name in "abcd"]
    square.description["nodes"][0]["children"] = [3]
    assert "".join(square.read().face_fields["node"]) == "aaddbbcc"


def test_only_the_default_scene_is_read(square):
    square.description["nodes"].append({"mesh": 0, "translation": [0, 0, 7]})
    square.description["scenes"].append({"nodes": [1]})
    square.description["scene"] = 1
    assert square.read().points[:, 2].tolist() == [7] * 4


@pytest.mark.parametrize("removed_keys", [["scenes"], ["scenes", "nodes"]])
def test_file_without_a_scene_gives_its_meshes(square, removed_keys):
    for key in removed_keys:
        del square.description[key]
    np.testing.assert_array_equal(square.read().points, SQUARE)


def test_hidden_nodes_are_omitted(square):
    hidden_node = {"mesh": 0, "extensions": {"KHR_node_visibility": {"visible": False}}}
    square.description["nodes"] = [{"mesh": 0, "children": [1]}, hidden_node]
    assert len(square.read()) == 4


@given(seed=st.integers(0, 999), as_matrix=st.booleans())
def test_transforms_keep_normals_on_the_front_of_faces(tmp_path, seed, as_matrix):
    rng = np.random.default_rng(seed)
    rotation = Rotation.random(rng=rng)
    scale = rng.uniform(0.2, 3, 3) * rng.choice([-1, 1], 3)
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([rotation.as_matrix() * scale, [1, 2, 3]])
    transform = {"rotation": rotation.as_quat().tolist(), "scale": scale.tolist(), "translation": [1, 2, 3]}
    gltf = GltfBuilder(tmp_path)
    gltf.add_primitive(np.eye(3, dtype="f4"), None, NORMAL=np.full((3, 3), 3**-0.5, "f4"))
    gltf.description["nodes"][0] |= {"matrix": matrix.T.ravel().tolist()} if as_matrix else transform
    cloud = gltf.read()
    np.testing.assert_allclose(cloud.points, matrix[:3, :3].T + matrix[:3, 3], atol=1e-9)
    (face_normal,) = compute_face_normals(cloud)
    np.testing.assert_allclose(get_normals(cloud)[0], face_normal / np.linalg.norm(face_normal), atol=1e-5)


def test_mirrored_node_keeps_its_front_face(gltf):
    gltf.add_primitive(NORMAL=UP_NORMALS)
    gltf.description["nodes"][0]["scale"] = [-1, 1, 1]
    cloud = gltf.read()
    assert compute_face_normals(cloud).tolist() == [[0, 0, 1], [0, 0, 1]]
    np.testing.assert_array_equal(get_normals(cloud), UP_NORMALS)


def test_instances_are_transformed_before_their_node(gltf):
    gltf.add_primitive(_LABEL=np.arange(4, dtype="u1"))
    attributes = {
        "TRANSLATION": gltf.add_accessor(np.array([[0, 0, 0], [0, 0, 1], [0, 0, 2]], "f4")),
        "ROTATION": gltf.add_accessor(np.array([[0, 0, 0, 1], ROTATION_90_DEGREES, [0, 0, 0, 1]], "f4")),
        "SCALE": gltf.add_accessor(np.array([[1, 1, 1], [1, 1, 1], [1, -1, 1]], "f4")),
    }
    extensions = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    gltf.description["nodes"][0] |= {"scale": [1, 1, 10], "extensions": extensions}
    cloud = gltf.read()
    np.testing.assert_allclose(cloud.points[2::4], [[1, 1, 0], [-1, 1, 10], [1, -1, 20]], atol=1e-6)
    np.testing.assert_allclose(compute_face_normals(cloud), [[0, 0, 1]] * 6, atol=1e-6)
    assert cloud.fields["label"].tolist() == [0, 1, 2, 3] * 3


@pytest.mark.parametrize(("node_properties", "expected_z"), [({}, 0.5), ({"weights": [2]}, 2)])
def test_default_morph_weights_are_applied(gltf, node_properties, expected_z):
    gltf.add_primitive()["targets"] = [{"POSITION": gltf.add_accessor(UP_NORMALS)}]
    gltf.description["meshes"][0]["weights"] = [0.5]
    gltf.description["nodes"][0] |= node_properties
    assert gltf.read().points[:, 2].tolist() == [expected_z] * 4


def test_skinned_mesh_is_posed_by_its_joints_alone(gltf):
    weights = np.array([[1, 0, 0, 0], [1, 0, 0, 0], [0.5, 0.5, 0, 0], [0, 1, 0, 0]], "f4")
    gltf.add_primitive(JOINTS_0=np.tile(np.array([0, 1, 0, 0], "u1"), (4, 1)), WEIGHTS_0=weights)
    inverse_bind_matrices = np.tile(np.eye(4, dtype="f4").ravel(), (2, 1))
    inverse_bind_matrices[1, 14] = -1
    gltf.description["skins"] = [{"joints": [1, 2], "inverseBindMatrices": gltf.add_accessor(inverse_bind_matrices)}]
    gltf.description["nodes"] = [{"mesh": 0, "skin": 0, "scale": [9, 9, 9]}, {}, {"translation": [0, 0, 5]}]
    assert gltf.read().points.tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 2], [0, 1, 4]]


def test_deep_node_hierarchy_is_read(square):
    depth = 5000
    square.description["nodes"] = [{"children": [i + 1], "translation": [1, 0, 0]} for i in range(depth)]
    square.description["nodes"].append({"mesh": 0})
    assert square.read().points[0].tolist() == [depth, 0, 0]


@pytest.mark.parametrize("children", [[[0]], [[1], [0]], [[1], [2], [1]], [[1, 2], [3], [3], []]])
def test_nodes_that_form_no_tree_are_rejected(square, children):
    square.description["nodes"] = [{"mesh": 0, "children": node_children} for node_children in children]
    with pytest.raises(pf.ReadError, match="cycle"):
        square.read()


@pytest.mark.parametrize("uri", ["my%20mesh%C3%A9.bin", "my meshé.bin", "./data/../my%20meshé.bin", "data\\a.bin"])
def test_buffer_uri_is_unescaped(square, uri):
    write_file(square.directory / "my meshé.bin", square.buffer)
    write_file(square.directory / "data" / "a.bin", square.buffer)
    np.testing.assert_array_equal(square.read(uri).points, SQUARE)


@pytest.mark.parametrize("uri", ["../a.bin", "%2E%2E%2Fa.bin", "..\\a.bin", "{path}", "file://{path}", "link.bin"])
def test_buffer_outside_the_directory_is_rejected(square, tmp_path, uri):
    outside_path = write_file(tmp_path / "a.bin", square.buffer)
    square.directory.mkdir()
    (square.directory / "link.bin").symlink_to(outside_path)
    with pytest.raises(pf.ReadError, match="within the file's directory"):
        square.read(uri.format(path=outside_path))


def test_linked_document_finds_its_linked_buffer(square, tmp_path):
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "a.bin").symlink_to(write_file(square.directory / "blob", square.buffer))
    (tmp_path / "snapshot" / "a.gltf").symlink_to(square.write("a.bin"))
    np.testing.assert_array_equal(pf.read(tmp_path / "snapshot" / "a.gltf").points, SQUARE)


def test_missing_buffer_is_named(square):
    with pytest.raises(pf.ReadError, match=r"buffer file 'my mesh\.bin' is missing"):
        square.read("my%20mesh.bin")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.gltf", json.dumps({"asset": {"version": "1.0"}, "accessors": {"a": {"count": 3}}})),
        ("a.glb", struct.pack("<4sIIII", b"glTF", 1, 22, 2, 0) + b"{}"),
    ],
)
def test_version_1_is_rejected_by_name(tmp_path, name, content):
    with pytest.raises(pf.ReadError, match="version '1"):
        pf.read(write_file(tmp_path / name, content))


@pytest.mark.parametrize("extension", ["KHR_draco_mesh_compression", "EXT_meshopt_compression", "ACME_voxels"])
def test_unsupported_required_extension_is_rejected_by_name(square, extension):
    square.description["extensionsRequired"] = [extension]
    with pytest.raises(pf.ReadError, match=extension):
        square.read()


def test_required_appearance_extensions_are_ignored(square):
    square.description["extensionsRequired"] = ["KHR_materials_unlit", "EXT_texture_webp", "KHR_technique_webgl"]
    assert len(square.read()) == 4


@pytest.mark.parametrize("source", ["buffer view", "zeros", "sparse", "instances"])
def test_huge_declared_size_is_rejected_before_allocation(gltf, source):
    gltf.add_primitive(np.tile(SQUARE, (5000, 1)), None, mode=0)
    accessor = gltf.description["accessors"][0]
    if source == "instances":
        extensions = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 0}}}
        gltf.description["nodes"][0]["extensions"] = extensions
    else:
        accessor["count"] = 198_000_000
    if source in ("zeros", "sparse"):
        del accessor["bufferView"]
    if source == "sparse":
        accessor["sparse"] = gltf.make_sparse([0], SQUARE[:1])
    path = gltf.write()
    tracemalloc.start()
    try:
        with pytest.raises(pf.ReadError, match=r"truncated|declares 198,000,000|limit"):
            pf.read(path)
        assert tracemalloc.get_traced_memory()[1] < 2e7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("indices", "message"), [([0, 1, 4], "vertex"), ([0, 1, 2, 3], "multiple of 3")])
def test_invalid_indices_are_rejected(gltf, indices, message):
    gltf.add_primitive(indices=indices)
    gltf.add_primitive()
    with pytest.raises(pf.ReadError, match=message):
        gltf.read()


def test_negative_reference_is_rejected(square):
    square.description["nodes"][0]["mesh"] = -1
    with pytest.raises(pf.ReadError, match=r"meshes\[-1\]"):
        square.read()


def test_truncated_glb_is_rejected(square, tmp_path):
    with pytest.raises(pf.ReadError, match="truncated"):
        pf.read(write_file(tmp_path / "a.glb", square.encode_glb()[:-8]))


def test_coarse_float32_positions_warn(gltf):
    gltf.add_primitive(SQUARE + 5e6)
    with pytest.warns(pf.PointfoldWarning, match="float32"):
        gltf.read()


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=100)
@given(offset=st.integers(0, 600), replacement=st.binary(min_size=1, max_size=2) | st.sampled_from([b"9", b"-", b"0"]))
def test_corrupt_glb_gives_a_valid_cloud_or_a_read_error(tmp_path, offset, replacement):
    gltf = GltfBuilder(tmp_path)
    gltf.add_primitive()
    content = gltf.encode_glb()
    offset %= len(content)
    path = write_file(tmp_path / "a.glb", content[:offset] + replacement + content[offset + len(replacement) :])
    try:
        cloud = pf.read(path)
    except pf.ReadError as error:
        assert "a.glb" in str(error)
    else:
        assert cloud.faces is None or cloud.faces.max() < len(cloud) <= 4
