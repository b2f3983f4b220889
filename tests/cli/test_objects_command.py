"""`pointfold objects`, and the outputs that it shares with `Objects.save`."""

import csv
import json
import subprocess
import sys
from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest
from simulated_scans import generate_frame, generate_tile
from typer.testing import CliRunner

import pointfold as pf
from pointfold import io
from pointfold.cli import app


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def frame_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("frames") / "frame.pcd"
    points = generate_frame(1)[0].reshape(-1, 3)
    io.write(pf.Cloud(points, {"row": np.arange(len(points), dtype=np.int32)}), path, {}, {})
    return path


@pytest.fixture(scope="module")
def objects(frame_path):
    return pf.find_objects(frame_path)


def write_tile(path, crs, offset, unit_length=1.0, point_format=6):
    points, codes, _ = generate_tile(0, 40)
    header = laspy.LasHeader(point_format=point_format)
    header.offsets = offset
    if crs:
        header.add_crs(pyproj.CRS(crs))
    tile = laspy.LasData(header)
    tile.xyz = points / unit_length + offset
    tile.classification = codes
    tile.write(path)
    return path


def relabel(objects, labels):
    return pf.Objects(objects.cloud, [replace(item, label=label) for item, label in zip(objects, labels, strict=True)])


def test_json_has_one_line_per_object(frame_path, objects):
    records = [json.loads(line) for line in run_command("objects", frame_path, "--json").stdout.splitlines()]
    assert records == objects.to_records()
    assert [record["id"] for record in records] == [1, 2, 3]
    assert records[0].keys() == {"path", "id", "point_count", "height", "center", "size", "rotation"}


def test_command_without_a_model_does_not_import_torch(frame_path):
    script = "import sys; from pointfold.cli import app; app(standalone_mode=False); assert 'torch' not in sys.modules"
    result = subprocess.run([sys.executable, "-c", script, "objects", frame_path], capture_output=True, text=True)
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 3), result.stderr


@pytest.mark.parametrize("row_count", [0, 100])
def test_empty_frame_succeeds_with_no_objects(tmp_path, row_count):
    header = f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {row_count}\nHEIGHT 1\nPOINTS {row_count}\nDATA ascii\n"
    (tmp_path / "empty.pcd").write_text(header + "nan nan nan\n" * row_count)
    result = run_command("objects", tmp_path / "empty.pcd", "--json", "-o", tmp_path / "table.json")
    assert (result.exit_code, result.stdout) == (0, "")
    assert json.loads((tmp_path / "table.json").read_text()) == []


def test_unreadable_file_does_not_stop_the_others(tmp_path, frame_path):
    result = run_command("objects", tmp_path / "missing.ply", frame_path, "-o", tmp_path / "table.json")
    assert result.exit_code == 1
    assert "missing.ply" in result.stderr
    assert len(json.loads((tmp_path / "table.json").read_text())) == 3


@pytest.mark.parametrize("suffix", [".pcd", ".ply", ".npz"])
def test_instance_field_is_written_back(tmp_path, objects, suffix):
    for _ in range(2):
        objects.save(tmp_path / f"out{suffix}")
    cloud = pf.read(tmp_path / f"out{suffix}")
    assert np.array_equal(cloud.field("instance"), objects.instance_ids)
    assert np.array_equal(cloud.field("row"), np.arange(len(cloud)))


def test_existing_instance_field_is_kept_and_protected(tmp_path, objects):
    cloud = pf.Cloud(objects.cloud.points, {"instance": np.ones(len(objects.cloud), np.int32)})
    io.write(cloud, tmp_path / "truth.pcd", {}, {})
    with pytest.raises(pf.PointfoldError, match="not an earlier output"):
        objects.save(tmp_path / "truth.pcd")
    pf.Objects(cloud, objects.items).save(tmp_path / "out.pcd")
    fields = pf.read(tmp_path / "out.pcd").fields
    assert (fields["instance"] == 1).all()
    assert np.array_equal(fields["predicted_instance"], objects.instance_ids)


def test_copies_keep_their_names_and_format(tmp_path):
    tile_path = write_tile(tmp_path / "tile.laz", "EPSG:2154", (7e5, 6.6e6, 0))
    for _ in range(2):
        assert run_command("objects", tile_path, "--classes", "6", "--copies", tmp_path / "out").exit_code == 0
    copy = laspy.read(tmp_path / "out/tile.laz")
    assert np.array_equal(copy["instance"] > 0, copy.classification == 6)


@pytest.mark.filterwarnings("ignore:.*has no CRS")
@pytest.mark.parametrize("suffix", [".csv", ".json", ".geojson", ".ply"])
def test_only_an_earlier_output_is_replaced(tmp_path, objects, suffix):
    path = tmp_path / f"out{suffix}"
    path.write_text('[\n {"path": "notes"}\n]')
    with pytest.raises(pf.PointfoldError, match="not an earlier output"):
        objects.save(path)
    assert "notes" in path.read_text()
    objects.save(path, overwrite=True)
    objects.save(path)


def test_input_is_not_replaced(frame_path, objects):
    with pytest.raises(pf.PointfoldError, match="is an input file"):
        objects.save(frame_path)


def test_csv_escapes_formulas(tmp_path, objects):
    relabel(objects, ["=1+1", "mug", "a,b"]).save(tmp_path / "table.csv")
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert [row["label"] for row in rows] == ["'=1+1", "mug", "a,b"]
    assert [float(row["height"]) for row in rows] == [item.height for item in objects]


@pytest.mark.parametrize(
    ("crs", "offset", "unit_length", "point_format", "expected"),
    [
        ("EPSG:2154", (7e5, 6.6e6, 0), 1.0, 6, (3.0, 46.5)),
        ("EPSG:2263", (984250, 0, 0), 0.3048006, 1, (-74.0, 40.1667)),
    ],
)
def test_geojson_is_in_wgs84(tmp_path, crs, offset, unit_length, point_format, expected):
    tile_path = write_tile(tmp_path / "tile.las", crs, offset, unit_length, point_format)
    run_command("objects", tile_path, "--classes", "6", "-o", tmp_path / "out.geojson")
    features = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert [feature["properties"]["label"] for feature in features] == ["building"] * 2
    assert 8 < features[0]["properties"]["height"] * unit_length < 11
    ring = np.array(features[0]["geometry"]["coordinates"][0])
    assert np.abs(ring - expected).max() < 1e-3
    assert np.array_equal(ring[0], ring[-1])
    x, y = (ring - ring[0]).T
    assert x[:-1] @ y[1:] > x[1:] @ y[:-1]


def test_geojson_without_crs_warns_unless_one_is_given(tmp_path):
    objects = pf.find_objects(write_tile(tmp_path / "tile.las", None, (7e5, 6.6e6, 0)))
    with pytest.warns(pf.PointfoldWarning, match="has no CRS"):
        objects.save(tmp_path / "out.geojson")
    objects.save(tmp_path / "out.geojson", crs="EPSG:2154")
    geometry = json.loads((tmp_path / "out.geojson").read_text())["features"][0]["geometry"]
    np.testing.assert_allclose(geometry["coordinates"][0][0], (3, 46.5), atol=1e-3)
    with pytest.raises(pf.PointfoldError, match="cannot convert"):
        objects.save(tmp_path / "out.geojson", crs="EPSG:1")


def test_class_directories_have_safe_distinct_names(tmp_path, objects):
    relabel(objects, ["../Mug", "mug", "test"]).save(tmp_path / "out")
    paths = sorted(tmp_path.rglob("*.ply"))
    names = [path.relative_to(tmp_path / "out").as_posix() for path in paths]
    assert names == ["Mug/frame_1.ply", "mug-2/frame_2.ply", "test_/frame_3.ply"]
    assert np.array_equal(pf.read(paths[0]).field("row"), objects[0].indices)


def test_objects_sorted_by_hand_are_kept_without_overwrite(tmp_path, objects):
    relabel(objects, ["box"] * 3).save(tmp_path)
    with pytest.raises(pf.PointfoldError, match="earlier object"):
        objects.save(tmp_path)
    assert len(list(tmp_path.glob("box/*"))) == 3
    objects.save(tmp_path, overwrite=True)
    assert [path.parent.name for path in tmp_path.rglob("*.ply")] == ["unlabeled"] * 3


def test_view_boxes_enclose_their_objects(objects):
    plot = pf.view(objects).sections[0][1][0]
    for box, layer in zip(plot.boxes, plot.layers[:3], strict=True):
        assert (np.abs((layer.points - box.center) @ box.rotation.T) < box.size / 2 + 1e-3).all()


def test_view_command_draws_objects(tmp_path, frame_path):
    assert run_command("view", frame_path, "--objects", "-o", tmp_path / "view.html").exit_code == 0
    assert "3 objects" in (tmp_path / "view.html").read_text(encoding="utf-8")


def test_train_accepts_the_object_directory(tmp_path):
    tile_path = tmp_path / "tile.npz"
    points, codes, _ = generate_tile(0, 60)
    io.write(pf.Cloud(points, {"classification": codes}), tile_path, {}, {})
    assert run_command("objects", tile_path, "--classes", "5,6", "-o", tmp_path / "objects").exit_code == 0
    model_path = tmp_path / "model.safetensors"
    assert run_command("train", tmp_path / "objects", "--epochs", 1, "-o", model_path).exit_code == 0
    assert sorted(pf.load(model_path).classes) == sorted(path.name for path in (tmp_path / "objects").glob("*/"))
