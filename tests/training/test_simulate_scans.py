"""Training with `simulate_scans`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import make_furniture

import pointfold as pf
from pointfold.training import calibration
from pointfold.training.loaders import views

CLOUDS, PART_NAMES, CATEGORIES = make_furniture(3, seed=2, points=600, kinds=("chair", "lamp"))


@pytest.fixture(scope="module")
def simulated_classifier():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(calibration, "_MAX_CLOUD_COUNT", 64)
        return pf.Classifier(simulate_scans=True, use_size=True, epochs=8, verbose=False).fit(CLOUDS, CATEGORIES)


@pytest.fixture(scope="module")
def simulator():
    """Only chairs' backs and lamps' bases have labels."""
    labels = [np.where(np.isin(names, ["back", "base"]), names, "none") for names in PART_NAMES]
    segmenter = pf.Segmenter(simulate_scans=True, ignore_label="none", verbose=False)
    return segmenter._create_trainer(CLOUDS, CATEGORIES, labels).simulator


def test_validation_scores_several_views_of_each_cloud(simulated_classifier):
    assert simulated_classifier.validation.count == 2 * views.count_views_per_cloud(2)


def test_size_range_includes_the_radii_of_views(simulated_classifier):
    min_shape_radius = simulated_classifier._create_trainer(CLOUDS, CATEGORIES, None).store.index["size"].min()
    assert simulated_classifier.model.metadata.size_range[0] < min_shape_radius


def test_setting_is_saved(simulated_classifier, tmp_path):
    simulated_classifier.save(tmp_path / "model.safetensors")
    assert pf.load(tmp_path / "model.safetensors").settings.simulate_scans


def test_other_models_reject_the_setting():
    with pytest.raises(pf.PointfoldError, match="simulate_scans is not a setting of 3dmfv"):
        pf.Classifier(model="3dmfv", simulate_scans=True).fit(CLOUDS, CATEGORIES)


def test_sample_depends_only_on_the_seed_and_its_index(simulator):
    cloud_indices = np.zeros(8, np.int64)
    samples = simulator.load_training_batch(cloud_indices, range(8)).split_clouds()
    shard = simulator.load_training_batch(cloud_indices[:3], range(3, 8, 2)).split_clouds()
    other_seed = replace(simulator, seed=1).load_training_batch(cloud_indices, range(8)).split_clouds()
    assert all(map(torch.equal, samples[3::2], shard))
    assert not any(map(torch.equal, samples, other_seed))


def test_training_samples_mix_views_and_complete_shapes(simulator):
    point_counts = simulator.load_training_batch(np.zeros(64, np.int64), range(64)).ptr.diff()
    assert 0.3 < (point_counts < 590).float().mean() < 0.7


def test_part_targets_are_visible_labeled_points(simulator):
    cloud_indices = np.arange(3)
    batch = simulator.load_views(cloud_indices, 0)
    targets = simulator.load_targets(batch, cloud_indices, np.zeros(3), 32)
    for index in cloud_indices:
        view = batch.slice_clouds(slice(index, index + 1))
        distances, rows = torch.cdist(targets.points[index].double(), view.points.double()).min(1)
        assert distances.max() < 1e-6
        assert torch.equal(view.labels[rows], targets.labels[index])
    assert targets.labels.min() >= 0


def test_view_without_labeled_points_has_the_targets_of_its_shape(simulator):
    cloud_indices = np.arange(2)
    batch = simulator.load_views(cloud_indices, 0)
    unlabeled = replace(batch, labels=torch.full_like(batch.labels, -1))
    assert simulator.load_targets(unlabeled, cloud_indices, np.zeros(2), 32).labels.min() >= 0


def test_segmenter_trains_and_validates_on_views(monkeypatch):
    monkeypatch.setattr(calibration, "_MAX_CLOUD_COUNT", 32)
    monkeypatch.setattr(views, "_MAX_VIEWS_PER_CLOUD", 2)
    segmenter = pf.Segmenter(simulate_scans=True, epochs=4, verbose=False).fit(CLOUDS, PART_NAMES, CATEGORIES)
    assert segmenter.validation.count == 4
    assert segmenter.model.metadata.part_temperature is not None
