import csv

import numpy as np
import pytest
from helpers import SHARED_DIRECTORY, needs_shared
from las_files import get_vlrs

import pointfold as pf
from pointfold.io import WRITABLE
from pointfold.io.las import compression

pytestmark = needs_shared
DIRECTORY = SHARED_DIRECTORY / "formats"
MANIFEST = list(csv.DictReader((DIRECTORY / "manifest.csv").read_text().splitlines())) if DIRECTORY.is_dir() else []
NAMES = [row["file"] for row in MANIFEST]


def make_parts(cloud):
    labels = (np.arange(len(cloud)) % 40 - 1).astype(np.int32)
    face_labels = None if cloud.faces is None else (cloud.polygons % 5).astype(np.int32)
    return pf.Parts(cloud, labels, np.full(len(cloud), 0.5, np.float32), {}, face_labels, None, False)


@pytest.mark.parametrize("row", MANIFEST, ids=NAMES)
def test_geometry_matches_the_manifest(row):
    cloud = pf.read(DIRECTORY / row["file"])
    if row["kind"] == "mesh":
        points = cloud.points[np.unique(cloud.faces)]
        expected_area = pytest.approx(float(row["surface_area"]), rel=float(row["area_rtol"]))
        assert cloud.compute_face_areas().sum() == expected_area
    else:
        points = cloud.points[np.isfinite(cloud.points).all(1)]
        assert len(points) == int(row["n_finite_points"])
        assert cloud.faces is None
    expected_bounds = [[float(row[f"{end}_{axis}"]) for axis in "xyz"] for end in ("min", "max")]
    np.testing.assert_allclose([points.min(0), points.max(0)], expected_bounds, rtol=0, atol=float(row["bbox_atol"]))


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith(WRITABLE)])
def test_saving_labels_in_the_same_format_loses_nothing(name, tmp_path):
    cloud = pf.read(DIRECTORY / name)
    output = tmp_path / name.replace(".copc", "")
    parts = make_parts(cloud)
    label_name = parts.save(output)
    actual = pf.read(output)
    np.testing.assert_array_equal(actual.points, cloud.points)
    assert len(actual.fields) == len(cloud.fields) + 2
    for field_name, values in {**cloud.fields, label_name: parts.labels}.items():
        np.testing.assert_array_equal(actual.fields[field_name], values)
    if cloud.faces is not None:
        np.testing.assert_array_equal([*actual.faces.T, actual.polygons], [*cloud.faces.T, cloud.polygons])
        np.testing.assert_array_equal(actual.face_fields[label_name], parts.face_labels)
    if name.endswith((".las", ".laz")):
        assert actual.header.point_format == cloud.header.point_format
        for vlr in get_vlrs((DIRECTORY / name).read_bytes()):
            assert vlr[2:].startswith((b"copc", b"laszip")) or vlr[22:] in output.read_bytes()
    if name.endswith(".pcd"):
        assert actual.header.height == cloud.header.height


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith(".laz")])
def test_lazrs_matches_laszip(name, monkeypatch):
    pytest.importorskip("laszip")
    expected = pf.read(DIRECTORY / name)
    monkeypatch.setattr(compression, "find_spec", lambda module_name: None)
    np.testing.assert_array_equal(pf.read(DIRECTORY / name).fields.records, expected.fields.records)


@pytest.mark.filterwarnings("ignore::pointfold.PointfoldWarning")
@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".laz", ".csv", ".npz"])
def test_every_file_converts(suffix, tmp_path):
    for index, name in enumerate(NAMES):
        cloud = pf.read(DIRECTORY / name)
        if suffix == ".laz" and not np.isfinite(cloud.points).all():
            continue
        parts = make_parts(cloud)
        label_name = parts.save(tmp_path / f"{index}{suffix}")
        actual = pf.read(tmp_path / f"{index}{suffix}")
        tolerance = 1e-8 * np.ptp(cloud.points, axis=0).max() + 1e-9 if suffix == ".laz" else 0
        np.testing.assert_allclose(actual.points, cloud.points, rtol=0, atol=tolerance, err_msg=name)
        np.testing.assert_array_equal(actual.fields[label_name], parts.labels, err_msg=name)
        assert len(actual.fields) >= len(cloud.fields) + 2, name
