import pytest


@pytest.fixture(autouse=True)
def working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model_files(working_directory, classifier, segmenter):
    """Save the session's classifier as `classes` and its segmenter as `parts`, in the working directory."""
    classifier.save("classes")
    segmenter.save("parts")
