"""Speed, memory and consistency of streaming scene prediction.

    python -m benchmarks.scene_streaming TILE [--model MODEL] [--only speed|consistency|memory] [--millions 20 200]

TILE is a LAZ file. The large inputs are copies of it side by side, in a temporary directory (see TMPDIR). Prediction
also needs about 70 bytes for each point in the cache directory.
"""

import argparse
import copy
import math
import statistics
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np

import pointfold as pf
from benchmarks.measure import describe_machine, measure_command, print_result

SPEED_POINT_COUNT = 10_000_000
RUN_COUNT = 3


def write_mosaic(tile, path, point_count, is_shuffled=False):
    """Write `point_count` points as a square grid of copies of `tile`.

    With `is_shuffled`, each stretch of rows has random points from all over the grid.
    """
    records = tile.points.array
    copy_count = math.ceil(point_count / len(records))
    column_count = math.ceil(math.sqrt(copy_count))
    steps = [int(np.ptp(records[axis])) + 1 for axis in "XY"]
    generator = np.random.default_rng(0)
    first_copies = generator.integers(copy_count, size=len(records)) if is_shuffled else np.zeros(len(records), int)
    with laspy.open(path, "w", header=copy.deepcopy(tile.header)) as writer:
        for index in range(copy_count):
            shifted = records.copy()
            grid_positions = divmod((first_copies + index) % copy_count, column_count)
            for axis, positions, step in zip("XY", grid_positions, steps, strict=True):
                shifted[axis] += (positions * step).astype(np.int32)
            if is_shuffled:
                shifted = shifted[generator.permutation(len(shifted))]
            remaining_count = point_count - index * len(records)
            writer.write_points(laspy.PackedPointRecord(shifted[:remaining_count], tile.point_format))
    return path


def write_rows(tile, rows, path):
    path.parent.mkdir(exist_ok=True)
    laspy.LasData(copy.deepcopy(tile.header), tile.points[rows]).write(path)
    return path


def measure_times(function):
    """Return the wall seconds and the CPU seconds of a call to `function`."""
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    function()
    return time.perf_counter() - wall_start, time.process_time() - cpu_start


def measure_speed(arguments, tile, directory):
    model = pf.load(arguments.model, "cpu")
    model.verbose = False
    model.predict_file(arguments.tile, directory / "warm_up.laz")
    source = write_mosaic(tile, directory / "speed.laz", SPEED_POINT_COUNT)
    functions = {"pointfold": lambda: model.predict_file(source, directory / "classified.laz", overwrite=True)}
    for backend in laspy.LazBackend.detect_available():
        functions[backend.name] = lambda backend=backend: laspy.read(source, laz_backend=backend).write(
            directory / "copy.laz", laz_backend=backend
        )
    rounds = [{name: measure_times(function) for name, function in functions.items()} for _ in range(RUN_COUNT)]
    for index, clock in enumerate(("wall", "CPU")):
        seconds = {name: statistics.median(times[name][index] for times in rounds) for name in functions}
        own_seconds = seconds.pop("pointfold")
        fastest = min(seconds, key=seconds.get)
        detail = f"{SPEED_POINT_COUNT:,} points: {own_seconds:.1f} s; laspy with {fastest} {seconds[fastest]:.1f} s"
        print_result(
            f"LAZ to classified LAZ, {clock} time over laspy's", own_seconds / seconds[fastest], 3, detail, True
        )


def measure_consistency(arguments, tile, directory):
    model = pf.load(arguments.model, "cpu")
    model.verbose = False
    expected = model.predict(arguments.tile).labels
    expected = np.where(expected < 0, tile.classification, expected)
    x, y = (tile.xyz[:, :2] - tile.xyz[:, :2].mean(0)).T

    def cut_into_four(buffer):
        return [(side_x * x > -buffer) & (side_y * y > -buffer) for side_x in (-1, 1) for side_y in (-1, 1)]

    layouts = {
        "cut into four files": cut_into_four(0),
        "cut into four with 10 m buffers": cut_into_four(10),
        "shuffled": [np.random.default_rng(0).permutation(len(tile))],
    }
    for number, (name, selections) in enumerate(layouts.items()):
        paths = [write_rows(tile, rows, directory / f"in{number}" / f"{i}.laz") for i, rows in enumerate(selections)]
        results = model.predict_file(paths, directory / f"out{number}")
        actual = np.concatenate([laspy.read(result.output).classification for result in results])
        is_same = actual == np.concatenate([expected[rows] for rows in selections])
        print_result(f"the same labels when {name}, %", 100 * is_same.mean(), 99.9, f"{(~is_same).sum()} differ")


def measure_memory(arguments, tile, directory):
    """The rows are shuffled, which is the worst order."""
    for millions in arguments.millions:
        source = write_mosaic(tile, directory / "large.laz", millions * 10**6, is_shuffled=True)
        commands = {"predict": ("predict", arguments.model, source, "-o", directory / "classified.laz", "--overwrite")}
        if millions <= 50:
            commands["view --model"] = "view", source, "--model", arguments.model, "-o", directory / "view.html"
        for name, command in commands.items():
            seconds, gigabytes = measure_command(*command)
            print_result(f"{name}, {millions} million points, peak GB", gigabytes, 2, f"{seconds:.0f} s", True)


MEASUREMENTS = {"speed": measure_speed, "consistency": measure_consistency, "memory": measure_memory}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tile", type=Path)
    parser.add_argument("--model", default="aerial")
    parser.add_argument("--only", choices=MEASUREMENTS)
    parser.add_argument("--millions", type=int, nargs="+", default=[20, 200], help="The sizes for peak memory.")
    arguments = parser.parse_args()
    describe_machine()
    tile = laspy.read(arguments.tile)
    for name in [arguments.only] if arguments.only else MEASUREMENTS:
        with tempfile.TemporaryDirectory() as directory:
            MEASUREMENTS[name](arguments, tile, Path(directory))


if __name__ == "__main__":
    main()
