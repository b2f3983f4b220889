"""`pointfold view`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pointfold as pf
from pointfold.cli import options
from pointfold.cli.printing import print_line


def view(
    file: Annotated[Path, Argument(metavar="FILE", help="A cloud or mesh.", readable=False)],
    output: Annotated[Path, Option("-o", "--output", metavar="FILE.html", help="An offline HTML file, or a .png.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="Show this model's prediction.")] = None,
    color: Annotated[str | None, Option(help="part, confidence, truth, error, rgb, height, or a field.")] = None,
    method: Annotated[str | None, Option(help="Also show the 3dmfv or ellipsoid representation.")] = None,
    labels: Annotated[Path | None, Option(help="The sidecar of true labels, if it is not beside the file.")] = None,
    objects: Annotated[bool, Option("--objects", help="Find the objects, and draw their boxes.")] = False,
    scene_model: Annotated[str | None, Option(metavar="MODEL", help="With --objects: classify the points.")] = None,
    classes: Annotated[str | None, Option(metavar="CODE,...", help="With --objects: the classes to search.")] = None,
    label_field: options.LabelField = None,
    category: options.Category = None,
    up: options.Up = None,
    columns: options.Columns = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Allow replacing a file that is not an earlier view.")
    ] = False,
) -> None:
    """Draw a cloud or mesh in 3D, colored by part, field or error."""
    from pointfold.visualization.figures import check_view_path

    check_view_path(output, overwrite)
    source: Path | pf.Objects = file
    if objects:
        source = pf.find_objects(file, model, scene_model, classes, up=up, label_field=label_field, columns=columns)
    elif scene_model is not None or classes is not None:
        raise pf.PointfoldError("--scene-model and --classes need --objects")
    result = pf.view(
        source,
        None if objects else model,
        color=color,
        method=method,
        labels=labels,
        label_field=label_field,
        category=category,
        up=up,
        columns=columns,
    )
    result.save(output, overwrite)
    print_line(f"wrote {output}")
