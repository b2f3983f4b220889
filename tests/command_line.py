"""Running the `pointfold` command in the test's own process."""

import io
import json
import shlex
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest

from pointfold.cli import main


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str

    def parse_json_lines(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def run_command(command):
    """Run `pointfold COMMAND`, and return its exit status and what a terminal would have received."""
    stdout = io.StringIO()
    stderr = io.StringIO()
    with (
        pytest.MonkeyPatch.context() as patch,
        warnings.catch_warnings(action="default"),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as exit_info,
    ):
        patch.setattr(sys, "argv", ["pointfold", *shlex.split(command)])
        patch.setattr(warnings, "formatwarning", warnings.formatwarning)  # This undoes the change that `main` makes.
        # pytest records warnings and does not print them.
        patch.setattr(warnings, "showwarning", lambda *details: stderr.write(warnings.formatwarning(*details[:4])))
        main()
    code = exit_info.value.code
    if isinstance(code, str):  # The interpreter would print this message and exit with status 1.
        return CommandResult(1, stdout.getvalue(), f"{stderr.getvalue()}{code}\n")
    return CommandResult(code or 0, stdout.getvalue(), stderr.getvalue())
