"""EllipsoidNet's tables that need no training."""

from collections import defaultdict

import numpy as np
import torch

import pointfold as pf
from benchmarks import baselines
from benchmarks.data import open_dataset
from benchmarks.measure import print_result
from benchmarks.speed import CLOUD_COUNT, load_benchmark_clouds, print_speedup
from pointfold.datasets.dataset import iter_chunks
from pointfold.ellipsoid.coverage import best_labels, point_usage

# (partitions, resolution, spherical) -> the paper's point usage and upper bound of instance mIoU.
PAPER_COVERAGE = {
    (0, 64, True): (21.6, 82.1),
    (0, 64, False): (41.1, 88.0),
    (16, 16, False): (72.9, 95.3),
    (16, 32, False): (74.4, 95.2),
    (25, 32, False): (81.7, 96.4),
    (36, 16, False): (86.2, 97.4),
    (36, 32, False): (90.1, 97.9),
    (36, 64, False): (91.3, 98.1),
}


def compute_shape_miou(targets, predictions, part_count):
    """Return one shape's mean IoU. A part that is in neither array counts as 1."""
    confusion = np.bincount(targets * part_count + predictions, minlength=part_count**2).reshape(part_count, -1)
    unions = confusion.sum(0) + confusion.sum(1) - confusion.diagonal()
    return np.where(unions, confusion.diagonal() / np.maximum(unions, 1), 1).mean()


def evaluate_coverage(options):
    """Tables 1 to 3. Only the finest level's maps count, as the tables' sizes say."""
    dataset = open_dataset(options.datasets / "shapenetpart")
    rng = np.random.default_rng(0)
    results = defaultdict(list)
    for examples in iter_chunks(dataset.iter_examples(dataset.get_split_indices("train", "val")), 16):
        samples = [rng.permutation(len(example.cloud))[:2048] for example in examples]
        clouds = pf.normalize([example.cloud.points[rows] for example, rows in zip(examples, samples, strict=True)])
        for setting in PAPER_COVERAGE:
            first_entry = min(setting[0], 1)
            indices = pf.ellipsoid_maps(clouds, *setting).index[:, first_entry:]
            for example, rows, cloud, index in zip(examples, samples, clouds, indices, strict=True):
                targets = example.parts.codes[rows]
                part_count = len(dataset.part_names[example.category])
                miou = compute_shape_miou(targets, best_labels(cloud, targets, index), part_count)
                results[setting].append((point_usage(index, len(cloud)), miou))
    for setting, paper_results in PAPER_COVERAGE.items():
        partition_count, resolution, spherical = setting
        usage, upper_bound = 100 * np.mean(results[setting], 0)
        name = f"{'sphere' if spherical else partition_count or 1} × {resolution}²"
        detail = f"upper bound {upper_bound:.2f}; paper {paper_results}; {len(results[setting]):,} shapes"
        print_result(f"  {name}: usage", usage, detail=detail)


def benchmark_prediction(options):
    """Table 4. Speed does not depend on the weights, so one epoch gives a suitable model."""
    clouds = load_benchmark_clouds(options.datasets, "shapenetpart/*/points/*.pts", 2048)
    direct_network = baselines.DirectEllipsoidNet().eval()
    classifier = pf.Classifier(model="ellipsoid", recipe="paper", epochs=1, validation=0, verbose=False)
    classifier.fit(clouds, np.arange(CLOUD_COUNT) % 40)

    @torch.inference_mode()
    def run_baseline():
        # Encoded first, so that the two libraries' threads do not contend for the cores.
        for maps, _, ellipsoids, _ in [baselines.compute_kmeans_ellipsoids(cloud) for cloud in clouds]:
            direct_network(torch.from_numpy(maps).float().unflatten(2, (32, 32)), torch.from_numpy(ellipsoids).float())

    name = "  predict / KMeans, cKDTree and the direct network"
    print_speedup(name, 2, lambda: [classifier.predict(cloud) for cloud in clouds], run_baseline)
