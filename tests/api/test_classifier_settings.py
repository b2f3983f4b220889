"""The effect of training settings on a classifier."""

import numpy as np
import pytest
from helpers import make_furniture, make_random_cloud, write_class_directories, write_file
from scipy.spatial.transform import Rotation

import pointfold as pf

# Two classes that differ only in size.
SIZED_CLOUDS = [make_random_cloud(seed, 64) * (3 if seed % 2 else 1) for seed in range(40)]
SIZE_LABELS = ["small", "large"] * 20


@pytest.fixture(scope="module")
def size_classifier():
    return pf.Classifier(epochs=30, use_size=True).fit(SIZED_CLOUDS, SIZE_LABELS)


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    return write_class_directories(tmp_path_factory.mktemp("data"), 4, 0)


@pytest.fixture(scope="module")
def directory_classifier(dataset_directory):
    return pf.Classifier(epochs=1).fit(dataset_directory)


def test_orientation_any_classifies_rotated_clouds():
    class_names = ["chair", "lamp", "table"]
    train_clouds, _, train_labels = make_furniture(10, 1, 512, class_names)
    classifier = pf.Classifier(orientation="any", epochs=60).fit(train_clouds, train_labels)
    clouds, _, labels = make_furniture(10, 2, 512, class_names)
    rotated = [Rotation.random(random_state=seed).apply(cloud) for seed, cloud in enumerate(clouds)]
    assert classifier.evaluate(rotated, labels).accuracy >= 0.9


@pytest.mark.parametrize("is_normalized", [False, True])
def test_use_size_is_suggested_only_if_size_separates_the_classes(capsys, is_normalized):
    clouds = pf.normalize(SIZED_CLOUDS) if is_normalized else SIZED_CLOUDS
    pf.Classifier(epochs=1).fit(clouds, SIZE_LABELS)
    assert ("--use-size" in capsys.readouterr().err) != is_normalized


@pytest.mark.parametrize(("scale", "expected"), [(1, "small"), (3, "large")])
def test_use_size_learns_from_size(size_classifier, scale, expected):
    prediction = size_classifier.predict(make_random_cloud(99, 64) * scale)
    assert prediction.label == expected
    assert not prediction.unknown


def test_use_size_flags_a_cloud_in_another_unit(size_classifier):
    with pytest.warns(pf.PointfoldWarning, match="another unit"):
        assert size_classifier.predict(make_random_cloud(99, 64) * 1000).unknown


def test_features_learns_from_a_field():
    labels = [0, 1] * 20
    clouds = []
    for seed, label in enumerate(labels):
        points = make_random_cloud(seed, 64)
        clouds.append(pf.Cloud(points, {"Intensity": points[:, 0] * 20 + 100 * label}))
    classifier = pf.Classifier(epochs=30, features=["intensity"]).fit(clouds[:30], labels[:30])
    assert classifier.evaluate(clouds[30:], labels[30:]).accuracy == 1


def test_training_columns_apply_only_to_files_of_the_same_layout(tmp_path):
    clouds, _, labels = make_furniture(2, 2)
    for index, (cloud, label) in enumerate(zip(clouds, labels, strict=True)):
        path = write_file(tmp_path / f"data/{label}/{index}.txt", "")
        np.savetxt(path, np.column_stack([cloud[:, 0] ** 2, cloud]))
    np.savetxt(tmp_path / "xyz_only.txt", clouds[0])
    classifier = pf.Classifier(epochs=1, columns="1,2,3").fit(tmp_path / "data")
    expected = classifier.predict(clouds[0]).probabilities
    assert classifier.predict(tmp_path / "data/chair/0.txt").probabilities == expected
    assert classifier.predict(tmp_path / "xyz_only.txt").probabilities == expected


def test_evaluating_the_training_directory_scores_only_the_validation_split(directory_classifier, dataset_directory):
    scores = directory_classifier.evaluate(dataset_directory)
    assert (scores.count, scores.left_out) == (4, 12)
    assert scores.accuracy == directory_classifier.validation.accuracy


def test_evaluate_leaves_out_training_clouds_in_a_test_split(directory_classifier, tmp_path):
    write_class_directories(tmp_path, 4, 0, "test")
    write_class_directories(tmp_path, 2, 1, "train")
    scores = directory_classifier.evaluate(tmp_path)
    assert (scores.count, scores.left_out) == (4, 12)


def test_evaluate_raises_if_every_cloud_was_trained_on(dataset_directory):
    classifier = pf.Classifier(epochs=1, validation=0).fit(dataset_directory)
    with pytest.raises(pf.PointfoldError, match="trained on all 16"):
        classifier.evaluate(dataset_directory)
