"""`pointfold export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pointfold as pf
from pointfold.cli import options
from pointfold.cli.printing import print_line


def export(
    model: options.Model,
    output: Annotated[Path, Option("-o", "--output", metavar="FILE.onnx", help="The file to write.")],
    up: options.Up = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model as one ONNX graph, from raw points to probabilities."""
    pf.load(model, "cpu").export(output, up=up, overwrite=overwrite)
    print_line(f"wrote {output}, and checked it against predict")
