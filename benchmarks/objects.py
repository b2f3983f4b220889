"""Finding objects: `python -m benchmarks.objects [frames] [sweeps] [generated] [speed] [scale]`.

`frames`, `sweeps` and `speed` read ../shared/data. `speed` times Open3D in the interpreter that OPEN3D_PYTHON names,
and otherwise the same pipeline in NumPy and SciPy. `scale` needs Linux and 6 GB of memory.
"""

import os
import resource
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from sklearn.cluster import DBSCAN

import pointfold as pf
from benchmarks.measure import describe_machine, measure_command, print_result
from tests.simulated_scans import LAYOUTS, ROOMS, count_matches, generate_frame, generate_tile

DATA_DIRECTORY = Path(os.environ.get("POINTFOLD_DATA", Path(__file__).parents[2] / "shared" / "data"))
RUN_COUNT = 15
OPEN3D_SCRIPT = f"""
import statistics, sys, time, numpy as np, open3d
points = np.load(sys.argv[1]).reshape(-1, 3)
cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points[np.isfinite(points[:, 2])]))
times = []
for _ in range({RUN_COUNT}):
    start_time = time.process_time()
    sample = cloud.voxel_down_sample(0.005)
    sample.select_by_index(sample.segment_plane(0.01, 3, 1000)[1], invert=True).cluster_dbscan(0.02, 10)
    times.append(time.process_time() - start_time)
print(statistics.median(times))
"""


def extract_files(archive, pattern, directory):
    with tarfile.open(DATA_DIRECTORY / archive) as file:
        file.extractall(directory, filter="data")
    return sorted(directory.glob(pattern))


def print_f1(name, counts, target=None):
    found, false, missed = np.sum(counts, axis=0)
    print_result(
        name, 200 * found / (2 * found + false + missed), target, f"{found} found, {false} false, {missed} missed"
    )


def print_halves(name, counts, target=None):
    """Constants were chosen on the even-numbered inputs. The others are held out."""
    print_f1(f"{name}: F1", counts, target)
    print_f1("  development half", counts[::2])
    print_f1("  held-out half", counts[1::2])


def benchmark_frames(directory):
    clouds = [pf.read(path) for path in extract_files("tabletop.tar.xz", "tabletop/frames/*", directory)]
    counts = [count_matches(pf.find_objects(cloud.points).instance_ids, cloud.field("instance")) for cloud in clouds]
    print_halves("Kinect frames", counts, 92)


def benchmark_sweeps(directory):
    counts = []
    baseline_counts = {radius: [] for radius in (0.3, 0.5, 0.7, 0.85, 1.0, 1.25, 1.5)}
    for path in extract_files("scenes/semantickitti.tar.xz", "sequences/*/velodyne/*", directory):
        labels = np.fromfile(path.parents[1] / "labels" / f"{path.stem}.label", "<u4")
        is_car = np.isin(labels & 0xFFFF, (10, 252))
        target = labels[is_car] * (labels[is_car] >> 16 > 0)
        objects = pf.find_objects(path, classes="10+252")
        counts.append(count_matches(objects.instance_ids[is_car], target, 50))
        for radius, results in baseline_counts.items():
            predicted = DBSCAN(radius).fit_predict(objects.cloud.points[is_car]) + 1 if is_car.any() else target
            results.append(count_matches(predicted, target, 50))
    print_halves("SemanticKITTI cars of 50 points", counts, 90)
    for radius, results in baseline_counts.items():
        print_halves(f"DBSCAN at {radius} m", results)


def benchmark_generated(_):
    """Seeds that were not used to choose constants."""
    counts = {}
    for index, (room, layout) in enumerate((room, layout) for room in ROOMS for layout in LAYOUTS):
        for seed in range(5):
            points, target, _ = generate_frame(100_000 + 10 * index + seed, room, layout)
            matches = count_matches(pf.find_objects(points).instance_ids, target, 50)
            for key in "all", room, layout:
                counts.setdefault(key, []).append(matches)
    for key in "all", *ROOMS, *LAYOUTS:
        print_f1(f"generated frames, {key}: F1", counts[key])


def upsample_frame(frame):
    """Double the resolution of an (H, W, 3) frame by linear interpolation, which adds flying pixels."""
    for _ in range(2):
        means = (frame + np.concatenate([frame[1:], frame[-1:]])) / 2
        frame = np.stack([frame, means], axis=1).reshape(-1, *frame.shape[1:]).swapaxes(0, 1)
    return np.ascontiguousarray(frame, np.float32)


def run_scipy_pipeline(frame):
    points = frame[np.isfinite(frame[..., 2])]
    points = points[np.unique(np.floor(points / 0.005).astype(np.int64) @ (1 << 40, 1 << 20, 1), return_index=True)[1]]
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, 100))]
    normals = np.cross(b - a, c - a)
    is_inlier = (
        np.abs(normals @ points.T - (normals * a).sum(1)[:, None]) < 0.01 * np.linalg.norm(normals, axis=1)[:, None]
    )
    points = points[~is_inlier[is_inlier.sum(1).argmax()]]
    pairs = KDTree(points).query_pairs(0.02, output_type="ndarray").T
    return connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(points),) * 2))[1]


def measure_cpu_seconds(function):
    times = []
    for _ in range(1 + RUN_COUNT):
        start_time = time.process_time()
        function()
        times.append(time.process_time() - start_time)
    return statistics.median(times[1:])


def benchmark_speed(directory):
    """CPU time, so set OMP_NUM_THREADS=1. The baseline's time excludes the conversion of the array."""
    model = pf.load("modelnet40", "cpu")
    paths = extract_files("tabletop.tar.xz", "tabletop/frames/*", directory)[1::2]
    frames = {path.stem: upsample_frame(pf.read(path).points.reshape(240, 320, 3)) for path in paths}
    frames |= {f"generated {room}": generate_frame(3, room, width=640)[0] for room in ("table", "wall")}
    interpreter = os.environ.get("OPEN3D_PYTHON")
    for name, frame in frames.items():
        if interpreter:
            np.save(directory / "frame.npy", frame.astype(np.float64))
            baseline = float(subprocess.check_output([interpreter, "-c", OPEN3D_SCRIPT, directory / "frame.npy"]))
        else:
            baseline = measure_cpu_seconds(partial(run_scipy_pipeline, frame))
        seconds = measure_cpu_seconds(partial(pf.find_objects, frame, model))
        detail = f"{1e3 * seconds:.1f} ms against {1e3 * baseline:.1f} for {'Open3D' if interpreter else 'SciPy'}"
        print_result(f"640 x 480 to named objects, {name}: speedup", baseline / seconds, 2, detail)


def benchmark_scale(directory):
    points = generate_tile(0, 500)[0]  # a million points, with 625 objects
    for tile_count in 2, 10, 50:
        strip = np.lib.format.open_memmap(directory / "strip.npy", "w+", np.float64, (tile_count * len(points), 3))
        for index, tile in enumerate(np.split(strip, tile_count)):
            tile[:] = points + np.array([500, 0, 75]) * index
        strip.flush()
        start_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        _, gigabytes = measure_command("objects", directory / "strip.npy", "-o", directory / "objects.csv")
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_seconds
        object_count = len((directory / "objects.csv").read_text().splitlines()) - 1
        detail = f"{gigabytes:.2f} GB; {object_count:,} objects of {625 * tile_count:,}"
        print_result(f"objects on {tile_count} million points: CPU seconds", seconds, detail=detail)


BENCHMARKS = {
    "frames": benchmark_frames,
    "sweeps": benchmark_sweeps,
    "generated": benchmark_generated,
    "speed": benchmark_speed,
    "scale": benchmark_scale,
}

if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary_directory:
        for benchmark_name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[benchmark_name](Path(temporary_directory))
