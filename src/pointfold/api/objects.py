"""`pf.find_objects`. Without a model, it does not import PyTorch."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pointfold.core.cloud import Cloud, find_field_name, to_numeric_array
from pointfold.core.errors import PointfoldError, PointfoldWarning, ReadError
from pointfold.core.scene_classes import parse_class_groups
from pointfold.core.task import Task
from pointfold.core.up_axis import get_up_vector, parse_up_axis
from pointfold.core.validation import validate_choice, validate_number
from pointfold.datasets.dataset import add_error_source
from pointfold.datasets.scenes.sources import is_sweep, read_scene
from pointfold.inference.instances.finder import SUPPORT_TYPES, SearchOptions, find_instances
from pointfold.inference.instances.point_classes import (
    PointClasses,
    read_ground_mask,
    read_point_classes,
    select_predicted_classes,
)
from pointfold.inference.instances.results import DetectedObject, Objects, build_objects

_SURVEY_SUFFIXES = (".las", ".laz")
_MODEL_DESCRIPTIONS = {Task.CLASSIFY: "model must be a classifier", Task.SCENE: "scene_model must be a scene model"}


def find_objects(
    cloud: Any,
    model: Any = None,
    scene_model: Any = None,
    classes: Any = None,
    *,
    up: Any = None,
    support: str = "auto",
    spacing: float | None = None,
    split: bool = True,
    min_points: int = 1,
    label_field: str | None = None,
    columns: str | Sequence[str | int] | None = None,
) -> Objects:
    """Find the objects in a scene.

    Without `scene_model` and `classes`, the supporting surfaces are removed, and the rest is searched.

    Args:
        cloud: A path, a `Cloud`, an (N, 3) array or an organized (H, W, 3) frame.
        model: A `Classifier`, or its path or bundled name. It classifies each object, standing on its support.
        scene_model: A `SceneSegmenter`, or its path or bundled name, which gives each point's class.
        classes: The classes to search, such as "6,3+4+5" or [6, 64], where `+` merges codes. Without
            `scene_model`, they refer to the cloud's own labels.
        up: An axis such as "+z", or a vector. The default is the support's normal, or +z on terrain.
        support: "planes", "terrain", "none", or "auto" to choose between the first two.
        spacing: The point spacing, from which every distance derives, in meters if the file declares its unit.
            The default is an estimate. A larger value joins more.
        split: Whether to split objects that touch where their shape shows a boundary.
        min_points: Objects with fewer points are left out.
        label_field: The field that holds the cloud's own labels.
        columns: The columns of a text file or plain array, as for `read`.

    Returns:
        The `Objects`, of which an empty frame has none.
    """
    up = parse_up_axis(up, auto=True)
    options = SearchOptions(
        validate_choice("support", support, SUPPORT_TYPES),
        None if up in (None, "auto") else np.array(get_up_vector(up), np.float64),
        None if spacing is None else validate_number("spacing", spacing, float, 1e-9, 1e9),
        bool(split),
    )
    min_points = validate_number("min_points", min_points, int, 0, 2**31)
    groups = None if classes is None else parse_class_groups(classes)
    if label_field is not None and (groups is None or scene_model is not None):
        raise PointfoldError("label_field applies only with classes, and without a scene model")
    classifier = load_estimator(model, Task.CLASSIFY)
    segmenter = load_estimator(scene_model, Task.SCENE)
    cloud = _load_cloud(cloud, columns)
    try:
        objects = Objects(cloud, _search_cloud(cloud, options, min_points, segmenter, groups, label_field))
        return objects if classifier is None or not objects else _classify_objects(objects, classifier)
    except PointfoldError as error:
        if cloud.path is None:
            raise
        raise add_error_source(str(cloud.path), error) from error


def load_estimator(model: Any, task: Task, device: str | None = None) -> Any:
    """Return `model`, loaded on `device` if it is a path or a name, after checking its `task`. None stays None."""
    if isinstance(model, str | os.PathLike):
        from pointfold.api.load import load

        model = load(model, device)
    if model is not None and getattr(model, "task", None) != task:
        raise PointfoldError(f"{_MODEL_DESCRIPTIONS[task]}, not a {type(model).__name__}")
    return model


def _load_cloud(data: Any, columns: str | Sequence[str | int] | None) -> Cloud:
    if isinstance(data, Cloud):
        return data
    if not isinstance(data, str | os.PathLike):
        array = to_numeric_array(data)
        return Cloud(array.reshape(-1, 3) if array.ndim == 3 and array.shape[2] == 3 else array)
    try:
        return read_scene(data, columns)
    except ReadError as error:
        if not str(error).endswith("the file holds no points"):
            raise
        return Cloud(np.zeros((0, 3)), path=Path(data))


def _search_cloud(
    cloud: Cloud,
    options: SearchOptions,
    min_points: int,
    segmenter: Any,
    groups: Sequence[str] | None,
    label_field: str | None,
) -> list[DetectedObject]:
    if cloud.is_geographic:
        raise PointfoldError("x and y are degrees of longitude and latitude. Reproject the file to a metric CRS.")
    is_classified = segmenter is not None or groups is not None
    if not len(cloud) or (is_classified and not np.isfinite(cloud.usable_points[:, 0]).any()):
        return []
    prediction = None
    classes: PointClasses | None = None
    if segmenter is not None:
        prediction = segmenter.predict(cloud, up=options.up)
        if prediction.unknown:
            message = f"{cloud.path or 'the cloud'} is unlike the scene model's training data: check its classes"
            warnings.warn(message, PointfoldWarning, stacklevel=3)
        classes = select_predicted_classes(prediction, groups)
    elif groups is not None:
        classes = read_point_classes(cloud, groups, label_field)
    is_survey = cloud.path is not None and (cloud.path.suffix.lower() in _SURVEY_SUFFIXES or is_sweep(cloud.path))
    is_ground = read_ground_mask(cloud) if is_survey and classes is None else None
    instances = find_instances(cloud.usable_points, options._replace(is_survey=is_survey, is_ground=is_ground), classes)
    items = build_objects(cloud, instances, min_points)
    if classes is None:
        return items
    labeled_items = []
    for item in items:
        group = classes.groups[item.indices[0]]
        item = replace(item, label=classes.names[group], code=classes.codes[group])
        if prediction is not None:
            confidence = float(prediction.confidence[item.indices].mean(dtype=np.float64))
            item = replace(item, confidence=confidence)
        labeled_items.append(item)
    return labeled_items


def _classify_objects(objects: Objects, classifier: Any) -> Objects:
    """Return `objects` with the predictions of `classifier`. An object that it rejects as degenerate is unknown."""
    fields = dict(objects.cloud.fields) if classifier.settings.features else {}
    if classifier.settings.split_by:
        fields.pop(find_field_name(classifier.settings.split_by, fields) or "", None)
    errors: list[PointfoldError] = []
    items = list(objects)
    with warnings.catch_warnings(action="ignore", category=PointfoldWarning):  # `unknown` reports these.
        predictions = classifier.predict_many(objects.iter_clouds(fields), up="+z", on_error=errors.append)
        for prediction_count, prediction in enumerate(predictions):
            index = prediction_count + len(errors)  # Errors and predictions arrive in input order.
            items[index] = replace(
                items[index], label=prediction.label, confidence=prediction.confidence, unknown=prediction.unknown
            )
    if len(errors) == len(items):
        raise PointfoldError(f"cannot classify the objects: {str(errors[0]).removeprefix('cloud 0: ')}")
    return Objects(objects.cloud, [item if item.unknown is not None else replace(item, unknown=True) for item in items])
