"""A scene model's evaluation as a page: scores, confusion, and maps of the errors in the worst files."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.evaluation.metrics import SCORE_TITLES
from pointfold.evaluation.scene_scores import SceneScores
from pointfold.visualization.figures import Figure, Heatmap, LinePlot, ScatterPlot, Table, View
from pointfold.visualization.layers import DisplaySample
from pointfold.visualization.scenes import build_error_map, color_by_class, color_by_error, format_class_name

SAMPLE_SIZE = 250_000  # Points of each file, for its error map.
_MAX_DISPLAY_POINTS = 60_000
_MAX_MAPPED_FILES = 4  # A browser keeps only about sixteen WebGL contexts.
_MAX_LISTED_FILES = 100


class SceneSample(NamedTuple):
    """S random rows of a scored file."""

    points: np.ndarray  # (S, 3) float64, with z up
    true_codes: np.ndarray  # (S,) class codes, with -1 for none, like the next
    predicted_codes: np.ndarray


class _FileRecord(NamedTuple):
    name: str
    scores: SceneScores
    sample: SceneSample | None


@dataclass
class SceneReport:
    """The scores of each file, and samples of those with the most errors."""

    _files: list[_FileRecord] = field(default_factory=list)  # From the most errors to the fewest.

    def add_file(self, name: str, scores: SceneScores, sample: SceneSample) -> None:
        """Add the file `name`, unless none of its points was scored."""
        if scores.count:
            self._add_records([_FileRecord(name, scores, sample)])

    def merge(self, other: "SceneReport") -> None:
        """Add the files of `other`."""
        self._add_records(other._files)

    def build_view(self, title: str, scores: SceneScores, training: dict[str, Any]) -> View:
        """Return the page for the `scores` of all files, with the curves in the model's `training` record."""
        summary = [(SCORE_TITLES[name], f"{value:.1%}") for name, value in scores.get_summary().items()]
        overview: list[Figure] = [Table("Scores", [("score", "value"), *summary])]
        if history := training.get("history"):
            lines = {name: values for name, values in history.items() if name != "epoch"}
            overview.append(LinePlot("Training, on augmented samples", history["epoch"], "epoch", lines))
        details: list[Figure] = [_plot_confusion(scores), Table("By class", scores.format_table())]
        sections = [("", overview), ("", details)]
        for name, file_scores, sample in self._files:
            if sample:
                heading = f"{name}: mIoU {file_scores.miou:.1%}, accuracy {file_scores.accuracy:.1%}"
                sections.append((heading, _plot_sample(sample, scores.names)))
        rows = [(name, f"{each.count:,}", f"{each.miou:.1%}", f"{each.accuracy:.1%}") for name, each, _ in self._files]
        sections.append(("", [Table("Files with the most errors", [("file", "points", "mIoU", "accuracy"), *rows])]))
        note = f"{scores.count:,} points scored"
        if scores.left_out:
            note += f"; {scores.left_out:,} left out because the model trained on them"
        return View(title, note, sections)

    def _add_records(self, records: list[_FileRecord]) -> None:
        files = sorted([*self._files, *records], key=lambda file: -file.scores.count * (1 - file.scores.accuracy))
        unmapped_files = [file._replace(sample=None) for file in files[_MAX_MAPPED_FILES:_MAX_LISTED_FILES]]
        self._files = files[:_MAX_MAPPED_FILES] + unmapped_files


def _plot_confusion(scores: SceneScores) -> Heatmap:
    names = [format_class_name(code, name) for code, name in scores.names.items()]
    fractions = scores.confusion_matrix / np.maximum(scores.confusion_matrix.sum(1, keepdims=True), 1)
    return Heatmap("Confusion, as fractions of each row", fractions, names, names, ("prediction", "true label"))


def _plot_sample(sample: SceneSample, names: dict[int, str]) -> list[Figure]:
    is_scored = (sample.true_codes >= 0) & (sample.predicted_codes >= 0)
    if np.count_nonzero(is_scored) < 2:
        return []
    display = DisplaySample.from_cloud(Cloud(sample.points), "+z", _MAX_DISPLAY_POINTS)
    true_codes = sample.true_codes[display.row_indices]
    predicted_codes = sample.predicted_codes[display.row_indices]
    is_incorrect = sample.true_codes != sample.predicted_codes
    return [
        build_error_map("Error map, from above: red is incorrect", sample.points[is_scored], is_incorrect[is_scored]),
        ScatterPlot("Errors", color_by_error(display.points, true_codes, predicted_codes)),
        ScatterPlot("True labels", color_by_class(display.points, true_codes, names)),
        ScatterPlot("Prediction", color_by_class(display.points, predicted_codes, names)),
    ]
