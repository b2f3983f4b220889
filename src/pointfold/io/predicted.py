"""The names, and recognition, of the label and confidence fields that predictions write."""

import re
from collections.abc import Iterable
from itertools import chain, count, pairwise
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud, find_field_name
from pointfold.core.errors import PointfoldError

CONFIDENCE_NAME = re.compile(r"(scalar_)?(confidence|predicted_confidence(_\d+)?)")
# The name of a label field that has neither a confidence field nor a LAS prediction mark to identify it.
MARKED_LABEL_STEM = "pointfold_label"
_MARKED_LABEL_NAME = re.compile(rf"(scalar_)?(predicted_)?{MARKED_LABEL_STEM}(_\d+)?")
_LABEL_NAME = re.compile(r"(scalar_)?(label|predicted_.+)")


def list_field_names(cloud: Cloud) -> list[str]:
    """Return the names that a field added to `cloud` would collide with."""
    return [*cloud.fields, *cloud.face_fields, *getattr(cloud.header, "reserved_names", ())]


def choose_field_names(
    used_names: Iterable[str], path: Path, field: str | None, overwrite: bool, default_stem: str = "label"
) -> tuple[str, str]:
    """Return the names of a label field and a confidence field to add to a cloud that is written to `path`.

    Args:
        used_names: The names that the cloud has. A default name that is among them gets the prefix `predicted_`.
        path: The output file.
        field: The requested name of the label field, or None for `default_stem`.
        overwrite: Whether `field` may be one of `used_names`.
        default_stem: The name of the label field if none is requested.
    """
    used = dict.fromkeys(used_names)
    if field is not None and field.lower() in ("x", "y", "z", ""):
        raise PointfoldError(f"the label field cannot be called {field!r}")
    existing_name = field and find_field_name(field, used)
    if existing_name and not overwrite:
        raise PointfoldError(
            f"there is a field {existing_name!r} already. Name another, or allow it with --overwrite (overwrite=True)."
        )
    # CloudCompare loads a PLY property only under this prefix.
    prefix = "scalar_" if path.suffix.lower() == ".ply" else ""

    def choose_name(stem: str) -> str:
        candidates = chain([stem, f"predicted_{stem}"], (f"predicted_{stem}_{number}" for number in count(2)))
        return prefix + next(name for name in candidates if not find_field_name(name, used)).removeprefix(prefix)

    label_name = existing_name or choose_name(field or default_stem)
    used[label_name] = None
    return label_name, choose_name("confidence")


def find_predicted_fields(cloud: Cloud, strict: bool = False) -> list[str]:
    """Return the names of the fields of `cloud` that hold predicted labels.

    A prediction is an int32 label field directly followed by a confidence field with values from 0 to 1, or a field
    named `pointfold_label`. A LAS file also records the name of the label field, which may be a standard dimension
    such as `classification`.

    Args:
        cloud: A cloud that was read from a file.
        strict: Text stores no types, so any column of integers before a confidence column may be a prediction.
            If true, such a column counts only under a default name (`label`, `predicted_...`).
    """
    declared_fields = getattr(cloud.header, "predicted_fields", {})
    names = list(declared_fields.values())
    if mark := getattr(cloud.header, "prediction_mark", None):
        names += [name for name in mark.fields if name in cloud.fields]
    names += filter(_MARKED_LABEL_NAME.fullmatch, cloud.fields)
    for label_name, confidence_name in pairwise(cloud.fields):
        if confidence_name in declared_fields or not CONFIDENCE_NAME.fullmatch(confidence_name):
            continue
        if _is_confidence(cloud.fields[confidence_name]) and _is_label(label_name, cloud.fields[label_name], strict):
            names.append(label_name)
    return list(dict.fromkeys(names))


def _is_confidence(values: np.ndarray) -> bool:
    return values.ndim == 1 and values.dtype.kind in "fi" and not np.any((values < 0) | (values > 1.001))


def _is_label(name: str, values: np.ndarray, strict: bool) -> bool:
    if values.ndim != 1 or values.dtype.kind not in "fi" or CONFIDENCE_NAME.fullmatch(name):
        return False
    if values.dtype == np.int32:
        return True
    if values.itemsize != 8 or (strict and not _LABEL_NAME.fullmatch(name)):
        return False
    return bool(np.all((values >= -1) & (values == np.rint(values))))
