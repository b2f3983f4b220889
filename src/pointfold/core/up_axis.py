"""The up direction of a cloud. Its normal form is text: an axis ("+z") or a unit vector ("0,-0.8,-0.6")."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

from pointfold.core.errors import PointfoldError, format_suggestion

type Up = Any  # An axis, three numbers, three numbers as text, or None.
type Vector = tuple[float, ...]

_AXIS_VECTORS: dict[str, Vector] = {
    "+x": (1, 0, 0),
    "+y": (0, 1, 0),
    "+z": (0, 0, 1),
    "-x": (-1, 0, 0),
    "-y": (0, -1, 0),
    "-z": (0, 0, -1),
}
UP_AXES = tuple(_AXIS_VECTORS)
_DECIMAL_COUNT = 6
_UNIT_TOLERANCE = 2e-6  # Above the rounding error, so that parsing the normal form does not change it.


def parse_up_axis(up: Up, auto: bool = False) -> str | None:
    """Return the normal form of `up`, or None for None. `auto` also allows "auto".

    "Z" and (0, 0, 2) both give "+z". A vector may have any length but 0.
    """
    if up is None:
        return None
    if isinstance(up, str):
        tokens = up.strip().strip("()[]").replace(",", " ").split()
        if len(tokens) <= 1:
            return _parse_axis_name(up, auto)
    else:
        tokens = up.tolist() if hasattr(up, "tolist") else up
    vector = parse_vector(tokens)
    length = math.hypot(*vector)
    if not 0 < length < math.inf:
        raise PointfoldError(f"up must be an axis such as +z, or three finite numbers that are not all 0, not {up!r}")
    if abs(length - 1) > _UNIT_TOLERANCE:
        vector = tuple(value / length for value in vector)
    vector = tuple(round(value, _DECIMAL_COUNT) + 0.0 for value in vector)  # Adding 0.0 turns -0.0 into 0.0.
    if vector.count(0) == 2:
        return find_nearest_axis(vector)
    return ",".join(f"{value:g}" for value in vector)


def parse_up_axes(up: Up | Iterable[Up]) -> list[str | None] | None:
    """Return the normal form of each item if `up` has a direction for each cloud, or None if it is one direction."""
    if hasattr(up, "tolist"):
        up = up.tolist()
    if isinstance(up, str) or not isinstance(up, Iterable):
        return None
    items = list(up)
    if items and all(isinstance(item, Real) for item in items):
        return None
    return [parse_up_axis(item) for item in items]


def parse_vector(values: Any) -> Vector:
    """Return three numbers, or their texts, as floats. Anything else gives the zero vector."""
    try:
        x, y, z = map(float, values)
    except (TypeError, ValueError):
        return 0, 0, 0
    return x, y, z


def get_up_vector(up: str) -> Vector:
    """Return the unit vector of the direction whose normal form is `up`."""
    return _AXIS_VECTORS.get(up) or parse_vector(up.split(","))


def find_nearest_axis(vector: Vector) -> str:
    """Return the one of `UP_AXES` that has the smallest angle with `vector`."""
    return max(UP_AXES, key=lambda axis: math.sumprod(_AXIS_VECTORS[axis], vector))


def _parse_axis_name(name: str, auto: bool) -> str:
    token = name.strip().lower()
    signed_token = "+" + token if len(token) == 1 else token
    choices = (*UP_AXES, "auto") if auto else UP_AXES
    if signed_token not in choices:
        suggestion = format_suggestion(signed_token, choices)
        raise PointfoldError(f"up cannot be {name!r}. {suggestion} It may also be a vector, such as 0,-0.8,-0.6.")
    return signed_token
