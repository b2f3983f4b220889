"""The `pointfold` command: parse, call the API, print. Heavy libraries are imported inside each command."""

import gc
import io
import os
import sys
import warnings
from typing import Annotated

import typer

import pointfold
from pointfold.cli import check, demo, encode, evaluate, export, info, objects, predict, similar, train, view
from pointfold.cli.printing import format_message
from pointfold.core.errors import PointfoldError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
_COMMANDS = (
    demo.demo,
    check.check,
    train.train,
    evaluate.evaluate,
    predict.predict,
    objects.objects,
    similar.similar,
    encode.encode,
    view.view,
    export.export,
    info.info,
)
for command in _COMMANDS:
    app.command()(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"pointfold {pointfold.__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Classify 3D point clouds and label their parts."""


def use_huge_pages() -> None:
    """Make PyTorch allocate transparent huge pages. Call this before its first allocation.

    Without them, page faults take nearly half of a paper network's training step.
    """
    if os.path.exists("/sys/kernel/mm/transparent_hugepage"):
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def main() -> None:
    """Run the command in `sys.argv`, and exit. A `PointfoldError` is printed without a traceback."""
    use_huge_pages()
    # Importing PyTorch creates a million long-lived objects, which the garbage collector would scan many times.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot encode must not end the run.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: format_message("warning", message) + "\n"
    try:
        app(prog_name="pointfold")
    except PointfoldError as error:
        sys.exit(format_message("error", error))
    except MemoryError:
        sys.exit("error: out of memory")
