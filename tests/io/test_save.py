from dataclasses import replace

import numpy as np
import pytest
from helpers import make_random_cloud, write_file

import pointfold as pf
from pointfold import io
from pointfold.io import ply

SUFFIXES = [".ply", ".pcd", ".las", ".laz", ".xyz", ".csv", ".npz"]
PART_TABLE = "x;y;z;Part\n1;2;3;7\n4;5;6;7\n"


def make_parts(cloud):
    labels = np.arange(len(cloud), dtype=np.int32) - 1
    return pf.Parts(cloud, labels, np.ones(len(cloud), np.float32), {}, None, None, False)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_coordinates_and_fields_are_kept(tmp_path, suffix):
    points = make_random_cloud(0, 50).astype(float) + np.array([5e5, 5.4e6, 300])
    fields = {"label": np.arange(50), "intensity": np.linspace(-1, 1, 50), "red": np.arange(50, dtype=np.uint8)}
    label_name = make_parts(pf.Cloud(points, fields)).save(tmp_path / f"a{suffix}")
    actual = pf.read(tmp_path / f"a{suffix}")
    assert label_name == ("scalar_" if suffix == ".ply" else "") + "predicted_label"
    np.testing.assert_allclose(actual.points, points, rtol=0, atol=2e-9 if suffix in (".las", ".laz") else 0)
    for name, values in {**fields, label_name: np.arange(50) - 1}.items():
        np.testing.assert_array_equal(actual.fields[name], values)


@pytest.mark.parametrize(("name", "field"), [("a.csv", None), ("link.csv", None), ("b.csv", "part")])
def test_the_input_and_its_fields_are_not_replaced_by_default(tmp_path, name, field):
    path = write_file(tmp_path / "a.csv", PART_TABLE)
    (tmp_path / "link.csv").symlink_to(path)
    with pytest.raises(pf.PointfoldError, match="overwrite"):
        make_parts(pf.read(path)).save(tmp_path / name, field)
    assert path.read_text() == PART_TABLE


def test_overwrite_replaces_a_field_of_the_input(tmp_path):
    path = write_file(tmp_path / "a.csv", PART_TABLE)
    make_parts(pf.read(path)).save(path, "part", overwrite=True)
    assert path.read_text() == "x;y;z;Part;confidence\n1;2;3;-1;1\n4;5;6;0;1\n"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = write_file(tmp_path / "a.las", "old")
    with pytest.raises(pf.PointfoldError, match="finite"):
        io.write(pf.Cloud(np.full((2, 3), np.nan)), path, {}, {})
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda cloud: pf.Cloud(cloud.points[1:]), "2 rows instead of 3"),
        (lambda cloud: replace(cloud, points=cloud.points + 1e-9), "coordinates"),
        (lambda cloud: replace(cloud, fields={"id": cloud.fields["id"][::-1]}), "field 'id'"),
        (lambda cloud: replace(cloud, fields={}), "field 'id'"),
    ],
)
def test_output_that_reads_back_differently_replaces_nothing(tmp_path, monkeypatch, corrupt, message):
    write_ply = ply.write
    monkeypatch.setattr(ply, "write", lambda cloud, *arguments: write_ply(corrupt(cloud), *arguments))
    path = write_file(tmp_path / "a.ply", "old")
    with pytest.raises(pf.PointfoldError, match=message):
        io.write(pf.Cloud(np.eye(3), {"id": [1, 2, 3]}), path, {}, {})
    assert path.read_text() == "old"


def test_unreadable_output_replaces_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(ply, "write", lambda *arguments: None)
    with pytest.raises(pf.PointfoldError, match="does not read back"):
        io.write(pf.Cloud(np.eye(3)), tmp_path / "a.ply", {}, {})
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::pointfold.PointfoldWarning")
@pytest.mark.parametrize("suffix", io.WRITABLE)
def test_verification_accepts_every_field_type(tmp_path, suffix):
    random = np.random.default_rng(0)
    fields = {
        f"as {dtype}": random.uniform(0, 100, 5).astype(dtype) for dtype in "? i1 u2 i8 u8 f2 f4 >f8 U3".split()
    } | {
        "missing": np.full(5, np.nan),
        "special": [np.inf, -np.inf, np.nan, -0.0, 1e-320],
        "large": np.full(5, 2**52 + 1),
        "matrix": random.random((5, 2, 2)),
        "x": np.arange(5),
        "rgb": np.full(5, 0xFF8000, np.uint32).view(np.float32),
    }
    io.write(pf.Cloud(make_random_cloud(0, 5), fields), tmp_path / f"a{suffix}", {}, {})
    assert len(pf.read(tmp_path / f"a{suffix}")) == 5


def test_csv_text_is_not_a_formula(tmp_path):
    make_parts(pf.Cloud([[-1, 2, 3]], {"=name": ["=1+1"]})).save(tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "x,y,z,'=name,label,confidence\n-1,2,3,'=1+1,-1,1\n"


def test_dropped_faces_are_reported(tmp_path):
    with pytest.warns(pf.PointfoldWarning, match="faces"):
        make_parts(pf.Cloud(np.eye(3), faces=[[0, 1, 2]])).save(tmp_path / "a.pcd")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_predicted_fields_are_distinguished_from_true_labels(tmp_path, suffix):
    paths = [tmp_path / f"first{suffix}", tmp_path / f"second{suffix}"]
    first_name = make_parts(pf.Cloud(np.eye(3), {"label": np.int32([5, 6, 7])})).save(paths[0])
    second_name = make_parts(pf.read(paths[0])).save(paths[1], "mine")
    assert io.find_predicted_fields(pf.read(paths[1])) == [first_name, second_name]
    assert io.is_labeled_output(paths[0])


def test_a_predicted_las_classification_is_recognized(tmp_path):
    io.write(pf.Cloud(np.eye(3), {"tree": np.int32([5, 6, 7])}), tmp_path / "a.las", {}, {})
    make_parts(pf.read(tmp_path / "a.las")).save(tmp_path / "b.laz", "classification", overwrite=True)
    assert io.find_predicted_fields(pf.read(tmp_path / "b.laz")) == ["classification"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("budget.csv", "item,cost\nrent,900\n"),
        ("truth.csv", "x,y,z,label\n1,2,3,4\n"),
        ("scan.csv", "x,y,z,intensity,confidence\n1,2,3,40,0.5\n"),
        ("damaged.laz", "LASF"),
        ("thesis.docx", "text"),
    ],
)
def test_other_files_are_not_labeled_output(tmp_path, name, text):
    assert not io.is_labeled_output(write_file(tmp_path / name, text))


def test_read_errors_escape_control_characters(tmp_path):
    with pytest.raises(pf.ReadError) as error:
        pf.read(write_file(tmp_path / "a.csv", "\x1b[2Ja,b,c,d\n1,2,3,4\n"))
    assert "\x1b" not in str(error.value)
    assert r"\x1b[2Ja" in str(error.value)
