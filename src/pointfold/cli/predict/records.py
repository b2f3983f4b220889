"""The output of `pointfold predict`: one record per result, as a line of JSON or of text."""

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pointfold.cli.printing import escape_control_characters, format_message
from pointfold.core.errors import PointfoldError

if TYPE_CHECKING:
    from pointfold.inference.results import Answer, Parts

Record = dict[str, Any]


class RecordPrinter:
    """Prints records, as JSON if `as_json` is true, and counts the errors among them."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.error_count = 0

    def print_result(self, record: Record, cells: Sequence[object]) -> None:
        """Print `record` as JSON, or else those of `cells` that are not None as a line of text."""
        text = "  ".join(escape_control_characters(cell) for cell in cells if cell is not None)
        _write_line(json.dumps(record) if self.as_json else text)

    def print_error(self, error: PointfoldError) -> Record:
        """Print `error` to standard error, and in JSON mode its record to standard output. Return that record."""
        self.error_count += 1
        print(format_message("error", error), file=sys.stderr)
        record = {"path": error.source, "error": str(error).removeprefix(f"{error.source}: ")}
        if self.as_json:
            _write_line(json.dumps(record))
        return record


def _write_line(text: str) -> None:
    """Write the line in one call, so that it does not mix with that of another `torchrun` process."""
    sys.stdout.write(text + "\n")
    sys.stdout.flush()


def build_object_record(result: "Answer | Parts", label: Any, confidence: float) -> Record:
    """Return the entries that the records of both object tasks have."""
    return {
        "label": label,
        "confidence": confidence,
        "unknown": result.unknown,
        "unknown_reason": result.unknown_reason,
        "novelty": result.novelty,
        "up": result.up,
    }


def format_object_cells(record: Record) -> list[object]:
    """Return the text cells for the entries of `build_object_record`."""
    unknown_cell = f"(unknown: {record['unknown_reason']})" if record["unknown"] else None
    return [record["label"], f"{record['confidence']:.1%}", unknown_cell]
