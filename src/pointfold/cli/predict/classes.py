"""`pointfold predict` with a classifier."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointfold.cli.predict.records import Record, RecordPrinter, build_object_record, format_object_cells

if TYPE_CHECKING:
    from pointfold.api.classifier import Classifier


def predict_classes(
    classifier: "Classifier",
    inputs: list[Path],
    output: Path | None,
    printer: RecordPrinter,
    *,
    overwrite: bool = False,
    up: str | None = None,
    columns: str | None = None,
    split_by: str | None = None,
) -> None:
    """Print the class of each object in `inputs`, and write the same records to the CSV file `output`, if given."""
    from pointfold.api.outputs import open_prediction_csv
    from pointfold.datasets.discovery import expand_paths

    files, up_axes = expand_paths(inputs)
    csv_context: AbstractContextManager[Any] = (
        open_prediction_csv(output, files, overwrite) if output else nullcontext(lambda record: None)
    )
    with csv_context as write_record:
        predictions = classifier.predict_many(
            files,
            up=up or up_axes,
            columns=columns,
            split_by=split_by,
            on_error=lambda error: write_record(printer.print_error(error)),
        )
        for prediction in predictions:
            name = str(prediction.path)
            record: Record = {"path": name}
            if prediction.object:
                record["object"] = prediction.object
                name += f"#{prediction.object}"
            record |= build_object_record(prediction, prediction.label, prediction.confidence)
            write_record(record)
            printer.print_result(record, [name, *format_object_cells(record)])
