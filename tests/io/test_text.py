import numpy as np
import pytest
from helpers import write_file
from hypothesis import given, settings
from hypothesis import strategies as st

import pointfold as pf
from pointfold import io

TABLE = np.array([[494428.61, 4877455.58, -131.5, 7], [0.25, -2e-5, 3, 8], [4.5, 5.5, 6.5, 200], [1, 2, 3, 4]])
LABELS = np.array([3, -1, 0, 2], np.int32)
CONFIDENCE = np.array([0.5, 0, 0.25, 1], np.float32)
SUFFIXES = st.sampled_from([".xyz", ".CSV", ".txt", ".pts"])


@st.composite
def generate_table_text(draw):
    """`TABLE` as a program or a person might save it."""
    delimiter = draw(st.sampled_from([",", ", ", ";", "; ", "\t", " ", "   ", "|"]))
    headers = [None, "x y z i", "X Y Z I", "//X Y Z I", '"x" "y" "z" "i"', "#x y z i", "Easting Northing Elevation i"]
    header = draw(st.sampled_from(headers))
    preambles = ["", "\n\n", "Survey of site 12\n", "4\n", "# made in 2024, by hand; v1.2\n", "Title,,,\n,,,\n"]
    preamble = draw(st.sampled_from(preambles))
    filler = draw(st.sampled_from(["", "\n", "  \n", "# note\n", ",,,\n"]))
    decimal_mark = draw(st.sampled_from(".,"))
    trailing_delimiter = draw(st.sampled_from(["", delimiter]))
    newline = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    byte_order_mark = draw(st.sampled_from(["", "\ufeff"]))

    def format_cell(value):
        cell = repr(value).replace(".", decimal_mark)
        return f'"{cell}"' if "," in delimiter and "," in cell else cell

    rows = [delimiter.join(map(format_cell, row)) + trailing_delimiter + "\n" for row in TABLE.tolist()]
    header_line = delimiter.join(header.split()) + "\n" if header else ""
    text = (preamble + header_line + filler.join(rows)).removesuffix(draw(st.sampled_from(["", "\n"])))
    return byte_order_mark + text.replace("\n", newline)


def write_labels(path, columns=None):
    """Read `path`, write it back with labels and confidence, and return the output's path."""
    cloud = pf.read(path, columns)
    output_path = path.with_stem("output")
    io.write(cloud, output_path, {"label": LABELS[: len(cloud)], "confidence": CONFIDENCE[: len(cloud)]}, {})
    return output_path


@settings(max_examples=100)
@given(text=generate_table_text(), suffix=SUFFIXES)
def test_reads_common_dialects(tmp_path, text, suffix):
    cloud = pf.read(write_file(tmp_path / f"cloud{suffix}", text))
    np.testing.assert_array_equal(np.column_stack([cloud.points, *cloud.fields.values()]), TABLE)


@settings(max_examples=100)
@given(text=generate_table_text(), suffix=SUFFIXES)
def test_write_back_keeps_every_line_and_reads_back(tmp_path, text, suffix):
    output_path = write_labels(write_file(tmp_path / f"cloud{suffix}", text))
    output_lines = iter(output_path.read_bytes().decode("utf-8-sig").splitlines())
    for line in text.removeprefix("\ufeff").splitlines():
        assert any(output_line.startswith(line.rstrip()) for output_line in output_lines)
    cloud = pf.read(output_path)
    actual = np.column_stack([cloud.points, *cloud.fields.values()])
    np.testing.assert_array_equal(actual, np.column_stack([TABLE, LABELS, CONFIDENCE]))
    assert list(cloud.fields)[1:] == ["label", "confidence"]


TWO_POINT_FILES = [
    ("id,Z,Y,X\na,3.5,2.5,1.5\nb,6.5,5.5,4.5\n", None),
    ("X (m) Y (m) Z (m)\n1.5 2.5 3.5\n4.5 5.5 6.5\n", None),
    ("x,y,z\nm,m,m\n1.5,2.5,3.5\n4.5,5.5,6.5\nEnd of file\n", None),
    ("x,y,z\n-,-,-\n1.5,2.5,3.5\n4.5,5.5,6.5\n", None),
    ("# x y z\n1.5,2.5,3.5 # first\n4.5,5.5,6.5\n", None),
    (",x,y,z\n0,1.5,2.5,3.5\n1,4.5,5.5,6.5\n", None),
    ("0,1,2\n1.5,2.5,3.5\n4.5,5.5,6.5\n", None),
    ("x,y,z,i\n1.5,2.5,3.5,\n4.5,5.5,6.5,9\n", None),
    ("1\n1.5 2.5 3.5\n1\n4.5 5.5 6.5\n", None),
    ("T1 9 1.5 2.5 3.5\nT2 9 4.5 5.5 6.5\n", "2,3,4"),
    ("9 1.5 2.5 3.5\n9 4.5 5.5 6.5\n", "intensity,x,y,z"),
    ("p;N;E;H\n1;2,5;1,5;3,5\n2;5,5;4,5;6,5\n", "e,n,h"),
    ("# x y z # meters\n1.5 2.5 3.5\n4.5 5.5 6.5\n", None),
    ("a,b,c\n1.5,2.5,3.5\n4.5,5.5,6.5\n", None),
    ("# x y z coordinates in meters\n1.5 2.5 3.5\n4.5 5.5 6.5\n", None),
    ("x,y,z\n1.5,2.5,3.5\nx,y,z\n4.5,5.5,6.5\n", None),
    ("x,y,z,i,note\n1.5,2.5,3.5,1,a\n4.5,5.5,6.5\n", None),
    ('x,y,z,note\n1.5,2.5,3.5,"two\nlines, one cell"\n4.5,5.5,6.5,6" pipe\n', None),
]


@pytest.mark.parametrize(("text", "columns"), TWO_POINT_FILES)
def test_finds_coordinates(tmp_path, text, columns):
    assert pf.read(write_file(tmp_path / "a.txt", text), columns).points.tolist() == [[1.5, 2.5, 3.5], [4.5, 5.5, 6.5]]


@pytest.mark.parametrize(("text", "columns"), TWO_POINT_FILES)
def test_output_reads_back_with_the_same_columns(tmp_path, text, columns):
    cloud = pf.read(write_labels(write_file(tmp_path / "a.txt", text), columns), columns)
    assert cloud.points.tolist() == [[1.5, 2.5, 3.5], [4.5, 5.5, 6.5]]
    assert cloud.fields["label"].tolist() == [3, -1]


def test_spreadsheet_errors_are_missing_values(tmp_path):
    cloud = pf.read(write_file(tmp_path / "a.csv", "x,y,z\n#DIV/0!,2,3\n4,5,6\n#REF!,8,9\n"))
    np.testing.assert_array_equal(cloud.points, [[np.nan, 2, 3], [4, 5, 6], [np.nan, 8, 9]])


def test_rows_without_coordinates_keep_their_index(tmp_path):
    cloud = pf.read(write_file(tmp_path / "a.csv", "x,y,z,name\n1,2,3,a\nNA,NA,NA,b\n,,,c\n4,5,6,d\n"))
    assert np.isfinite(cloud.points).all(1).tolist() == [True, False, False, True]
    assert cloud.fields["name"].tolist() == list("abcd")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3\n4 5\n7 8 9\n", "line 2"),
        ("1 2\n4 5 6\n7 8 9\n", "line 1"),
        ("1.0 2.o 3.0\n4 5 6\n7 8 9\n", "line 1.*2.o"),
        ("x,y,z\n1,5,2,5,3,5\n4,5,5,5,6,5\n", "Decimal commas"),
        ("1,234\t2.5\t3.5\n1,235\t2.5\t3.5\n", "thousands"),
        ('"494,428.61",2.5,3.5,7\n"494,428.62",2.5,3.5,7\n', "Thousands"),
        ("".join(f"{n} 5.5 6.5 7.5\n" for n in range(1, 9)), "--columns"),
        ("1001,5.4,7.7,1.9\n1002,5.5,7.6,1.6\n1004,5.6,7.3,1.2\n", "--columns 1,2,3"),
        ("17,5.4,7.7,1.9\n3,5.5,7.6,1.6\n250,5.6,7.3,1.2\n", "--columns 1,2,3"),
        ("1,250\t2,340\t10\n998\t2,341\t11\n1,249\t999\t12\n", "thousands separator"),
        ("1.250;2.340;10\n998;2.341;11\n", "thousands separator"),
        pytest.param("998\t20\t10\n" * 50 + "1,001\t20\t10\n", "thousands separator", id="late_thousands"),
        pytest.param("1,001\t20\t10\n" * 50 + "998\t20\t10\n", "thousands separator", id="early_thousands"),
        ("\x1b[31ma,b,c,d\n1,2,3,4\n", r"\\x1b"),
        ("a,b,c,d\n1,2,3,4\n", "--columns"),
        ("P1 1 2 3\nP2 4 5 6\n", "--columns"),
        ("5\n1 2 3\n4 5 6\n", "truncated"),
        ("1 2\n3 4\n", "three numbers"),
        ("1 2 3\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_ambiguous_or_corrupt_text_names_the_cause(tmp_path, text, message):
    with pytest.raises(pf.ReadError, match=message):
        pf.read(write_file(tmp_path / "a.txt", text))


def test_three_decimals_are_not_thousands(tmp_path):
    cloud = pf.read(write_file(tmp_path / "a.csv", "1,250;120,125;2\n3;121;2,375\n"))
    assert cloud.points.tolist() == [[1.25, 120.125, 2], [3, 121, 2.375]]


def test_integer_grid_is_not_point_ids(tmp_path):
    text = "".join(f"{x} {y}.5 0.25 9\n" for y in range(3) for x in range(5))
    assert pf.read(write_file(tmp_path / "a.xyz", text)).points[6].tolist() == [1, 1.5, 0.25]


def test_cloudcompare_names_with_spaces_stay_whole(tmp_path):
    path = write_file(tmp_path / "a.txt", "//X Y Z Original cloud index Classification\n0.5 1 2 7 4\n")
    fields = {name: values.item() for name, values in pf.read(write_labels(path)).fields.items()}
    assert fields == {"Original cloud index": 7, "Classification": 4, "label": 3, "confidence": 0.5}


def test_unknown_names_with_spaces_are_not_guessed(tmp_path):
    with pytest.warns(pf.PointfoldWarning, match="6 words for 5 columns"):
        cloud = pf.read(write_file(tmp_path / "a.txt", "//X Y Z tree height class\n0.5 1 2 7 4\n"))
    assert list(cloud.fields) == ["column3", "column4"]


@pytest.mark.parametrize("footer", ["", "# end\n"])
def test_long_integers_are_exact(tmp_path, footer):
    cloud = pf.read(write_file(tmp_path / "a.csv", "x,y,z,time\n1,2,3,1700000000123456789\n" + footer))
    assert cloud.fields["time"].tolist() == [1700000000123456789]


def test_one_long_cell_does_not_pad_the_others(tmp_path):
    text = "x,y,z,note\n1,2,3," + "n" * 30_000 + "\n" + "1,2,3,a\n" * 1000
    field = pf.read(write_file(tmp_path / "a.csv", text)).fields["note"]
    assert field[:2].tolist() == ["n" * 30_000, "a"]
    assert field.nbytes <= 16 * len(field)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "a.csv",
            b"# EPSG:25832\r\nID,Easting (m),Y,Z,code\r\n007,1.50,2e0,+3,0010\r\n008,4,5,6,0110",
            b"# EPSG:25832\r\nID,Easting (m),Y,Z,code,label,confidence\r\n007,1.50,2e0,+3,0010,3,0.5\r\n"
            b"008,4,5,6,0110,-1,0.0",
        ),
        ("a.csv", b"x;y;z;note\n1,5;2;3;T\xfcr\n", b"x;y;z;note;label;confidence\n1,5;2;3;T\xfcr;3;0,5\n"),
        ("a.csv", b'x,y,z,label,n\n01,2,3,"9","a,b"\n', b'x,y,z,label,n,confidence\n01,2,3,3,"a,b",0.5\n'),
        ("a.xyz", b"1.0 2 3 # first\n", b"x y z label confidence\n1.0 2 3 3 0.5 # first\n"),
        ("a.pts", b"1\n1.0 2 3 -9\n", b"1\n1.0 2 3 -9 3 0.5\n# columns: x y z intensity label confidence\n"),
    ],
    ids=["spellings", "decimal_comma_and_latin1", "replaced_column", "inline_comment", "pts"],
)
def test_write_back_is_verbatim(tmp_path, name, text, expected):
    assert write_labels(write_file(tmp_path / name, text)).read_bytes() == expected


def test_pts_output_starts_with_the_point_count(tmp_path):
    io.write(pf.Cloud(TABLE[:, :3], {"part": LABELS}), tmp_path / "a.pts", {}, {})
    output_path = write_labels(tmp_path / "a.pts")
    assert output_path.read_text().splitlines()[0] == "4"
    assert list(pf.read(output_path).fields) == ["part", "label", "confidence"]


@pytest.mark.parametrize("new_text", [None, "x,y,z\n4,5,6\n1,2,3\n", "not points"])
def test_changed_or_deleted_source_is_not_copied(tmp_path, new_text):
    path = write_file(tmp_path / "a.csv", "x,y,z\n1,2,3\n4,5,6\n")
    cloud = pf.read(path)
    path.unlink()
    if new_text:
        path.write_text(new_text)
    with pytest.warns(pf.PointfoldWarning, match="no longer matches"):
        io.write(cloud, tmp_path / "output.csv", {"label": LABELS[:2]}, {})
    assert (tmp_path / "output.csv").read_text() == "x,y,z,label\n1,2,3,3\n4,5,6,-1\n"


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xyz"])
def test_text_fields_survive_a_round_trip(tmp_path, suffix):
    notes = ["a b", 'say "a,b"', "a # b", "two\nlines"]
    io.write(pf.Cloud(TABLE[:, :3], {"my note": notes}), tmp_path / f"a{suffix}", {}, {})
    assert pf.read(tmp_path / f"a{suffix}").fields["my note"].tolist() == notes


def test_non_ascii_bytes_are_saved(tmp_path):
    names = np.array(["Tür".encode(), "Tür".encode("latin-1")])
    io.write(pf.Cloud(TABLE[:2, :3], {"name": names}), tmp_path / "a.csv", {}, {})
    assert pf.read(tmp_path / "a.csv").fields["name"].tolist() == ["Tür", "T\\xfcr"]
