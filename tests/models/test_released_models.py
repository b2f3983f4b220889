"""A file saved by a released format version opens, and predicts as that release did.

The files and expected outputs in `released/` come from the release that wrote them, and are never regenerated.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from seeded_models import hash_tensor_layout, make_probe_cloud, summarize_prediction, write_seeded_model

import pointfold as pf

RECORD_PATHS = sorted((Path(__file__).parent / "released").glob("*.json"))


def load_released_model(record_path, directory):
    record = json.loads(record_path.read_text())
    if "tensors" in record:
        return pf.load(write_seeded_model(record, directory / "model.safetensors")), record
    return pf.load(record_path.with_suffix(".safetensors")), record


@pytest.mark.parametrize("record_path", RECORD_PATHS, ids=lambda path: path.stem)
def test_released_model_predicts_as_when_it_was_saved(record_path, tmp_path):
    model, record = load_released_model(record_path, tmp_path)
    actual = summarize_prediction(model.predict(make_probe_cloud()))
    expected = record["expected"]
    np.testing.assert_allclose(actual["probabilities"], expected["probabilities"], atol=1e-3)
    assert actual["novelty"] == pytest.approx(expected["novelty"], rel=5e-3)
    assert actual.get("labels") == expected.get("labels")


@pytest.mark.parametrize("name", ["v1_3dmfv_voxnet_classify", "v1_ellipsoid_segment"])
def test_released_model_loads_every_tensor(name, tmp_path):
    model, record = load_released_model(RECORD_PATHS[0].with_stem(name), tmp_path)
    tensors = model.model.state_dict()
    layout = {key: [str(tensor.numpy().dtype), list(tensor.shape)] for key, tensor in tensors.items()}
    assert hash_tensor_layout(layout) == record["layout_hash"]
