"""`pointfold predict`."""

import csv
from pathlib import Path

import numpy as np
import pytest
from command_line import run_command
from helpers import make_furniture, write_file

import pointfold as pf

CHAIR, LAMP = make_furniture(1, 2)[0][:2]
USER_CONTENT = "path,label\nchair/scan.xyz,chair\n"


@pytest.fixture(autouse=True)
def scans(model_files):
    np.savetxt(write_file(Path("scans/chair/scan.xyz"), ""), CHAIR)
    np.savetxt(write_file(Path("scans/lamp/scan.xyz"), ""), LAMP)


def read_csv_column(path, name):
    return [row[name] for row in csv.DictReader(Path(path).read_text().splitlines())]


def test_invalid_files_are_reported_and_the_others_are_predicted():
    write_file(Path("scans/corrupt.ply"), "junk")
    result = run_command("predict classes absent.xyz scans --json -o out.csv")
    assert result.status == 1
    labels = {record["path"]: record.get("label") for record in result.parse_json_lines()}
    assert labels == {
        "absent.xyz": None,
        "scans/corrupt.ply": None,
        "scans/chair/scan.xyz": "chair",
        "scans/lamp/scan.xyz": "lamp",
    }
    assert read_csv_column("out.csv", "path") == list(labels)


def test_json_records_have_the_documented_keys():
    error, prediction = run_command("predict classes absent.xyz scans/lamp --json").parse_json_lines()
    assert error.keys() == {"path", "error"}
    assert prediction.keys() == {"path", "label", "confidence", "unknown", "unknown_reason", "novelty", "up"}


@pytest.mark.parametrize("model", ["classes", "parts"])
def test_reason_for_unknown_is_printed(model):
    np.save("noise.npy", np.random.default_rng(0).uniform(-1, 1, (1024, 3)))
    reason = pf.load(model).predict("noise.npy").unknown_reason
    assert reason
    assert f"(unknown: {reason})" in run_command(f"predict {model} noise.npy").stdout


def test_csv_escapes_spreadsheet_formulas():
    np.savetxt("=chair.xyz", CHAIR)
    run_command("predict classes =chair.xyz -o out.csv")
    assert read_csv_column("out.csv", "path") == ["'=chair.xyz"]


def test_earlier_csv_is_replaced_and_is_not_read_as_a_cloud():
    run_command("predict classes scans/lamp -o scans/out.csv")
    assert run_command("predict classes scans -o scans/out.csv").status == 0
    assert read_csv_column("scans/out.csv", "label") == ["chair", "lamp"]


def test_output_directory_keeps_the_relative_paths(segmenter):
    assert run_command("predict parts scans -o out").status == 0
    np.testing.assert_array_equal(pf.read("out/lamp/scan.xyz").fields["label"], segmenter.predict(LAMP).labels)


def test_earlier_labeled_output_is_replaced():
    run_command("predict parts scans/chair/scan.xyz -o out.txt")
    assert run_command("predict parts scans/lamp/scan.xyz -o out.txt").status == 0
    np.testing.assert_allclose(pf.read("out.txt").points, LAMP)


def test_input_files_are_not_replaced():
    assert "input file" in run_command("predict parts scans -o scans").stderr
    assert not pf.read("scans/chair/scan.xyz").fields


def test_several_inputs_need_an_output_directory():
    assert "Give a directory" in run_command("predict parts scans -o one.ply").stderr


EXISTING_FILE_CASES = [
    ("predict classes scans -o budget.csv", "budget.csv"),
    ("predict classes scans -o scans/labels.csv", "scans/labels.csv"),
    ("predict parts scans/lamp -o notes.txt", "notes.txt"),
    ("predict parts scans -o out", "out/lamp/scan.xyz"),
]


@pytest.mark.parametrize(("command", "name"), EXISTING_FILE_CASES)
def test_existing_file_is_rejected_before_any_prediction(command, name):
    path = write_file(Path(name), USER_CONTENT)
    result = run_command(command)
    assert (result.status, result.stdout) == (1, "")
    assert "--overwrite" in result.stderr
    assert path.read_text() == USER_CONTENT


@pytest.mark.parametrize(("command", "name"), EXISTING_FILE_CASES)
def test_overwrite_replaces_an_existing_file(command, name):
    path = write_file(Path(name), USER_CONTENT)
    assert run_command(f"{command} --overwrite").status == 0
    assert path.read_text() != USER_CONTENT
