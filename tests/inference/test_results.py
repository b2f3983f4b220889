import numpy as np
import pytest
from helpers import make_random_cloud, write_file

import pointfold as pf
from pointfold.inference.results import resolve_part_name

POINTS = make_random_cloud(0, 20)


def make_parts(cloud, label=1):
    labels = np.full(len(cloud), label, np.int32)
    return pf.Parts(cloud, labels, np.full(len(cloud), 0.5, np.float32), {label: "leg"}, None, None, False)


@pytest.mark.parametrize("name", ["budget.csv", "notes.txt", "scan.ply"])
def test_save_keeps_an_unrelated_file(tmp_path, name):
    path = write_file(tmp_path / name, "item,cost\nrent,900\n")
    with pytest.raises(pf.PointfoldError, match="overwrite"):
        make_parts(pf.Cloud(POINTS)).save(path)
    assert path.read_text() == "item,cost\nrent,900\n"


def test_save_replaces_an_unrelated_file_with_overwrite(tmp_path):
    path = write_file(tmp_path / "budget.csv", "item,cost\nrent,900\n")
    make_parts(pf.Cloud(POINTS)).save(path, overwrite=True)
    assert len(pf.read(path)) == len(POINTS)


@pytest.mark.parametrize("suffix", [".csv", ".ply", ".npz", ".las", ".pcd"])
def test_save_replaces_an_earlier_output(tmp_path, suffix):
    path = tmp_path / f"parts{suffix}"
    make_parts(pf.Cloud(POINTS), 1).save(path)
    field_name = make_parts(pf.Cloud(POINTS), 2).save(path)
    assert set(pf.read(path).field(field_name).tolist()) == {2}


def test_save_keeps_an_npz_scalar_named_label(tmp_path):
    np.savez(tmp_path / "input.npz", points=POINTS, label=np.array(3))
    assert make_parts(pf.read(tmp_path / "input.npz")).save(tmp_path / "output.npz") == "predicted_label"
    assert np.load(tmp_path / "output.npz")["label"] == 3


@pytest.mark.parametrize(
    ("label", "expected"), [("BEQUILLE", "BEQUILLE"), ("BE\u0301QUILLE", "béquille"), ("4", "béquille"), ("5", "5")]
)
def test_part_is_resolved_by_any_spelling_or_by_id(label, expected):
    assert resolve_part_name(label, {3: "seat", 4: "béquille"}) == expected
