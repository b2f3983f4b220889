"""`pointfold evaluate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

import pointfold as pf
from pointfold.cli import options
from pointfold.cli.printing import print_scores


def evaluate(
    model: options.Model,
    data: options.Data,
    infer_category: Annotated[
        bool, Option("--infer-category", help="Do not give a segmenter each cloud's true category.")
    ] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write an HTML report, with the worst predictions in 3D.")
    ] = None,
    overwrite: options.Overwrite = False,
    up: options.Up = None,
    columns: options.Columns = None,
    split_by: options.SplitBy = None,
    label_field: options.LabelField = None,
    ignore_label: options.IgnoreLabel = None,
    corrupt: options.Corrupt = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Score a model on DATA's test split, or else on the clouds that it did not train on."""
    from pointfold.runtime.distributed import is_main_process, joined

    with joined(device):
        estimator = pf.load(model, device)
        task_options = options.select_task_options(
            estimator.evaluate,
            estimator.task,
            infer_category=infer_category,
            report=report,
            overwrite=overwrite,
            up=up,
            columns=columns,
            split_by=split_by,
            label_field=label_field,
            ignore_label=ignore_label,
            corrupt=corrupt,
        )
        scores = estimator.evaluate(data, **task_options)
        if not is_main_process():
            return
        if as_json:
            print(json.dumps(scores.to_dict()))
        else:
            print_scores(scores, estimator.count_unit)
