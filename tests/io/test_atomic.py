import os
import stat

import pytest
from helpers import write_file

from pointfold.core.errors import PointfoldError
from pointfold.io.atomic import atomic_write, check_replaceable, check_writable, escape_csv_formula


def replace_text(path, text):
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(text)


def test_an_exception_leaves_only_the_old_file(tmp_path):
    path = write_file(tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_permissions_are_kept(tmp_path, mode):
    path = write_file(tmp_path / "a.txt", "old")
    path.chmod(mode)
    replace_text(path, "new")
    assert stat.S_IMODE(path.stat().st_mode) == mode


def test_a_new_file_has_default_permissions(tmp_path):
    replace_text(tmp_path / "a.txt", "new")
    assert (tmp_path / "a.txt").stat().st_mode == write_file(tmp_path / "b.txt", "").stat().st_mode


def test_the_target_of_a_symbolic_link_is_replaced(tmp_path):
    target = write_file(tmp_path / "data" / "a.txt", "old")
    link = tmp_path / "link.txt"
    link.symlink_to(target)
    replace_text(link, "new")
    assert link.is_symlink()
    assert target.read_text() == "new"


@pytest.mark.parametrize(("create", "message"), [(os.mkdir, "directory"), (os.mkfifo, "not a regular file")])
def test_only_regular_files_are_writable(tmp_path, create, message):
    create(tmp_path / "a.txt")
    with pytest.raises(PointfoldError, match=message):
        check_writable(tmp_path / "a.txt")


def test_an_unrelated_file_is_not_replaceable(tmp_path):
    with pytest.raises(PointfoldError, match=r"notes\.txt exists.*--overwrite"):
        check_replaceable(write_file(tmp_path / "notes.txt", "text"), lambda path: False, overwrite=False)


@pytest.mark.parametrize(
    ("content", "is_earlier_output", "overwrite"),
    [(None, False, False), ("", False, False), ("text", True, False), ("text", False, True)],
    ids=["absent", "empty", "earlier output", "overwrite"],
)
def test_other_files_are_replaceable(tmp_path, content, is_earlier_output, overwrite):
    if content is not None:
        write_file(tmp_path / "a.txt", content)
    assert check_replaceable(tmp_path / "a.txt", lambda path: is_earlier_output, overwrite) is None


@pytest.mark.parametrize(("text", "expected"), [("=1+1", "'=1+1"), (" @a", "' @a"), ("\ta", "'\ta"), ("a=", "a=")])
def test_csv_formulas_are_escaped(text, expected):
    assert escape_csv_formula(text) == expected
