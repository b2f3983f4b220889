"""Text for the terminal. Names come from users' files, so control characters are escaped and markup is not parsed."""

from collections.abc import Mapping, Sequence
from typing import Any


def escape_control_characters(text: object) -> str:
    """Return `str(text)` with each unprintable character, line breaks included, as a backslash escape."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(text))


def format_message(severity: str, message: object) -> str:
    """Return "SEVERITY: MESSAGE" with control characters escaped.

    Line breaks are kept. Continuation lines are indented, so that none can be mistaken for a separate message.
    """
    first_line, *other_lines = map(escape_control_characters, str(message).split("\n"))
    return "\n  ".join([f"{severity}: {first_line}", *(line.removeprefix("  ") for line in other_lines)])


def format_summary(summary: Mapping[str, float]) -> str:
    """Return the fractions in `summary`, by metric name, as one line of percentages."""
    from pointfold.evaluation.metrics import SCORE_TITLES

    return ", ".join(f"{SCORE_TITLES[name]} {value:.1%}" for name, value in summary.items())


def print_line(text: str) -> None:
    """Print `text` to standard output as one line, with control characters escaped."""
    print(escape_control_characters(text))


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print `rows` in left-aligned columns."""
    escaped_rows = [[escape_control_characters(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*escaped_rows, strict=True)]
    for row in escaped_rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_scores(scores: Any, count_unit: str) -> None:
    """Print the per-class table and the summary of any task's `scores`, whose count is of `count_unit`."""
    print_table(scores.format_table())
    print(f"\n{scores.count:,} {count_unit}: {format_summary(scores.get_summary())}")
    record = scores.to_dict()
    if "unknown_fraction" in record:
        print(f"unknown fraction {record['unknown_fraction']:.1%}: clouds flagged as unlike the training data")
    if record.get("left_out"):
        print(f"left out {record['left_out']:,} that the model trained on")
    if record.get("overlap"):
        print(f"{record['overlap']:,} of the scored clouds are also in the published training lists")
