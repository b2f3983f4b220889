"""The commands on the bundled scene model."""

from pathlib import Path

import pytest
from command_line import run_command
from scene_files import make_survey, read_tile, split_into_quadrants, write_tile

import pointfold as pf

SURVEY = make_survey(size=40)


@pytest.fixture(autouse=True)
def tiles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index, mask in enumerate(split_into_quadrants(SURVEY)[:2]):
        write_tile(tmp_path / "tiles" / f"{index}.laz", SURVEY, mask)


def test_predict_prints_a_record_for_each_file_and_continues_after_an_error():
    Path("tiles/00.laz").write_text("damaged")
    result = run_command("predict aerial tiles -o out --json --keep-classes 7,9 --confidence")
    first, failed, last = result.parse_json_lines()
    assert result.status == 1
    assert "not a LAS file" in failed["error"]
    assert first["neighbors"] == [last["path"]]
    assert sum(last["classes"].values()) == len(read_tile(last["output"]).confidence)


def test_a_second_run_says_what_it_skips():
    assert "ground" in run_command("predict aerial tiles -o out").stdout
    assert run_command("predict aerial tiles -o out").stdout.count("skipped") == 2


def test_confidence_can_be_turned_off():
    run_command("predict aerial tiles/0.laz -o out.npz --no-confidence")
    assert list(pf.read("out.npz").fields)[-1] == "pointfold_label"


def test_evaluate_prints_fractions_as_json():
    (record,) = run_command("evaluate aerial tiles --json").parse_json_lines()
    assert 0.5 < record["accuracy"] <= 1
    assert record["miou"] == pytest.approx(sum(record["class_iou"].values()) / len(record["class_iou"]))


def test_evaluate_prints_class_names():
    assert run_command("evaluate aerial tiles").stdout.count("  ground  ") == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export aerial -o model.onnx", "cannot be exported"),
        ("predict aerial tiles --keep-classes water", "must list class codes"),
        ("predict aerial tiles --split-by id", "--split-by does not apply"),
        ("predict aerial tiles -o out.laz", "Give a directory"),
        ("predict aerial tiles -o tiles", "is an input file"),
    ],
)
def test_errors_name_the_cause(command, message):
    result = run_command(command)
    assert result.status == 1
    assert message in result.stderr
