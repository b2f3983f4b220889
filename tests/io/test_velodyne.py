import numpy as np
import pytest
from helpers import make_random_cloud, write_file

import pointfold as pf

AMBIGUOUS_DATA = np.arange(40, dtype="<f4").tobytes()


@pytest.mark.parametrize("field_names", [["intensity"], ["intensity", "ring"]])
def test_values_decide_the_layout_when_the_size_fits_both(tmp_path, field_names):
    points = make_random_cloud(0, 200)
    rows = np.column_stack([points, np.linspace(0, 1, 200), np.arange(200) % 32])[:, : 3 + len(field_names)]
    cloud = pf.read(write_file(tmp_path / "scan.bin", rows.astype("<f4").tobytes()))
    np.testing.assert_array_equal(cloud.points, points)
    assert list(cloud.fields) == field_names


def test_values_that_fit_both_layouts_are_rejected(tmp_path):
    with pytest.raises(pf.ReadError, match="four columns or five"):
        pf.read(write_file(tmp_path / "scan.bin", AMBIGUOUS_DATA))


def test_values_that_fit_neither_layout_are_rejected(tmp_path):
    with pytest.raises(pf.ReadError, match="no valid intensity"):
        pf.read(write_file(tmp_path / "scan.bin", make_random_cloud(0, 200).tobytes()))


def test_columns_select_the_layout(tmp_path):
    assert len(pf.read(write_file(tmp_path / "scan.bin", AMBIGUOUS_DATA), "x,y,z,intensity")) == 10


def test_nuscenes_suffix_selects_five_columns(tmp_path):
    assert list(pf.read(write_file(tmp_path / "scan.pcd.bin", AMBIGUOUS_DATA)).fields) == ["intensity", "ring"]
