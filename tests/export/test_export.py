import json
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import DEGENERATE_CLOUDS, get_probabilities, make_furniture

import pointfold as pf
from pointfold.export import onnx_file
from pointfold.models import compact
from pointfold.models.checkpoint import save_model
from pointfold.networks import CompactConfig, base

onnxruntime = pytest.importorskip("onnxruntime")

CLOUDS, PARTS, CATEGORIES = make_furniture(3, seed=2, points=300)
LARGE_CLOUD = np.vstack([make_furniture(1, 3, 100_000)[0][0], [[90, 0, 0], [np.nan, 0, 0]]])
FOREIGN_MODEL = onnx.helper.make_model(onnx.helper.make_graph([], "other", [], [])).SerializeToString()
PROBE_CLOUDS = {
    "ordinary": CLOUDS[0].astype(np.float32),
    "sparse": CLOUDS[0][:100].astype(np.float32),
    "misoriented": np.roll(CLOUDS[0], 1, 1).astype(np.float32),
    "large with an outlier and NaN": LARGE_CLOUD.astype(np.float32),
}


class ExportedModel:
    def __init__(self, estimator, directory):
        self.estimator = estimator
        self.path = directory / "model.onnx"
        estimator.export(self.path)
        self.session = onnxruntime.InferenceSession(self.path)
        self.labels = json.loads(self.session.get_modelmeta().custom_metadata_map["labels"])

    def run(self, points, **inputs):
        return self.session.run(["probabilities", "novelty"], {"points": points} | inputs)


def add_fields(points):
    return pf.Cloud(points, {"intensity": points[:, 2], "normals": np.cos(points)})


@pytest.fixture(scope="module")
def compact_segmenter(tmp_path_factory):
    """A segmenter that uses every optional input and mask. Export time grows with the partition count."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(compact, "_SEGMENTER_CONFIG", CompactConfig(partitions=32))
        segmenter = pf.Segmenter(
            epochs=60, features="intensity,normals", use_size=True, orientation="any", validation=0
        )
        segmenter.fit([add_fields(cloud) for cloud in CLOUDS], PARTS)
    assert segmenter.info()["least_shares"]
    return ExportedModel(segmenter, tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="module")
def bundled_classifier(tmp_path_factory):
    """Its graph estimates the up axis."""
    model = pf.load("modelnet40").model
    model.metadata.architecture["partitions"] = 48  # No weight depends on it.
    directory = tmp_path_factory.mktemp("export")
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    save_model(model, path)
    return ExportedModel(pf.load(path), directory)


@pytest.fixture
def skip_tracing(bundled_classifier, monkeypatch):
    """Make an export reuse the bundled classifier's graph."""
    monkeypatch.setattr(onnx_file, "_trace_graph", lambda _: onnx.load(bundled_classifier.path))


def test_export_writes_one_file(bundled_classifier):
    assert list(bundled_classifier.path.parent.iterdir()) == [bundled_classifier.path]


def test_graphs_have_only_standard_operators(bundled_classifier, compact_segmenter):
    for model in bundled_classifier, compact_segmenter:
        assert {node.domain for node in onnx.load(model.path).graph.node} == {""}


def test_file_contains_no_local_paths(bundled_classifier):
    assert b"site-packages" not in bundled_classifier.path.read_bytes()


def test_metadata_lists_the_classes(bundled_classifier):
    assert bundled_classifier.labels == bundled_classifier.estimator.classes


@pytest.mark.parametrize("name", PROBE_CLOUDS)
def test_classifier_outputs_match_predict(bundled_classifier, name):
    expected = bundled_classifier.estimator.predict(PROBE_CLOUDS[name])
    probabilities, novelty = bundled_classifier.run(PROBE_CLOUDS[name])
    np.testing.assert_allclose(probabilities, get_probabilities(expected), atol=5e-3)
    assert novelty.shape == ()
    assert novelty == pytest.approx(expected.novelty, abs=5e-3)


@pytest.mark.parametrize("name", DEGENERATE_CLOUDS)
def test_degenerate_cloud_gives_valid_outputs(bundled_classifier, name):
    probabilities, novelty = bundled_classifier.run(DEGENERATE_CLOUDS[name].astype(np.float32))
    assert probabilities.sum() == pytest.approx(1, abs=1e-4)
    assert np.isfinite(novelty)


@pytest.mark.parametrize("name", ["ordinary", "large with an outlier and NaN"])
def test_segmenter_with_features_and_size_matches_predict(compact_segmenter, name):
    points = PROBE_CLOUDS[name]
    expected = compact_segmenter.estimator.predict(add_fields(points))
    probabilities, _ = compact_segmenter.run(points, features=np.column_stack([np.cos(points), points[:, 2]]))
    actual_names = np.array(compact_segmenter.labels)[probabilities.argmax(1)]
    assert (actual_names == [expected.names.get(label) for label in expected.labels]).mean() > 0.99
    assert not probabilities[expected.labels < 0].any()


def test_segmenter_with_an_estimated_frame_matches_predict(tmp_path, monkeypatch):
    monkeypatch.setattr(compact, "_SEGMENTER_CONFIG", CompactConfig(partitions=32))
    monkeypatch.setattr(compact, "_MIN_FRAME_CLOUD_COUNT", 0)
    segmenter = pf.Segmenter(epochs=10, orientation="any", validation=0).fit(CLOUDS, PARTS)
    points = PROBE_CLOUDS["ordinary"]
    probabilities, _ = ExportedModel(segmenter, tmp_path).run(points)
    np.testing.assert_allclose(probabilities.max(1), segmenter.predict(points).confidence, atol=1e-3)


def test_version_1_classifier_matches_predict(tmp_path):
    classifier = pf.load(Path(__file__).parents[1] / "models" / "released" / "v1_compact_classify.safetensors")
    points = PROBE_CLOUDS["ordinary"]
    probabilities, _ = ExportedModel(classifier, tmp_path).run(points, features=points[:, 2:])
    expected = classifier.predict(add_fields(points)).probabilities
    np.testing.assert_allclose(probabilities, [expected[name] for name in classifier.classes], atol=1e-3)


def test_3dmfv_segmenter_matches_predict(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "_VOLUME_PARTITION_COUNT", 4)  # Export time grows with it.
    segmenter = pf.Segmenter(model="3dmfv", grid=2, epochs=3).fit(CLOUDS, PARTS, CATEGORIES)
    points = LARGE_CLOUD[::10].astype(np.float32)
    probabilities, _ = ExportedModel(segmenter, tmp_path).run(points)
    np.testing.assert_allclose(probabilities.max(1), segmenter.predict(points).confidence, atol=1e-3)


@pytest.mark.parametrize(("output_name", "tensor_name"), [("probabilities", "logits.weight"), ("novelty", "limits")])
def test_graph_that_differs_from_predict_is_not_written(
    bundled_classifier, skip_tracing, tmp_path, output_name, tensor_name
):
    model = deepcopy(bundled_classifier.estimator.model)
    module = model.novelty if output_name == "novelty" else model.network
    module.state_dict()[tensor_name].mul_(0.1)
    with pytest.raises(pf.PointfoldError, match=f"'{output_name}' differs from predict"):
        onnx_file.export_onnx(model, tmp_path / "model.onnx", None)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("content", [b"meeting notes\n", FOREIGN_MODEL], ids=["text", "another ONNX model"])
def test_other_file_is_not_replaced(bundled_classifier, tmp_path, content):
    path = tmp_path / "notes.onnx"
    path.write_bytes(content)
    with pytest.raises(pf.PointfoldError, match="overwrite"):
        onnx_file.export_onnx(bundled_classifier.estimator.model, path, None)
    assert path.read_bytes() == content


@pytest.mark.parametrize("overwrite", [False, True], ids=["earlier export", "other file with overwrite"])
def test_file_is_replaced(bundled_classifier, compact_segmenter, skip_tracing, tmp_path, overwrite):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"meeting notes\n" if overwrite else compact_segmenter.path.read_bytes())
    onnx_file.export_onnx(bundled_classifier.estimator.model, path, None, overwrite)
    assert onnx.load(path).graph == onnx.load(bundled_classifier.path).graph


def test_missing_onnxruntime_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(pf.PointfoldError, match="pip install onnxruntime"):
        pf.load("modelnet40").export(tmp_path / "model.onnx")


def test_model_that_is_not_exportable_is_rejected(tmp_path):
    classifier = pf.Classifier(model="ellipsoid", inputs="ellipsoids", partitions=2, resolution=2, epochs=1)
    with pytest.raises(pf.PointfoldError, match=r"ellipsoid cannot be exported.*compact"):
        classifier.fit(CLOUDS, CATEGORIES).export(tmp_path / "model.onnx")
