import numpy as np
import pytest

from pointfold.evaluation.metrics import ClassScores, PartScores

PARTS = ["a", "b", "c"]
PREDICTIONS = [("x", part) for part in PARTS]


def test_part_scores_follow_the_papers():
    scores = PartScores()
    scores.add("x", PARTS, ["a", "b"], PREDICTIONS, np.array([[3, 1, 0], [0, 4, 0]]))  # c is absent from both.
    scores.add("x", PARTS, ["a"], PREDICTIONS, np.array([[1, 0, 1]]))
    scores.add("y", ["a"], ["a"], PREDICTIONS, np.array([[2, 0, 0]]))  # The category is misclassified.
    miou_sum = (3 / 4 + 4 / 5 + 1) / 3 + (1 / 2 + 1 + 0) / 3
    assert scores.instance_miou == pytest.approx(miou_sum / 3)
    assert scores.class_miou == pytest.approx(miou_sum / 4)
    assert scores.accuracy == pytest.approx(8 / 12)
    assert scores.pooled_iou == pytest.approx((4 / 8 + 4 / 5 + 0) / 3)


def test_part_that_is_never_predicted_has_zero_iou():
    scores = PartScores()
    scores.add("x", PARTS, ["a", "b"], PREDICTIONS, np.array([[9, 0, 0], [1, 0, 0]]))
    scores.add("x", PARTS, ["a"], PREDICTIONS, np.array([[10, 0, 0]]))
    assert scores.to_dict()["categories"]["x"]["parts"] == {"a": pytest.approx(0.95), "b": 0}
    assert scores.format_table()[1][-1] == "a 95.0%, b 0.0%"
    assert scores.instance_miou == pytest.approx((1.9 / 3 + 1) / 2)


def test_class_scores_match_scikit_learn():
    metrics = pytest.importorskip("sklearn.metrics")
    targets, predictions = np.random.default_rng(0).choice(list("abcd"), (2, 200), p=[0.6, 0.2, 0.1, 0.1])
    scores = ClassScores()
    for target, prediction in zip(targets, predictions, strict=True):
        scores.add(target, prediction)
    assert scores.weighted_f1 == pytest.approx(metrics.f1_score(targets, predictions, average="weighted"))
    assert scores.mean_class_accuracy == pytest.approx(metrics.balanced_accuracy_score(targets, predictions))


def test_unknown_fraction_covers_all_shards():
    shards = [ClassScores(), ClassScores()]
    for index in range(10):
        shards[index % 2].add("a", "a", is_unknown=index < 3)
    shards[0].merge(shards[1])
    assert shards[0].to_dict()["unknown_fraction"] == 0.3
