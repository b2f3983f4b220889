"""Every accuracy result: `python -m benchmarks.accuracy DATASETS [NAME ...] [--seed N] [--keep DIRECTORY]`.

Each benchmark takes the parsed options, with the machine's `gflops` added.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score

import pointfold as pf
from benchmarks import baselines
from benchmarks.data import (
    UTM_OFFSET,
    load_clouds,
    load_sydney_folds,
    open_dataset,
    rotate_randomly,
    sample_per_class,
    select_items,
    select_split,
)
from benchmarks.measure import (
    describe_machine,
    format_duration,
    measure_command,
    print_result,
    time_call,
    to_scaled_minutes,
)
from pointfold.evaluation.metrics import PartScores

ALIGNED = "--orientation", "aligned", "--validation", 0  # The papers' protocol. The settings are fixed in advance.
ALIGNED_SEGMENTATION = "--task", "segment", *ALIGNED


def train_with_command(options, dataset_name, title, *arguments, max_minutes, max_gigabytes=None):
    """Return a model from `pointfold train`. Its cache is empty, so that time and memory are those of a first run."""
    path = options.keep / f"{title}-{options.seed}.safetensors"
    command = "train", options.datasets / dataset_name, "-o", path, "--seed", options.seed, *arguments
    with tempfile.TemporaryDirectory() as cache_directory:
        seconds, gigabytes = measure_command(*command, environment=os.environ | {"POINTFOLD_CACHE": cache_directory})
    minutes = to_scaled_minutes(seconds, options.gflops)
    detail = format_duration(seconds, options.gflops)
    print_result(f"{title}: scaled minutes", minutes, max_minutes, detail, is_upper_bound=True)
    print_result(f"{title}: peak GB", gigabytes, max_gigabytes, is_upper_bound=True)
    return pf.load(path)


def load_modelnet40(options, split):
    return load_clouds(options.datasets / "modelnet40", select_split(split))


def print_accuracy(title, classifier, data, target):
    scores = classifier.evaluate(data)
    print_result(f"{title}: accuracy", 100 * scores.accuracy, target, repr(scores))


def print_robustness(classifier, clouds, labels):
    """Print the effect of georeferencing, units, outliers and sparsity on the predictions for `clouds`."""
    rng = np.random.default_rng(0)

    def predict_labels(transform):
        return np.array([prediction.label for prediction in classifier.predict_many(map(transform, clouds))])

    def add_outliers(cloud, max_radii):
        center = cloud.mean(0)
        radius = np.linalg.norm(cloud - center, axis=1).max()
        return np.vstack([cloud, center + radius * max_radii * rng.uniform(-1, 1, (len(cloud) // 100, 3))])

    clean_labels = predict_labels(lambda cloud: cloud)
    equivalent_transforms = {
        "UTM": lambda cloud: cloud + UTM_OFFSET,
        "millimeters": lambda cloud: (cloud * 1000).astype(np.float32),
    }
    for name, transform in equivalent_transforms.items():
        print_result(f"  labels kept in {name}", 100 * np.mean(predict_labels(transform) == clean_labels), 99.5)

    def print_accuracy_drop(name, transform, max_drop):
        drop = np.mean(clean_labels == labels) - np.mean(predict_labels(transform) == labels)
        print_result(f"  points lost to {name}", 100 * drop, max_drop, is_upper_bound=True)

    for max_radii in 3, 10, 1000:
        print_accuracy_drop(f"1% outliers within {max_radii} radii", partial(add_outliers, max_radii=max_radii), 2)
    print_accuracy_drop("256 points", lambda cloud: cloud[:256], 4)


def benchmark_modelnet40_aligned(options):
    classifier = train_with_command(options, "modelnet40", "aligned", *ALIGNED, max_minutes=10, max_gigabytes=3)
    print_accuracy("aligned", classifier, options.datasets / "modelnet40", 92.6)
    print_robustness(classifier, *load_modelnet40(options, "test"))


def benchmark_modelnet40_long(options):
    classifier = train_with_command(options, "modelnet40", "long", *ALIGNED, "--epochs", 120, max_minutes=60)
    print_accuracy("long", classifier, options.datasets / "modelnet40", 93)


def benchmark_modelnet40_upright(options):
    classifier = train_with_command(options, "modelnet40", "upright", max_minutes=10, max_gigabytes=3)
    clouds, labels = load_modelnet40(options, "test")
    scores = classifier.evaluate(rotate_randomly(clouds, yaw_only=True), labels)
    print_result("upright: accuracy at random yaws", 100 * scores.accuracy, 91.5)
    print_robustness(classifier, clouds, labels)


def benchmark_modelnet40_any(options):
    classifier = train_with_command(options, "modelnet40", "any", "--orientation", "any", max_minutes=20)
    clouds, labels = load_modelnet40(options, "test")
    scores = classifier.evaluate(rotate_randomly(clouds, yaw_only=False), labels)
    print_result("any: accuracy at random rotations", 100 * scores.accuracy, 88.5)


def benchmark_modelnet10(options):
    classifier = train_with_command(options, "modelnet10", "ten", *ALIGNED, "--epochs", 120, max_minutes=5)
    print_accuracy("ten", classifier, options.datasets / "modelnet10", 95.2)


def benchmark_sydney(options):
    """Cross-validate on the official folds, without and with intensity."""
    for features, target in ((), 83), (("intensity",), None):
        classifier = pf.Classifier(use_size=True, features=features, seed=options.seed, verbose=False)
        fold_scores, seconds = time_call(partial(classifier.cross_validate, options.datasets / "sydney", folds=4))
        f1_scores = [100 * scores.weighted_f1 for scores in fold_scores]
        detail = f"{np.round(f1_scores, 1)}, {format_duration(seconds / 4, options.gflops)} per fold"
        print_result(f"Sydney F1, size {' '.join(features)}", np.mean(f1_scores), target, detail)


def benchmark_few_shapes(options):
    """Compare the default settings with a random forest. Sydney trains on three folds and tests on the fourth."""
    sydney_splits = load_sydney_folds(options.datasets / "sydney")
    modelnet_splits = [(load_modelnet40(options, "train"), load_modelnet40(options, "test"))]
    for name, splits, use_size in ("Sydney", sydney_splits, True), ("ModelNet40", modelnet_splits, False):
        for count in 5, 20, 100:
            f1_scores = [
                compare_with_fisher_forest(train_set, test_set, count, use_size, seed)
                for seed, (train_set, test_set) in enumerate(splits, options.seed)
            ]
            model_f1, forest_f1 = np.mean(f1_scores, 0)
            print_result(f"{name} F1, {count} per class, against the forest", model_f1, round(forest_f1, 1))


def compare_with_fisher_forest(train_set, test_set, count_per_class, use_size, seed):
    """Return the weighted F1 in percent of a classifier and of the forest, trained on the same few clouds."""
    clouds, labels = select_items(*train_set, sample_per_class(train_set[1], count_per_class, seed))
    test_clouds, targets = test_set
    classifier = pf.Classifier(use_size=use_size, seed=seed, verbose=False).fit(clouds, labels)
    model_labels = [prediction.label for prediction in classifier.predict_many(test_clouds)]
    forest_labels = baselines.predict_with_fisher_forest(clouds, labels, test_clouds, use_size)
    return [100 * f1_score(targets, predicted, average="weighted") for predicted in (model_labels, forest_labels)]


def benchmark_shapenetpart(options):
    segmenter = train_with_command(options, "shapenetpart", "parts", *ALIGNED_SEGMENTATION, max_minutes=20)
    scores = segmenter.evaluate(options.datasets / "shapenetpart")
    print_result("parts: instance mIoU", 100 * scores.instance_miou, 86, repr(scores))
    print_result("parts: class mIoU", 100 * scores.class_miou, 83.5)
    inferred_scores = segmenter.evaluate(options.datasets / "shapenetpart", infer_category=True)
    drop = 100 * (scores.instance_miou - inferred_scores.instance_miou)
    print_result("parts: lost by inferring the category", drop, 0.7, repr(inferred_scores), is_upper_bound=True)


def benchmark_shapenetpart_long(options):
    arguments = *ALIGNED_SEGMENTATION, "--epochs", 64
    segmenter = train_with_command(options, "shapenetpart", "long parts", *arguments, max_minutes=90)
    scores = segmenter.evaluate(options.datasets / "shapenetpart")
    print_result("long parts: instance mIoU", 100 * scores.instance_miou, 86.5, repr(scores))


def compute_instance_miou(targets, predictions, part_count):
    """Return the instance mIoU in percent of one category's clouds, whose part ids are 1 to `part_count`."""
    scores = PartScores()
    names = [str(part_id) for part_id in range(1, part_count + 1)]
    for target, prediction in zip(targets, predictions, strict=True):
        confusion = np.bincount((target - 1) * part_count + prediction - 1, minlength=part_count**2)
        scores.add("", names, names, [("", name) for name in names], confusion.reshape(part_count, part_count))
    return 100 * scores.instance_miou


def print_twenty_shape_result(options, category, orientation, target=None, max_test_count=None, validation=None):
    """Train on 20 shapes of `category`, and compare with a random forest, which is also the default `target`."""
    directory = options.datasets / "shapenetpart"
    clouds, labels = load_clouds(directory, select_split("train", category, 20))
    test_clouds, targets = load_clouds(directory, select_split("test", category, max_test_count))
    segmenter = pf.Segmenter(orientation=orientation, seed=options.seed, validation=validation, verbose=False)
    _, seconds = time_call(partial(segmenter.fit, clouds, labels))
    if orientation == "any":
        clouds = rotate_randomly(clouds, yaw_only=False)
        test_clouds = rotate_randomly(test_clouds, yaw_only=False)

    part_count = len(open_dataset(directory).part_names[category])
    forest_labels = baselines.predict_with_eigenvalue_forest(clouds, labels, test_clouds)
    forest_miou = compute_instance_miou(targets, forest_labels, part_count)
    model_labels = [parts.labels for parts in segmenter.predict_many(test_clouds)]
    name = f"twenty of {category}, {orientation}" + (", no validation" if validation == 0 else "")
    detail = f"forest {forest_miou:.1f}, {format_duration(seconds, options.gflops)}"
    print_result(
        name, compute_instance_miou(targets, model_labels, part_count), target or round(forest_miou, 1), detail
    )


def benchmark_twenty_airplanes(options):
    print_twenty_shape_result(options, "Airplane", "aligned", 75)
    print_twenty_shape_result(options, "Airplane", "aligned", 75, validation=0)
    print_twenty_shape_result(options, "Airplane", "any", 65)


def benchmark_twenty_others(options):
    """Score the first 100 test shapes of each other category."""
    for category in list(open_dataset(options.datasets / "shapenetpart").part_names)[1:]:
        print_twenty_shape_result(options, category, "aligned", max_test_count=100)


BENCHMARKS = {
    "modelnet40_aligned": benchmark_modelnet40_aligned,
    "modelnet40_long": benchmark_modelnet40_long,
    "modelnet40_upright": benchmark_modelnet40_upright,
    "modelnet40_any": benchmark_modelnet40_any,
    "modelnet10": benchmark_modelnet10,
    "sydney": benchmark_sydney,
    "few_shapes": benchmark_few_shapes,
    "shapenetpart": benchmark_shapenetpart,
    "shapenetpart_long": benchmark_shapenetpart_long,
    "twenty_airplanes": benchmark_twenty_airplanes,
    "twenty_others": benchmark_twenty_others,
}


def main():
    with tempfile.TemporaryDirectory() as temporary_directory:
        parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
        parser.add_argument("datasets", type=Path, help="contains modelnet40, modelnet10, shapenetpart and sydney")
        parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
        parser.add_argument("--seed", type=int, default=0)
        parser.add_argument("--keep", type=Path, default=Path(temporary_directory), help="a directory for the models")
        options = parser.parse_args()
        options.gflops = describe_machine()
        for name in options.names or BENCHMARKS:
            BENCHMARKS[name](options)


if __name__ == "__main__":
    main()
