"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pointfold.core.errors import PointfoldError
from pointfold.core.task import Task

Model = Annotated[
    str, Argument(metavar="MODEL", help="A model file, or a bundled name: modelnet40, shapenetpart or aerial.")
]
Data = Annotated[
    Path,
    Argument(metavar="DATA", help="A directory, a CSV manifest of path,label, or a published dataset.", readable=False),
]
Inputs = Annotated[
    list[Path], Argument(metavar="FILE_OR_DIRECTORY...", help="Cloud files, or directories of them.", readable=False)
]
Category = Annotated[str | None, Option(help="Restrict a segmenter to this category's parts.")]
Json = Annotated[bool, Option("--json", help="Write only JSON to standard output.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Allow replacing a file that is not an earlier output of this kind.")
]
Up = Annotated[
    str | None,
    Option(
        metavar="AXIS", help="The up axis (+z, -y, ...) or vector (0,-0.8,-0.6). With auto, the model estimates it."
    ),
]
Columns = Annotated[
    str | None, Option(help="The x, y and z columns: indices from 0 (3,4,5), header names, or _,intensity,x,y,z.")
]
SplitBy = Annotated[str | None, Option(metavar="FIELD", help="Treat each id in this field as an object.")]
LabelField = Annotated[
    str | None, Option(metavar="FIELD", help="The field or column index that holds part labels or object classes.")
]
IgnoreLabel = Annotated[str | None, Option(metavar="LABEL,...", help="The labels that mean unlabeled.")]
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:N or mps. By default, training takes the fastest one present.")
]
Corrupt = Annotated[
    str | None,
    Option(
        metavar="TYPE[:AMOUNT],...", help="delete, occlude or outliers (a fraction), jitter (radii), rotate (degrees)."
    ),
]
Grid = Annotated[int | None, Option(help="3dmfv: Gaussians per axis, 8 by default (5 for -mlp and -linear).")]
Sigma = Annotated[float | None, Option(help="3dmfv: the Gaussians' standard deviation, 1 / grid by default.")]
Variant = Annotated[str | None, Option(help="3dmfv: full (the default), fv (sums), ss (sums of squares), min or max.")]
Partitions = Annotated[
    str | None, Option(metavar="N[,N]", help="ellipsoid: partitions per level, 36 by default. 0 gives a single scale.")
]
Resolution = Annotated[int | None, Option(help="ellipsoid: pixels along a map's side, 32 by default.")]
Spherical = Annotated[bool | None, Option("--spherical", help="ellipsoid: use circumspheres.")]
Channels = Annotated[int | None, Option(help="ellipsoid: 3 point-wise channels (the default), or 12.")]
Frame = Annotated[
    str | None, Option(help="ellipsoid: the coordinate frame of the ellipsoid vectors, cloud (the default) or parent.")
]


def select_task_options(function: Callable[..., Any], task: Task, **options: Any) -> dict[str, Any]:
    """Return the `options` that the user gave: those that are neither None nor False.

    Raise a `PointfoldError` for one that is not a parameter of `function`, which implements the command for `task`.
    """
    selected = {name: value for name, value in options.items() if value is not None and value is not False}
    parameters = inspect.signature(function).parameters
    for name in selected:
        if name not in parameters:
            raise PointfoldError(f"--{name.replace('_', '-')} does not apply to this model, whose task is {task}")
    return selected
