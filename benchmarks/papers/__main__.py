"""Run any table or figure of either paper, at its full length or on a budget. An interrupted command resumes."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.measure import describe_machine
from benchmarks.papers import decoder, ellipsoid_tables, fisher_figures
from benchmarks.papers.tables import TABLES
from benchmarks.papers.training import run_table

EXPERIMENTS = {name: partial(run_table, name) for name in TABLES} | {
    "3dmfv-figure-2": decoder.evaluate_decoder,
    "3dmfv-figure-3": partial(fisher_figures.plot_representation, "3dmfv"),
    "3dmfv-figure-6": fisher_figures.plot_robustness,
    "3dmfv-figure-8": fisher_figures.evaluate_plane_recovery,
    "ellipsoid-figure-3": partial(fisher_figures.plot_representation, "ellipsoid"),
    "ellipsoid-tables-1-3": ellipsoid_tables.evaluate_coverage,
    "ellipsoid-table-4": ellipsoid_tables.benchmark_prediction,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
parser.add_argument("datasets", type=Path, help="holds modelnet10, modelnet40 and shapenetpart")
parser.add_argument(
    "names", nargs="*", choices=sorted(EXPERIMENTS), metavar="NAME", help=f"all by default: {', '.join(EXPERIMENTS)}"
)
parser.add_argument("--recipe", choices=["paper", "fast"], default="paper", help="the published schedule, or ours")
budget = parser.add_mutually_exclusive_group()
budget.add_argument("--minutes", type=float, help="for each run, in place of the recipe's length")
budget.add_argument("--epochs", type=int, help="the same, but repeatable")
parser.add_argument("--only", default="", help="only the rows whose title contains this text")
parser.add_argument("--report", action="store_true", help="also write each run's HTML report")
parser.add_argument("--output", type=Path, default=Path("build/papers"), help="for results.md, plots and models")
options = parser.parse_args()
options.output.mkdir(parents=True, exist_ok=True)
options.has_budget = bool(options.minutes or options.epochs)
options.gflops = describe_machine()
for name in options.names or [name for name in EXPERIMENTS if name != "cpu-runs"]:
    print(name, flush=True)
    EXPERIMENTS[name](options)
