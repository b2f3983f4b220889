"""The errors and the warning that a user's input can cause."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class PointfoldError(Exception):
    """The input is invalid. The message names the cause and the fix.

    Attributes:
        source: The file or cloud at fault, where the call was given several. Otherwise None.
    """

    source: str | None = None


class ReadError(PointfoldError):
    """A file is missing, corrupt, ambiguous or past a limit."""


class ModelFileError(PointfoldError):
    """A file is not a model that this release can open."""


class PointfoldWarning(UserWarning):
    """The call succeeded, but some of its input was dropped or is unlike the training data."""


def format_suggestion(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the choice closest to `value`, or else lists all `choices`."""
    choices = list(choices)
    matches = get_close_matches(value, choices, n=1)
    if matches:
        return f"Did you mean {matches[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."


def import_optional(package: str, feature: str) -> Any:
    """Import and return `package`. If it is not installed, raise a PointfoldError that names it and `feature`."""
    try:
        return import_module(package)
    except ModuleNotFoundError as error:
        raise PointfoldError(
            f"{feature} needs the package {package}. Run 'pip install {package}', "
            "or use Python 3.14 if it has no build for this Python version."
        ) from error
