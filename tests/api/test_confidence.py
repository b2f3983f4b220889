"""Calibrated confidence and the `unknown` flag."""

import numpy as np
import pytest
from helpers import make_furniture

import pointfold as pf

CLOUDS, _, CATEGORIES = make_furniture(6, 2, 1024)


def make_non_furniture():
    rng = np.random.default_rng(0)
    noise = rng.uniform(-1, 1, (1024, 3))
    objects = [cloud + np.append(rng.uniform(-8, 8, 2), 0) for cloud in CLOUDS]
    return {
        "noise": noise,
        "sphere": noise / np.linalg.norm(noise, axis=1, keepdims=True),
        "street": np.vstack([noise * [9, 9, 0], *objects]),
    }


NON_FURNITURE = make_non_furniture()


@pytest.fixture(params=["classifier", "segmenter"])
def estimator(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("name", NON_FURNITURE)
def test_out_of_distribution_cloud_is_unknown(estimator, name):
    assert estimator.predict(NON_FURNITURE[name]).unknown


def test_ordinary_clouds_are_rarely_unknown(estimator):
    clouds, _, _ = make_furniture(10, 5)
    assert np.mean([result.unknown for result in estimator.predict_many(clouds)]) <= 0.15


def test_confidence_is_near_chance_for_random_labels():
    clouds, _, _ = make_furniture(60, 0, 128, ["chair", "table"])
    labels = np.random.default_rng(0).integers(2, size=120)
    classifier = pf.Classifier(epochs=15, validation=0.4).fit(clouds, labels)
    assert classifier.info()["calibrated"]
    assert np.mean([prediction.confidence for prediction in classifier.predict_many(CLOUDS[:6])]) < 0.7


def test_model_without_a_validation_split_is_uncalibrated():
    assert not pf.Classifier(epochs=1, validation=0).fit(CLOUDS, CATEGORIES).info()["calibrated"]
