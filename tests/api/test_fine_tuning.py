"""Fine-tuning with `init`."""

import numpy as np
import pytest
from helpers import get_probabilities, make_furniture

import pointfold as pf

pytestmark = pytest.mark.filterwarnings("ignore:.*the pretrained model's .* classes")

CLOUDS, PART_LABELS, CATEGORIES = make_furniture(6, 2, 1024)
TRAIN_CLOUDS, TRAIN_PART_LABELS, TRAIN_CATEGORIES = make_furniture(2, 0)


@pytest.fixture(scope="module")
def pretrained_path(classifier, tmp_path_factory):
    path = tmp_path_factory.mktemp("pretrained") / "pretrained.safetensors"
    classifier.save(path)
    return path


@pytest.fixture(scope="module")
def fine_tuned(pretrained_path):
    return pf.Classifier(init=pretrained_path, epochs=1).fit(CLOUDS, CATEGORIES)


def test_fine_tuning_beats_training_from_scratch_in_a_short_run():
    accuracies = {}
    for init in None, "shapenetpart":
        segmenter = pf.Segmenter(init=init, epochs=60, validation=0, use_size=True)
        accuracies[init] = segmenter.fit(TRAIN_CLOUDS, TRAIN_PART_LABELS).evaluate(CLOUDS, PART_LABELS).accuracy
    assert accuracies["shapenetpart"] > accuracies[None]


def test_classifier_can_start_from_a_segmenter():
    classifier = pf.Classifier(init="shapenetpart", epochs=60, validation=0, use_size=True)
    assert classifier.fit(TRAIN_CLOUDS, TRAIN_CATEGORIES).evaluate(CLOUDS, CATEGORIES).accuracy > 0.9


def test_segmenter_inherits_the_training_clouds_of_a_classifier(classifier, pretrained_path):
    segmenter = pf.Segmenter(init=pretrained_path, epochs=1).fit(CLOUDS, PART_LABELS)
    assert segmenter.info()["inherited"] == classifier.info()["trained_on"]


def test_evaluate_leaves_out_the_training_clouds_of_the_pretrained_model(classifier, fine_tuned):
    clouds, _, categories = make_furniture(12, 1)
    assert fine_tuned.evaluate(clouds, categories).left_out == classifier.info()["trained_on"]


def test_model_file_has_the_name_of_the_pretrained_model_but_not_its_path(fine_tuned, pretrained_path, tmp_path):
    fine_tuned.save(tmp_path / "model")
    assert pf.load(tmp_path / "model").info()["training"]["init"] == pretrained_path.name
    assert str(pretrained_path.parent).encode() not in (tmp_path / "model").read_bytes()


def test_fine_tuned_model_predicts_the_same_after_loading(fine_tuned, tmp_path):
    fine_tuned.save(tmp_path / "model")
    actual = get_probabilities(pf.load(tmp_path / "model").predict(CLOUDS[0]))
    np.testing.assert_array_equal(actual, get_probabilities(fine_tuned.predict(CLOUDS[0])))
