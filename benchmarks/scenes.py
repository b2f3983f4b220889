"""Accuracy, robustness and speed of scene models.

    python -m benchmarks.scenes accuracy DATASET PATH [-o MODEL]     train with the defaults, and score the test split
    python -m benchmarks.scenes robustness DATASET PATH --model MODEL
    python -m benchmarks.scenes trees DATASET PATH --model MODEL     the boosted trees' score, and both speeds
    python -m benchmarks.scenes transfer DATASET PATH [--only TEXT]  one training file, with and without `aerial`

PATH holds the data set's training and test scenes.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np

import pointfold as pf
from benchmarks.measure import print_result
from pointfold.core.settings import Settings
from pointfold.datasets.scenes.classes import map_labels_to_classes
from pointfold.datasets.scenes.sources import find_scene_sources, iter_labeled_scenes
from pointfold.evaluation.scene_scores import SceneScores

TARGETS = {"sete": 83, "oakland": 74, "semantickitti": 42}
CLASSES = {"semantickitti": "10+252,30+254,40+60,44,48,50,51,70,71,72,80,81"}


def measure_time(function):
    """Return the result of `function`, its wall seconds and its CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    return function(), time.perf_counter() - wall, time.process_time() - cpu


def read_split(path, is_test):
    """Return the test scenes or the training scenes."""
    sources = [source for source in find_scene_sources(path) if (source.split == "test") == is_test]
    return list(iter_labeled_scenes(sources, Settings()))


def get_codes(scene):
    return np.array([*scene.labels.names, 0], int)[scene.labels.codes]


def show_scores(name, scores, target=None, detail=""):
    ious = " ".join(f"{code}:{100 * iou:.1f}" for code, iou in scores.class_iou.items())
    print_result(name, 100 * scores.miou, target, f"accuracy {100 * scores.accuracy:.1f}; {ious}; {detail}")


def measure_accuracy(arguments):
    model = pf.SceneSegmenter(classes=CLASSES.get(arguments.dataset), seed=arguments.seed, device=arguments.device)
    _, wall, cpu = measure_time(lambda: model.fit(arguments.path, output=arguments.output))
    show_scores(f"{arguments.dataset}: validation mIoU", model.validation)
    detail = f"{model.info()['training']['steps']} steps, {wall:.0f} s wall, {cpu:.0f} s CPU"
    show_scores(f"{arguments.dataset}: test mIoU", model.evaluate(arguments.path), TARGETS[arguments.dataset], detail)


def measure_robustness(arguments):
    model = pf.load(arguments.model, arguments.device)
    scenes = read_split(arguments.path, is_test=True)
    clouds = [scene.cloud for scene in scenes]
    labels = [get_codes(scene) for scene in scenes]
    show_scores("mIoU", model.evaluate(clouds, labels))
    show_scores("mIoU without point features", model.evaluate([cloud.points for cloud in clouds], labels))
    generator = np.random.default_rng(0)
    halves = [generator.random(len(cloud)) < 0.5 for cloud in clouds]
    thinned = [select_rows(cloud, rows) for cloud, rows in zip(clouds, halves, strict=True)]
    thinned_labels = [codes[rows] for codes, rows in zip(labels, halves, strict=True)]
    show_scores("mIoU at half the density", model.evaluate(thinned, thinned_labels))
    order = generator.permutation(len(clouds[0]))
    is_same = model.predict(clouds[0]).labels[order] == model.predict(select_rows(clouds[0], order)).labels
    print_result("same labels with shuffled rows, %", 100 * is_same.mean(), 99.9)


def select_rows(cloud, rows):
    return pf.Cloud(cloud.points[rows], {name: values[rows] for name, values in cloud.fields.items()})


def measure_trees(arguments):
    from benchmarks.scenes_baseline import compute_features, train_trees

    model = pf.load(arguments.model, "cpu")
    settings = model.settings

    def get_classes(scene):
        return map_labels_to_classes([*scene.labels.names, ""], settings.classes)[scene.labels.codes]

    scenes = read_split(arguments.path, is_test=False)
    trees = train_trees([scene.cloud for scene in scenes], map(get_classes, scenes), settings.voxel_size)
    scenes = read_split(arguments.path, is_test=True)
    model.predict(scenes[0].cloud)  # Loads the kernels.
    scores = SceneScores.create_empty(model.predictor.names)
    seconds = np.zeros((2, 2))
    for scene in scenes:
        cloud = scene.cloud
        predicted, *tree_seconds = measure_time(lambda c=cloud: trees.predict(compute_features(c, settings.voxel_size)))
        scores.add_points(get_classes(scene), predicted)
        seconds += tree_seconds, measure_time(lambda c=cloud: model.predict(c))[1:]
    show_scores(f"{arguments.dataset}: test mIoU of boosted trees", scores)
    rates = sum(len(scene.cloud) for scene in scenes) / seconds
    for column, clock in enumerate(("wall", "CPU")):
        detail = f"{rates[1, column]:,.0f} against {rates[0, column]:,.0f} points/s"
        print_result(
            f"prediction speed over the trees', by {clock} time", rates[1, column] / rates[0, column], 25, detail
        )


def measure_transfer(arguments):
    """Train on each training file alone, or on those whose names contain `--only`."""
    scenes = read_split(arguments.path, is_test=False)
    classes = sorted({int(name) for scene in scenes for name in scene.labels.names} - {0})
    for path in (Path(scene.name) for scene in scenes if arguments.only in Path(scene.name).name):
        mious = []
        for init in None, arguments.model or "aerial":
            model = pf.SceneSegmenter(classes=classes, init=init, seed=arguments.seed, device=arguments.device)
            _, _, cpu = measure_time(partial(model.fit, path))
            scores = model.evaluate(arguments.path)
            show_scores(f"{path.name}, init={init}: test mIoU", scores, detail=f"{cpu:.0f} s CPU")
            mious.append(100 * scores.miou)
        print_result(f"{path.name}: gain from init", mious[1] - mious[0], 3)


def main():
    commands = {
        "accuracy": measure_accuracy,
        "robustness": measure_robustness,
        "trees": measure_trees,
        "transfer": measure_transfer,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("dataset", choices=TARGETS)
    parser.add_argument("path", type=Path)
    parser.add_argument("-o", "--output")
    parser.add_argument("--model")
    parser.add_argument("--only", default="")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device")
    arguments = parser.parse_args()
    commands[arguments.command](arguments)


if __name__ == "__main__":
    main()
