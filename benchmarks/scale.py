"""Huge files, many files and startup: `python -m benchmarks.scale`. Needs Linux and 3 GB of disk."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import laspy
import numpy as np

import pointfold as pf
from benchmarks.data import UTM_OFFSET, make_scan
from benchmarks.measure import describe_machine, measure_command, measure_seconds, print_result, time_call
from pointfold import io
from pointfold.datasets.synthetic import CATEGORIES, make_shape

POINT_COUNT = 10_000_000
FILE_COUNT = 20_000
# Trains on the directory in argv[1], and prints the peak anonymous memory in kB.
PRIVATE_MEMORY_SCRIPT = r"""
import re, sys, threading, time
from pathlib import Path
import pointfold as pf

samples = [0]

def sample_memory():
    while True:
        time.sleep(0.02)
        samples.append(int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]))

threading.Thread(target=sample_memory, daemon=True).start()
pf.Classifier(epochs=1, verbose=False).fit(sys.argv[1])
print(max(samples))
"""

print_bounded_result = partial(print_result, is_upper_bound=True)


def run_python(*arguments):
    """Run the interpreter with `arguments`, and return its standard output."""
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def read_ply_with_numpy(path):
    """Return the coordinates in the PLY file that `benchmark_huge_files` writes."""
    terminator = b"end_header\n"
    with path.open("rb") as file:
        offset = file.read(1000).index(terminator) + len(terminator)
    records = np.fromfile(path, [("xyz", "<f8", 3), ("intensity", "<u2")], offset=offset)
    return np.ascontiguousarray(records["xyz"])


def print_overhead(name, seconds, baseline_seconds, max_overhead):
    detail = f"{seconds:.2f} s against {baseline_seconds:.2f}"
    print_bounded_result(f"{name}: extra seconds", seconds - baseline_seconds, max_overhead, detail)


def print_peak_memory(max_gigabytes, *arguments):
    seconds, gigabytes = measure_command(*arguments)
    print_bounded_result("  the command's peak GB", gigabytes, max_gigabytes, f"{seconds:.1f} s")


def benchmark_huge_files(directory):
    """Classify, segment and view one cloud of POINT_COUNT points, against the time to read or copy its file."""
    intensity = np.random.default_rng(0).integers(256, size=POINT_COUNT).astype(np.uint16)
    cloud = pf.Cloud(make_scan(POINT_COUNT) + UTM_OFFSET, {"intensity": intensity})
    ply_path = directory / "huge.ply"
    las_path = directory / "huge.las"
    for path in ply_path, las_path:
        io.write(cloud, path, {}, {})

    classifier = pf.load("modelnet40")
    for path, read_baseline in (ply_path, read_ply_with_numpy), (las_path, lambda path: laspy.read(path).xyz):
        read_seconds = measure_seconds(partial(read_baseline, path), 3)
        for up in "+z", "auto":
            seconds = measure_seconds(partial(classifier.predict, path, up=up), 3)
            print_overhead(f"classify 10M points, {path.suffix}, up {up}", seconds, read_seconds, 1)
        print_peak_memory(1.5, "predict", "modelnet40", path)

    segmenter = pf.load("shapenetpart")
    copy_seconds = measure_seconds(lambda: laspy.read(las_path).write(directory / "copy.las"), 1)
    seconds = measure_seconds(lambda: segmenter.predict(las_path).save(directory / "parts.las"), 1)
    detail = f"{seconds:.2f} s against {copy_seconds:.2f}"
    print_bounded_result("segment 10M points, .las to .las / laspy's copy", seconds / copy_seconds, 4, detail)
    print_peak_memory(3, "predict", "shapenetpart", las_path, "-o", directory / "parts.las")

    html_path = directory / "huge.html"
    seconds, _ = measure_command("view", las_path, "-o", html_path)
    print_bounded_result("view 10M points: MB", html_path.stat().st_size / 1e6, 15, f"{seconds:.1f} s")


def load_with_numpy(directory):
    return [len(np.load(path)) for path in directory.rglob("*.npy")]


def benchmark_many_files(directory):
    """The memory of training on FILE_COUNT files against a tenth of them, and prediction of five times as many."""
    rng = np.random.default_rng(0)
    peak_megabytes = []
    for indices in range(FILE_COUNT // 10), range(FILE_COUNT // 10, FILE_COUNT):
        for index in indices:
            category = CATEGORIES[index % len(CATEGORIES)]
            points, _ = make_shape(category, rng)
            (directory / category).mkdir(parents=True, exist_ok=True)
            np.save(directory / category / f"{index}.npy", points.astype(np.float32))
        peak_megabytes.append(int(run_python("-c", PRIVATE_MEMORY_SCRIPT, directory)) / 1024)
    small_peak, large_peak = peak_megabytes
    name = f"private memory of training, {FILE_COUNT:,} files / {FILE_COUNT // 10:,}"
    print_bounded_result(name, large_peak / small_peak, 1.25, f"{large_peak:.0f} MB against {small_peak:.0f}")

    link_directory = directory / "copies"
    link_directory.mkdir()
    for index, path in enumerate(4 * list(directory.glob("*/*.npy"))):
        os.link(path, link_directory / f"{index}.npy")
    for input_directory in directory / CATEGORIES[0], directory:
        point_counts, load_seconds = time_call(partial(load_with_numpy, input_directory))
        seconds, gigabytes = measure_command("predict", "modelnet40", input_directory, "--up", "+z")
        detail = f"{gigabytes:.2f} GB; np.load takes {load_seconds:.1f} s"
        print_result(f"predict {len(point_counts):,} files: seconds", seconds, detail=detail)


def benchmark_startup(directory):
    """The command's startup against the time to import PyTorch, and the first run's kernel compilation."""
    path = directory / "small.xyz"
    np.savetxt(path, make_scan(1024))
    import_seconds = measure_seconds(lambda: run_python("-c", "import torch"), 3)
    predict_arguments = "predict", "modelnet40", path
    for name, arguments, target in ("--help", ["--help"], 0.2), ("predict, one small file", predict_arguments, 0.5):
        seconds = measure_seconds(partial(run_python, "-m", "pointfold", *arguments), 3)
        detail = f"{seconds:.2f} s against {import_seconds:.2f}"
        print_bounded_result(f"{name} / importing torch", seconds / import_seconds, target, detail)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "kernels")}
    seconds, _ = measure_command(*predict_arguments, environment=environment)
    print_bounded_result("the first prediction / importing torch", seconds / import_seconds, 4, f"{seconds:.1f} s")


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["POINTFOLD_CACHE"] = temporary_directory
        benchmark_startup(Path(temporary_directory))
        benchmark_huge_files(Path(temporary_directory))
        benchmark_many_files(Path(temporary_directory, "many"))
