"""The classes in which objects are searched: from a file's own labels, or from a scene model's prediction."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pointfold.core.cloud import Cloud, find_field_name
from pointfold.core.errors import PointfoldError, PointfoldWarning
from pointfold.core.scene_classes import ASPRS_NAMES
from pointfold.datasets.directories import find_sidecars
from pointfold.datasets.labels import find_labels
from pointfold.datasets.scenes.classes import SEMANTIC_KITTI_NAMES
from pointfold.datasets.scenes.sources import is_sweep
from pointfold.io.predicted import find_predicted_fields

if TYPE_CHECKING:
    from pointfold.inference.scenes.results import ScenePrediction

_GROUND_NAMES = {"ground", "terrain", "road", "road surface", "parking", "sidewalk", "other-ground", "lane-marking"}
_BACKGROUND_NAMES = _GROUND_NAMES | {"water", "unclassified", "floor", "wall", "ceiling"}
_ASPRS_TERRAIN_CODES = (2, 9)  # ground and water


class PointClasses(NamedTuple):
    """G searched classes among N points."""

    groups: np.ndarray  # (N,): each point's index among the searched classes, or -1
    is_ground: np.ndarray | None = None  # (N,) bool mask of the classes that are known to be the ground
    names: Sequence[str] = ()  # (G,)
    codes: Sequence[int | None] = ()  # (G,)


def read_point_classes(cloud: Cloud, groups: Sequence[str], label_field: str | None) -> PointClasses:
    """Return the `groups`, such as ("6", "3+4+5"), among the labels in a field or a sidecar of `cloud`.

    The labels are in `label_field`; else in a sidecar; else in the field that a model wrote last; else in a field
    with a usual name, such as `classification`.
    """
    sidecar = None
    is_kitti = cloud.path is not None and is_sweep(cloud.path)
    if cloud.path is not None and label_field is None:
        sweep_labels = cloud.path.absolute().parent.parent / "labels" / f"{cloud.path.stem}.label"
        has_sweep_labels = is_kitti and sweep_labels.is_file()
        sidecar = str(sweep_labels) if has_sweep_labels else find_sidecars([str(cloud.path)]).get(str(cloud.path))
        is_kitti = is_kitti or str(sidecar).endswith(".label")
    if sidecar is None and label_field is None:
        label_field = next(reversed(find_predicted_fields(cloud, strict=True)), None)
    try:
        labels = find_labels(cloud, sidecar, label_field, None)
    except PointfoldError as error:
        raise PointfoldError(f"classes needs a class for each point, or a scene model: {error}") from error
    if labels.on_faces:
        raise PointfoldError("classes needs a class for each point, but the labels are on the faces of a mesh")
    is_asprs = labels.field_name is not None and labels.field_name == find_field_name("classification", cloud.fields)
    known_names = SEMANTIC_KITTI_NAMES if is_kitti else ASPRS_NAMES if is_asprs else {}
    classes = _group_labels(labels.codes, labels.names, known_names, groups)
    if not any(label.isdecimal() for group in groups for label in group.split("+")) and classes.groups.max() < 0:
        message = f"no point has the class {', '.join(groups)}. The labels are: {', '.join(labels.names[:30])}"
        warnings.warn(message, PointfoldWarning, stacklevel=3)
    return classes


def read_ground_mask(cloud: Cloud) -> np.ndarray | None:
    """Return the (N,) mask of ground and water in the ASPRS `classification` of `cloud`, or None without that field."""
    field_name = find_field_name("classification", cloud.fields)
    return None if field_name is None else np.isin(cloud.fields[field_name], _ASPRS_TERRAIN_CODES)


def select_predicted_classes(prediction: "ScenePrediction", groups: Sequence[str] | None) -> PointClasses:
    """Return the `groups` in a scene model's `prediction`. None selects every class but the ground and the like."""
    names = prediction.names
    if groups is None:
        groups = [str(code) for code, name in names.items() if name.casefold() not in _BACKGROUND_NAMES]
    known_labels = {*map(str, names), *map(str.casefold, names.values())}
    for group in groups:
        if known_labels.isdisjoint(group.casefold().split("+")):
            choices = ", ".join(f"{code} ({name})" for code, name in names.items())
            raise PointfoldError(f"the scene model has no class {group}. Its classes are: {choices}")
    codes = np.array([-1, *sorted(names)])
    return _group_labels(np.searchsorted(codes, prediction.labels) - 1, list(map(str, codes[1:])), names, groups)


def _group_labels(
    label_indices: np.ndarray, labels: Sequence[str], known_names: Mapping[int, str], groups: Sequence[str]
) -> PointClasses:
    """Match `groups` to `labels`, by code or by name. `label_indices` holds each point's index in `labels`, or -1."""

    def get_name(label: str) -> str:
        return known_names.get(int(label), label) if label.isdecimal() else label

    group_indices = {member.casefold(): index for index, group in enumerate(groups) for member in group.split("+")}
    label_names = [get_name(label).casefold() for label in labels]
    label_groups = [
        group_indices.get(label.casefold(), group_indices.get(name, -1))
        for label, name in zip(labels, label_names, strict=True)
    ]
    is_ground = [name in _GROUND_NAMES and group < 0 for name, group in zip(label_names, label_groups, strict=True)]
    first_members = [group.split("+")[0] for group in groups]
    codes_by_name = {name.casefold(): code for code, name in known_names.items()}
    return PointClasses(
        np.array([*label_groups, -1], np.int16)[label_indices],
        np.array([*is_ground, False])[label_indices],
        [get_name(member) for member in first_members],
        [int(member) if member.isdecimal() else codes_by_name.get(member.casefold()) for member in first_members],
    )
