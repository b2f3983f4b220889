"""What a scene model writes, and what a second run does with it."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from scene_files import make_survey, read_classes, read_tile, split_into_quadrants, write_tile

import pointfold as pf
from pointfold import io
from pointfold.core.settings import Settings
from pointfold.datasets.scenes.sources import find_scene_sources, iter_labeled_scenes
from pointfold.inference.scenes import stream, writeback

SURVEY = make_survey(size=40)
ROWS = np.arange(len(SURVEY))


@pytest.fixture
def tile(tmp_path):
    return write_tile(tmp_path / "in.laz", SURVEY, intensity=ROWS % 1000, gps_time=ROWS / 7, key_point=ROWS % 2)


@pytest.fixture
def output(scene_segmenter, tile):
    return scene_segmenter.predict_file(tile, tile.with_name("out.laz"))[0].output


@pytest.fixture
def tile_directory(scene_segmenter, tmp_path):
    """Two neighbors and a distant tile, all predicted into tmp_path / "out"."""
    for index, mask in enumerate(split_into_quadrants(SURVEY)[:2]):
        write_tile(tmp_path / "in" / f"{index}.laz", SURVEY, mask)
    write_tile(tmp_path / "in" / "far.laz", pf.Cloud(SURVEY.points[:500] + 5000))
    scene_segmenter.predict_file(tmp_path / "in", tmp_path / "out")
    return tmp_path / "in"


def correct_classes(path):
    tile = read_tile(path)
    tile.classification[:10] = 9
    tile.write(path)


def save_with_code(scene_segmenter, tile, code, path):
    prediction = scene_segmenter.predict(tile)
    replace(prediction, labels=np.full(len(SURVEY), code, np.int32), names={code: "vehicle"}).save(path)
    return path


def test_only_the_classification_changes(scene_segmenter, tile, output):
    expected = read_tile(tile)
    expected.classification = scene_segmenter.predict(tile).labels
    actual = read_tile(output)
    assert actual.points.array.tobytes() == expected.points.array.tobytes()
    assert actual.header.parse_crs() == expected.header.parse_crs()


def test_save_writes_the_same_points_as_predict_file(scene_segmenter, tile, output):
    assert scene_segmenter.predict(tile).save(tile.with_name("saved.las")) == "classification"
    assert read_tile(tile.with_name("saved.las")).points.array.tobytes() == read_tile(output).points.array.tobytes()


def test_withheld_noise_and_listed_classes_are_kept(scene_segmenter, tmp_path):
    classes = np.resize([1, 1, 1, 7, 18, 9, 13], len(SURVEY))
    path = write_tile(tmp_path / "in.las", SURVEY, classification=classes, withheld=classes == 13)
    scene_segmenter.predict_file(path, tmp_path / "out.las", keep_classes="9", confidence=True)
    actual = read_tile(tmp_path / "out.las")
    np.testing.assert_array_equal(np.array(actual.classification) == classes, classes != 1)
    np.testing.assert_array_equal(actual.confidence == 0, classes != 1)


def test_a_code_above_31_upgrades_the_point_format(scene_segmenter, tile):
    actual = read_tile(save_with_code(scene_segmenter, tile, 64, tile.with_name("out.laz")))
    assert actual.point_format.id == 6
    assert set(actual.classification) == {64}


def test_a_code_above_255_is_refused(scene_segmenter, tile):
    with pytest.raises(pf.PointfoldError, match="--field"):
        save_with_code(scene_segmenter, tile, 256, tile.with_name("out.laz"))


@pytest.mark.skipif(not shutil.which("pdal"), reason="PDAL is not on the PATH")
def test_pdal_reports_the_same_coordinate_system(scene_segmenter, tile, output):
    def read_summary(path):
        process = subprocess.run(["pdal", "info", "--stats", "--metadata", path], capture_output=True, check=True)
        content = json.loads(process.stdout)
        return content["stats"]["statistic"][0]["count"], content["metadata"]["srs"]["proj4"]

    upgraded = save_with_code(scene_segmenter, tile, 64, tile.with_name("upgraded.laz"))
    assert read_summary(output) == read_summary(upgraded) == read_summary(tile)


def test_another_field_leaves_the_classification(scene_segmenter, tile):
    (result,) = scene_segmenter.predict_file(tile, tile.with_name("out.laz"), field="predicted")
    np.testing.assert_array_equal(read_classes(result.output), read_classes(tile))
    assert io.find_predicted_fields(pf.read(result.output)) == ["predicted"]


def test_a_sweep_gets_a_label_file(scene_segmenter, tmp_path):
    path = tmp_path / "in" / "08" / "velodyne" / "000000.bin"
    path.parent.mkdir(parents=True)
    np.c_[SURVEY.points - SURVEY.points.mean(0), np.ones(len(SURVEY))].astype("<f4").tofile(path)
    (tmp_path / "in" / "08" / "poses.txt").write_text("1.0 0 0 0 0 1 0 0 0 0 1 0\n" * 3)
    (result,) = scene_segmenter.predict_file(tmp_path / "in", tmp_path / "out")
    assert result.output == tmp_path / "out" / "08" / "predictions" / "000000.label"
    np.testing.assert_array_equal(np.fromfile(result.output, "<u4"), scene_segmenter.predict(path).labels)
    assert scene_segmenter.predict_file(tmp_path / "in", tmp_path / "out")[0].skipped


@pytest.mark.parametrize("suffix", [".laz", ".ply", ".csv"])
@pytest.mark.parametrize("confidence", [False, True])
def test_every_output_is_marked(scene_segmenter, tmp_path, suffix, confidence):
    path = tmp_path / f"out{suffix}"
    field = scene_segmenter.predict(SURVEY.points[:300]).save(path, confidence=confidence)
    assert io.is_labeled_output(path)
    assert io.find_predicted_fields(pf.read(path)) == [field]


def test_evaluate_takes_a_prediction_for_the_truth_only_by_name(scene_segmenter, output):
    with pytest.raises(pf.PointfoldError, match="--label-field classification"):
        scene_segmenter.evaluate(output)
    assert scene_segmenter.evaluate(output, label_field="classification").accuracy == 1


def test_training_reads_a_corrected_prediction(output):
    correct_classes(output)
    (scene,) = iter_labeled_scenes(find_scene_sources(output), Settings())
    assert scene.labels.names[scene.labels.codes[0]] == "9"


def test_a_second_run_reads_no_points(scene_segmenter, tile_directory, monkeypatch):
    monkeypatch.delattr(stream, "SpilledScene")
    results = scene_segmenter.predict_file(tile_directory, tile_directory.with_name("out"))
    assert [result.skipped for result in results] == [True, True, True]


def test_a_changed_file_is_predicted_again_with_its_neighbors(scene_segmenter, tile_directory):
    correct_classes(tile_directory / "0.laz")
    results = scene_segmenter.predict_file(tile_directory, tile_directory.with_name("out"))
    assert [result.skipped for result in results] == [False, False, True]


def test_other_options_are_predicted_again(scene_segmenter, tile, output):
    assert not scene_segmenter.predict_file(tile, output, keep_classes=[6])[0].skipped


def test_other_weights_are_predicted_again(scene_segmenter, tile, output):
    scene_segmenter.save(tile.with_name("model.safetensors"))
    model = pf.load(tile.with_name("model.safetensors"))
    assert model.predict_file(tile, output)[0].skipped
    next(model.model.parameters()).data += 0.01
    model.save(tile.with_name("model.safetensors"))
    assert not pf.load(tile.with_name("model.safetensors")).predict_file(tile, output)[0].skipped


def test_a_corrected_output_is_never_replaced_by_default(scene_segmenter, tile, output):
    correct_classes(output)
    assert scene_segmenter.predict_file(tile, output)[0].skipped
    with pytest.raises(pf.PointfoldError, match="changed after it was predicted"):
        scene_segmenter.predict_file(tile, output, keep_classes=[6])
    assert read_classes(output)[0] == 9
    scene_segmenter.predict_file(tile, output, overwrite=True)
    assert read_classes(output)[0] != 9


@pytest.mark.parametrize("name", ["in.laz", "other.laz", "truth.label"])
def test_other_files_are_not_replaced(scene_segmenter, tile, name):
    content = tile.read_bytes()
    tile.with_name(name).write_bytes(content)
    with pytest.raises(pf.PointfoldError, match="--overwrite"):
        scene_segmenter.predict_file(tile, tile.with_name(name))
    assert tile.with_name(name).read_bytes() == content


def test_an_output_directory_within_the_input_is_not_read(scene_segmenter, tile):
    scene_segmenter.predict_file(tile.parent, tile.parent / "out")
    assert [result.path for result in scene_segmenter.predict_file(tile.parent, tile.parent / "out")] == [tile]


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="the system has no unnamed files")
def test_nothing_is_visible_while_an_output_is_written(scene_segmenter, tile, monkeypatch):
    listings = []

    def list_and_interrupt(*arguments):
        listings.append(list(tile.parent.iterdir()))
        raise KeyboardInterrupt

    monkeypatch.setattr(writeback.ClassWriter, "_keep_old_classes", list_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        scene_segmenter.predict_file(tile, tile.with_name("out.laz"))
    assert listings == [[tile]]
    assert list(tile.parent.iterdir()) == [tile]
