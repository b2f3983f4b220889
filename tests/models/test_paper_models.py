"""The papers' models, through the estimators."""

import numpy as np
import pytest
from helpers import DEGENERATE_CLOUDS, get_probabilities, make_furniture, make_random_cloud

import pointfold as pf

CLOUDS, PARTS, CATEGORIES = make_furniture(2, seed=0, points=256)
CLASSIFIER_SETTINGS = [
    {"model": "3dmfv", "grid": 1},
    {"model": "3dmfv-voxnet", "orientation": "any", "corrupt": "delete,occlude,outliers,jitter,rotate"},
    {"model": "3dmfv-mlp", "mixture": "em", "grid": 2, "variant": "ss"},
    {"model": "3dmfv-linear", "variant": "min", "sigma": 0.3, "recipe": "paper"},
    {"model": "ellipsoid", "partitions": "3,2", "resolution": 8, "channels": 12, "frame": "parent"},
    {"model": "ellipsoid", "partitions": 0, "spherical": True, "inputs": "points", "recipe": "paper"},
    {"model": "ellipsoid", "inputs": "ellipsoids"},
]
SEGMENTER_SETTINGS = [
    {"model": "3dmfv", "grid": 1, "epochs": 20},
    {"model": "ellipsoid", "partitions": (3, 2), "resolution": 8, "epochs": 40},
]


def get_model_name(settings):
    return settings["model"]


@pytest.fixture(scope="module", params=CLASSIFIER_SETTINGS, ids=get_model_name)
def saved_classifier(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    return pf.Classifier(epochs=1, **request.param).fit(CLOUDS, CATEGORIES, output=path), pf.load(path)


@pytest.fixture(scope="module", params=SEGMENTER_SETTINGS, ids=get_model_name)
def saved_segmenter(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    segmenter = pf.Segmenter(orientation="aligned", validation=0, **request.param)
    segmenter.fit(CLOUDS[:4], PARTS[:4], CATEGORIES[:4], output=path)
    return pf.load(path)


def test_loaded_classifier_predicts_the_same_in_any_row_order(saved_classifier):
    trained, loaded = saved_classifier
    cloud = make_random_cloud(0, 9000)
    assert loaded.predict(cloud[::-1]) == trained.predict(cloud)


def test_classifier_is_finite_on_degenerate_clouds(saved_classifier):
    for prediction in saved_classifier[1].predict_many(list(DEGENERATE_CLOUDS.values())):
        assert np.isfinite([prediction.novelty, *get_probabilities(prediction)]).all()


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_recipe_generalizes_to_new_clouds(recipe):
    clouds, _, categories = make_furniture(10, seed=1, points=256)
    classifier = pf.Classifier(model="3dmfv-mlp", grid=3, orientation="upright", recipe=recipe, epochs=100)
    assert classifier.fit(clouds, categories).evaluate(CLOUDS, CATEGORIES).accuracy >= 7 / 8


def test_segmenter_fits_a_training_cloud(saved_segmenter):
    parts = saved_segmenter.predict(CLOUDS[0], CATEGORIES[0])
    assert np.mean([parts.names[label] for label in parts.labels] == PARTS[0]) > 0.7


def test_segmenter_leaves_a_nan_row_unlabeled(saved_segmenter):
    assert saved_segmenter.predict(np.vstack([CLOUDS[0], [[np.nan, 0, 0]]])).labels[-1] == -1


def test_segmenter_is_finite_on_degenerate_clouds(saved_segmenter):
    for parts in saved_segmenter.predict_many(list(DEGENERATE_CLOUDS.values())):
        assert np.isfinite(parts.confidence).all()
