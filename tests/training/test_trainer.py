import numpy as np
import pytest
import torch
from helpers import make_furniture, make_random_cloud, write_class_directories, write_file

import pointfold as pf

CLOUDS, _, CATEGORIES = make_furniture(3, seed=0)


def train_to_bytes(seed, path):
    pf.Classifier(epochs=8, seed=seed).fit(CLOUDS, CATEGORIES, output=path)
    return path.read_bytes()


def test_seed_determines_the_model_file(tmp_path):
    first, repeated, other = (train_to_bytes(seed, tmp_path / "model") for seed in (0, 0, 1))
    assert first == repeated != other


def test_training_leaves_the_callers_generator_unchanged():
    state = torch.get_rng_state()
    pf.Classifier(epochs=1).fit(CLOUDS, CATEGORIES)
    assert torch.equal(torch.get_rng_state(), state)


def test_unwritable_output_is_rejected_before_data_is_read(tmp_path):
    with pytest.raises(pf.PointfoldError, match="cannot write"):
        pf.Classifier().fit(tmp_path / "absent", output=write_file(tmp_path / "file", "") / "model.safetensors")


def test_test_split_is_never_read(tmp_path):
    write_class_directories(tmp_path, 3, seed=0, split="train")
    write_file(tmp_path / "chair/test/corrupt.ply", "not a PLY file")
    assert pf.Classifier(epochs=1, validation=0).fit(tmp_path).info()["trained_on"] == 12


def test_rare_class_is_learned():
    tables = make_furniture(60, seed=0, kinds=["table"])[0]
    stools = make_furniture(2, seed=0, kinds=["stool"])[0]
    classifier = pf.Classifier(epochs=25, validation=0).fit(tables + stools, np.array([10] * 60 + [2] * 2))
    predictions = classifier.predict_many(make_furniture(5, seed=1, kinds=["stool", "table"])[0])
    assert [prediction.label for prediction in predictions] == [2] * 5 + [10] * 5


def test_environment_variable_selects_float32(monkeypatch):
    monkeypatch.setenv("POINTFOLD_FLOAT32", "1")
    assert pf.Classifier(epochs=1).fit(CLOUDS, CATEGORIES).info()["training"]["precision"] == "float32"


def test_run_by_minutes_continues_after_the_first_step():
    assert pf.Classifier(minutes=0.01).fit(CLOUDS, CATEGORIES).info()["training"]["steps"] >= 2


def test_augmentation_record_keeps_its_stored_keys(classifier):
    expected = {"stretch", "sparse", "cut", "hides", "jitter", "strays", "wrong_pose", "tipped"}
    assert expected <= set(classifier.info()["training"]["augmentation"])


def test_cross_validation_scores_each_cloud_once():
    fold_scores = pf.Classifier(epochs=2).cross_validate(CLOUDS, CATEGORIES, folds=3)
    assert [scores.count for scores in fold_scores] == [4, 4, 4]


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({}, ["a", "a"], "two classes"),
        ({}, ["a"], "2 clouds but 1 labels"),
        ({}, None, "no classes"),
        ({"features": "rgb"}, ["a", "b"], "rgb"),
    ],
)
def test_unusable_training_data_is_rejected(settings, labels, message):
    with pytest.raises(pf.PointfoldError, match=message):
        pf.Classifier(**settings).fit([make_random_cloud(0, 20), make_random_cloud(1, 20)], labels)
