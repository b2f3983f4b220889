import tracemalloc

import pytest
from helpers import write_file

import pointfold as pf

SQUARE = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
VERTICES = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"


@pytest.fixture
def read_obj(tmp_path):
    return lambda content: pf.read(write_file(tmp_path / "a.obj", content))


def test_polygons_and_groups_keep_file_order(read_obj):
    cloud = read_obj(VERTICES + "g top\nf 1/1 2/2 3/3 4/4\ng side\nf -4 -3 -2\n")
    assert cloud.points.tolist() == SQUARE
    assert cloud.faces.tolist() == [[0, 1, 2], [0, 2, 3], [0, 1, 2]]
    assert cloud.polygons.tolist() == [0, 0, 1]
    assert cloud.face_fields["group"].tolist() == ["top", "top", "side"]


@pytest.mark.parametrize(("keyword", "field_name"), [("usemtl", "material"), ("g", "group"), ("o", "object")])
@pytest.mark.parametrize(
    ("text", "expected"), [("Material #25", "Material #25"), ("#ff0000", "#ff0000"), ("leg#1 # left", "leg#1")]
)
def test_hash_in_a_name_is_kept(read_obj, keyword, field_name, text, expected):
    assert read_obj(f"{VERTICES}{keyword} {text}\nf 1 2 3\n").face_fields[field_name].tolist() == [expected]


def test_names_in_another_encoding_stay_distinct(read_obj):
    cloud = read_obj(f"{VERTICES}g Tür\nf 1 2 3\ng Tör\nf 1 3 4\n".encode("cp1252"))
    assert len(set(cloud.face_fields["group"])) == 2


def test_long_name_is_not_stored_for_every_face(tmp_path):
    path = write_file(tmp_path / "a.obj", f"{VERTICES}g {'x' * 30_000}\n" + "f 1 2 3\n" * 2000)
    tracemalloc.start()
    try:
        assert pf.read(path).face_fields["group"][-1] == "x" * 30_000
        assert tracemalloc.get_traced_memory()[1] < 2e7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("columns", [".2 .4 .6", "1 .2 .4 .6", ".2 .4 .6 1", ".2 .4 .6 # 1"])
def test_vertex_colors_are_read_with_or_without_w_and_alpha(read_obj, columns):
    fields = read_obj(VERTICES.replace("\n", f" {columns}\n")).fields
    assert [fields[name][0] for name in ("red", "green", "blue")] == [0.2, 0.4, 0.6]


def test_ambiguous_vertex_colors_are_omitted_with_a_warning(read_obj):
    with pytest.warns(pf.PointfoldWarning, match="'w r g b' or 'r g b a'"):
        assert not read_obj(VERTICES.replace("\n", " 1 0 0 1\n")).fields


def test_normals_of_a_point_cloud_become_fields(read_obj):
    assert read_obj(VERTICES + "vn 0 0 1\n" * 4).fields["nz"].tolist() == [1] * 4


@pytest.mark.parametrize(
    "content",
    [
        VERTICES + "f 1 2 \\\n3\\\n4\n",
        "# From C:\\models\\\n" + VERTICES + "f 1 2 3 4",
        "\ufeff" + (VERTICES + "f 1//1 2//1 3//1 4//1 # quad\n").replace("\n", "\r\n").replace(" ", " \t"),
        VERTICES.replace("\n", " 1\n") + "f 1 2 3 4",
    ],
    ids=["line continuation", "comment ending in a backslash", "BOM, CRLF and tabs", "w coordinate"],
)
def test_syntax_variants_give_the_same_mesh(read_obj, content):
    cloud = read_obj(content)
    assert cloud.points.tolist() == SQUARE
    assert cloud.faces.tolist() == [[0, 1, 2], [0, 2, 3]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("g empty\n", "no vertices"),
        (VERTICES + "v 1 2\n", "vertex 5 has fewer"),
        (VERTICES + "f 0 1 2\n", "vertex"),
        (VERTICES + "f -5 1 2\n", "vertex"),
        (VERTICES + "cstype bezier\nsurf 0 1 0 1 1 2 3 4\n", "free-form"),
    ],
)
def test_invalid_file_is_rejected(read_obj, content, message):
    with pytest.raises(pf.ReadError, match=message):
        read_obj(content)
