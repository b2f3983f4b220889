import numpy as np
import pytest

import pointfold as pf
from pointfold.datasets.scenes.synthetic import generate_scene

GENERATOR = np.random.default_rng(0)
POSITIONS = GENERATOR.uniform(-100, 100, (80_000, 2))
GROUND_HEIGHTS = GENERATOR.normal(31.7, 0.03, len(POSITIONS))


@pytest.fixture(scope="module")
def aerial():
    return pf.load("aerial")


def test_it_classifies_a_generated_village(aerial):
    scene = generate_scene(5, 100, 4, slope=0.25, buildings=20)
    class_iou = aerial.evaluate(scene).class_iou
    assert min(class_iou[2], class_iou[5], class_iou[6]) > 0.9
    assert not aerial.predict(scene).unknown


def test_a_flat_roof_120_meters_wide_is_a_building(aerial):
    is_roof = (np.abs(POSITIONS) < 60).all(1)
    labels = aerial.predict(np.c_[POSITIONS, GROUND_HEIGHTS + 8 * is_roof]).labels
    assert np.mean(labels == np.where(is_roof, 6, 2)) > 0.98


def test_a_steep_hill_is_ground(aerial):
    hill = 30 * np.exp(-np.square(POSITIONS).sum(1) / 800)
    labels = aerial.predict(np.c_[POSITIONS, GROUND_HEIGHTS + hill]).labels
    assert np.mean(labels[hill > 3] == 2) > 0.98


def test_centimeters_taken_for_meters_are_unknown(aerial):
    assert aerial.predict(100 * generate_scene(5, 15, 4).points).unknown
