import numpy as np
import pytest
import torch
from helpers import make_furniture

import pointfold as pf
from pointfold.training import trainer

pytestmark = pytest.mark.filterwarnings("ignore:.*they are dropped")


def make_training_data(seed):
    """Three of the bundled classifier's classes, one of them in another letter case, and a new class."""
    clouds, _, categories = make_furniture(6, seed)
    return clouds, [{"chair": "Chair", "stool": "tripod"}.get(category, category) for category in categories]


@pytest.fixture
def skip_training_steps(monkeypatch):
    monkeypatch.setattr(trainer, "train_model", lambda model, *_: model.eval() and {})


@pytest.mark.parametrize("layer", ["logits", "vote_logits"])
def test_shared_classes_keep_their_output_rows(layer, skip_training_steps):
    pretrained = pf.load("modelnet40")
    tuned = pf.Classifier(init="modelnet40").fit(*make_training_data(0))
    actual = tuned.model.network.get_submodule(layer).weight.unflatten(0, (2, -1))
    expected = pretrained.model.network.get_submodule(layer).weight.unflatten(0, (2, -1))
    for name in "Chair", "lamp", "table":
        assert torch.equal(actual[:, tuned.classes.index(name)], expected[:, pretrained.classes.index(name.lower())])


def test_shared_parts_keep_their_output_rows(segmenter, tmp_path, skip_training_steps):
    segmenter.save(tmp_path / "model.safetensors")
    tuned = pf.Segmenter(init=tmp_path / "model.safetensors").fit(*make_furniture(2, seed=0, kinds=["table"]))
    table_rows = segmenter.model.metadata.build_part_table()[segmenter.categories.index("table"), :2]
    expected = segmenter.model.network.decoder.logits.weight[table_rows]
    assert torch.equal(tuned.model.network.decoder.logits.weight, expected)


def test_shared_classes_stay_accurate_after_a_short_run():
    tuned = pf.Classifier(init="modelnet40", epochs=10).fit(*make_training_data(0))
    clouds, _, categories = make_furniture(6, seed=1, kinds=["chair", "lamp", "table"])
    assert tuned.evaluate(clouds, categories).accuracy >= 0.9


def test_dropped_classes_are_reported(skip_training_steps):
    with pytest.warns(pf.PointfoldWarning, match="37 of the pretrained model's 40 classes.*'airplane'"):
        pf.Classifier(init="modelnet40").fit(*make_training_data(0))


def test_new_features_keep_the_pretrained_map_weights(skip_training_steps):
    clouds, categories = make_training_data(0)
    clouds = [pf.Cloud(cloud, {"intensity": np.cos(cloud[:, 0])}) for cloud in clouds]
    tuned = pf.Classifier(init="modelnet40", features="intensity").fit(clouds, categories)
    expected = pf.load("modelnet40").model.network.embed[0].linear.weight
    assert torch.equal(tuned.model.network.embed[0].linear.weight[:, : expected.shape[1]], expected)


def test_pretrained_model_determines_the_network(tmp_path):
    data = make_training_data(0)
    pf.Classifier(model="3dmfv-linear", grid=3, epochs=1).fit(*data, output=tmp_path / "model.safetensors")
    settings = pf.Classifier(init=tmp_path / "model.safetensors", epochs=1).fit(*data).info()["settings"]
    assert (settings["model"], settings["grid"]) == ("3dmfv-linear", 3)
