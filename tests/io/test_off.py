import pytest
from helpers import write_file

import pointfold as pf

SQUARE = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
VERTICES = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"


@pytest.fixture
def read_off(tmp_path):
    return lambda content: pf.read(write_file(tmp_path / "a.off", content))


@pytest.mark.parametrize(
    "header",
    ["OFF\n4 2 0", "OFF4 2 0", "OFF 4 2 0", "off\n4 2", "4 2 0", "# a\n\n OFF # b\n4 2 0", "nOFF\n3\n4 2 0"],
)
def test_header_variants_give_the_same_mesh(read_off, header):
    cloud = read_off(f"{header}\n{VERTICES}4 0 1 2 3\n3 0 1 2\n")
    assert cloud.points.tolist() == SQUARE
    assert cloud.faces.tolist() == [[0, 1, 2], [0, 2, 3], [0, 1, 2]]
    assert cloud.polygons.tolist() == [0, 0, 1]


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_face_colors_are_not_read_as_corners(read_off, separator):
    content = f"OFF\n4 1 0\n{VERTICES}3 0 1 2 0.5 0.5 1\n".replace(" ", separator)
    assert read_off(content).faces.tolist() == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("keyword", "field_names"),
    [
        ("COFF", "red green blue"),
        ("COFF", "red green blue alpha"),
        ("COFF", "color_index"),
        ("NOFF", "nx ny nz"),
        ("CNOFF", "nx ny nz red green blue alpha"),
        ("STCOFF", "red green blue s t"),
    ],
)
def test_keyword_prefix_names_the_fields(read_off, keyword, field_names):
    expected = {name: index for index, name in enumerate(field_names.split())}
    columns = " ".join(map(str, expected.values()))
    cloud = read_off(f"{keyword}\n4 0 0\n" + VERTICES.replace("\n", f" {columns}\n"))
    assert {name: values[0] for name, values in cloud.fields.items()} == expected


def test_homogeneous_coordinates_are_divided(read_off):
    assert read_off("4OFF\n1 0 0\n2 4 6 2\n").points.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ply\nformat ascii 1.0\n", "not an OFF file"),
        ("OFF BINARY\n\0\0\0\4", "binary OFF"),
        ("nOFF\n5\n1 0 0\n1 2 3 4 5\n", "dimension '5'"),
        (f"OFF\n4 1 0\n{VERTICES}4 0 1 2\n", "declares 4 corners"),
        (f"OFF\n4 2 0\n{VERTICES}3 0 1 2\n", "truncated"),
        (f"OFF\n150000000 0 0\n{VERTICES}", "truncated"),
        (f"OFF\n200000000 0 0\n{VERTICES}", "limit"),
        (f"OFF\n4 4000000000 0\n{VERTICES}", "limit"),
    ],
)
def test_invalid_file_is_rejected(read_off, content, message):
    with pytest.raises(pf.ReadError, match=message):
        read_off(content)
