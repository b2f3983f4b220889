"""Prediction with a trained classifier."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import trimesh
from helpers import DEGENERATE_CLOUDS, get_probabilities, make_furniture

import pointfold as pf

CLOUDS, _, CATEGORIES = make_furniture(10, 2)
CHAIR = CLOUDS[0]
TABLE = CLOUDS[-1]
INVARIANCE_CLOUDS = {"chair": CHAIR, "dense": make_furniture(1, 0, 5000)[0][0], **DEGENERATE_CLOUDS}
INVALID_CLOUDS = [
    (np.zeros((0, 3)), "empty"),
    (np.zeros((9, 2)), "shape"),
    (np.full((9, 3), np.nan), "finite"),
    ("absent.ply", "No such file"),
    (None, "numbers"),
]


def make_depth_frame():
    """Return a (40, 30, 3) range image of a bump, with NaN at its border."""
    x, y = np.meshgrid(np.linspace(-1, 1, 30), np.linspace(-1, 1, 40))
    frame = np.stack([x, y, 2 - np.exp(-4 * (x**2 + y**2))], -1)
    frame[x**2 + y**2 > 1] = np.nan
    return frame


def test_classifies_unseen_clouds(classifier):
    assert classifier.evaluate(CLOUDS, CATEGORIES).accuracy >= 0.95


def test_predict_accepts_a_tensor(classifier):
    assert classifier.predict(torch.from_numpy(CHAIR)).label == "chair"


def test_probabilities_are_a_distribution_over_the_classes(classifier):
    prediction = classifier.predict(CHAIR)
    assert list(prediction.probabilities) == classifier.classes
    assert get_probabilities(prediction).sum() == pytest.approx(1)
    assert prediction.confidence == get_probabilities(prediction).max()


@pytest.mark.parametrize("cloud", INVARIANCE_CLOUDS.values(), ids=list(INVARIANCE_CLOUDS))
def test_prediction_is_invariant_to_row_order_unit_and_position(classifier, cloud):
    expected = get_probabilities(classifier.predict(cloud))
    assert np.isfinite(expected).all()
    shuffled = np.random.default_rng(0).permutation(cloud)
    georeferenced = cloud * 1000 + [5e5, 5.4e6, 300]
    for equivalent in cloud, shuffled, georeferenced:
        np.testing.assert_array_equal(get_probabilities(classifier.predict(equivalent)), expected)


@pytest.mark.parametrize("cloud", INVARIANCE_CLOUDS.values(), ids=list(INVARIANCE_CLOUDS))
def test_prediction_is_independent_of_the_batch(classifier, cloud):
    *_, actual = classifier.predict_many([*CLOUDS[::4], cloud])
    np.testing.assert_allclose(get_probabilities(actual), get_probabilities(classifier.predict(cloud)), atol=1e-5)


def test_predict_is_thread_safe(classifier):
    expected = [classifier.predict(cloud) for cloud in CLOUDS]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(classifier.predict, CLOUDS)) == expected


def test_up_argument_rotates_the_cloud(classifier):
    y_up_chair = CHAIR[:, [0, 2, 1]] * [1, 1, -1]
    actual = classifier.predict(y_up_chair, up="Y")
    assert actual.up == "+y"
    np.testing.assert_allclose(get_probabilities(actual), get_probabilities(classifier.predict(CHAIR)), atol=0.05)


def test_gltf_files_are_y_up(classifier, tmp_path):
    trimesh.PointCloud(CHAIR[:, [0, 2, 1]] * [1, 1, -1]).export(tmp_path / "chair.glb")
    prediction = classifier.predict(tmp_path / "chair.glb")
    assert (prediction.label, prediction.up) == ("chair", "+y")


def test_split_by_gives_a_prediction_per_object_in_id_order(classifier):
    cloud = pf.Cloud(np.vstack([CHAIR, TABLE + 9]), {"scalar_id": np.repeat([12.0, 3.0], 512)})
    predictions = classifier.predict_many([cloud], split_by="id")
    assert [(item.object, item.label) for item in predictions] == [("3", "table"), ("12", "chair")]


def test_predict_rejects_a_file_of_several_objects(classifier, tmp_path):
    np.save(tmp_path / "stack.npy", np.stack([CHAIR, TABLE]))
    with pytest.raises(pf.PointfoldError, match=r"stack\.npy holds several objects"):
        classifier.predict(tmp_path / "stack.npy")


def test_organized_frame_is_one_cloud(classifier):
    frame = make_depth_frame()
    expected = classifier.predict(frame.reshape(-1, 3))
    assert classifier.predict(frame) == expected
    assert list(classifier.predict_many(frame)) == [expected]
    np.testing.assert_array_equal(classifier.embed(frame), classifier.embed(frame.reshape(-1, 3)))


def test_predict_rejects_a_batch(classifier):
    with pytest.raises(pf.PointfoldError, match="shape"):
        classifier.predict(np.stack(CLOUDS))


@pytest.mark.parametrize(("cloud", "message"), INVALID_CLOUDS)
def test_invalid_cloud_raises(classifier, cloud, message):
    with pytest.raises(pf.PointfoldError, match=message):
        classifier.predict(cloud)


@pytest.mark.parametrize(("cloud", "message"), INVALID_CLOUDS)
def test_on_error_receives_an_invalid_cloud_and_the_others_are_predicted(classifier, cloud, message):
    errors = []
    predictions = list(classifier.predict_many([CHAIR, cloud, TABLE], on_error=errors.append))
    assert [prediction.label for prediction in predictions] == ["chair", "table"]
    assert len(errors) == 1
    assert message in str(errors[0])


@pytest.mark.parametrize("method", ["predict", "embed", "evaluate"])
def test_untrained_model_raises(method):
    with pytest.raises(pf.PointfoldError, match="not trained"):
        getattr(pf.Classifier(), method)(CHAIR)


def test_changing_the_result_of_info_leaves_the_model_unchanged(classifier):
    classifier.info()["classes"].clear()
    assert classifier.classes
