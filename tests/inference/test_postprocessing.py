import numpy as np
import pytest
import torch

from pointfold.core.settings import UP_AXES
from pointfold.inference.postprocessing import (
    compute_part_probabilities,
    compute_probabilities,
    compute_small_part_mask,
    select_labels,
    select_up_axis,
)

PART_LOGITS = np.eye(3)[[0] * 6 + [1] * 3 + [2]].T  # The parts win 60%, 30% and 10% of the points.
PART_LABELS = np.array([5, 7, 9])
ALL_VALID = np.ones(10, bool)


def test_up_axis_has_the_most_probable_upright_class():
    misoriented_logits = torch.full((6, 2), 3.0)
    misoriented_logits[UP_AXES.index("-x")] = -3
    assert UP_AXES[select_up_axis(torch.zeros(6, 2), misoriented_logits, 0.4)] == "-x"


@pytest.mark.parametrize(("log_prior", "expected"), [(0.05, "-x"), (0.4, "+y")])
def test_prior_decides_between_similar_poses(log_prior, expected):
    logits = np.zeros((6, 2), np.float32)
    logits[UP_AXES.index("-x"), 0] = 0.5
    assert UP_AXES[select_up_axis(logits, logits[:, :0], log_prior)] == expected


@pytest.mark.parametrize(("temperature", "expected"), [(None, 0.9), (2, 0.75)])
def test_temperature_divides_the_logits(temperature, expected):
    assert compute_probabilities(torch.tensor([9.0, 1.0]).log(), temperature)[0] == pytest.approx(expected)


def test_small_part_is_never_predicted():
    mask = compute_small_part_mask(PART_LOGITS, np.full(3, 0.2))
    labels, _ = select_labels(compute_part_probabilities(PART_LOGITS, mask, None, ALL_VALID), PART_LABELS)
    assert set(labels.tolist()) == {5, 7}


def test_largest_part_is_never_masked():
    assert (compute_small_part_mask(PART_LOGITS, np.ones(3))[:, 0] == 0).tolist() == [True, False, False]


def test_invalid_point_has_no_label_and_no_confidence():
    probabilities = compute_part_probabilities(PART_LOGITS, None, None, np.arange(10) > 0)
    labels, confidence = select_labels(probabilities, PART_LABELS)
    assert labels.tolist() == [-1, 5, 5, 5, 5, 5, 7, 7, 7, 9]
    assert confidence[:2].tolist() == pytest.approx([0, np.e / (np.e + 2)])
