"""Auditing a dataset before training."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pointfold.core.errors import PointfoldError
from pointfold.core.settings import Settings, parse_up_axis
from pointfold.core.task import Task
from pointfold.core.validation import validate_choice
from pointfold.datasets.dataset import Dataset
from pointfold.datasets.discovery import find_dataset
from pointfold.evaluation.audit.auditor import Auditor
from pointfold.evaluation.audit.report import build_view
from pointfold.evaluation.audit.results import Audit
from pointfold.io import PathLike
from pointfold.io.atomic import check_writable
from pointfold.training.progress import ProgressReporter
from pointfold.visualization.figures import check_view_path

_TASKS = (Task.CLASSIFY.value, Task.SEGMENT.value)


def check_dataset(
    data: Any,
    labels: Sequence[Any] | None = None,
    *,
    task: str | None = None,
    report: PathLike | None = None,
    overwrite: bool = False,
    up: str | None = None,
    use_size: bool = False,
    columns: str | Sequence[str | int] | None = None,
    split_by: str | None = None,
    label_field: str | None = None,
    ignore_label: str | int | None = None,
    verbose: bool = True,
) -> Audit:
    """Find a dataset's unreadable files, duplicates, leaks across splits, mixed units and probably wrong labels.

    Args:
        data: Anything that `fit` takes: a directory, a manifest, a published dataset, or a list of clouds or paths.
        labels: The class of each cloud in a list.
        task: "classify", or "segment" to validate part labels too. The default is "segment" if there are sidecars.
        report: An `.html` file to write, which shows the suspect shapes.
        overwrite: Whether `report` may replace a file that is not an earlier report.
        up: The clouds' up axis. The default is the one that the dataset or each file declares, or else +z.
        use_size: Whether one shape at sizes more than 10% apart is two shapes, and not a duplicate.
        columns, split_by, label_field, ignore_label: The settings of the same names, as for training.
        verbose: Whether to show progress on standard error.
    """
    if report is not None:
        if Path(report).suffix.lower() not in (".html", ".htm"):
            raise PointfoldError(f"cannot write {report}. Use .html.")
        check_writable(check_view_path(report, overwrite))
    settings = Settings.from_dict(
        columns=columns, split_by=split_by, label_field=label_field, ignore_label=ignore_label
    )
    auditor = Auditor(_find_any_dataset(data, labels, task, settings), parse_up_axis(up), use_size)
    with ProgressReporter(verbose).progress_bar("checking") as report_progress:
        audit = auditor.run(report_progress)
    if report is not None:
        build_view(audit, auditor).save(report, overwrite)
    return audit


def _find_any_dataset(data: Any, labels: Sequence[Any] | None, task: str | None, settings: Settings) -> Dataset:
    """Return the dataset of `task`. With None, it may have classes, part labels in sidecars, both or neither."""
    if task is not None:
        return find_dataset(data, settings, Task(validate_choice("task", task, _TASKS)), labels, None)
    if isinstance(data, Iterator):
        data = list(data)
    probe = None
    with suppress(PointfoldError), warnings.catch_warnings(action="ignore"):  # The calls below report both.
        probe = find_dataset(data, settings, Task.SEGMENT, labels, None)
    if probe and probe.has_sidecars and not settings.label_field:
        return find_dataset(data, settings, Task.SEGMENT, labels, None)
    try:
        return find_dataset(data, settings, Task.CLASSIFY, labels, None)
    except PointfoldError:
        if probe is None or any(source.category for source in probe.sources):
            raise
        return replace(probe, task=Task.CLASSIFY)  # Unlabeled clouds.
