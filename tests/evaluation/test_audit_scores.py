"""The statistics behind the checks of labels and units."""

import numpy as np
import pytest

from pointfold.evaluation.audit.labels import score_labels
from pointfold.evaluation.audit.units import find_size_outliers


def test_swapped_labels_get_the_highest_error_probabilities():
    true_labels = np.arange(150) % 3
    features = 4 * np.eye(3)[true_labels] + np.random.default_rng(0).normal(0, 0.6, (150, 3))
    labels = true_labels.copy()
    labels[:6] = (labels[:6] + 1) % 3
    scores = score_labels([features], labels, np.arange(150))
    assert np.flatnonzero(scores.error_probabilities > 0.2).tolist() == list(range(6))
    assert scores.suggestions[:6].tolist() == true_labels[:6].tolist()


def test_uninformative_features_flag_almost_nothing():
    features = np.random.default_rng(0).normal(size=(200, 20))
    scores = score_labels([features], np.arange(200) % 2, np.arange(200))
    assert (scores.error_probabilities > 0.2).sum() <= 2


def test_group_does_not_predict_its_own_labels():
    groups = np.arange(200) // 2
    rng = np.random.default_rng(0)
    features = rng.normal(size=(100, 20))[groups]
    labels = rng.integers(2, size=100)[groups]
    assert score_labels([features], labels, np.arange(200)).accuracy > 0.95
    assert score_labels([features], labels, groups).accuracy < 0.7


@pytest.mark.parametrize(("ratio", "count"), [(1000, 1), (1 / 25.4, 3), (3.28, 2), (100, 10)])
def test_files_in_another_unit_are_size_outliers(ratio, count):
    radii = np.random.default_rng(0).uniform(0.9, 1.1, 40)
    radii[:count] *= ratio
    assert sorted(find_size_outliers(radii, np.arange(40) // 20)) == list(range(count))


def test_class_in_another_unit_is_a_size_outlier():
    radii = np.random.default_rng(0).uniform(0.9, 1.1, 30) * np.repeat([1, 5, 1000], 10)
    assert sorted(find_size_outliers(radii, np.arange(30) // 10)) == list(range(20, 30))


def test_class_with_a_wide_range_of_sizes_has_no_outliers():
    assert not find_size_outliers(np.geomspace(0.1, 10, 50), np.zeros(50, int))
