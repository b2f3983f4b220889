"""An output replaces only an earlier output of its kind, unless `overwrite` is given."""

import pytest
from helpers import make_furniture, write_file

import pointfold as pf

CLOUDS, _, CATEGORIES = make_furniture(2, 2, 128)
USER_CONTENT = b"three years of work"
REJECTION = "not an earlier output"


@pytest.mark.parametrize("estimator_class", [pf.Classifier, pf.Segmenter, pf.SceneSegmenter])
@pytest.mark.parametrize("name", ["thesis.docx", "thesis.docx.resume"])
def test_fit_rejects_an_existing_file_before_reading_the_data(estimator_class, name, tmp_path):
    path = write_file(tmp_path / name, USER_CONTENT)
    with pytest.raises(pf.PointfoldError, match=REJECTION):
        estimator_class().fit(tmp_path / "absent", output=tmp_path / "thesis.docx")
    assert path.read_bytes() == USER_CONTENT


def test_fit_with_overwrite_replaces_any_file(tmp_path):
    path = write_file(tmp_path / "model", USER_CONTENT)
    write_file(tmp_path / "model.resume", USER_CONTENT)
    classifier = pf.Classifier(epochs=1).fit(CLOUDS, CATEGORIES, output=path, overwrite=True)
    assert pf.load(path).classes == classifier.classes
    assert list(tmp_path.iterdir()) == [path]


def test_save_rejects_an_existing_file(classifier, tmp_path):
    path = write_file(tmp_path / "model.safetensors", USER_CONTENT)
    with pytest.raises(pf.PointfoldError, match=REJECTION):
        classifier.save(path)
    assert path.read_bytes() == USER_CONTENT


def test_save_replaces_an_earlier_model(classifier, segmenter, tmp_path):
    classifier.save(tmp_path / "model")
    segmenter.save(tmp_path / "model")
    assert isinstance(pf.load(tmp_path / "model"), pf.Segmenter)


def test_export_rejects_an_existing_file(classifier, tmp_path):
    pytest.importorskip("onnxruntime")
    path = write_file(tmp_path / "model.onnx", USER_CONTENT)
    with pytest.raises(pf.PointfoldError, match=REJECTION):
        classifier.export(path)
    assert path.read_bytes() == USER_CONTENT


def test_report_rejects_an_existing_file_before_reading_the_data(classifier, tmp_path):
    path = write_file(tmp_path / "index.html", USER_CONTENT)
    with pytest.raises(pf.PointfoldError, match=REJECTION):
        classifier.evaluate(tmp_path / "absent", report=path)
    assert path.read_bytes() == USER_CONTENT


def test_report_replaces_any_file_with_overwrite_and_an_earlier_report_without(classifier, tmp_path):
    path = write_file(tmp_path / "index.html", USER_CONTENT)
    classifier.evaluate(CLOUDS, CATEGORIES, report=path, overwrite=True)
    first_report = path.read_bytes()
    classifier.evaluate(CLOUDS[:3], CATEGORIES[:3], report=path)
    assert path.read_bytes() not in (USER_CONTENT, first_report)
