"""`pf.view`."""

import os
from pathlib import Path
from typing import Any

from pointfold.api.estimator import Columns, Estimator
from pointfold.api.load import load
from pointfold.api.object_view import view_objects
from pointfold.api.scene_segmenter import SceneSegmenter
from pointfold.api.scene_view import is_large_tile, read_tile_sample, view_prediction, view_scene
from pointfold.core.cloud import Cloud, find_field_name
from pointfold.core.errors import PointfoldError
from pointfold.core.up_axis import Up, parse_up_axis
from pointfold.core.validation import validate_choice
from pointfold.datasets.dataset import to_cloud
from pointfold.datasets.directories import find_sidecars
from pointfold.datasets.labels import PartLabels, find_labels
from pointfold.inference.instances.results import Objects
from pointfold.inference.results import Answer, Parts
from pointfold.inference.scenes.results import ScenePrediction
from pointfold.io import PathLike, read
from pointfold.visualization.figures import Figure, Layer, ScatterPlot, Table, View
from pointfold.visualization.layers import MAX_DISPLAY_POINTS, DisplaySample
from pointfold.visualization.surfaces import MAX_DISPLAY_TRIANGLES

_MAX_LISTED_CLASSES = 8


def view(
    cloud: Any,
    model: Estimator | PathLike | None = None,
    *,
    color: str | None = None,
    method: str | None = None,
    labels: Any = None,
    label_field: str | None = None,
    category: Any = None,
    up: Up = None,
    columns: Columns = None,
    grid: int = 5,
    partitions: int = 36,
    resolution: int = 32,
) -> View:
    """Plot a cloud in 3D, or a mesh as a shaded surface, with a model's prediction if one is given.

    Args:
        cloud: A path, a `Cloud`, an (N, 3) array, a `Parts`, a `ScenePrediction`, or `Objects` to draw as boxes.
        model: An estimator, a model file's path or a bundled model's name.
        color: "part", "confidence", "truth", "error", "rgb", "height", or the name of a point or face field.
            The default is the predicted parts or classes, else the cloud's colors, else the height.
        method: "3dmfv" or "ellipsoid", to add figures of that representation.
        labels: The true labels for "truth" and "error": one for each point or face, or a sidecar's path.
            The default is the sidecar beside the file.
        label_field: The field that holds the true labels.
        category: The object's category, for a segmenter.
        up: The cloud's up axis, such as "+y", or its up vector.
        columns: The columns of a text file or plain array, as for `read`.
        grid: The number of Gaussians along each axis, for "3dmfv".
        partitions: The number of local ellipsoids, for "ellipsoid".
        resolution: The side of each map in pixels, for "ellipsoid".

    Returns:
        A `View`, which displays in a notebook and has `save(path, overwrite=False)`.
    """
    if isinstance(cloud, Objects):
        if model is not None or method is not None:
            raise PointfoldError("model and method do not apply to a view of objects. Give the model to find_objects.")
        return view_objects(cloud, color)
    if method is not None:
        method = validate_choice("method", method, ("3dmfv", "ellipsoid"))
    estimator: Any = load(model) if isinstance(model, str | os.PathLike) else model
    if isinstance(cloud, ScenePrediction):
        return view_prediction(cloud, color, up)
    if isinstance(estimator, SceneSegmenter):
        if method or category is not None:
            raise PointfoldError("method and category are for objects, and do not apply to a scene model")
        return view_scene(estimator, cloud, color, labels, label_field, up, columns)
    prediction: Answer | Parts | None = None
    row_count = None
    if isinstance(cloud, Parts):
        prediction = cloud
        cloud = prediction.cloud
    elif not estimator and is_large_tile(cloud) and not (color == "truth" and _has_row_labels(cloud, labels)):
        cloud = read_tile_sample(Path(cloud))
        row_count = cloud.header.point_count
    elif isinstance(cloud, str | os.PathLike):
        cloud = (estimator.read if estimator else read)(os.fspath(cloud), columns)
    else:
        cloud = to_cloud(cloud)
    if estimator:
        options = {"category": category} if estimator.task == "segment" else {}
        prediction = estimator.predict(cloud, up=up, **options)
    if prediction is not None and (estimator or not up):
        up_axis = prediction.up
    else:
        up_axis = parse_up_axis(up) or cloud.up or "+z"

    sample = DisplaySample.from_cloud(cloud, up_axis, MAX_DISPLAY_POINTS, MAX_DISPLAY_TRIANGLES)
    if not color and prediction is None and (mark := getattr(cloud.header, "prediction_mark", None)):
        color = next((name for name in mark.fields if name in cloud.fields), None)
    layers = _build_layers(sample, prediction, color, labels, label_field)
    figures: list[Figure] = [ScatterPlot(_format_prediction(prediction), layers)]
    if isinstance(prediction, Answer):
        figures.append(_build_probability_table(prediction))
    sections = [("", figures)]
    if method is not None:
        from pointfold.visualization import representations  # This imports PyTorch.

        points = DisplaySample.from_cloud(cloud, up_axis, representations.SAMPLE_POINT_COUNT).points
        if method == "3dmfv":
            sections.append(("The 3DmFV representation", representations.build_fisher_figures(points, grid)))
        else:
            figures = representations.build_ellipsoid_figures(points, partitions, resolution)
            sections.append(("The ellipsoid representation", figures))
    note = _format_note(sample, row_count or len(cloud), up_axis)
    return View(cloud.path.name if cloud.path else "Point cloud", note, sections, cloud.path)


def _format_prediction(prediction: Answer | Parts | None) -> str:
    if prediction is None:
        return ""
    if isinstance(prediction, Answer):
        text = f"{prediction.label}, {prediction.confidence:.0%}"
    else:
        text = "" if prediction.category is None else str(prediction.category)
    return f"{text} (unlike the training data)" if prediction.unknown else text


def _format_note(sample: DisplaySample, row_count: int, up_axis: str) -> str:
    cloud = sample.cloud
    size = f"{row_count:,} points" if cloud.faces is None else f"{len(cloud.faces):,} triangles"
    shown = f"{len(sample.surface.faces):,} triangles" if sample.surface else f"{len(sample.points):,} points"
    return f"{size}; {shown} shown, with {up_axis} up. Drag to rotate, and scroll to zoom."


def _build_probability_table(prediction: Answer) -> Table:
    ranking = sorted(prediction.probabilities.items(), key=lambda item: -item[1])
    rows = [(name, f"{probability:.1%}") for name, probability in ranking[:_MAX_LISTED_CLASSES]]
    return Table("The most probable classes", [("class", "probability"), *rows])


def _build_layers(
    sample: DisplaySample, prediction: Answer | Parts | None, color: str | None, labels: Any, label_field: str | None
) -> list[Layer]:
    cloud = sample.cloud
    if color == "truth":
        return sample.color_by_target(_find_targets(cloud, labels, label_field))
    if isinstance(prediction, Parts):
        if not color or color == "part":
            return sample.color_by_part(prediction)
        if color == "confidence":
            return sample.color_by_confidence(prediction)
        if color == "error":
            return sample.color_by_error(prediction, _find_targets(cloud, labels, label_field))
    elif color == "error" or (color == "part" and not find_field_name(color, {**cloud.fields, **cloud.face_fields})):
        raise PointfoldError(f"coloring by {color} needs a segmenter. Give one with --model.")
    return sample.color_by_field(color or None)


def _has_row_labels(path: PathLike, labels: Any) -> bool:
    """Return whether the true labels of `path` are outside the file, so that they do not fit a sample of its rows."""
    return labels is not None or any(find_sidecars([os.fspath(path)]).values())


def _find_targets(cloud: Cloud, labels: Any, label_field: str | None) -> PartLabels:
    if labels is None and cloud.path:
        labels = find_sidecars([str(cloud.path)]).get(str(cloud.path))
    if isinstance(labels, os.PathLike):
        labels = os.fspath(labels)
    return find_labels(cloud, labels, label_field, None)
