"""Checks of single values that users give."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from pointfold.core.errors import PointfoldError, format_suggestion


def validate_choice(name: str, value: str, choices: Sequence[str]) -> str:
    """Return `value` in lower case. Raise a PointfoldError that mentions `name` unless it is one of `choices`."""
    normalized = str(value).strip().lower()
    if normalized not in choices:
        raise PointfoldError(f"{name} cannot be {value!r}. {format_suggestion(normalized, choices)}")
    return normalized


def validate_number(name: str, value: Any, number_type: type, minimum: float, maximum: float) -> Any:
    """Return `value` as `number_type`, int or float. If it is out of range, raise a PointfoldError about `name`."""
    has_type = isinstance(value, Integral if number_type is int else Real)
    if not has_type or not minimum <= value <= maximum or math.isnan(value):
        noun = "a whole number" if number_type is int else "a number"
        raise PointfoldError(f"{name} must be {noun} from {minimum:,} to {maximum:,}, not {value!r}")
    return number_type(value)


def split_tokens(value: Sequence[str | int] | None) -> tuple[str, ...]:
    """Return the items of a comma-separated string, or of a sequence, as stripped strings."""
    if not value:
        return ()
    items = value.split(",") if isinstance(value, str) else value
    return tuple(str(item).strip() for item in items)
