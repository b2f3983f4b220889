"""The models that ship with the package."""

import numpy as np
import pytest
import trimesh
from helpers import make_furniture

import pointfold as pf
from pointfold.api.load import get_estimator_class
from pointfold.core.task import Task
from pointfold.models.model_file import BUNDLED_DIRECTORY
from pointfold.transforms.preprocess import UP_ROTATIONS

CLOUDS, PART_LABELS, _ = make_furniture(6, 2, 1024)


def make_georeferenced_chair(up):
    return CLOUDS[0] @ np.array(UP_ROTATIONS[up]) * 1000 + [5e5, 5.4e6, 300]


@pytest.mark.parametrize("up", UP_ROTATIONS)
def test_modelnet40_accepts_any_up_axis_unit_and_position(up):
    prediction = pf.load("modelnet40").predict(make_georeferenced_chair(up))
    assert (prediction.label, prediction.up) == ("chair", up)


@pytest.mark.parametrize("up", UP_ROTATIONS)
def test_shapenetpart_accepts_any_up_axis_unit_and_position(up):
    parts = pf.load("shapenetpart").predict(make_georeferenced_chair(up))
    assert (parts.category, parts.up) == ("Chair", up)
    expected = np.where(PART_LABELS[0] == "top", "seat", PART_LABELS[0])
    assert np.mean([parts.names[label] for label in parts.labels] == expected) > 0.85


def test_modelnet40_classifies_a_mesh(tmp_path):
    trimesh.creation.cone(1, 2.5).export(tmp_path / "cone.off")
    assert pf.load("modelnet40").predict(tmp_path / "cone.off").label == "cone"


@pytest.mark.parametrize("name", ["modelnet40", "shapenetpart"])
def test_street_scene_is_unknown(name):
    rng = np.random.default_rng(0)
    objects = [cloud + np.array([*rng.uniform(-6, 6, 2), 0]) for cloud in CLOUDS[::2]]
    ground = rng.uniform(-7, 7, (8000, 3)) * [1, 1, 0.002]
    assert pf.load(name).predict(np.vstack([*objects, ground])).unknown


def test_bundled_name_takes_precedence_over_a_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "modelnet40").mkdir()
    assert len(pf.load("modelnet40").classes) == 40


def test_each_bundled_model_is_under_four_megabytes():
    assert max(path.stat().st_size for path in BUNDLED_DIRECTORY.iterdir()) < 4e6


@pytest.mark.parametrize("task", Task)
def test_every_task_has_an_estimator(task):
    assert get_estimator_class(task).task is task
