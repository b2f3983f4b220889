"""Part labels, from a field of a cloud, a sidecar or an array."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pointfold.core.cloud import Cloud, format_label, to_numeric_array
from pointfold.core.errors import PointfoldError, ReadError
from pointfold.datasets.label_fields import find_default_field, find_named_field, list_default_fields
from pointfold.datasets.names import choose_spellings, compose_name, fold_name
from pointfold.datasets.sidecars import NotLabelsError, SidecarLabels, count_polygons, read_sidecar
from pointfold.io.text import check_utf8

MAX_PARTS = 1000
_MISSING_LABELS = ("", "nan", "None")


@dataclass(frozen=True)
class PartLabels:
    """The part of each point, or of each triangle, of one cloud."""

    codes: np.ndarray  # (N,) or (F,) int16 indices into `names`, or -1 for no label.
    names: list[str]  # Ids or names, as text.
    on_faces: bool
    field_name: str | None = None  # The field that they were read from, if any.

    def select_rows(self, cloud: Cloud, row_indices: np.ndarray) -> "PartLabels":
        """Return the labels of the object at `row_indices` of `cloud`."""
        return replace(self, codes=self.codes[cloud.find_faces_within(row_indices) if self.on_faces else row_indices])


def find_labels(
    cloud: Cloud,
    labels: Any,
    label_field: str | None,
    ignore_label: str | int | None,
    *,
    allow_predicted: bool = True,
    expects_sidecar: bool = False,
) -> PartLabels:
    """Return the part labels of `cloud`, from an array; else a named field; else a sidecar; else a default field.

    Args:
        cloud: The labeled cloud.
        labels: A label for each point or face, a sidecar's path as text, or None.
        label_field: The name or column index of the field that holds the labels, or None.
        ignore_label: The label, or comma-separated labels, that mean "unlabeled".
        allow_predicted: Whether `label_field` may hold a model's predictions. A default field never does.
        expects_sidecar: Whether other files of the same dataset have sidecars.

    Raises:
        PointfoldError: There are no labels, their source is ambiguous, or they do not fit `cloud`.
    """
    if labels is not None and not isinstance(labels, str):
        values = to_numeric_array(labels) if hasattr(labels, "detach") else np.asarray(labels)
        return _encode_labels(*_align_labels(SidecarLabels(values), cloud), ignore_label)
    if labels is not None and label_field is None:
        sidecar_labels = _load_sidecar(labels, cloud)
        if sidecar_labels is not None:
            return _encode_labels(*sidecar_labels, ignore_label)
        expects_sidecar = False
    if label_field:
        field = find_named_field(cloud, label_field, allow_predicted)
    else:
        field = find_default_field(cloud, expects_sidecar)
    return replace(_encode_labels(field.values, field.on_faces, ignore_label), field_name=field.name)


def format_label_name(value: Any) -> str | None:
    """Return the id or name `value` as text in NFC, or None if it marks a missing label."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else format_label(value)
    check_utf8(text, "a label")
    text = compose_name(text.strip())
    return None if text in _MISSING_LABELS else text


def is_ignored(name: str, ignore_label: str | int | None) -> bool:
    """Return whether the label `name` is `ignore_label`, or one of its comma-separated items, in any letter case."""
    if ignore_label is None:
        return False
    text = fold_name(str(ignore_label))
    return fold_name(name) in (text, *map(str.strip, text.split(",")))


def _load_sidecar(path: str, cloud: Cloud) -> tuple[np.ndarray, bool] | None:
    """Return what `_align_labels` does for the sidecar at `path`, or None if it is the metadata of a labeled file."""
    try:
        sidecar = read_sidecar(Path(path), cloud)
        # Metadata such as {"size": [1, 2, 3]} has the form of named parts, but lists very few rows.
        if sidecar.is_named and np.mean(sidecar.values != "") < 0.5 and (fields := list_default_fields(cloud)):
            raise PointfoldError(
                f"it labels under half of the cloud, and the field {fields[0].name!r} could hold the labels too. "
                f"Use --label-field {fields[0].name}, or remove one of the two."
            )
        return _align_labels(sidecar, cloud)
    except (PointfoldError, OSError, ValueError, TypeError, EOFError, OverflowError, RecursionError) as error:
        if isinstance(error, NotLabelsError) and list_default_fields(cloud):
            return None
        raise ReadError(f"its labels in {path}: {error}") from error


def _align_labels(labels: SidecarLabels, cloud: Cloud) -> tuple[np.ndarray, bool]:
    """Return a label for each point or each triangle of `cloud`, and whether it is for each triangle."""
    values = np.atleast_1d(labels.values)
    if values.shape[1:] == (1,):
        values = values[:, 0]
    polygon_count = count_polygons(cloud)
    fits_points = len(values) == len(cloud)
    if fits_points and len(values) == polygon_count and not labels.is_named:
        raise PointfoldError(
            f"ambiguous: the mesh has {polygon_count} vertices and {polygon_count} faces. Use named parts or a field."
        )
    fits_faces = cloud.faces is not None and len(values) in (polygon_count, len(cloud.faces))
    if fits_faces and (labels.is_named or not fits_points):
        is_per_polygon = cloud.polygons is not None and len(values) == polygon_count
        return (values[cloud.polygons] if is_per_polygon else values), True
    if not fits_points:
        faces = f" and {polygon_count} faces" if polygon_count else ""
        raise PointfoldError(f"there are {len(values)} labels for {len(cloud)} points{faces}")
    return values, False


def _encode_labels(values: np.ndarray, on_faces: bool, ignore_label: str | int | None) -> PartLabels:
    has_fractions = values.dtype.kind == "f" and np.any(values != np.rint(values), where=np.isfinite(values))
    if values.ndim != 1 or has_fractions:
        raise PointfoldError("labels must be integers or names, one for each point or face")
    distinct_values, codes = _find_distinct_values(values)
    if len(distinct_values) > MAX_PARTS:
        raise PointfoldError(f"there are {len(distinct_values):,} different labels; the limit is {MAX_PARTS:,}")
    texts = [format_label_name(value) or "" for value in distinct_values]
    spellings = choose_spellings(
        text for text in texts if text and not re.fullmatch(r"-\d+", text) and not is_ignored(text, ignore_label)
    )
    indices = {name: index for index, name in enumerate(dict.fromkeys(spellings.values()))}
    name_indices = np.array([indices[spellings[text]] if text in spellings else -1 for text in texts], np.int16)
    return PartLabels(name_indices[codes], list(indices), on_faces)


def _find_distinct_values(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Return the sorted distinct `values`, and the index of each value among them."""
    if values.dtype.kind != "O":
        distinct, codes = np.unique(values.view(np.uint8) if values.dtype.kind == "b" else values, return_inverse=True)
        return list(distinct), codes
    # Objects may have mixed types, and a fixed-width array would pad each one to the longest.
    texts = [value if type(value) is str else format_label_name(value) or "" for value in values.tolist()]
    indices = {text: index for index, text in enumerate(sorted(set(texts)))}
    return list(indices), np.array([indices[text] for text in texts], np.intp)
