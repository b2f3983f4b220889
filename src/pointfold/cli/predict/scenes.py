"""`pointfold predict` with a scene model."""

from pathlib import Path
from typing import TYPE_CHECKING

from pointfold.cli.predict.records import Record, RecordPrinter

if TYPE_CHECKING:
    from pointfold.api.scene_segmenter import SceneSegmenter
    from pointfold.inference.scenes.files import FileResult


def predict_scenes(
    segmenter: "SceneSegmenter",
    inputs: list[Path],
    output: Path | None,
    printer: RecordPrinter,
    *,
    field: str | None = None,
    confidence: bool | None = None,
    keep_classes: str | None = None,
    overwrite: bool = False,
    up: str | None = None,
    columns: str | None = None,
) -> None:
    """Print the class counts of each file in `inputs`, and write classified copies to `output`, if given."""
    segmenter.predict_file(
        inputs,
        output,
        keep_classes=keep_classes,
        confidence=confidence,
        field=field,
        overwrite=overwrite,
        up=up,
        columns=columns,
        on_result=lambda result: printer.print_result(_build_record(result), _format_cells(result)),
        on_error=printer.print_error,
    )


def _build_record(result: "FileResult") -> Record:
    record: Record = {
        "path": str(result.path),
        "skipped": result.skipped,
        "neighbors": list(map(str, result.neighbors)),
    }
    if result.output:
        record["output"] = str(result.output)
    if not result.skipped:
        record |= {"classes": result.counts, "unknown": result.unknown, "novelty": result.novelty}
    if result.field:
        record["field"] = result.field
    return record


def _format_cells(result: "FileResult") -> list[object]:
    if result.skipped:
        return [result.path, f"skipped: {result.output} is up to date"]
    return [
        result.path,
        ", ".join(f"{name} {count:,}" for name, count in result.counts.items()),
        "(unknown: unlike the training data)" if result.unknown else None,
        result.output and f"-> {result.output}",
        f"(field {result.field})" if result.field else None,
    ]
