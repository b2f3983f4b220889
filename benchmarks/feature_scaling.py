"""Every feature on small and large inputs, and at each setting: `python -m benchmarks.feature_scaling [NAME ...]`."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import pointfold as pf
from benchmarks import baselines
from benchmarks.data import make_scan, make_shapes
from benchmarks.measure import describe_machine, measure_command, print_result, print_timing, time_call
from pointfold.datasets.synthetic import CATEGORIES
from pointfold.fisher import fit_mixture
from pointfold.models.specs import get_model_names

POINT_COUNTS = 50, 10**5, 10**6, 10**7


def normalize_with_numpy(clouds):
    centered = clouds - clouds.mean(1, keepdims=True)
    return centered / np.linalg.norm(centered, axis=2).max()


def encode_dense_fisher(clouds, grid):
    return [baselines.compute_dense_fisher_vectors(batch, grid) for batch in torch.from_numpy(clouds).split(1)]


def encode_kmeans_ellipsoids(clouds, **settings):
    return [baselines.compute_kmeans_ellipsoids(cloud, **settings) for cloud in clouds]


def predict_all(estimator, clouds):
    return list(estimator.predict_many(clouds))


def benchmark_cloud_sizes(directory):
    """50 points, and then from 100,000 to ten million."""
    batches = [pf.normalize(make_scan(point_count)[None]) for point_count in POINT_COUNTS]
    classifier = pf.load("modelnet40")
    segmenter = pf.load("shapenetpart")
    print_timing("normalize", pf.normalize, batches, "NumPy", normalize_with_numpy, run_count=1)
    functions = {
        "fisher_vectors": pf.fisher_vectors,
        "ellipsoid_maps": pf.ellipsoid_maps,
        "classify": lambda batch: classifier.predict(batch[0], up="z"),
        "classify, estimating the up axis": lambda batch: classifier.predict(batch[0]),
        "segment": lambda batch: segmenter.predict(batch[0], up="z"),
        "view as HTML": lambda batch: pf.view(batch[0]).save(directory / "view.html"),
        "view as PNG": lambda batch: pf.view(batch[0]).save(directory / "view.png"),
    }
    for name, function in functions.items():
        print_timing(name, function, batches, "a copy", np.copy, run_count=1)


def benchmark_representations(directory):
    """Sixteen clouds of 2048 points."""
    clouds = pf.normalize(make_shapes(16)[0].astype(np.float32))
    for grid in 3, 5, 8, 16, 32, 64:
        encode = partial(pf.fisher_vectors, grid=grid)
        baseline = partial(encode_dense_fisher, grid=grid) if grid <= 8 else None
        print_timing(f"fisher_vectors, grid {grid}", encode, [clouds], "PyTorch", baseline, run_count=1)
    variants = {"σ 0.5": {"sigma": 0.5}, "ss": {"variant": "ss"}, "EM, 512": {"mixture": fit_mixture(clouds[:2], 512)}}
    for name, settings in variants.items():
        print_timing(f"fisher_vectors, {name}", partial(pf.fisher_vectors, **settings), [clouds])

    for partitions, resolution in (16, 16), (36, 32), (36, 64), (36, 128), (256, 16):
        name = f"ellipsoid_maps, {partitions} × {resolution}²"
        encode = partial(pf.ellipsoid_maps, partitions=partitions, resolution=resolution)
        baseline = partial(encode_kmeans_ellipsoids, partitions=partitions, resolution=resolution)
        print_timing(name, encode, [clouds], "KMeans and cKDTree", baseline, run_count=1)
    variants = {"(16, 4)": {"partitions": (16, 4)}, "spherical": {"spherical": True}, "12 channels": {"channels": 12}}
    for name, settings in variants.items():
        print_timing(f"ellipsoid_maps, {name}", partial(pf.ellipsoid_maps, **settings), [clouds])


def benchmark_models(directory):
    """One training step with its setup and calibration; then prediction of one cloud, and of ten."""
    clouds, part_labels = make_shapes(10)
    categories = np.arange(10) % len(CATEGORIES)
    path = directory / "model.safetensors"
    for estimator_class, labels in (pf.Classifier, [categories]), (pf.Segmenter, [part_labels, categories]):
        for name in get_model_names(estimator_class.task):
            estimator = estimator_class(model=name, epochs=1, validation=0, verbose=False)
            _, seconds = time_call(partial(estimator.fit, clouds, *labels))
            print_result(f"{name}, {estimator.task}: fit", 1e3 * seconds, detail="ms")
            print_timing("  predict", partial(predict_all, estimator), [clouds[:1], clouds], run_count=1)
            estimator.save(path)
            print_timing("  load", pf.load, [path], "reading the bytes", Path.read_bytes, run_count=1)


def benchmark_commands(directory):
    """Each command on a few small files, where startup dominates."""
    data = directory / "data"
    for index, cloud in enumerate(make_shapes(40)[0]):
        cloud_path = data / CATEGORIES[index % len(CATEGORIES)] / f"{index}.xyz"
        cloud_path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(cloud_path, cloud)
    model_path = directory / "model.safetensors"
    commands = {
        "info, a cloud": ["info", cloud_path],
        "train, one epoch": ["train", data, "-o", model_path, "--epochs", 1],
        "info, a model": ["info", model_path],
        "evaluate": ["evaluate", model_path, data],
        "evaluate --report": ["evaluate", model_path, data, "--report", directory / "report.html"],
        "predict": ["predict", model_path, data],
        "predict parts": ["predict", "shapenetpart", cloud_path, "-o", directory / "parts.ply"],
        "encode": ["encode", data, "--method", "3dmfv", "-o", directory / "vectors.npz"],
        "view": ["view", cloud_path, "-o", directory / "view.html"],
        "export": ["export", model_path, "-o", directory / "model.onnx"],
    }
    for name, arguments in commands.items():
        seconds, _ = measure_command(*arguments)
        print_result(f"pointfold {name}", seconds, detail="s")


BENCHMARKS = {
    "cloud_sizes": benchmark_cloud_sizes,
    "representations": benchmark_representations,
    "models": benchmark_models,
    "commands": benchmark_commands,
}

if __name__ == "__main__":
    describe_machine()
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        print(f"{benchmark_name}: {BENCHMARKS[benchmark_name].__doc__}")
        with tempfile.TemporaryDirectory() as temporary_directory:
            BENCHMARKS[benchmark_name](Path(temporary_directory))
