"""`pointfold objects`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from pointfold.cli import options
from pointfold.cli.predict.records import Record, RecordPrinter
from pointfold.cli.printing import escape_control_characters
from pointfold.core.errors import ReadError
from pointfold.core.task import Task

_OUTPUT_HELP = (
    "A .csv or .json table; .geojson footprints; a cloud file, which gets an instance field; or a directory, "
    "which gets a file for each object in class directories. May be repeated."
)


def objects(
    inputs: options.Inputs,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="Classify each object.")] = None,
    scene_model: Annotated[str | None, Option(metavar="MODEL", help="Classify the points first.")] = None,
    classes: Annotated[
        str | None, Option(metavar="CODE,...", help="Search these classes of the file or scene model. + merges codes.")
    ] = None,
    output: Annotated[list[Path] | None, Option("-o", "--output", metavar="OUTPUT", help=_OUTPUT_HELP)] = None,
    copies: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="Write a copy of each input with an instance field.")
    ] = None,
    crs: Annotated[str | None, Option(metavar="EPSG:CODE", help="For GeoJSON, the CRS of the input.")] = None,
    up: Annotated[
        str | None, Option(metavar="AXIS|X,Y,Z", help="The up direction. The default is the support's normal.")
    ] = None,
    support: Annotated[str, Option(help="The surfaces to remove: auto, planes, terrain or none.")] = "auto",
    spacing: Annotated[float | None, Option(help="The point spacing. A larger value joins more.")] = None,
    split: Annotated[bool, Option(help="Split objects that touch, where their shape shows a boundary.")] = True,
    min_points: Annotated[int, Option(help="Leave out objects with fewer points.")] = 1,
    label_field: Annotated[str | None, Option(metavar="FIELD", help="The field that holds the classes.")] = None,
    columns: options.Columns = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find the objects in depth frames, sweeps or tiles."""
    from pointfold.api.objects import find_objects, load_estimator
    from pointfold.api.outputs import plan_labeled_outputs
    from pointfold.datasets.discovery import expand_inputs
    from pointfold.inference.instances.outputs import CopyWriter, create_writer, is_instance_output

    input_files = list(dict.fromkeys(str(Path(file)) for file in expand_inputs(inputs)))
    writers = [create_writer(path, input_files, overwrite, crs) for path in output or ()]
    if copies is not None:
        writers.append(CopyWriter(plan_labeled_outputs(inputs, input_files, copies, overwrite, is_instance_output)))
    classifier = load_estimator(model, Task.CLASSIFY, device)
    segmenter = load_estimator(scene_model, Task.SCENE, device)
    settings: dict[str, Any] = {"up": up, "support": support, "spacing": spacing, "split": split}
    settings |= {"min_points": min_points, "label_field": label_field, "columns": columns}

    printer = RecordPrinter(as_json)
    for file in input_files:
        try:
            result = find_objects(file, classifier, segmenter, classes, **settings)
        except ReadError as error:
            error.source = file
            printer.print_error(error)
            continue
        for record in result.to_records():
            printer.print_result(record, _format_cells(record))
        if not result and not as_json:
            printer.print_result({}, [file, "no objects"])
        for writer in writers:
            writer.add_objects(result)
    if printer.error_count < len(input_files):
        for writer in writers:
            writer.finish()
        for path in filter(None, [*(output or ()), copies]):
            if path.exists():
                print(escape_control_characters(f"wrote {path}"), file=sys.stderr)
    if printer.error_count:
        raise Exit(1)


def _format_cells(record: Record) -> list[object]:
    return [
        record["path"],
        record["id"],
        record.get("label"),
        f"{record['confidence']:.1%}" if "confidence" in record else None,
        "(unknown)" if record.get("unknown") else None,
        f"{record['point_count']:,} points",
        " x ".join(f"{side:.3g}" for side in record["size"]),
        "at " + ", ".join(f"{coordinate:.3f}" for coordinate in record["center"]),
    ]
