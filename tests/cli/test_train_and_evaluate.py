"""`pointfold train` and `pointfold evaluate`."""

from pathlib import Path

import numpy as np
import pytest
from command_line import run_command
from helpers import write_class_directories, write_file

import pointfold as pf


@pytest.fixture(autouse=True)
def dataset(working_directory):
    write_class_directories(Path("data"), 3, 0, "train")
    write_class_directories(Path("data"), 2, 5, "test")


def test_train_writes_only_json_to_standard_output():
    result = run_command("train data -o model --epochs 1 --up -z --folds 2 --json")
    (record,) = result.parse_json_lines()
    assert len(record["folds"]) == 2
    assert record["validation"]["count"] == 4
    assert "up axis -z" in result.stderr


def test_train_prints_the_folds_and_the_validation_scores():
    lines = run_command("train data -o model --epochs 1 --folds 2").stdout.splitlines()
    expected = ["fold 1", "fold 2", "mean of 2 folds", "validation on 4 clouds", "saved model"]
    assert [line.split(":")[0] for line in lines] == expected


@pytest.mark.parametrize("options", ["", "--folds 2"])
@pytest.mark.parametrize("name", ["thesis.docx", "thesis.docx.resume"])
def test_train_rejects_an_existing_file_before_any_work(name, options):
    write_file(Path(name), "my thesis")
    result = run_command(f"train data -o thesis.docx {options}")
    assert result.stderr.startswith(f"error: {name} exists")
    assert Path(name).read_text() == "my thesis"


def test_train_with_overwrite_replaces_any_file():
    write_file(Path("thesis.docx"), "my thesis")
    run_command("train data -o thesis.docx --epochs 1 --overwrite")
    assert len(pf.load("thesis.docx").classes) == 4


def test_evaluate_writes_class_scores_as_json(model_files):
    (scores,) = run_command("evaluate classes data --json").parse_json_lines()
    assert {"accuracy", "mean_class_accuracy", "weighted_f1", "unknown_fraction"} < scores.keys()


def test_evaluate_writes_part_scores_as_json(model_files):
    (scores,) = run_command("evaluate parts data --infer-category --json").parse_json_lines()
    assert scores["count"] == 8
    assert 0.7 < scores["class_miou"] <= 1
    assert "leg" in scores["categories"]["lamp"]["parts"]


def test_evaluate_prints_the_unknown_fraction(model_files, classifier):
    for seed in range(2):
        np.save(f"data/chair/test/noise_{seed}.npy", np.random.default_rng(seed).uniform(-1, 1, (512, 3)))
    predictions = classifier.predict_many(sorted(Path("data").glob("*/test/*.npy")))
    expected = np.mean([prediction.unknown for prediction in predictions])
    assert expected >= 0.2
    assert f"unknown fraction {expected:.1%}" in run_command("evaluate classes data").stdout


def test_evaluate_replaces_an_existing_file_only_with_overwrite(model_files):
    path = write_file(Path("index.html"), "my page")
    assert run_command("evaluate classes data --report index.html").status == 1
    assert path.read_text() == "my page"
    assert run_command("evaluate classes data --report index.html --overwrite").status == 0
    assert path.read_text() != "my page"
