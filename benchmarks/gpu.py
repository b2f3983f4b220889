"""The GPU's tests, encoder throughput and short training runs: `python -m benchmarks.gpu [DATASETS]`.

Each stage is a process with a timeout, so that the whole takes under ten minutes whatever fails.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import torch

import pointfold as pf
from benchmarks import baselines
from benchmarks.measure import measure_seconds, print_result, time_call
from benchmarks.speed import load_benchmark_clouds
from pointfold.runtime.devices import select_device

TOTAL_TIMEOUT = 590
# Each training stage's settings and its target accuracy.
TRAINING_STAGES = {
    "compact": ({}, 91.8),
    "3dmfv": ({"model": "3dmfv"}, 90.9),
    "ellipsoid": ({"model": "ellipsoid"}, 92.0),
}


def measure_throughput(encoder, clouds):
    """Return the clouds per second that `encoder` takes."""

    def encode_and_wait():
        encoder(clouds)
        if not clouds.is_cpu:
            torch.accelerator.synchronize()

    return len(clouds) / measure_seconds(encode_and_wait)


def benchmark_encoders(datasets, device):
    """Print both encoders' throughput on real clouds, or on generated ones where `datasets` lacks them."""
    has_parts = datasets and (datasets / "shapenetpart").exists()
    small_clouds = torch.from_numpy(load_benchmark_clouds(datasets, "modelnet40/*/test/*.npy", 1024)).to(device)
    large_clouds = torch.from_numpy(
        load_benchmark_clouds(datasets if has_parts else None, "shapenetpart/*/points/*.pts", 2048)
    )
    copy_count = 1 if device.type == "cpu" else 64
    fisher_rate = measure_throughput(pf.fisher_vectors, small_clouds.repeat(copy_count, 1, 1))
    print_result("fisher_vectors, thousands of clouds per second", fisher_rate / 1e3, 500)
    ellipsoid_rate = measure_throughput(pf.ellipsoid_maps, large_clouds.to(device).repeat(copy_count, 1, 1))
    print_result("ellipsoid_maps, thousands of clouds per second", ellipsoid_rate / 1e3, 100)
    baseline_clouds = small_clouds[:1] if device.type == "cpu" else small_clouds.repeat(4, 1, 1)
    baseline_rate = measure_throughput(
        torch.compile(baselines.compute_dense_fisher_vectors, dynamic=False), baseline_clouds
    )
    print_result("fisher_vectors / torch.compile", fisher_rate / baseline_rate, 10)


def benchmark_training(datasets, stage):
    """Train one of `TRAINING_STAGES` on ModelNet40, and print its test accuracy and its time."""
    settings, target = TRAINING_STAGES[stage]
    classifier = pf.Classifier(orientation="aligned", validation=0, verbose=False, **settings)
    _, elapsed_seconds = time_call(lambda: classifier.fit(datasets / "modelnet40"))
    detail = f"{classifier.info()['training']['epochs']} epochs, {elapsed_seconds:.0f} s"
    print_result(f"ModelNet40, {stage}", 100 * classifier.evaluate(datasets / "modelnet40").accuracy, target, detail)


def run_stages(options):
    """Run each stage in its own process, and print its log. Return whether all succeeded."""
    options.output.mkdir(parents=True, exist_ok=True)
    stage_arguments = ["-m", "benchmarks.gpu", *sys.argv[1:], "--stage"]
    stages = {
        "tests": (200, ["-m", "pytest", "-q", "--dist", "load", "tests/gpu", "-k", "not sm_90"]),
        "encoders": (100, [*stage_arguments, "encoders"]),
    }
    if options.datasets:
        stages |= {name: (140, [*stage_arguments, name]) for name in TRAINING_STAGES}
    environment = {"POINTFOLD_CACHE": str(options.output / "cache"), **os.environ}
    deadline = time.monotonic() + TOTAL_TIMEOUT
    succeeded = True
    for name, (timeout, arguments) in stages.items():
        log_path = options.output / f"{name}.txt"
        with log_path.open("w") as log:
            try:
                timeout = min(timeout, deadline - time.monotonic())
                command = [sys.executable, *arguments]
                subprocess.run(command, stdout=log, stderr=log, env=environment, timeout=timeout, check=True)
            except subprocess.SubprocessError as error:
                succeeded = False
                print(error, file=log)
        print(f"== {name}\n{log_path.read_text()}", flush=True)
    return succeeded


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="?", help="holds modelnet40. Without it, nothing is trained.")
    parser.add_argument("--output", type=Path, default=Path("build/gpu"), help="the directory for each stage's log")
    parser.add_argument("--stage", choices=["encoders", *TRAINING_STAGES], help="run only this, with no timeout")
    options = parser.parse_args()
    device = select_device(None)
    if options.stage == "encoders":
        benchmark_encoders(options.datasets, device)
    elif options.stage:
        benchmark_training(options.datasets, options.stage)
    else:
        print(torch.cuda.get_device_name() if device.type == "cuda" else device, "torch", torch.__version__)
        sys.exit(0 if run_stages(options) else 1)


if __name__ == "__main__":
    main()
