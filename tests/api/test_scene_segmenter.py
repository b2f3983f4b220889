from dataclasses import replace

import numpy as np
import pytest
import torch

import pointfold as pf
from pointfold.datasets.scenes.synthetic import generate_scene
from pointfold.inference.scenes import predictor
from pointfold.inference.scenes.tile_classifier import PointClasses
from pointfold.inference.scenes.torch_runner import run_module
from pointfold.models import voxel_net
from pointfold.training import loop
from pointfold.training.steps.scenes import SceneTrainingStep
from pointfold.transforms.scenes.tiles import build_tile, encode_tile

SETTINGS = {"classes": "2,5,6", "voxel_size": 1.0, "verbose": False}


def select_rows(cloud, rows):
    return pf.Cloud(cloud.points[rows], {name: values[rows] for name, values in cloud.fields.items()})


@pytest.fixture(scope="module", autouse=True)
def small_batches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(voxel_net, "BATCH_VOXELS", 3000)
        yield


@pytest.fixture(scope="module")
def model(scene_segmenter):
    return scene_segmenter


@pytest.fixture(scope="module")
def scene():
    cloud = generate_scene(1, 130, 2, buildings=20)
    intensity = np.random.default_rng(0).uniform(1, 100, len(cloud))
    return pf.Cloud(cloud.points + np.array([6e5, -4e6, 300]), {**cloud.fields, "intensity": intensity})


@pytest.fixture(scope="module")
def prediction(model, scene):
    return model.predict(scene)


@pytest.fixture(scope="module")
def small_scene():
    return generate_scene(2, 40, 2, buildings=30)


def test_it_learns_from_one_partly_labeled_scene(model, scene):
    assert model.evaluate(scene).miou > 0.75
    assert model.validation.miou > 0.75


def test_scores_come_from_one_confusion_matrix(model, scene, prediction):
    codes = scene.field("classification")
    scores = model.evaluate(scene)
    expected = [[np.sum((codes == true) & (prediction.labels == code)) for code in (2, 5, 6)] for true in (2, 5, 6)]
    assert scores.confusion_matrix.tolist() == expected
    is_true, is_predicted = codes[codes != 1] == 6, prediction.labels[codes != 1] == 6
    assert scores.class_iou[6] == pytest.approx((is_true & is_predicted).sum() / (is_true | is_predicted).sum())


def test_row_order_changes_no_result(model, scene, prediction):
    order = np.random.default_rng(0).permutation(len(scene))
    np.testing.assert_array_equal(model.predict(select_rows(scene, order)).confidence, prediction.confidence[order])


def test_tiling_changes_no_result(model, scene, prediction, monkeypatch):
    monkeypatch.setattr(predictor, "MAX_TILE_POINTS", 70_000)
    tiled = model.predict(scene)
    np.testing.assert_array_equal(tiled.confidence, prediction.confidence)
    assert tiled.novelty == pytest.approx(prediction.novelty)


def test_the_thread_count_changes_no_result(model, scene, prediction, two_threads):
    np.testing.assert_array_equal(model.predict(scene).confidence, prediction.confidence)


def test_a_scene_in_feet_gets_the_same_labels(model, scene, prediction):
    in_feet = replace(scene, points=scene.points / [0.3048, 0.3048, 1], unit_lengths=(0.3048, 0.3048, 1))
    assert np.mean(model.predict(in_feet).labels == prediction.labels) > 0.999


def test_another_up_axis_gets_the_same_labels(model, scene, prediction):
    y_up = replace(scene, points=scene.points[:, [0, 2, 1]] * [1, 1, -1])
    np.testing.assert_array_equal(model.predict(y_up, up="y").labels, prediction.labels)


def test_a_scene_without_features_is_classified(model, scene):
    assert model.settings.features == ()
    assert model.info()["settings"]["features"] == ("returns",)
    assert model.evaluate(scene.points, scene.field("classification")).miou > 0.7


def test_unusable_and_distant_rows_change_no_other_row(model, small_scene):
    extra_rows = [[np.nan, 0, 0], [1e30, 0, 0], [5e5, 5e6, 0]]
    labels = model.predict(np.r_[extra_rows, small_scene.points]).labels
    assert (labels[:3] >= 0).tolist() == [False, False, True]
    np.testing.assert_array_equal(labels[3:], model.predict(small_scene.points).labels)


def test_an_empty_scene_has_no_labels(model):
    assert model.predict(np.zeros((0, 3))).labels.shape == (0,)


def test_degrees_are_rejected(model, small_scene):
    with pytest.raises(pf.PointfoldError, match="degrees"):
        model.predict(replace(small_scene, is_geographic=True))


def test_a_scene_on_its_side_is_unknown(model, scene, prediction):
    assert not prediction.unknown
    assert model.predict(scene, up="x").unknown


def test_coordinates_beyond_the_lattice_are_rejected(model, scene):
    with pytest.raises(pf.PointfoldError, match="up axis"):
        model.predict(scene, up="y")


def test_the_kernels_match_the_pytorch_network(model, small_scene):
    points = model.predictor.sort_points(small_scene)
    raster = model.predictor.create_raster()
    raster.add_points(*points)
    tile = build_tile(*points, np.arange(len(points.blocks.keys)), raster)
    levels, voxel_blocks = encode_tile(tile, len(model.model.network.stages))
    expected = PointClasses.allocate(len(small_scene))
    run_module(model.model.network, tile, levels, voxel_blocks >= 0, expected)
    actual = model.predictor.classify_blocks(points, raster)
    np.testing.assert_allclose(actual.confidence, expected.confidence, atol=1e-4)
    assert np.mean(actual.classes == expected.classes) > 0.999


def test_a_saved_model_gives_the_same_results(model, scene, prediction, tmp_path):
    model.save(tmp_path / "model.safetensors")
    loaded = pf.load(tmp_path / "model.safetensors").predict(scene)
    np.testing.assert_array_equal(loaded.confidence, prediction.confidence)
    assert loaded.names == prediction.names


def test_init_keeps_shared_classes_when_features_and_classes_differ(model, scene, tmp_path):
    model.save(tmp_path / "model.safetensors")
    part = select_rows(scene, scene.points[:, 0] < 6e5 + 20)
    settings = SETTINGS | {"classes": "6,1,5,2", "epochs": 1, "init": tmp_path / "model.safetensors"}
    tuned = pf.SceneSegmenter(**settings).fit(part)
    assert tuned.info()["settings"]["features"] == ("intensity", "returns")
    assert tuned.evaluate(scene).class_iou[6] > 0.6


def test_fine_tuning_is_shorter_and_has_a_lower_learning_rate():
    from_scratch = voxel_net.build_recipe(10**6, None)
    fine_tuning = voxel_net.build_recipe(10**6, from_scratch.architecture)
    assert fine_tuning.sample_count < from_scratch.sample_count / 2
    assert fine_tuning.compute_learning_rate_scale(0.5) < from_scratch.compute_learning_rate_scale(0.5) / 2


def test_init_must_be_a_scene_model(small_scene):
    with pytest.raises(pf.PointfoldError, match="must be a scene model"):
        pf.SceneSegmenter(init="modelnet40").fit(small_scene)


def test_an_interrupted_run_resumes_to_the_same_weights(small_scene, tmp_path, monkeypatch, two_threads):
    def fit():
        segmenter = pf.SceneSegmenter(epochs=4, **SETTINGS).fit(small_scene, output=tmp_path / "model.safetensors")
        return segmenter.model.state_dict()

    steps = []

    def run_until_interrupted(self, batch, step, scale, run=SceneTrainingStep.run):
        steps.append(step)
        if len(steps) == 2:
            raise KeyboardInterrupt
        return run(self, batch, step, scale)

    expected = fit()
    monkeypatch.setattr(loop, "SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("pointfold.training.loaders.scenes.SceneLoader.steps_per_load", 1)
    monkeypatch.setattr(SceneTrainingStep, "run", run_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit()
    torch.testing.assert_close(fit(), expected, rtol=0, atol=0)
    assert steps[:3] == [1, 2, 2]
