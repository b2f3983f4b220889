"""The bundled models, confidence and fine-tuning: `python -m benchmarks.pretrained DATASETS [NAME ...]`."""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import pointfold as pf
from benchmarks.data import (
    load_clouds,
    load_sydney_folds,
    open_dataset,
    rotate_randomly,
    sample_per_class,
    select_items,
    select_split,
)
from benchmarks.measure import print_result
from pointfold.transforms.preprocess import UP_ROTATIONS


def randomize_poses(clouds, randomize_up_axis=False):
    """Return `clouds` at random yaws, scales and positions, and optionally with a random axis up."""
    rng = np.random.default_rng(0)
    up_rotations = np.array(list(UP_ROTATIONS.values()))
    transformed_clouds = []
    for cloud in rotate_randomly(clouds, yaw_only=True):
        rotation = up_rotations[rng.integers(6) * randomize_up_axis]
        scale = 10 ** rng.uniform(-2, 3)
        transformed_clouds.append(cloud @ rotation * scale + rng.uniform(-100, 100, 3))
    return transformed_clouds


def sample_farthest_points(cloud, count):
    """Return the row indices of a farthest-point sample of at most `count` points."""
    min_distances = np.full(len(cloud), np.inf)
    indices = [0]
    for _ in range(min(count, len(cloud)) - 1):
        min_distances = np.minimum(min_distances, np.square(cloud - cloud[indices[-1]]) @ np.ones(3))
        indices.append(min_distances.argmax())
    return indices


def iter_resamplings(clouds, farthest_point_count):
    """Yield the name of each sampling method, the resampled `clouds`, and their row indices in the originals."""
    methods = {  # The function from a cloud to row indices, and the jitter as a fraction of the cloud's extent.
        "as given": (lambda cloud: np.arange(len(cloud)), 0),
        f"{farthest_point_count} evenly spaced": (lambda cloud: sample_farthest_points(cloud, farthest_point_count), 0),
        "256 at random": (lambda cloud: np.arange(256), 0),  # The rows are in random order.
        "ten times as dense": (lambda cloud: np.tile(np.arange(len(cloud)), 10), 0.003),
    }
    for name, (select_rows, jitter) in methods.items():
        rng = np.random.default_rng(0)
        row_indices = [select_rows(cloud) for cloud in clouds]
        resampled = [
            cloud[rows] + rng.normal(0, jitter * np.ptp(cloud, axis=0).max(), (len(rows), 3))
            for cloud, rows in zip(clouds, row_indices, strict=True)
        ]
        yield name, resampled, row_indices


def compute_calibration_error(confidence, is_correct, bin_count=15):
    """Return the expected calibration error in percent."""
    bin_indices = np.minimum(confidence * bin_count, bin_count - 1).astype(int)
    return 100 * np.abs(np.bincount(bin_indices, confidence - is_correct)).sum() / len(is_correct)


def make_non_objects(clouds):
    """Return 100 clouds of each kind that is not an object, by name. The scenes are composed from `clouds`."""
    rng = np.random.default_rng(0)

    def make_scene():
        objects = [
            pf.normalize([clouds[index]])[0] + [*rng.uniform(-8, 8, 2), 1] for index in rng.choice(len(clouds), 12)
        ]
        floor = rng.uniform(-9, 9, (8000, 3)) * [1, 1, 0.002]
        return np.vstack([*objects, floor])

    return {
        "uniform noise": [rng.uniform(-1, 1, (2048, 3)) * rng.uniform(0.5, 1, 3) for _ in range(100)],
        "Gaussian noise": [rng.normal(size=(2048, 3)) for _ in range(100)],
        "scenes of twelve objects on a floor": [make_scene() for _ in range(100)],
    }


def print_unknown_rates(estimator, clouds):
    for name, inputs in {"test shapes": clouds, **make_non_objects(clouds)}.items():
        unknown_fraction = np.mean([result.unknown for result in estimator.predict_many(inputs)])
        print_result(f"  flagged unknown: {name}", 100 * unknown_fraction)


def benchmark_modelnet40(root):
    """The bundled classifier on the test split, under changes of pose, sampling and format."""
    classifier = pf.load("modelnet40")
    clouds, labels = load_clouds(root / "modelnet40", select_split("test"))

    def compute_accuracy(inputs, targets, up=None):
        return 100 * classifier.evaluate(inputs, targets, up=up).accuracy

    predictions = list(classifier.predict_many(randomize_poses(clouds)))
    is_correct = np.array([prediction.label for prediction in predictions]) == labels
    accuracy = 100 * is_correct.mean()
    print_result("modelnet40 at random yaws and scales", accuracy, 89)
    drop = accuracy - compute_accuracy(randomize_poses(clouds, randomize_up_axis=True), labels)
    print_result("  points lost to a random up axis", drop, 2, is_upper_bound=True)
    print_result("  with the axis given", compute_accuracy(randomize_poses(clouds), labels, up="+z"))
    confidence = np.array([prediction.confidence for prediction in predictions])
    calibration_error = compute_calibration_error(confidence, is_correct)
    print_result("  expected calibration error, in %", calibration_error, 3, is_upper_bound=True)
    for name, resampled, _ in iter_resamplings(randomize_poses(clouds[::4]), 512):
        print_result(f"  every fourth shape, {name}", compute_accuracy(resampled, labels[::4]))

    mesh_directory = root / "modelnet10_meshes"
    mesh_paths = sorted(mesh_directory.glob("*/test/*.off"))
    if mesh_paths:
        sample_paths = [
            root / "modelnet40" / path.relative_to(mesh_directory).with_suffix(".npy") for path in mesh_paths
        ]
        mesh_labels = [path.parts[-3] for path in mesh_paths]
        for name, paths in ("meshes", mesh_paths), ("their samples", sample_paths):
            print_result(f"  {len(paths)} {name}", compute_accuracy(paths, mesh_labels))
    print_unknown_rates(classifier, clouds)


def benchmark_shapenetpart(root):
    """The bundled segmenter on the test split, with the category inferred."""
    segmenter = pf.load("shapenetpart")
    dataset = open_dataset(root / "shapenetpart")
    clouds, part_ids = load_clouds(root / "shapenetpart", select_split("test"))
    categories = [source.category for source in dataset.sources if source.split == "test"]
    part_names = [  # Part ids start at 1.
        np.array(["", *dataset.part_names[category].values()])[ids]
        for category, ids in zip(categories, part_ids, strict=True)
    ]

    def compute_miou(*test_set):
        return 100 * segmenter.evaluate(*test_set, infer_category=True).instance_miou

    miou = compute_miou(randomize_poses(clouds), part_names, categories)
    print_result("shapenetpart at random yaws and scales, no category", miou, 81)

    clouds = clouds[::8]
    part_names = part_names[::8]
    categories = categories[::8]
    miou = compute_miou(randomize_poses(clouds, randomize_up_axis=True), part_names, categories)
    print_result("  every eighth shape, a random up axis", miou)
    posed_clouds = randomize_poses(clouds)
    for name, resampled, row_indices in iter_resamplings(posed_clouds, 1024):
        targets = [names[rows] for names, rows in zip(part_names, row_indices, strict=True)]
        print_result(f"  every eighth shape, {name}", compute_miou(resampled, targets, categories))

    results = list(segmenter.predict_many(posed_clouds))
    predicted_names = np.concatenate([np.array(["", *parts.names.values()])[parts.labels] for parts in results])
    confidence = np.concatenate([parts.confidence for parts in results])
    calibration_error = compute_calibration_error(confidence, predicted_names == np.concatenate(part_names))
    print_result("  points' calibration error, in %", calibration_error)

    mesh_paths = sorted([*root.glob("modelnet10_meshes/chair/*/*.off"), *root.glob("modelnet10_meshes/table/*/*.off")])
    if mesh_paths:
        predicted_categories = np.array([parts.category.lower() for parts in segmenter.predict_many(mesh_paths)])
        accuracy = 100 * np.mean(predicted_categories == [path.parts[-3] for path in mesh_paths])
        print_result(f"  category of {len(mesh_paths)} chair and table meshes", accuracy)
    print_unknown_rates(segmenter, clouds)


def benchmark_unknown(root):
    """Novelty detection, with every fourth ModelNet40 class in alphabetical order left out of training."""
    clouds, labels = load_clouds(root / "modelnet40", select_split("train"))
    test_clouds, targets = load_clouds(root / "modelnet40", select_split("test"))
    novel_classes = sorted(set(labels))[3::4]
    train_indices = [index for index, label in enumerate(labels) if label not in novel_classes]
    classifier = pf.Classifier(verbose=False).fit(*select_items(clouds, labels, train_indices))
    predictions = list(classifier.predict_many(test_clouds))
    is_novel = np.isin(targets, novel_classes)
    is_flagged = np.array([prediction.unknown for prediction in predictions])
    auroc = roc_auc_score(is_novel, [prediction.novelty for prediction in predictions])
    print_result("unknown: AUROC of novelty, in %", 100 * auroc, 85)
    print_result("  known shapes flagged", 100 * is_flagged[~is_novel].mean(), 7, is_upper_bound=True)
    print_result("  other classes flagged", 100 * is_flagged[is_novel].mean())


def benchmark_fine_tuning(root):
    """Five trials on Sydney. Each trains on ten objects per class from three folds, and tests on the fourth."""
    folds = load_sydney_folds(root / "sydney")
    scratch_scores = np.zeros(5)
    fine_tuned_scores = np.zeros(5)
    for seed in range(5):
        (clouds, labels), test_set = folds[seed % len(folds)]
        train_set = select_items(clouds, labels, sample_per_class(labels, 10, seed))
        for init, scores in (None, scratch_scores), ("modelnet40", fine_tuned_scores):
            classifier = pf.Classifier(use_size=True, seed=seed, init=init, verbose=False).fit(*train_set)
            scores[seed] = 100 * classifier.evaluate(*test_set).weighted_f1
    print_result(
        "Sydney F1, ten per class, fine-tuned against from scratch",
        fine_tuned_scores.mean(),
        round(scratch_scores.mean(), 1),
        f"{fine_tuned_scores.round(1)} {scratch_scores.round(1)}",
    )


BENCHMARKS = {
    "modelnet40": benchmark_modelnet40,
    "shapenetpart": benchmark_shapenetpart,
    "unknown": benchmark_unknown,
    "fine_tuning": benchmark_fine_tuning,
}

if __name__ == "__main__":
    for benchmark_name in sys.argv[2:] or BENCHMARKS:
        BENCHMARKS[benchmark_name](Path(sys.argv[1]))
