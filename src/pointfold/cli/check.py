"""`pointfold check`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

import pointfold as pf
from pointfold.cli import options
from pointfold.cli.printing import print_line, print_table

_MAX_ROW_COUNT = 20


def check(
    data: options.Data,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write an HTML report, with the suspect shapes in 3D.")
    ] = None,
    overwrite: options.Overwrite = False,
    task: Annotated[
        str | None, Option(help="classify, or segment to validate part labels too (the default with sidecars).")
    ] = None,
    up: Annotated[str | None, Option(metavar="AXIS", help="The files' up axis: +x, +y, +z, -x, -y or -z.")] = None,
    use_size: Annotated[bool, Option("--use-size", help="One shape at two sizes is not a duplicate.")] = False,
    columns: options.Columns = None,
    split_by: options.SplitBy = None,
    label_field: options.LabelField = None,
    ignore_label: options.IgnoreLabel = None,
    as_json: options.Json = False,
) -> None:
    """Audit a dataset: unreadable files, duplicates, leaks across splits, mixed units and probably wrong labels."""
    from pointfold.evaluation.audit.report import build_tables

    audit = pf.check_dataset(
        data,
        task=task,
        report=report,
        overwrite=overwrite,
        up=up,
        use_size=use_size,
        columns=columns,
        split_by=split_by,
        label_field=label_field,
        ignore_label=ignore_label,
    )
    if as_json:
        print(json.dumps(audit.to_dict()))
        return
    for table in build_tables(audit, data):
        print_line(table.title)
        print_table(table.rows[: 1 + _MAX_ROW_COUNT])
        omitted_count = len(table.rows) - 1 - _MAX_ROW_COUNT
        if omitted_count > 0:
            print_line(f"and {omitted_count:,} more, which --json and --report list")
        print()
    print_line(audit.format_summary())
