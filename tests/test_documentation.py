"""The generated API reference."""

import runpy
from pathlib import Path

import pytest

import pointfold as pf

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(DOCS_DIRECTORY / "generate_api.py"))["generate_reference"]()


def test_api_reference_is_up_to_date(reference):
    committed = (DOCS_DIRECTORY / "api.md").read_text(encoding="utf-8")
    assert committed.splitlines() == reference.splitlines(), "run `make docs`"


def test_every_exported_name_has_an_entry_and_a_docstring(reference):
    for name in pf.__all__:
        assert f"\n### {name}\n" in reference
        assert getattr(pf, name).__doc__
