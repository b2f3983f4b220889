import copy
import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch
from helpers import make_furniture, write_file
from hypothesis import given
from hypothesis import strategies as st

import pointfold as pf
from pointfold.models.model_file import BUNDLED_DIRECTORY
from pointfold.models.tensor_file import read_tensor_file, write_tensor_file

CHAIR = make_furniture(1, seed=2)[0][0]
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda items: st.lists(items, max_size=3) | st.dictionaries(st.text(max_size=3), items, max_size=2),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def segmenter_path(segmenter, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "segmenter.safetensors"
    segmenter.save(path)
    return path


def write_with_metadata(source_path, key_path, value):
    """Return a copy of the model file with one metadata value replaced, and a valid checksum."""
    arrays, document, _ = read_tensor_file(source_path)
    *parent_keys, key = key_path.split(".")
    parent = document
    for parent_key in parent_keys:
        parent = parent[parent_key]
    parent[key] = value
    path = source_path.with_name("edited.safetensors")
    write_tensor_file(path, arrays, document)
    return path


def test_loaded_classifier_predicts_the_same(classifier, tmp_path):
    classifier.save(tmp_path / "model.safetensors")
    assert pf.load(tmp_path / "model.safetensors").predict(CHAIR) == classifier.predict(CHAIR)


def test_loaded_segmenter_predicts_the_same(segmenter, segmenter_path):
    actual = pf.load(segmenter_path).predict(CHAIR)
    np.testing.assert_array_equal(actual.confidence, segmenter.predict(CHAIR).confidence)


def test_loaded_model_has_the_same_metadata(segmenter, segmenter_path):
    assert pf.load(segmenter_path).info() == segmenter.info()


def test_version_1_model_saves_as_the_current_version(tmp_path):
    original = pf.load(BUNDLED_DIRECTORY / "shapenetpart.safetensors")
    original.save(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(pf.load(tmp_path / "model.safetensors").embed(CHAIR), original.embed(CHAIR))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data: data[:-100], "truncated"),
        (lambda data: b"PK\x03\x04 a pickle", "not a model file"),
        (lambda data: data[:-5000] + bytes([data[-5000] ^ 1]) + data[-4999:], "checksum"),
        (lambda data: safetensors.numpy.save({"weight": np.zeros(2)}), "not a Pointfold model"),
        (lambda data: safetensors.numpy.save({}, {"pointfold": json.dumps({"format_version": 99})}), "Upgrade"),
    ],
)
def test_corrupt_file_is_rejected(segmenter_path, tmp_path, corrupt, message):
    with pytest.raises(pf.ModelFileError, match=message):
        pf.load(write_file(tmp_path / "model.safetensors", corrupt(segmenter_path.read_bytes())))


def test_missing_file_is_rejected(tmp_path):
    with pytest.raises(pf.ModelFileError, match="no such model"):
        pf.load(tmp_path / "absent")


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        ("temperature", "hot", "temperature must be a number"),
        ("size_range", [], "size_range must be a list of 2"),
        ("architecture.partitions", 10**9, "partitions must be an integer"),
        ("architecture.fine_blocks", 10**9, "fine_blocks must be an integer"),
        ("architecture.fine_width", 32, "does not fit its weights"),
        ("settings.points", 10**9, "points must be"),
        ("settings.model", "pointnet", "model cannot be"),
        ("least_shares", [0.1], "a value for each part"),
        ("parts", [], "parts must cover"),
        ("training.history", {"epoch": "many"}, "history.epoch"),
    ],
)
def test_invalid_metadata_is_rejected(segmenter_path, key_path, value, message):
    with pytest.raises(pf.ModelFileError, match=message):
        pf.load(write_with_metadata(segmenter_path, key_path, value))


@given(st.data(), JSON_VALUES)
def test_any_metadata_value_is_usable_or_rejected(segmenter_path, data, value):
    document = read_tensor_file(segmenter_path)[1]
    nested_keys = [f"{parent}.{key}" for parent in ("settings", "architecture") for key in document[parent]]
    key_path = data.draw(st.sampled_from([*document, *nested_keys]))
    try:
        parts = pf.load(write_with_metadata(segmenter_path, key_path, value)).predict(CHAIR)
    except pf.PointfoldError:
        return
    assert np.isfinite(parts.confidence).all()


def test_reading_a_model_file_does_not_import_torch():
    script = (
        "import sys; from pointfold.models.model_file import find_model_file, read_model_file;"
        "read_model_file(find_model_file('modelnet40')); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_float64_weights_load_as_float32(classifier, tmp_path):
    doubled = copy.deepcopy(classifier)
    doubled.model.double()
    doubled.save(tmp_path / "model.safetensors")
    assert pf.load(tmp_path / "model.safetensors").predict(CHAIR) == classifier.predict(CHAIR)


@pytest.fixture
def default_to_float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_float64_default_changes_no_prediction(request):
    expected = pf.load("shapenetpart").predict(CHAIR)
    request.getfixturevalue("default_to_float64")
    np.testing.assert_array_equal(pf.load("shapenetpart").predict(CHAIR).confidence, expected.confidence, strict=True)


def test_float64_default_trains_float32_weights(default_to_float64):
    segmenter = pf.Segmenter(epochs=1, verbose=False).fit(*make_furniture(2, seed=0))
    assert {parameter.dtype for parameter in segmenter.model.parameters()} == {torch.float32}
