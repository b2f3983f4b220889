import pytest
from helpers import make_furniture, make_random_cloud

import pointfold as pf
from pointfold.core.task import Task
from pointfold.models.specs import MODEL_SPECS, ModelSpec


def test_one_module_and_one_spec_row_make_a_model(monkeypatch, tmp_path):
    spec = ModelSpec("toy_model", tasks={Task.CLASSIFY: {}}, defaults={"orientation": "upright", "points": 256})
    monkeypatch.setitem(MODEL_SPECS, "toy", spec)
    clouds, _, categories = make_furniture(8, seed=0, kinds=["lamp", "table"])
    pf.Classifier(model="toy").fit(clouds, categories, output=tmp_path / "toy.safetensors")
    test_clouds, _, test_categories = make_furniture(5, seed=1, kinds=["lamp", "table"])
    assert pf.load(tmp_path / "toy.safetensors").evaluate(test_clouds, test_categories).accuracy == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"model": "compat"}, "Did you mean 'compact'"),
        ({"orientation": "uprite"}, "Did you mean 'upright'"),
        ({"epochs": 0}, "epochs must be"),
        ({"epochs": 10**400}, "epochs must be"),
        ({"minutes": float("nan")}, "minutes must be"),
        ({"epochs": 1, "minutes": 1}, "not both"),
        ({"grid": 5}, "not a setting of compact"),
        ({"recipe": "paper"}, "not a setting of compact"),
        ({"model": "3dmfv", "use_size": True}, "not a setting of 3dmfv"),
        ({"model": "3dmfv", "init": "modelnet40"}, "cannot start from"),
        ({"model": "ellipsoid", "partitions": "16,x"}, "partitions must be"),
        ({"model": "ellipsoid", "resolution": 128}, "at most 262,144"),
        ({"corrupt": "jiter"}, "Did you mean 'jitter'"),
        ({"corrupt": "delete:half"}, "needs a number"),
        ({"corrupt": "delete:50"}, "from 0 to"),
        ({"device": "cuda:99"}, "no device"),
    ],
)
def test_invalid_setting_is_rejected(settings, message):
    with pytest.raises(pf.PointfoldError, match=message):
        pf.Classifier(**settings).fit([make_random_cloud(0, 20), make_random_cloud(1, 20)], ["a", "b"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "3dmfv-mlp"}, "does not support the task segment"),
        ({"model": "3dmfv", "grid": 17}, "at most 16"),
        ({"model": "ellipsoid", "inputs": "ellipsoids"}, "inputs must be"),
    ],
)
def test_model_that_cannot_segment_is_rejected(settings, message):
    with pytest.raises(pf.PointfoldError, match=message):
        pf.Segmenter(**settings)
