"""`pointfold predict` with a segmenter."""

from pathlib import Path
from typing import TYPE_CHECKING

from pointfold.cli.predict.records import RecordPrinter, build_object_record, format_object_cells
from pointfold.core.errors import PointfoldError

if TYPE_CHECKING:
    from pointfold.api.segmenter import Segmenter


def predict_parts(
    segmenter: "Segmenter",
    inputs: list[Path],
    output: Path | None,
    printer: RecordPrinter,
    *,
    category: str | None = None,
    field: str | None = None,
    overwrite: bool = False,
    up: str | None = None,
    columns: str | None = None,
    split_by: str | None = None,
) -> None:
    """Print the part counts of each file in `inputs`, and write labeled copies to `output`, if given."""
    from pointfold.api.outputs import plan_labeled_outputs
    from pointfold.datasets.discovery import expand_paths

    files, up_axes = expand_paths(inputs)
    output_paths = plan_labeled_outputs(inputs, files, output, overwrite) if output else {}
    results = segmenter.predict_many(
        files, category, up=up or up_axes, columns=columns, split_by=split_by, on_error=printer.print_error
    )
    for parts in results:
        path = str(parts.cloud.path)
        mean_confidence = float(parts.confidence.mean(where=parts.labels >= 0, dtype=float))
        part_counts = parts.counts()
        record = {"path": path, **build_object_record(parts, parts.category, mean_confidence), "parts": part_counts}
        counts_cell = ", ".join(f"{name} {count:,}" for name, count in part_counts.items())
        cells = [path, *format_object_cells(record), counts_cell]
        if output:
            try:
                field_name = parts.save(output_paths[path], field, overwrite)
            except PointfoldError as error:
                error.source = path
                printer.print_error(error)
                continue
            record |= {"output": str(output_paths[path]), "field": field_name}
            cells.append(f"-> {output_paths[path]} (field {field_name})")
        printer.print_result(record, cells)
