"""Choosing the field of a cloud that holds its true labels."""

from dataclasses import dataclass, replace

import numpy as np

from pointfold.core.cloud import Cloud, find_field_name
from pointfold.core.errors import PointfoldError, format_suggestion
from pointfold.io import find_predicted_fields

DEFAULT_FIELD_NAMES = ("label", "labels", "part", "parts", "seg", "segment", "pid", "class", "classification")


@dataclass(frozen=True)
class LabelField:
    """A field of a cloud's points, or of its triangles."""

    name: str
    values: np.ndarray
    on_faces: bool


def find_named_field(cloud: Cloud, name: str, allow_predicted: bool, allow_faces: bool = True) -> LabelField:
    """Return the field of `cloud` that has the name or the column index `name`.

    Args:
        cloud: The labeled cloud.
        name: The value of `label_field`.
        allow_predicted: Whether the field may hold a model's predictions.
        allow_faces: Whether it may be a face field, which is then preferred.
    """
    field = _find_field(cloud, name, allow_faces) or _find_field(cloud, f"column{name}", allow_faces)
    if field is None:
        suggestion = format_suggestion(name, [*cloud.fields, *(cloud.face_fields if allow_faces else ())])
        raise PointfoldError(f"there is no field {name!r}. {suggestion}")
    if not allow_predicted and field.name in find_predicted_fields(cloud):
        raise _create_prediction_error(field.name)
    return field


def find_default_field(cloud: Cloud, expects_sidecar: bool) -> LabelField:
    """Return the one field of `cloud` that can hold its part labels, or raise an error that names the candidates.

    `expects_sidecar` tells that the other files of its dataset have sidecars. `classification` is then not a
    candidate, since every LAS file has that field.
    """
    candidates = list_default_fields(cloud)
    if expects_sidecar:
        candidates = [field for field in candidates if not is_classification(field.name)]
    if len(candidates) > 1:
        names = " and ".join(repr(field.name) for field in candidates)
        raise PointfoldError(f"the fields {names} could each hold the labels. Name one with --label-field.")
    if candidates:
        if cloud.object_field and _is_constant_per_object(candidates[0], cloud):
            raise PointfoldError(
                f"the field {candidates[0].name!r} has one value for each object, so it holds classes and not parts. "
                "Name the field of parts with --label-field."
            )
        return candidates[0]
    if predicted_names := find_predicted_fields(cloud):
        raise _create_prediction_error(predicted_names[0])
    choices = format_suggestion("", [*cloud.fields, *cloud.face_fields])
    cause = "it has no sidecar, unlike the other files" if expects_sidecar else "found no labels"
    raise PointfoldError(f"{cause}. Put a sidecar beside it, or name a field with --label-field. {choices}")


def list_default_fields(cloud: Cloud) -> list[LabelField]:
    """Return the fields of `cloud` that have a default label name and distinct values, and may hold true parts."""
    predicted_names = find_predicted_fields(cloud)
    fields: list[LabelField] = []
    for name in DEFAULT_FIELD_NAMES:
        field = _find_field(cloud, name, allow_faces=True)
        if field is None or field.name in predicted_names:
            continue
        if is_classification(field.name) and field.values.dtype.kind in "iuf" and not field.values.any():
            continue  # LAS class 0 means "never classified".
        if not any(np.array_equal(field.values, other.values) for other in fields):
            fields.append(field)
    if len(fields) < 2:
        return fields
    # A field with one value for each object holds its class.
    return [field for field in fields if not _is_constant_per_object(field, cloud)] or fields


def is_classification(field_name: str) -> bool:
    """Return whether `field_name` is a spelling of LAS's `classification`."""
    return find_field_name("classification", {field_name: None}) is not None


def restore_noise_rows(cloud: Cloud, id_field: str | None) -> Cloud:
    """Return `cloud`, with no noise mask if `id_field` is `classification`: its values are then the user's own ids."""
    if cloud.noise is not None and id_field and is_classification(id_field):
        return replace(cloud, noise=None)
    return cloud


def _find_field(cloud: Cloud, name: str, allow_faces: bool) -> LabelField | None:
    if allow_faces and (field_name := find_field_name(name, cloud.face_fields)):
        return LabelField(field_name, cloud.face_fields[field_name], on_faces=True)
    if field_name := find_field_name(name, cloud.fields):
        return LabelField(field_name, cloud.fields[field_name], on_faces=False)
    return None


def _is_constant_per_object(field: LabelField, cloud: Cloud) -> bool:
    changes = field.values[1:] != field.values[:-1]
    if cloud.object_field and not field.on_faces:
        object_ids = cloud.fields[cloud.object_field]
        changes = changes[object_ids[1:] == object_ids[:-1]]
    return not changes.any()


def _create_prediction_error(field_name: str) -> PointfoldError:
    return PointfoldError(
        f"the field {field_name!r} holds a model's predictions and not true labels: the file marks it so, or a "
        "confidence field follows it. "
        f"Name the true labels with --label-field, or accept these with --label-field {field_name}."
    )
