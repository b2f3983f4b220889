import numpy as np
import pytest
import typer
from helpers import make_random_cloud, write_file
from PIL import Image
from typer.testing import CliRunner

import pointfold as pf
from pointfold.cli.view import view as view_command
from pointfold.visualization.figures import LinePlot, View

VIEW = View("New", "", [("", [LinePlot("", [0, 1], "", {"loss": [1, 0]})])])
RELEASED_HTML = (
    '<!doctype html><html lang="en"><meta charset="utf-8">\n'
    '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
    "script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:\">\n"
    '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">\n'
    "<title>chair.ply</title>"
)


@pytest.fixture(params=["thesis.html", "photo.png"])
def foreign_path(request, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".png":
        Image.new("RGB", (4, 4)).save(path)
    else:
        path.write_text('<!doctype html><html lang="en"><meta charset="utf-8">\n<title>Pointfold</title>')
    return path


def test_foreign_file_is_not_replaced(foreign_path):
    content = foreign_path.read_bytes()
    with pytest.raises(pf.PointfoldError, match="--overwrite"):
        VIEW.save(foreign_path)
    assert foreign_path.read_bytes() == content


def test_overwrite_replaces_a_foreign_file(foreign_path):
    content = foreign_path.read_bytes()
    VIEW.save(foreign_path, overwrite=True)
    assert foreign_path.read_bytes() != content


@pytest.mark.parametrize("name", ["a.html", "a.png"])
def test_earlier_output_is_replaced(tmp_path, name):
    path = tmp_path / name
    View("Old", "", VIEW.sections).save(path)
    content = path.read_bytes()
    VIEW.save(path)
    assert path.read_bytes() != content


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_html_of_the_first_release_is_replaced(tmp_path, newline):
    path = write_file(tmp_path / "a.html", RELEASED_HTML.replace("\n", newline))
    VIEW.save(path)
    assert "<title>New</title>" in path.read_text("utf-8")


def test_unknown_suffix_is_rejected(tmp_path):
    with pytest.raises(pf.PointfoldError, match=r"Use \.html or \.png"):
        VIEW.save(tmp_path / "a.pdf", overwrite=True)


@pytest.mark.parametrize("overwrite", [False, True])
def test_command_replaces_a_foreign_file_only_with_overwrite(tmp_path, overwrite):
    np.save(tmp_path / "a.npy", make_random_cloud(0, 100))
    output_path = write_file(tmp_path / "notes.html", "notes")
    app = typer.Typer()
    app.command()(view_command)
    result = CliRunner().invoke(app, [str(tmp_path / "a.npy"), "-o", str(output_path)] + ["--overwrite"] * overwrite)
    assert (result.exit_code == 0) == overwrite
    assert (output_path.read_bytes() != b"notes") == overwrite
