"""From the labels in training scenes to a model's classes."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from pointfold.core.errors import PointfoldError, PointfoldWarning

SEMANTIC_KITTI_NAMES = {
    1: "outlier",
    10: "car",
    11: "bicycle",
    13: "bus",
    15: "motorcycle",
    16: "on-rails",
    18: "truck",
    20: "other-vehicle",
    30: "person",
    31: "bicyclist",
    32: "motorcyclist",
    40: "road",
    44: "parking",
    48: "sidewalk",
    49: "other-ground",
    50: "building",
    51: "fence",
    52: "other-structure",
    60: "lane-marking",
    70: "vegetation",
    71: "trunk",
    72: "terrain",
    80: "pole",
    81: "traffic-sign",
    99: "other-object",
}
_MAX_CODE = 2**31 - 1


def choose_class_groups(requested: Sequence[str] | None, label_counts: Mapping[str, int]) -> tuple[str, ...]:
    """Return the classes to learn: those `requested`, or else every label in `label_counts` but 0."""
    present = [label for label, count in label_counts.items() if label and count]
    present.sort(key=lambda label: (0, int(label), "") if label.isdecimal() else (1, 0, label))
    groups = tuple(requested or (label for label in present if label != "0"))
    absent = [group for group in groups if not set(group.split("+")) & set(present)]
    if len(groups) - len(absent) < 2:
        raise PointfoldError(
            "training needs points of at least two classes, and 0 means unlabeled. "
            f"The scenes have these labels: {', '.join(present) or 'none'}. "
            + (f"classes is {','.join(requested)}." if requested else "If they are in another field, set label_field.")
        )
    if absent:
        message = f"no training point has the class {', '.join(absent)}, so the model will not predict it"
        warnings.warn(message, PointfoldWarning, stacklevel=2)
    return groups


def assign_class_codes(groups: Sequence[str], known_names: Mapping[int, str]) -> dict[int, str]:
    """Return each class's name by its code, in the order of `groups`.

    Numeric labels are their own codes, and take their names from `known_names`. Text labels are numbered from 1.
    """
    labels = [group.split("+")[0] for group in groups]
    if all(label.isdecimal() and int(label) <= _MAX_CODE for label in labels):
        return {int(label): known_names.get(int(label), label) for label in labels}
    return dict(enumerate(labels, 1))


def map_labels_to_classes(labels: Sequence[str], groups: Sequence[str]) -> np.ndarray:
    """Return the int16 index in `groups` of each of `labels`, or -1 for a label that is in none."""
    indices = {label: index for index, group in enumerate(groups) for label in group.split("+")}
    return np.array([indices.get(label, -1) for label in labels], np.int16)
