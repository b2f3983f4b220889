"""The orientation that training chooses, and its hint about fine-tuning."""

import numpy as np
import pytest
from helpers import make_furniture
from scipy.spatial.transform import Rotation

import pointfold as pf
from pointfold.training.hints import suggest_fine_tuning
from pointfold.training.loaders.objects import TrainingSubset

CLOUDS, _, CATEGORIES = make_furniture(6, seed=3)
ROTATIONS = Rotation.random(len(CLOUDS), np.random.default_rng(0)).as_matrix()
ROTATED_CLOUDS = [cloud @ rotation.T for cloud, rotation in zip(CLOUDS, ROTATIONS, strict=True)]


def create_trainer(clouds, categories=CATEGORIES, **settings):
    return pf.Classifier(**settings)._create_trainer(clouds, categories, None)


def test_random_poses_select_any_and_say_so(capsys):
    assert create_trainer(ROTATED_CLOUDS).settings.orientation == "any"
    assert "--orientation any" in capsys.readouterr().err


@pytest.mark.parametrize("step", [1, 2, 3, 6])
def test_upright_shapes_stay_upright(step):
    assert create_trainer(CLOUDS[::step], CATEGORIES[::step]).settings.orientation == "upright"


def test_round_shapes_are_no_evidence_of_random_poses():
    clouds = list(np.random.default_rng(0).standard_normal((len(CATEGORIES), 300, 3)))
    assert create_trainer(clouds).settings.orientation == "upright"


@pytest.mark.parametrize("settings", [{"orientation": "upright"}, {"model": "ellipsoid"}])
def test_given_orientation_and_paper_models_are_not_changed(settings):
    assert create_trainer(ROTATED_CLOUDS, **settings).settings.orientation == "upright"


@pytest.mark.parametrize(("accuracy", "expects_hint"), [(0.5, True), (7 / 8, False)])
def test_fine_tuning_is_suggested_only_when_it_clearly_wins(classifier, accuracy, expects_hint):
    trainer = create_trainer(CLOUDS)
    is_validation = np.arange(len(CLOUDS)) % 3 == 0
    label_map = trainer.label_map
    train_indices = np.flatnonzero(~is_validation)
    subset = TrainingSubset(trainer.store, train_indices, label_map.class_indices, label_map.local_part_indices)
    hint = suggest_fine_tuning(classifier.model.metadata, subset, np.flatnonzero(is_validation), accuracy)
    assert ("--init modelnet40" in (hint or "")) == expects_hint
