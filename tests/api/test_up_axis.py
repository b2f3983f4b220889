"""Estimating the up axis with up="auto"."""

import numpy as np
import pytest
from helpers import make_furniture

import pointfold as pf
from pointfold.transforms.preprocess import UP_ROTATIONS

CLOUDS, _, CATEGORIES = make_furniture(6, 2, 1024)


def test_upright_model_estimates_the_up_axis(classifier):
    expected = list(UP_ROTATIONS) * 4
    rotated = [cloud @ np.array(UP_ROTATIONS[up]) for cloud, up in zip(CLOUDS, expected, strict=True)]
    actual = np.array([prediction.up for prediction in classifier.predict_many(rotated, up="auto")])
    assert np.mean(actual == expected) > 0.9


def test_aligned_model_rejects_up_auto():
    classifier = pf.Classifier(orientation="aligned", epochs=1).fit(CLOUDS, CATEGORIES)
    with pytest.raises(pf.PointfoldError, match="aligned"):
        classifier.predict(CLOUDS[0], up="auto")
