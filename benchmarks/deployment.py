"""Two processes against one, and ONNX against `predict`: `python -m benchmarks.deployment DATASETS [team] [onnx]`."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import pointfold as pf
from benchmarks.data import load_clouds, select_split
from benchmarks.measure import measure_interleaved, print_result, time_call
from pointfold.core.errors import import_optional

_TORCHRUN = "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"


def run_pointfold(launcher, *arguments):
    """Run `pointfold` on the CPU through the interpreter arguments `launcher`. Return its standard output."""
    command = [sys.executable, *launcher, "-m", "pointfold", *arguments, "--device", "cpu"]
    return subprocess.run(command, check=True, capture_output=True).stdout


def benchmark_distributed(root, output_directory):
    """Train and evaluate on ModelNet10 with one process and with two."""
    data = root / "modelnet10"
    accuracies = []
    for name, launcher in ("one process", ()), ("two processes", _TORCHRUN):
        model_path = output_directory / f"{name}.safetensors"
        train_arguments = "train", data, "-o", model_path, "--orientation", "aligned", "--epochs", "20"
        _, seconds = time_call(partial(run_pointfold, launcher, *train_arguments))
        scores = json.loads(run_pointfold(launcher, "evaluate", model_path, data, "--json"))
        accuracies.append(100 * scores["accuracy"])
        print_result(f"ModelNet10, {name}", accuracies[-1], detail=f"{scores['count']} scored, {seconds:.0f} s")
    print_result("  difference in points", abs(accuracies[0] - accuracies[1]), 1, is_upper_bound=True)


def match_class(metadata, column, prediction):
    """Return whether the graph's most probable `column` is the class of `prediction`."""
    return metadata["labels"][column] == prediction.label


def match_parts(metadata, columns, parts):
    """Return, for each point, whether the graph's most probable column is its part in `parts`."""
    return (metadata["ids"][columns] == parts.labels) & (metadata["categories"][columns] == parts.category)


def print_onnx_agreement(name, clouds, up, match_result, path):
    """Export the bundled model `name` to `path`, and print how often the graph agrees with `predict` on `clouds`."""
    onnxruntime = import_optional("onnxruntime", "This benchmark")
    estimator = pf.load(name)
    _, export_seconds = time_call(lambda: estimator.export(path, up=up))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options)
    columns, seconds = time_call(
        lambda: [session.run(["probabilities"], {"points": cloud})[0].argmax(-1) for cloud in clouds]
    )
    metadata = {key: np.array(json.loads(text)) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    pairs = zip(columns, estimator.predict_many(clouds, up=up), strict=True)
    agreement = np.hstack([match_result(metadata, *pair) for pair in pairs]).mean()
    detail = f"{len(clouds)} shapes, {seconds / len(clouds) * 1e3:.0f} ms each; exported in {export_seconds:.0f} s"
    print_result(f"ONNX agrees: {estimator.settings.model}, {name}, up {up}", 100 * agreement, 99, detail)


def print_onnx_speed(name, clouds, path):
    """Print the time of the graph in `path` over that of the bundled model `name`, each on one thread."""
    onnxruntime = import_optional("onnxruntime", "This benchmark")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    estimator = pf.load(name)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    graph_seconds, predict_seconds = measure_interleaved(
        lambda: [session.run(None, {"points": cloud}) for cloud in clouds],
        lambda: [estimator.predict(cloud, up="+z") for cloud in clouds],
    )
    torch.set_num_threads(thread_count)
    detail = f"{1e3 * graph_seconds / len(clouds):.1f} ms against {1e3 * predict_seconds / len(clouds):.1f}"
    print_result(f"ONNX Runtime / predict: {name}", graph_seconds / predict_seconds, 3, detail, is_upper_bound=True)


def benchmark_onnx(root, output_directory):
    """Compare both bundled object models with their exports, on samples of the test splits."""
    for name, match_result in ("modelnet40", match_class), ("shapenetpart", match_parts):
        clouds, _ = load_clouds(root / name, select_split("test"))
        clouds = [cloud.astype(np.float32) for cloud in clouds]
        print_onnx_agreement(name, clouds[::4], "+z", match_result, output_directory / "model.onnx")
        print_onnx_speed(name, clouds[:: len(clouds) // 64][:64], output_directory / "model.onnx")
        print_onnx_agreement(name, clouds[::20], "auto", match_result, output_directory / "model.onnx")


BENCHMARKS = {"team": benchmark_distributed, "onnx": benchmark_onnx}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for benchmark_name in sys.argv[2:] or BENCHMARKS:
            BENCHMARKS[benchmark_name](Path(sys.argv[1]), Path(temporary_directory))
