"""`check_dataset` and `pointfold check`."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import DEGENERATE_CLOUDS, make_furniture, write_class_directories, write_file
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import pointfold as pf
from pointfold.cli import app
from pointfold.datasets.synthetic import make_shape
from pointfold.transforms.surface import sample_surface

ROTATION = Rotation.from_rotvec([0.9, -1.3, 0.4])


def save_cloud(path, points):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, points)


def get_pair_names(pairs):
    return [{Path(pair.first.path).name, Path(pair.second.path).name} for pair in pairs]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A dataset with one fault of each kind."""
    root = tmp_path_factory.mktemp("dataset")
    clouds, _, categories = make_furniture(10, seed=0, points=1024, kinds=("chair", "table", "lamp"))
    for index, (cloud, category) in enumerate(zip(clouds, categories, strict=True)):
        save_cloud(root / category / "train" / f"{index}.npy", cloud)
    rng = np.random.default_rng(1)
    chair, _ = make_shape("chair", rng, 2000)
    save_cloud(root / "chair/train/original.npy", chair[:1000])
    save_cloud(root / "chair/test/resampled.npy", ROTATION.apply(chair[1000:]))
    save_cloud(root / "table/train/mislabeled.npy", make_shape("chair", rng)[0])
    save_cloud(root / "lamp/train/millimeters.npy", 1000 * make_shape("lamp", rng)[0])
    save_cloud(root / "lamp/train/nan.npy", np.full((20, 3), np.nan))
    write_file(root / "lamp/train/<b>corrupt.ply", "not a PLY file")
    return root


@pytest.fixture(scope="module")
def audit(root):
    return pf.check_dataset(root, report=root.with_suffix(".html"), verbose=False)


def test_unreadable_files_are_listed_and_the_others_are_checked(audit):
    assert sorted(Path(file.path).name for file in audit.unreadable) == ["<b>corrupt.ply", "nan.npy"]
    assert audit.count == 34


def test_rotated_resampled_copy_in_another_split_is_a_leak(audit):
    assert {"original.npy", "resampled.npy"} in get_pair_names(audit.leaks)


def test_file_in_millimeters_is_in_another_unit(audit):
    assert [Path(item.shape.path).name for item in audit.mixed_units] == ["millimeters.npy"]


def test_wrong_label_is_found_with_the_right_class(audit):
    findings = [(Path(item.shape.path).name, item.suggested_label) for item in audit.wrong_labels]
    assert findings == [("mislabeled.npy", "chair")]


def test_report_plots_each_suspect_and_escapes_names(audit, root):
    html = root.with_suffix(".html").read_text()
    assert "<b>corrupt" not in html
    assert "&lt;b&gt;corrupt" in html
    for name in "resampled.npy", "millimeters.npy", "mislabeled.npy":
        assert any(name in title for title in re.findall("<h3>(.*?)</h3>", html))


def test_report_does_not_replace_another_file(root, tmp_path):
    path = write_file(tmp_path / "notes.html", "notes")
    with pytest.raises(pf.PointfoldError):
        pf.check_dataset(root, report=path)
    assert path.read_text() == "notes"


def test_mesh_duplicates_its_sampled_cloud_and_is_drawn_as_a_surface(tmp_path):
    vertices = np.random.default_rng(0).normal(size=(12, 3))
    mesh = pf.Cloud(vertices, faces=ConvexHull(vertices).simplices)
    cloud = ROTATION.apply(sample_surface(mesh, 3000).interpolate(vertices))
    audit = pf.check_dataset([mesh, cloud], report=tmp_path / "report.html", verbose=False)
    assert [(pair.first.path, pair.second.path) for pair in audit.duplicates] == [("cloud 0", "cloud 1")]
    assert '"flatshading":true' in (tmp_path / "report.html").read_text()


def test_sparse_clouds_are_duplicates_only_with_the_same_points():
    points, _ = make_shape("chair", np.random.default_rng(0), 120)
    audit = pf.check_dataset([points[:60], points[60:], ROTATION.apply(points[:60])], verbose=False)
    assert [(pair.first.path, pair.second.path, pair.same_points) for pair in audit.duplicates] == [
        ("cloud 0", "cloud 2", True)
    ]


@pytest.mark.parametrize(("use_size", "expected_count"), [(False, 1), (True, 0)])
def test_use_size_separates_one_shape_at_two_sizes(use_size, expected_count):
    points, _ = make_shape("chair", np.random.default_rng(0), 300)
    assert len(pf.check_dataset([points, 2 * points], use_size=use_size, verbose=False).duplicates) == expected_count


def test_degenerate_clouds_give_finite_json():
    clouds = [points + offset for points in DEGENERATE_CLOUDS.values() for offset in range(3)]
    audit = pf.check_dataset(clouds, np.arange(len(clouds)) % 2, verbose=False)
    assert json.loads(json.dumps(audit.to_dict(), allow_nan=False))["count"] == len(clouds)


def test_sidecar_of_the_wrong_length_is_unreadable(tmp_path):
    write_class_directories(tmp_path, 1, seed=0)
    write_file(tmp_path / "chair/0_0.seg", "leg\nleg\n")
    assert [Path(file.path).stem for file in pf.check_dataset(tmp_path, verbose=False).unreadable] == ["0_0"]


def test_command_writes_json_for_a_directory_with_no_readable_file(tmp_path):
    path = write_file(tmp_path / "corrupt.ply", "not a PLY file")
    record = json.loads(CliRunner().invoke(app, ["check", str(tmp_path), "--json"], catch_exceptions=False).stdout)
    assert record["count"] == 0
    assert [file["path"] for file in record["unreadable"]] == [str(path)]


def test_command_prints_the_findings_of_unlabeled_clouds(tmp_path):
    points, _ = make_shape("chair", np.random.default_rng(0), 100)
    save_cloud(tmp_path / "a.npy", points)
    save_cloud(tmp_path / "b.npy", points)
    output = CliRunner().invoke(app, ["check", str(tmp_path)], catch_exceptions=False).stdout
    assert "a.npy  b.npy   same points" in output
    assert "2 shapes: 0 unreadable, 1 duplicate pairs" in output
