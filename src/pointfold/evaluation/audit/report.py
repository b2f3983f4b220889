"""An audit as tables for the terminal, and as an HTML report that shows the suspect shapes."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path

import numpy as np

from pointfold.evaluation.audit.auditor import Auditor
from pointfold.evaluation.audit.results import Audit, AuditedShape
from pointfold.visualization.figures import PALETTE, Box, Figure, Layer, ScatterPlot, Table, View
from pointfold.visualization.layers import DisplaySample

_DUPLICATES_TITLE = "Duplicates"
_UNITS_TITLE = "Probably in another unit"
_LABELS_TITLE = "Probably wrong labels"
# A browser keeps only about 16 WebGL contexts, so each plot shows a grid of shapes when there are more.
_MAX_PLOT_COUNTS = {_DUPLICATES_TITLE: 6, _UNITS_TITLE: 2, _LABELS_TITLE: 6}
_MAX_SHAPES_PER_PLOT = 48
_MAX_POINT_COUNT = 1024
_MAX_TRIANGLE_COUNT = 20_000
_VIEW_RIGHT = np.array([0.8, 0.6, 0.0])  # The horizontal direction in the default camera's image.


def build_tables(audit: Audit, root: Path | None) -> list[Table]:
    """Return a table for each kind of finding that `audit` has, with paths relative to `root`."""

    def format_path(shape: object) -> str:
        return str(shape).removeprefix(f"{root}{os.sep}") if root else str(shape)

    unreadable_rows = [(format_path(file.path), file.error) for file in audit.unreadable]
    duplicate_rows = [
        (
            format_path(pair.first),
            format_path(pair.second),
            "same points" if pair.same_points else "same surface",
            f"{pair.size_ratio:.3g}",
            f"{pair.first.split or 'train'}, {pair.second.split or 'train'}" if pair.is_leak else "",
            f"{pair.first.label}, {pair.second.label}" if pair.first.label != pair.second.label else "",
        )
        for pair in audit.duplicates
    ]
    unit_rows = [
        (format_path(item.shape), f"{item.radius:.3g}", f"{item.expected_radius:.3g}") for item in audit.mixed_units
    ]
    label_rows = [
        (format_path(item.shape), item.shape.label, item.suggested_label, f"{item.error_probability:.0%}")
        for item in audit.wrong_labels
    ]
    contents: list[tuple[str, Sequence[str], Sequence[Sequence[object]]]] = [
        ("Unreadable files", ("file", "error"), unreadable_rows),
        (_DUPLICATES_TITLE, ("first", "second", "match", "size ratio", "leak", "label conflict"), duplicate_rows),
        (_UNITS_TITLE, ("shape", "radius", "expected radius"), unit_rows),
        (_LABELS_TITLE, ("shape", "label", "suggested label", "error probability"), label_rows),
    ]
    return [Table(title, [header, *rows]) for title, header, rows in contents if rows]


def build_view(audit: Audit, auditor: Auditor) -> View:
    """Return the report of `audit`, which `auditor` produced. The suspect shapes are read again."""
    root = auditor.dataset.root
    findings_by_title: dict[str, list[tuple[AuditedShape, ...]]] = {
        _DUPLICATES_TITLE: [(pair.first, pair.second) for pair in audit.duplicates],
        _UNITS_TITLE: [(item.shape,) for item in audit.mixed_units],
        _LABELS_TITLE: [(item.shape,) for item in audit.wrong_labels],
    }
    sections: list[tuple[str, Sequence[Figure]]] = []
    for table in build_tables(audit, root):
        header, *rows = table.rows
        numbered_rows = [("#", *header), *((number, *row) for number, row in enumerate(rows, 1))]
        sections.append((table.title, [Table(f"{len(rows):,} found", numbered_rows)]))
        if findings := findings_by_title.get(table.title):
            plots = _plot_findings(findings, rows, _MAX_PLOT_COUNTS[table.title], auditor)
            sections += [("", plot_row) for plot_row in batched(plots, 2, strict=False)]
    return View(f"Audit of {root.resolve().name if root else 'clouds in memory'}", audit.format_summary(), sections)


def _plot_findings(
    findings: list[tuple[AuditedShape, ...]], rows: list[Sequence[object]], max_plot_count: int, auditor: Auditor
) -> list[ScatterPlot]:
    """Return plots of the shapes in `findings`, numbered like their table `rows`."""
    shapes_per_finding = len(findings[0])
    findings = findings[: max_plot_count * _MAX_SHAPES_PER_PLOT // shapes_per_finding]
    layers = _load_layers({shape for finding in findings for shape in finding}, auditor)
    plots = []
    for indices in batched(range(len(findings)), math.ceil(len(findings) / max_plot_count), strict=False):
        cells = [
            (f"#{index + 1} {shape.label or ''}", replace(layers[shape], color=color))
            for index in indices
            for shape, color in zip(findings[index], PALETTE, strict=False)
            if shape in layers  # Its file may have changed since the audit.
        ]
        title = f"#{indices[0] + 1} to #{indices[-1] + 1} of {len(rows):,}"
        if len(indices) == 1:
            title = ", ".join(str(cell) for cell in rows[indices[0]] if cell)
        plots.append(_arrange_in_grid(title, cells, shapes_per_finding))
    return plots


def _load_layers(shapes: Iterable[AuditedShape], auditor: Auditor) -> dict[AuditedShape, Layer]:
    layers = {}
    for shape, example in auditor.reread_examples(shapes):
        up = auditor.get_up_axis(example)
        sample = DisplaySample.from_cloud(example.cloud, up, _MAX_POINT_COUNT, _MAX_TRIANGLE_COUNT)
        layers[shape] = sample.color_uniformly()[0]
    return layers


def _arrange_in_grid(title: str, cells: list[tuple[str, Layer]], column_multiple: int) -> ScatterPlot:
    """Return one plot of the captioned layers in `cells`, in rows that face the default camera."""
    column_count = max(math.ceil(math.sqrt(len(cells)) / column_multiple), 1) * column_multiple
    row_count = math.ceil(len(cells) / column_count)
    scale = 0.95 / column_count
    layers = []
    captions = []
    for index, (caption, layer) in enumerate(cells):
        row, column = divmod(index, column_count)
        center = scale * ((2 * column + 1 - column_count) * _VIEW_RIGHT + [0, 0, row_count - 1 - 2 * row])
        layers.append(replace(layer, points=center + 0.85 * scale * layer.points))
        captions.append(Box(center + np.array([0, 0, 0.6 * scale]), np.zeros(3), np.eye(3), caption))
    return ScatterPlot(title, layers, captions)
