"""`pf.view` for scenes. A LAS file of any size is sampled, and classified, in bounded memory."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pointfold.api.estimator import Columns
from pointfold.api.scene_segmenter import SceneSegmenter
from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError
from pointfold.core.settings import parse_up_axis
from pointfold.datasets.dataset import to_cloud
from pointfold.datasets.scenes.sources import find_scene_sources
from pointfold.evaluation.scene_labels import iter_true_classes
from pointfold.inference.scenes.results import ScenePrediction
from pointfold.inference.scenes.stream import SceneStream
from pointfold.io import is_las, las
from pointfold.training.progress import ProgressReporter
from pointfold.visualization.figures import Layer, ScatterPlot, View
from pointfold.visualization.layers import MAX_DISPLAY_POINTS, DisplaySample
from pointfold.visualization.scenes import RowSampler, color_by_class, color_by_error

MAX_WHOLE_POINTS = 2_000_000  # A LAS file with more is sampled as it is read.
_SAMPLE_SIZE = 2 * MAX_DISPLAY_POINTS  # This leaves enough after unusable rows are dropped.


def is_large_tile(source: Any) -> bool:
    """Return whether `source` is the path of a LAS file that is too large to read whole for a view."""
    if not isinstance(source, str | os.PathLike) or not is_las(Path(source)):
        return False
    return las.read_header(Path(source)).point_count > MAX_WHOLE_POINTS


def read_tile_sample(path: Path) -> Cloud:
    """Return a uniform sample of the rows of the LAS file `path`. Its `header` is that of the whole file."""
    header = las.read_header(path)
    sampler = RowSampler(header.point_count, _SAMPLE_SIZE)
    samples = [records[sampler.select_rows(len(records))] for _, records in las.iter_record_chunks(path)]
    return las.build_cloud(header, np.concatenate(samples), path)


def view_prediction(prediction: ScenePrediction, color: str | None, up: str | None) -> View:
    """Plot a `prediction` in memory. `color` and `up` are as in `pf.view`, without "truth" and "error"."""
    return _build_view(prediction, None, len(prediction.cloud), color, parse_up_axis(up) or prediction.cloud.up)


def view_scene(
    segmenter: SceneSegmenter,
    source: Any,
    color: str | None,
    labels: Any,
    label_field: str | None,
    up: str | None,
    columns: Columns,
) -> View:
    """Classify a path, a `Cloud` or an (N, 3) array with `segmenter`, and plot it. See `pf.view` for the options."""
    predictor = segmenter.predictor
    source = Path(source) if isinstance(source, str | os.PathLike) else to_cloud(source)
    up = parse_up_axis(up)
    with ProgressReporter(segmenter.verbose).progress_bar("classifying") as report_progress:
        scene, novelty = SceneStream(predictor, [source], up, columns).classify_source(0, (), report_progress)
    if not scene.row_count:
        raise PointfoldError(f"{source}: the file holds no points")
    has_targets = color in ("truth", "error")
    chunks: Any = ((chunk, None) for chunk in scene.iter_clouds())
    if has_targets:
        if labels is None and isinstance(source, Path) and not label_field:
            labels = find_scene_sources(source)[0].labels
        settings = predictor.metadata.settings
        settings = replace(settings, label_field=label_field or settings.label_field)
        labels = os.fspath(labels) if isinstance(labels, os.PathLike) else labels
        chunks = iter_true_classes(scene, labels, settings, allow_predicted=bool(label_field))

    sampler = RowSampler(scene.row_count, _SAMPLE_SIZE if scene.header else scene.row_count)
    samples = []
    for (chunk, true_classes), result in zip(chunks, scene.iter_classes(), strict=True):
        rows = sampler.select_rows(len(chunk))
        records = chunk.fields.records[rows] if scene.header else rows
        true_classes = true_classes if has_targets else result.classes
        samples.append((records, result.classes[rows], result.confidence[rows], true_classes[rows]))
    records, classes, confidence, true_classes = map(np.concatenate, zip(*samples, strict=True))
    cloud = las.build_cloud(scene.header, records, Path(str(source))) if scene.header else scene.read_cloud()
    prediction = ScenePrediction(cloud, predictor.codes[classes], confidence, predictor.names, novelty)
    true_codes = predictor.codes[true_classes] if has_targets else None
    return _build_view(prediction, true_codes, scene.row_count, color, up or predictor.metadata.settings.up)


def _build_view(
    prediction: ScenePrediction, true_codes: np.ndarray | None, row_count: int, color: str | None, up: str | None
) -> View:
    cloud = prediction.cloud
    up = up or "+z"
    sample = DisplaySample.from_cloud(replace(cloud, faces=None), up)
    rows = sample.row_indices
    if color in (None, "", "part", "class"):
        layers = color_by_class(sample.points, prediction.labels[rows], prediction.names)
    elif color == "confidence":
        layers = [Layer(sample.points, prediction.confidence[rows], "confidence")]
    elif color not in ("truth", "error"):
        layers = sample.color_by_field(color)
    elif true_codes is None:
        raise PointfoldError(f"coloring by {color} needs the scene and the model, not a prediction")
    elif color == "truth":
        layers = color_by_class(sample.points, true_codes[rows], prediction.names)
    else:
        layers = color_by_error(sample.points, true_codes[rows], prediction.labels[rows])
    plot = ScatterPlot("unlike the training data" if prediction.unknown else "", layers)
    note = f"{row_count:,} points; {len(rows):,} points shown, with {up} up. Drag to rotate, and scroll to zoom."
    return View(cloud.path.name if cloud.path else "Scene", note, [("", [plot])], cloud.path)
