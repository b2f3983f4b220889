"""`pointfold info`."""

import json
from typing import Annotated, Any

from typer import Argument

from pointfold.cli import options
from pointfold.cli.printing import print_table


def info(
    path: Annotated[str, Argument(metavar="MODEL_OR_FILE", help="A model file, a bundled name, or a cloud file.")],
    columns: options.Columns = None,
    as_json: options.Json = False,
) -> None:
    """Describe a model or a cloud."""
    from pointfold.api.describe import describe_file

    description = describe_file(path, columns)
    if as_json:
        print(json.dumps(description))
        return
    rows = [(key.replace("_", " "), _format_value(value)) for key, value in description.items()]
    print_table([(title, text) for title, text in rows if text])


def _format_value(value: Any) -> str:
    """Return a JSON `value` as one line of text, which is empty for None and for empty containers."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_value, value))
    if isinstance(value, dict):
        return _format_record(value)
    return str(value)


def _format_record(record: dict[str, Any]) -> str:
    if "name" in record:  # A part.
        return str(record["name"])
    entries = []
    for key, value in record.items():
        text = _format_value(value)
        if text and key != "history":
            entries.append(f"{key} ({text})" if isinstance(value, dict) else f"{key} {text}")
    return ", ".join(entries)
