import numpy as np
import pytest
from scene_files import make_survey, make_training_scene, split_into_quadrants, write_tile

import pointfold as pf
from pointfold.api import scene_view
from pointfold.inference.scenes import spilled_scene
from pointfold.inference.scenes.footprints import Footprint
from pointfold.inference.scenes.trained_blocks import find_trained_blocks
from pointfold.visualization.figures import RED
from pointfold.visualization.scenes import build_error_map

SURVEY = make_survey(size=50)


@pytest.fixture(scope="module")
def expected(scene_segmenter):
    return scene_segmenter.evaluate(SURVEY)


@pytest.fixture
def tile(tmp_path, monkeypatch):
    monkeypatch.setattr(spilled_scene, "CHUNK_SIZE", 1000)
    return write_tile(tmp_path / "tile.laz", SURVEY)


def get_layers(view):
    return {layer.name: layer for layer in view.sections[0][1][0].layers}


def test_tiles_score_as_the_whole_scene(scene_segmenter, expected, tmp_path):
    for index, mask in enumerate(split_into_quadrants(SURVEY)):
        write_tile(tmp_path / f"{index}.laz", SURVEY, mask)
    np.testing.assert_array_equal(scene_segmenter.evaluate(tmp_path).confusion_matrix, expected.confusion_matrix)


def test_a_chunk_may_be_unlabeled(scene_segmenter, tile):
    classes = SURVEY.field("classification") * (np.arange(len(SURVEY)) >= 1000)
    write_tile(tile, SURVEY, classification=classes)
    assert scene_segmenter.evaluate(tile).count == np.isin(classes, [2, 5, 6]).sum()


def test_labels_may_be_given_for_a_file(scene_segmenter, expected, tile):
    assert scene_segmenter.evaluate(tile, SURVEY.field("classification")).miou == expected.miou


def test_trained_ground_is_left_out(scene_segmenter):
    scores = scene_segmenter.evaluate(*make_training_scene())
    assert scores.count == scene_segmenter.validation.count
    assert scores.left_out >= scene_segmenter.info()["training"]["points"]


def test_only_trained_ground_is_an_error(scene_segmenter):
    scene, labels = make_training_scene()
    blocks = scene_segmenter.predictor.sort_points(scene).blocks
    is_trained = find_trained_blocks(scene_segmenter.model.metadata.training, Footprint.from_blocks(blocks))
    rows = blocks.rows[np.repeat(is_trained, np.diff(blocks.offsets))]
    with pytest.raises(pf.PointfoldError, match="trained on all"):
        scene_segmenter.evaluate(scene.points[rows], labels[rows])


def test_the_report_has_an_error_map_and_escapes_file_names(scene_segmenter, tile):
    scene_segmenter.evaluate(tile.rename(tile.with_name("a&b.laz")), report=tile.with_name("report.html"))
    page = tile.with_name("report.html").read_text()
    assert "Error map" in page
    assert "a&amp;b.laz" in page


def test_the_error_map_has_north_up():
    points = np.random.default_rng(0).uniform(0, 1, (5000, 3))
    image = build_error_map("", points, (points[:, 0] > 0.5) & (points[:, 1] > 0.5)).values
    is_red = np.isclose(image * 255, list(bytes.fromhex(RED[1:]))).all(2)
    assert [is_red[2, -3], is_red[2, 2], is_red[-3, -3]] == [True, False, False]


def test_a_large_tile_is_sampled_for_a_view(tile, monkeypatch):
    monkeypatch.setattr(scene_view, "MAX_WHOLE_POINTS", 1000)
    monkeypatch.setattr(scene_view, "_SAMPLE_SIZE", 500)
    view = pf.view(tile, color="classification")
    assert view.note.startswith(f"{len(SURVEY):,} points; 500 points shown")
    assert {"2 ground", "5 high vegetation", "6 building"} <= set(get_layers(view))


def test_a_view_shows_the_errors_that_evaluate_counts(scene_segmenter, expected, tile):
    layers = get_layers(pf.view(tile, scene_segmenter, color="error"))
    assert len(layers["correct"].points) == expected.confusion_matrix.trace()


def test_a_prediction_can_be_viewed(scene_segmenter):
    prediction = scene_segmenter.predict(SURVEY)
    assert {name: len(layer.points) for name, layer in get_layers(pf.view(prediction)).items()} == prediction.counts()


@pytest.mark.parametrize("method", ["export", "embed"])
def test_object_methods_name_the_cause(scene_segmenter, method):
    with pytest.raises(pf.PointfoldError, match="a scene model"):
        getattr(scene_segmenter, method)("model.onnx")
