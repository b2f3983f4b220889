"""The scikit-learn estimators and transformers."""

import numpy as np
import pytest
from helpers import make_furniture
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pointfold as pf
from pointfold.models.specs import MODEL_SPECS
from pointfold.sklearn import CloudClassifier, CloudSegmenter, EllipsoidMaps, Embedding, FisherVectors

CLOUDS, PART_LABELS, CATEGORIES = make_furniture(6, 2, 1024)


@pytest.mark.parametrize("encoder", [FisherVectors(grid=3), EllipsoidMaps(resolution=4), Embedding(up="+z")], ids=repr)
def test_transformer_works_in_a_pipeline(encoder):
    pipeline = make_pipeline(encoder, StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, CLOUDS, CATEGORIES, cv=3).mean() > 0.6


@pytest.mark.parametrize("frame", ["cloud", "parent"])
def test_ellipsoid_maps_uses_the_frame(frame):
    expected = pf.ellipsoid_maps(pf.normalize(CLOUDS[:1]), 4, 2, frame=frame).ellipsoids.ravel()
    (actual,) = EllipsoidMaps(4, 2, frame).transform(CLOUDS[:1])
    np.testing.assert_allclose(actual[-len(expected) :], expected, atol=1e-5)


def test_clone_keeps_the_settings():
    parameters = clone(CloudClassifier("ellipsoid", recipe="paper", frame="parent")).set_params(seed=4).get_params()
    assert (parameters["recipe"], parameters["frame"], parameters["seed"]) == ("paper", "parent", 4)


@pytest.mark.parametrize("name", [name for name, spec in MODEL_SPECS.items() if pf.Classifier.task in spec.tasks])
def test_every_setting_of_a_model_is_a_parameter(name):
    assert MODEL_SPECS[name].defaults.keys() <= CloudClassifier().get_params().keys()


def test_classifier_works_in_cross_validation():
    scores = cross_val_score(CloudClassifier(epochs=60), np.stack(CLOUDS), CATEGORIES, cv=2, scoring="accuracy")
    assert scores.mean() > 0.8


def test_ignored_classes_have_zero_probability():
    classifier = CloudClassifier(epochs=1, ignore_label="lamp,stool").fit(CLOUDS, CATEGORIES)
    has_probability = classifier.predict_proba(CLOUDS[:2]).any(0)
    assert classifier.classes_[has_probability].tolist() == ["chair", "table"]


def test_segmenter_works_in_cross_validation():
    assert cross_val_score(CloudSegmenter(epochs=150, validation=0), CLOUDS[:6], PART_LABELS[:6], cv=2).mean() > 0.7


def test_segmenter_predicts_names_if_it_was_given_names():
    segmenter = CloudSegmenter(epochs=1, validation=0).fit(CLOUDS[:2], PART_LABELS[:2])
    (labels,) = segmenter.predict(CLOUDS[2:3])
    assert labels.shape == (1024,)
    assert set(labels) <= set(PART_LABELS[0])
