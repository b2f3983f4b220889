"""The classes of a scene model: the `classes` setting, and the usual names of class codes."""

from collections.abc import Sequence
from typing import Any

from pointfold.core.errors import PointfoldError

NOISE_CODES = (7, 18)
ASPRS_NAMES = {
    1: "unclassified",
    2: "ground",
    3: "low vegetation",
    4: "medium vegetation",
    5: "high vegetation",
    6: "building",
    7: "low noise",
    9: "water",
    10: "rail",
    11: "road surface",
    13: "wire guard",
    14: "wire conductor",
    15: "transmission tower",
    16: "wire connector",
    17: "bridge deck",
    18: "high noise",
    19: "overhead structure",
    20: "ignored ground",
    21: "snow",
    22: "temporal exclusion",
}


def parse_class_groups(classes: Any) -> tuple[str, ...]:
    """Return `classes` as a tuple such as ("2", "3+4+5", "6"), where `+` merges labels under the first.

    It may be text ("2,3+4+5,6") or a sequence of codes, texts and sequences ([2, [3, 4, 5], 6]).
    """
    from pointfold.core.cloud import format_label  # This imports NumPy, which `pointfold --help` does without.

    if isinstance(classes, str):
        classes = classes.split(",")
    groups = []
    for group in classes if hasattr(classes, "__iter__") else [classes]:
        members = group.split("+") if isinstance(group, str) else group if hasattr(group, "__iter__") else [group]
        labels = [format_label(member).strip() for member in members]
        groups.append([str(int(label)) if label.isdecimal() else label for label in labels])
    labels = [label for group in groups for label in group]
    if not labels or not all(groups) or not all(labels) or any(label.startswith("-") for label in labels):
        raise PointfoldError(f"classes must list codes of 0 or more, or names, as in 2,3+4+5,6, not {classes!r}")
    if len(set(labels)) < len(labels):
        repeated = next(label for label in labels if labels.count(label) > 1)
        raise PointfoldError(f"classes lists {repeated} more than once")
    return tuple("+".join(group) for group in groups)


def has_noise_class(groups: Sequence[str] | None) -> bool:
    """Return whether the class `groups` list a noise code, whose points are then classified like any others."""
    return any(str(code) in group.split("+") for group in groups or () for code in NOISE_CODES)
