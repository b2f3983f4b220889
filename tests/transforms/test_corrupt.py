import numpy as np
import pytest
import torch
from helpers import make_furniture, make_random_cloud
from hypothesis import given
from hypothesis import strategies as st

import pointfold as pf
from pointfold.training.loaders.objects import TrainingLoader
from pointfold.transforms.corrupt import corrupt_points

POINTS = make_random_cloud(0, 1000).astype(float) * 50 + 1000
CENTROID = POINTS.mean(0)
RADIUS = np.linalg.norm(POINTS - CENTROID, axis=1).max()
seeds = st.integers(0, 999)


@given(seeds)
def test_jitter_has_the_given_standard_deviation(seed):
    points, _ = corrupt_points(POINTS, {"jitter": 0.25}, np.random.default_rng(seed))
    assert (points - POINTS).std() == pytest.approx(RADIUS / 4, rel=0.06)


@given(seeds)
def test_rotation_has_the_given_angle(seed):
    points, _ = corrupt_points(POINTS, {"rotate": 30}, np.random.default_rng(seed))
    rotation = np.linalg.lstsq(POINTS - CENTROID, points - CENTROID)[0]
    assert np.degrees(np.arccos((rotation.trace() - 1) / 2)) == pytest.approx(30)


@pytest.mark.parametrize(("corruption_type", "expected_count"), [("delete", 750), ("occlude", 750), ("outliers", 1250)])
def test_row_indices_identify_the_source_points(corruption_type, expected_count):
    points, row_indices = corrupt_points(POINTS, {corruption_type: 0.25}, np.random.default_rng(0))
    assert len(points) == expected_count
    np.testing.assert_allclose(points[row_indices >= 0], POINTS[row_indices[row_indices >= 0]])


@given(seeds)
def test_outliers_lie_within_the_radius(seed):
    points, _ = corrupt_points(POINTS, {"outliers": 0.25}, np.random.default_rng(seed))
    assert np.linalg.norm(points - CENTROID, axis=1).max() <= RADIUS + 1e-9


@given(seeds)
def test_occlusion_removes_a_ball_around_one_point(seed):
    points, row_indices = corrupt_points(POINTS, {"occlude": 0.25}, np.random.default_rng(seed))
    removed = np.delete(POINTS, row_indices, 0)
    assert any(
        np.square(removed - center).sum(1).max() <= np.square(points - center).sum(1).min() for center in removed
    )


def test_rotation_lowers_a_classifiers_accuracy(classifier):
    clouds, _, categories = make_furniture(6, seed=7)
    corrupted_scores = classifier.evaluate(clouds, categories, corrupt="rotate:90")
    assert corrupted_scores.accuracy < classifier.evaluate(clouds, categories).accuracy


def test_part_labels_follow_corrupted_points_in_evaluation(segmenter):
    clouds, parts, categories = make_furniture(6, seed=7)
    assert segmenter.evaluate(clouds, parts, categories, corrupt={"delete": 0.3, "outliers": 0.01}).accuracy > 0.7


def test_corrupted_training_clouds_are_left_out_of_evaluation(classifier):
    clouds, _, categories = make_furniture(12, seed=1)
    assert classifier.evaluate(clouds, categories, corrupt="jitter").left_out == classifier.info()["trained_on"]


@pytest.mark.parametrize("settings", [{"model": "compact"}, {"model": "3dmfv", "grid": 1}], ids=["compact", "3dmfv"])
def test_training_targets_follow_a_corrupted_sample(settings, monkeypatch):
    loaders = []

    def capture_loader(loader, *_):
        loaders.append(loader)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(TrainingLoader, "load_batches", capture_loader)
        with pytest.raises(KeyboardInterrupt):
            segmenter = pf.Segmenter(corrupt="occlude:0.5,rotate", verbose=False, **settings)
            segmenter.fit(*make_furniture(2, seed=0, points=256))
    loader = loaders[0]
    _, _, samples = loader.sample_augmented(range(loader.recipe.batch_size), loader.recipe.augmentation)
    target_points = next(loader.load_batches(0, 1, 1)).target_points
    for points, targets in zip(samples.points.split(samples.ptr.diff().tolist()), target_points, strict=True):
        assert torch.cdist(targets, points).amin(1).quantile(0.1) < 0.04
