"""`pointfold similar`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pointfold as pf
from pointfold.cli import options
from pointfold.cli.printing import print_table


def similar(
    model: options.Model,
    query: Annotated[Path, Argument(metavar="QUERY", help="A cloud or mesh file, in any pose.", readable=False)],
    data: options.Data,
    top: Annotated[int, Option(metavar="K", help="The number of matches.")] = 10,
    up: options.Up = None,
    columns: options.Columns = None,
    split_by: options.SplitBy = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Rank the shapes in DATA by their similarity to QUERY, in any pose."""
    matches = pf.find_similar(model, query, data, top, up=up, columns=columns, split_by=split_by, device=device)
    if as_json:
        for match in matches:
            print(json.dumps(asdict(match)))
        return
    rows = [
        (
            match.path if match.object is None else f"{match.path}#{match.object}",
            f"{match.similarity:.3f}",
            f"{match.distance:.3f}",
            "copy" if match.is_copy else "",
        )
        for match in matches
    ]
    print_table([("shape", "similarity", "distance", ""), *rows])
