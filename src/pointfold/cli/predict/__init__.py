"""`pointfold predict`. Each task has a module."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import pointfold as pf
from pointfold.cli import options
from pointfold.cli.predict.classes import predict_classes
from pointfold.cli.predict.parts import predict_parts
from pointfold.cli.predict.records import RecordPrinter
from pointfold.cli.predict.scenes import predict_scenes
from pointfold.core.task import Task

# Each takes (estimator, inputs, output, printer), and as keywords the options that apply to its task.
PREDICT_FUNCTIONS: dict[Task, Callable[..., None]] = {
    Task.CLASSIFY: predict_classes,
    Task.SEGMENT: predict_parts,
    Task.SCENE: predict_scenes,
}


def predict(
    model: options.Model,
    inputs: options.Inputs,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="OUT", help="A .csv for classes; a cloud file or directory for point labels."),
    ] = None,
    category: options.Category = None,
    field: Annotated[str | None, Option(help="The name of the label field to write.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Allow replacing a field, an input file, or any file at the output path.")
    ] = False,
    up: options.Up = None,
    columns: options.Columns = None,
    split_by: options.SplitBy = None,
    keep_classes: Annotated[
        str | None, Option(metavar="CODE,...", help="Scenes: points of these classes keep them, as in 7,9.")
    ] = None,
    confidence: Annotated[
        bool | None, Option(help="Scenes: add a confidence field. The default is yes, except in LAS and .label files.")
    ] = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Classify clouds or label their points. An invalid file is reported and skipped."""
    from pointfold.inference.precompilation import compile_in_parallel
    from pointfold.runtime.distributed import joined

    printer = RecordPrinter(as_json)
    with joined(device):
        estimator = pf.load(model, device)
        predict_function = PREDICT_FUNCTIONS[estimator.task]
        task_options = options.select_task_options(
            predict_function,
            estimator.task,
            category=category,
            field=field,
            overwrite=overwrite,
            up=up,
            columns=columns,
            split_by=split_by,
            keep_classes=keep_classes,
            confidence=confidence,
        )
        if estimator.task is Task.SCENE:
            task_options["confidence"] = confidence  # False differs from the default.
        elif estimator.metadata.temperature is None:
            print("note: this model is uncalibrated: it was trained without validation", file=sys.stderr)
        with nullcontext() if estimator.task is Task.SCENE else compile_in_parallel(model):
            predict_function(estimator, inputs, output, printer, **task_options)
    if printer.error_count:
        raise typer.Exit(1)
