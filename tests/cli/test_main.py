"""What all commands share: startup, error reporting and escaping."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command_line import run_command
from helpers import make_furniture, write_class_directories, write_file
from hypothesis import given
from hypothesis import strategies as st

import pointfold as pf
from pointfold.cli.printing import format_message

ESCAPE_SEQUENCE = "\x1b]0;title\x07"
ESCAPED_TEXT = r"\x1b]0;title\x07"


def test_help_does_not_import_the_heavy_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "pointfold", "--help"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert "train" in process.stdout
    assert [name for name in ("torch", "numpy", "numba") if name in process.stderr] == []


def test_version_is_printed():
    assert run_command("--version").stdout == f"pointfold {pf.__version__}\n"


def test_demo_trains_evaluates_and_predicts(monkeypatch):
    monkeypatch.setattr("pointfold.cli.demo._TRAIN_CLOUD_COUNT", 4)
    monkeypatch.setattr("pointfold.cli.demo._TEST_CLOUD_COUNT", 1)
    monkeypatch.setattr("pointfold.cli.demo._SCENE_SIZE", 40)
    result = run_command("demo -o kept")
    assert result.status == 0
    assert {2, 5, 6} <= set(pf.read("kept/village_classified.laz").fields["classification"])
    assert "mystery.xyz  chair" in result.stdout
    assert "instance mIoU" in result.stdout
    assert len(set(pf.read("kept/mystery_parts.ply").fields["scalar_label"])) == 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent -o m", "no such file"),
        ("train . -o scan.ply", ".safetensors"),
        ("train . -o m --task segmnt", "Did you mean 'segment'"),
        ("train . -o m --recipe paper", "recipe is not a setting of compact"),
        ("train . -o m --model ellipsoid --frame clod", "Did you mean 'cloud'"),
        ("evaluate absent .", "no such model"),
        ("evaluate modelnet40 . --infer-category", "--infer-category does not apply"),
        ("predict modelnet40 a.xyz --up w", "up cannot be"),
        ("predict modelnet40 a.xyz --field part", "--field does not apply"),
        ("encode absent.xyz --method 3dmfv -o a.npz", "No such file"),
        ("encode absent.xyz --method 3dmfv --frame cloud -o a.npz", "--frame is not an option of 3dmfv"),
    ],
)
def test_invalid_input_gives_a_one_line_error(command, message):
    result = run_command(command)
    assert (result.status, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert message in line


@given(st.text())
def test_message_has_no_control_character_but_line_breaks_before_indented_lines(text):
    first_line, *other_lines = format_message("error", text).split("\n")
    assert first_line.isprintable()
    assert all(line.isprintable() and line.startswith("  ") for line in other_lines)


def test_error_about_several_files_has_an_escaped_line_for_each():
    for name in "a", ESCAPE_SEQUENCE:
        write_file(Path(f"data/chair/{name}.ply"), "junk")
    _, *lines = run_command("encode data --method 3dmfv -o a.npz").stderr.splitlines()
    assert sorted(line.split(".ply")[0] for line in lines) == [f"  data/chair/{ESCAPED_TEXT}", "  data/chair/a"]


def test_warnings_and_scores_are_escaped(model_files):
    write_class_directories(Path("data"), 1, 5)
    Path("data/chair").rename(f"data/{ESCAPE_SEQUENCE}")
    result = run_command("evaluate classes data")
    assert result.stderr.startswith("warning: ")
    for text in result.stdout, result.stderr:
        assert ESCAPED_TEXT in text
        assert "\x1b" not in text


@pytest.mark.parametrize("model", ["classes", "parts"])
def test_predictions_are_escaped(model_files, model):
    np.save(f"{ESCAPE_SEQUENCE}.npy", make_furniture(1, 2)[0][0])
    assert run_command(f"predict {model} .").stdout.startswith(f"{ESCAPED_TEXT}.npy  chair")
