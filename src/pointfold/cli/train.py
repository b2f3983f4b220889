"""`pointfold train`."""

import json
from dataclasses import fields
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

from typer import Option

from pointfold.cli import options
from pointfold.cli.printing import format_summary, print_line
from pointfold.core.errors import PointfoldError
from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.core.validation import validate_choice
from pointfold.models.specs import MODEL_SPECS


def train(
    data: options.Data,
    output: Annotated[Path | None, Option("-o", "--output", metavar="MODEL", help="The model file to write.")] = None,
    task: Annotated[str, Option(help=f"One of: {', '.join(Task)}.")] = Task.CLASSIFY.value,
    model: Annotated[
        str | None, Option(help=f"{', '.join(MODEL_SPECS)}. The default is the first that supports the task.")
    ] = None,
    epochs: Annotated[int | None, Option(help="Passes over the data. The default depends on its size.")] = None,
    minutes: Annotated[float | None, Option(help="The training time, in place of --epochs.")] = None,
    points: Annotated[int | None, Option(help="Points sampled per cloud: 1024 or 2048, by model and task.")] = None,
    up: options.Up = None,
    orientation: Annotated[
        str | None, Option(help="What varies: upright (the yaw), aligned (nothing; 3dmfv's default) or any (rotation).")
    ] = None,
    validation: Annotated[
        float | None, Option(metavar="FRACTION", help="The fraction to validate on. 0 trains on everything.")
    ] = None,
    folds: Annotated[int | None, Option(metavar="K", help="Cross-validate first. Then -o is optional.")] = None,
    features: Annotated[str, Option(help="Fields to learn from: intensity, rgb, normals or any other.")] = "",
    use_size: Annotated[bool, Option("--use-size", help="Also learn from each object's absolute size.")] = False,
    columns: options.Columns = None,
    split_by: options.SplitBy = None,
    label_field: options.LabelField = None,
    ignore_label: options.IgnoreLabel = None,
    init: Annotated[str | None, Option(metavar="MODEL", help="Fine-tune this model file or bundled model.")] = None,
    seed: Annotated[int, Option(help="The random seed. The same seed gives the same model.")] = 0,
    device: options.Device = None,
    corrupt: options.Corrupt = None,
    simulate_scans: Annotated[
        bool, Option("--simulate-scans", help="Train on simulated depth-camera views of meshes or complete clouds.")
    ] = False,
    recipe: Annotated[
        str | None, Option(help="3dmfv and ellipsoid: the training schedule, fast (the default) or paper.")
    ] = None,
    grid: options.Grid = None,
    sigma: options.Sigma = None,
    variant: options.Variant = None,
    mixture: Annotated[str | None, Option(help="3dmfv-mlp and -linear: grid, or em to fit the Gaussians.")] = None,
    category_input: Annotated[
        bool | None, Option(" /--no-category-input", help="3dmfv: segment without the one-hot category input.")
    ] = None,
    partitions: options.Partitions = None,
    resolution: options.Resolution = None,
    spherical: options.Spherical = None,
    channels: options.Channels = None,
    inputs: Annotated[str | None, Option(help="ellipsoid: both backbones (the default), points or ellipsoids.")] = None,
    frame: options.Frame = None,
    classes: Annotated[str | None, Option(help="scene: the codes to learn. + merges codes, as in 2,3+4+5,6.")] = None,
    voxel_size: Annotated[
        float | None, Option(metavar="LENGTH", help="scene: the voxel size. The default depends on the point density.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a model. If a run is interrupted, the same command resumes it."""
    arguments = dict(locals())
    from pointfold.api.load import get_estimator_class
    from pointfold.runtime.distributed import is_main_process, joined

    if output is None and folds is None:
        raise PointfoldError("name the model file to write, with -o MODEL.safetensors")
    estimator_class = get_estimator_class(Task(validate_choice("task", task, [member.value for member in Task])))
    settings = {setting.name: arguments[setting.name] for setting in fields(Settings)}
    with joined(device):
        estimator: Any = estimator_class(device=device, **settings)
        result: dict[str, Any] = {}
        if folds is not None:
            if output and is_main_process():
                estimator.check_training_output(output, overwrite)
            result |= _summarize_folds(estimator.cross_validate(data, folds=folds))
        if output:
            scores = estimator.fit(data, output=output, overwrite=overwrite).validation
            result |= {"model": str(output), "validation": scores and scores.to_dict()}
        if not is_main_process():
            return
        if as_json:
            print(json.dumps(result))
            return
        if folds is not None:
            _print_folds(result)
        if output:
            _print_validation(estimator.validation, estimator.count_unit)
            print_line(f"saved {output}")


def _summarize_folds(fold_scores: list[Any]) -> dict[str, Any]:
    """Return each metric's mean under its name, and each fold's metrics under "folds"."""
    summaries = [scores.get_summary() for scores in fold_scores]
    means = {name: fmean(summary[name] for summary in summaries) for name in summaries[0]}
    return {**means, "folds": summaries}


def _print_folds(result: dict[str, Any]) -> None:
    summaries = result["folds"]
    for fold_number, summary in enumerate(summaries, 1):
        print(f"fold {fold_number}: {format_summary(summary)}")
    means = {name: result[name] for name in summaries[0]}
    print(f"mean of {len(summaries)} folds: {format_summary(means)}")


def _print_validation(scores: Any, count_unit: str) -> None:
    if scores:
        print(f"validation on {scores.count:,} {count_unit}: {format_summary(scores.get_summary())}")
    else:
        print("there is no validation split, so there is no validation score and the model is uncalibrated")
