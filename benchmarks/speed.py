"""Every speed ratio: `python -m benchmarks.speed [DATASETS]`. Without real data, it generates shapes."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch

import pointfold as pf
from benchmarks import baselines
from benchmarks.data import make_shapes
from benchmarks.measure import describe_machine, measure_interleaved, print_result
from pointfold.ellipsoid import KMEANS_STEPS
from pointfold.ops.partitioning.reference import partition_points

CLOUD_COUNT = 64


def load_benchmark_clouds(root, pattern, point_count):
    """Return normalized (CLOUD_COUNT, `point_count`, 3) clouds from the files under `root` that match `pattern`.

    If `root` is None, the clouds are synthetic.
    """
    if root is None:
        return pf.normalize(make_shapes(CLOUD_COUNT, point_count)[0])
    paths = sorted(root.glob(pattern))
    clouds = [pf.read(path).points[:point_count] for path in paths[:: len(paths) // (2 * CLOUD_COUNT)]]
    clouds = [cloud for cloud in clouds if len(cloud) == point_count]
    return pf.normalize(np.stack([clouds[index * len(clouds) // CLOUD_COUNT] for index in range(CLOUD_COUNT)]))


def create_batched_calls(function, clouds, *batch_sizes):
    """Return, for each of `batch_sizes`, a call that applies `function` to all `clouds` in batches of that size."""

    @torch.inference_mode()
    def run_batches(batch_size):
        return [function(batch) for batch in torch.from_numpy(clouds).split(batch_size)]

    return [partial(run_batches, batch_size) for batch_size in batch_sizes]


def print_speedup(name, target, call, *baseline_calls):
    """Print how many times faster `call` is than the fastest of `baseline_calls`, on CLOUD_COUNT clouds."""
    milliseconds, *baseline_times = 1e3 * np.array(measure_interleaved(call, *baseline_calls)) / CLOUD_COUNT
    detail = f"{milliseconds:.3f} ms per cloud against {min(baseline_times):.2f}"
    print_result(name, min(baseline_times) / milliseconds, target, detail)


def benchmark_fisher_vectors(clouds):
    """Compare with the dense implementation, eager and compiled."""
    encode = partial(pf.fisher_vectors, clouds)
    baseline = baselines.compute_dense_fisher_vectors
    expected = baseline(torch.from_numpy(clouds[:1])).numpy()
    assert np.abs(encode()[0].ravel() - expected.ravel()).max() < 1e-3
    print_speedup("fisher_vectors / dense PyTorch", None, encode, *create_batched_calls(baseline, clouds, 1, 2))
    compiled = torch.compile(baseline, dynamic=False)  # This needs a C++ compiler.
    print_speedup("fisher_vectors / torch.compile", 50, encode, *create_batched_calls(compiled, clouds, 1, 4))


def benchmark_ellipsoid_maps(clouds):
    """Compare the speed, and the quality of the partitions, with scikit-learn and SciPy."""
    print_speedup(
        "ellipsoid_maps / KMeans and cKDTree",
        70,
        lambda: pf.ellipsoid_maps(clouds),
        lambda: [baselines.compute_kmeans_ellipsoids(cloud) for cloud in clouds],
    )
    inertia_ratios = []
    for cloud in torch.from_numpy(clouds):
        assignments, centers = partition_points(cloud, 36, KMEANS_STEPS)
        inertia = (cloud - centers[assignments]).square().sum().item()
        *_, baseline_inertia = baselines.compute_kmeans_ellipsoids(cloud.numpy())
        inertia_ratios.append(inertia / baseline_inertia)
    detail = f"the mean; the worst cloud has {max(inertia_ratios):.2f}"
    print_result("inertia / KMeans'", np.mean(inertia_ratios), 1.05, detail, is_upper_bound=True)


def benchmark_classifier(clouds):
    """Compare with PointNet. The bundled model has the network that ModelNet40 gets by default."""
    classifier = pf.load("modelnet40", device="cpu")
    pointnet = baselines.PointNet().eval()
    print_speedup(
        "predict_many / PointNet",
        30,
        lambda: list(classifier.predict_many(clouds, up="+z")),
        *create_batched_calls(pointnet, clouds, 1, 2, 4, 8, 32),
    )
    print_speedup(
        "predict / PointNet, one cloud",
        10,
        lambda: [classifier.predict(cloud, up="+z") for cloud in clouds],
        *create_batched_calls(pointnet, clouds, 1),
    )


def benchmark_segmenter(clouds):
    """Compare with PointNet. The bundled model has the network that ShapeNetPart gets by default."""
    segmenter = pf.load("shapenetpart", device="cpu")
    pointnet = baselines.PointNetSegmenter().eval()
    print_speedup(
        "segment many / PointNet",
        10,
        lambda: list(segmenter.predict_many(clouds, up="+y")),
        *create_batched_calls(pointnet, clouds, 1, 2, 8),
    )
    print_speedup(
        "segment one cloud / PointNet",
        10,
        lambda: [segmenter.predict(cloud, up="+y") for cloud in clouds],
        *create_batched_calls(pointnet, clouds, 1),
    )


def main(root):
    describe_machine()
    print("real clouds" if root else "generated clouds")
    small_clouds = load_benchmark_clouds(root, "modelnet40/*/test/*.npy", 1024)
    large_clouds = load_benchmark_clouds(root, "shapenetpart/*/points/*.pts", 2048)
    benchmark_fisher_vectors(small_clouds)
    benchmark_ellipsoid_maps(large_clouds)
    benchmark_classifier(small_clouds)
    benchmark_segmenter(large_clouds)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
