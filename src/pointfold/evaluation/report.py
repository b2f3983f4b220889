"""An evaluation as an HTML report: scores, confusion matrix, training curves and the most confident errors."""

import heapq
import os
from collections import Counter
from dataclasses import replace
from itertools import count, cycle
from typing import Any, NamedTuple

import numpy as np

from pointfold.core.task import Task
from pointfold.datasets.dataset import Dataset
from pointfold.evaluation.metrics import SCORE_TITLES, PartScores
from pointfold.inference.predictor import Prediction
from pointfold.inference.results import resolve_part_name
from pointfold.models.metadata import ModelMetadata
from pointfold.runtime.distributed import all_gather_objects, get_rank, get_world_size
from pointfold.visualization.figures import PALETTE, Figure, Heatmap, LinePlot, ScatterPlot, Table, View
from pointfold.visualization.layers import DisplaySample

_MAX_PLOT_COUNT = 8  # A browser keeps only about 16 WebGL contexts.
_MAX_POINT_COUNT = 4096
_MAX_CONFUSION_LABEL_COUNT = 100


class _PlottedError(NamedTuple):
    error_score: float
    sequence_number: int  # Unique across processes, so that plots are never compared.
    plots: list[ScatterPlot]


class Report:
    """Collects plots of the worst predictions on `dataset`, in bounded memory."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._errors: list[_PlottedError] = []  # A min-heap.
        self._sequence_numbers = count(get_rank(), get_world_size())
        self._capacity = _MAX_PLOT_COUNT // 2 if dataset.task is Task.SEGMENT else _MAX_PLOT_COUNT

    def record_prediction(self, prediction: Prediction, error_score: float) -> None:
        """Keep plots of `prediction` if its `error_score`, from 0 to 1, is among the highest so far."""
        is_full = len(self._errors) == self._capacity
        if not error_score > (self._errors[0].error_score if is_full else 0):
            return
        error = _PlottedError(error_score, next(self._sequence_numbers), self._plot_prediction(prediction))
        if is_full:
            heapq.heapreplace(self._errors, error)
        else:
            heapq.heappush(self._errors, error)

    def gather_errors(self) -> None:
        """Keep the worst predictions of all processes. Every process must call this."""
        errors = [error for shard in all_gather_objects(self._errors) for error in shard]
        self._errors = sorted(errors)[-self._capacity :]

    def build_view(self, scores: Any, metadata: ModelMetadata) -> View:
        """Return the report of `scores`, which are those of the model with `metadata`."""
        score_rows = [(SCORE_TITLES[name], f"{value:.1%}") for name, value in scores.get_summary().items()]
        score_rows.append(("flagged unknown", f"{scores.unknown_fraction:.1%}"))
        overview: list[Figure] = [Table("Scores", [("score", "value"), *score_rows])]
        if history := metadata.training.get("history"):
            lines = {name: values for name, values in history.items() if name != "epoch"}
            overview.append(LinePlot("Training, on augmented samples", history["epoch"], "epoch", lines))
        table_title = "By category" if isinstance(scores, PartScores) else "By class"
        details: list[Figure] = [_plot_confusion(scores), Table(table_title, scores.format_table())]
        sections = [("", overview), ("", details)]
        plots: list[Figure] = [plot for error in sorted(self._errors, reverse=True) for plot in error.plots]
        if plots:
            sections.append(("The most confident errors: check their labels", plots))

        subtitle = f"{scores.count:,} clouds scored"
        if scores.left_out:
            subtitle += f"; {scores.left_out:,} left out because the model trained on them"
        if scores.overlap:
            subtitle += f"; {scores.overlap:,} of them are copies of training clouds"
        dataset_name = self.dataset.root.resolve().name if self.dataset.root else "clouds in memory"
        return View(f"Evaluation on {dataset_name}", subtitle, sections)

    def _plot_prediction(self, prediction: Prediction) -> list[ScatterPlot]:
        example = prediction.example
        result = prediction.result
        sample = DisplaySample.from_cloud(example.cloud, result.up, _MAX_POINT_COUNT)
        name = example.name.removeprefix(f"{self.dataset.root}{os.sep}")
        if example.parts is None:
            title = f"{name}: labeled {example.category}, predicted {result.label} ({result.confidence:.0%})"
            return [ScatterPlot(title, sample.color_uniformly())]
        part_names = (self.dataset.get_part_name(example.category, label) for label in example.parts.names)
        targets = replace(example.parts, names=[resolve_part_name(label, result.names) for label in part_names])
        colors = dict(zip(dict.fromkeys([*result.names.values(), *targets.names]), cycle(PALETTE)))
        layers_by_title = {
            f"{name}: true labels": sample.color_by_target(targets),
            "prediction": sample.color_by_part(result),
        }
        return [
            ScatterPlot(title, [replace(layer, color=colors.get(layer.name, layer.color)) for layer in layers])
            for title, layers in layers_by_title.items()
        ]


def _plot_confusion(scores: Any) -> Heatmap:
    error_counts: Counter[Any] = Counter()
    for (target, prediction), pair_count in scores.confusion.items():
        error_counts.update(dict.fromkeys((target, prediction), pair_count * (target != prediction)))
    labels = sorted(label for label, _ in error_counts.most_common(_MAX_CONFUSION_LABEL_COUNT))
    matrix = np.array([[scores.confusion[target, prediction] for prediction in labels] for target in labels], float)
    names = [" ".join(label).strip() if isinstance(scores, PartScores) else label for label in labels]
    title = "Confusion, as fractions of each row"
    if len(error_counts) > len(labels):
        title += f" (the {len(labels)} most confused labels)"
    fractions = matrix / np.maximum(matrix.sum(1, keepdims=True), 1e-9)
    return Heatmap(title, fractions, names, names, ("prediction", "true label"))
