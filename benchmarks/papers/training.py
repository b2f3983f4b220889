"""Training as the papers do: on all the training data, scored once at the end. Finished runs are not repeated."""

import json
import re

import pointfold as pf
from benchmarks.measure import format_duration, print_result, time_call
from benchmarks.papers.tables import TABLES
from pointfold.models.specs import get_model_spec

RESULTS_HEADER = """\
| Table | Row | Dataset | Recipe | Epochs | Ours | Paper |
|---|---|---|---|---|---|---|
"""


def train_or_load(options, dataset, settings):
    """Return the model with `settings` and its file's path, and the seconds spent training it now."""
    settings = settings | {"epochs": options.epochs, "minutes": options.minutes}
    if "recipe" in get_model_spec(settings["model"]).defaults:
        settings["recipe"] = options.recipe
        if options.recipe == "fast":  # The datasets are aligned, and only the published recipes train with rotations.
            settings["orientation"] = "aligned"
    description = "-".join(f"{name}={value}" for name, value in sorted(settings.items()) if value is not None)
    path = options.output / (re.sub(r"[^\w.=]+", "-", f"{dataset}-{description}") + ".safetensors")
    if path.exists():
        return pf.load(path), path, 0
    estimator_class = pf.Segmenter if dataset == "shapenetpart" else pf.Classifier
    estimator = estimator_class(validation=0, verbose=False, **settings)
    _, elapsed_seconds = time_call(lambda: estimator.fit(options.datasets / dataset, output=path))
    return estimator, path, elapsed_seconds


def run_table(table, options):
    """Train and score each row of `table`, and add it to results.md."""
    for run in TABLES[table]:
        title = f"{run.name}, {run.dataset}"
        if options.only not in title:
            continue
        estimator, path, elapsed_seconds = train_or_load(options, run.dataset, run.settings)
        report_path = path.with_suffix(".html") if options.report else None
        scores = estimator.evaluate(options.datasets / run.dataset, report=report_path)
        result = 100 * next(iter(scores.get_summary().values()))
        epochs = estimator.info()["training"]["epochs"]
        duration = format_duration(elapsed_seconds, options.gflops) if elapsed_seconds else "trained earlier"
        print_result(f"  {title}", result, detail=f"paper {run.paper_result}; {epochs} epochs, {duration}; {scores!r}")
        row = [table, run.name, run.dataset, options.recipe, f"{epochs:g}", f"{result:.1f}", run.paper_result or ""]
        record_result(options.output, row)


def record_result(output_directory, row):
    """Add `row` to results.json, in place of an earlier one for the same run, and rewrite results.md from it."""
    json_path = output_directory / "results.json"
    rows = json.loads(json_path.read_text()) if json_path.exists() else []
    rows = [*(other for other in rows if other[:5] != row[:5]), row]
    json_path.write_text(json.dumps(rows))
    lines = "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in rows)
    (output_directory / "results.md").write_text(RESULTS_HEADER + lines, encoding="utf-8")
