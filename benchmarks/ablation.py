"""The contribution of each component of `compact`: `python -m benchmarks.ablation DATASETS [NAME ...]`.

Each change is cross-validated on five stratified folds of ModelNet40's training shapes.
"""

import argparse
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

import pointfold as pf
from benchmarks.data import load_clouds, open_dataset, select_split
from benchmarks.measure import describe_machine, format_duration, print_result, time_call, to_scaled_minutes
from pointfold.datasets.splits import assign_folds
from pointfold.datasets.store import open_store
from pointfold.networks import CompactNet
from pointfold.training import trainer
from pointfold.transforms.augment import AugmentationConfig
from pointfold.transforms.preprocess import PreprocessingConfig

FOLD_COUNT = 5


def patch_recipe(transform):
    """Return a context in which training uses `transform` of the default recipe."""
    choose_recipe = trainer.choose_recipe
    return patch.object(trainer, "choose_recipe", lambda *arguments: transform(choose_recipe(*arguments)))


def patch_architecture(**overrides):
    """Return a context in which training uses the default architecture with `overrides`."""
    return patch_recipe(lambda recipe: replace(recipe, architecture=recipe.architecture | overrides))


def disable_augmentation():
    """Return a context in which training samples are not scaled, thinned, occluded or jittered."""
    augmentation = AugmentationConfig(max_log_scale=0, point_dropout_probability=0, occlusion_probability=0, jitter=0)
    return patch_recipe(lambda recipe: replace(recipe, augmentation=augmentation))


def disable_auxiliary_logits():
    """Return a context in which the auxiliary logits have zero weights, so that they pass no gradient back."""
    compute_outputs = CompactNet.outputs

    def zero_and_compute_outputs(network, *arguments):
        torch.nn.init.zeros_(network.vote_logits.weight)
        return compute_outputs(network, *arguments)

    return patch.object(CompactNet, "outputs", zero_and_compute_outputs)


ABLATIONS = {
    "nothing": nullcontext,
    "maps and 3DmFV": lambda: patch_architecture(descriptors=False, estimated_axes=0),
    "moments alone": lambda: patch_architecture(grid=0, descriptors=False, estimated_axes=0),
    "descriptors with no frame": lambda: patch_architecture(descriptors=True, estimated_axes=0),
    "half the partitions": lambda: patch_architecture(partitions=64),
    "no neighbor blocks": lambda: patch_architecture(fine_blocks=0, coarse_blocks=0),
    "no votes": disable_auxiliary_logits,
    "no augmentation": disable_augmentation,
    "AdamW alone": lambda: patch("pointfold.training.optimizer._uses_muon", lambda *_: False),
}


def iter_folds(directory, folds):
    """Yield a training set and a validation set, each (clouds, labels), for each of `folds` of the training split."""
    dataset = open_dataset(directory)
    source_indices = select_split("train")(dataset.sources)
    store = open_store(dataset, source_indices, PreprocessingConfig(1024, "aligned", "+z"), dataset.up, lambda _: None)
    cloud_folds = assign_folds(dataset, store, FOLD_COUNT, seed=0)

    def load_subset(mask):
        return load_clouds(directory, lambda _: store.index["source"][mask].tolist())

    for fold in folds:
        yield load_subset(cloud_folds != fold), load_subset(cloud_folds == fold)


def train_and_score(name, train_set, validation_set, gflops, **settings):
    """Print and return the scaled training minutes, the validation accuracy in percent, and the log loss.

    The log loss is at the best temperature. It is less noisy than the accuracy.
    """
    classifier = pf.Classifier(validation=0, verbose=False, **settings)
    _, seconds = time_call(lambda: classifier.fit(*train_set))
    clouds, labels = validation_set
    logits = np.log([list(prediction.probabilities.values()) for prediction in classifier.predict_many(clouds)])
    targets = np.array([classifier.classes.index(label) for label in labels])

    def compute_log_loss(inverse_temperature):
        return -log_softmax(inverse_temperature * logits, 1)[range(len(targets)), targets].mean()

    log_loss = minimize_scalar(compute_log_loss, (1, 2)).fun
    accuracy = 100 * np.mean(logits.argmax(1) == targets)
    print_result(name, accuracy, detail=f"log loss {log_loss:.3f}, {format_duration(seconds, gflops)}")
    return to_scaled_minutes(seconds, gflops), accuracy, log_loss


def plot_accuracy_by_time(results, path):
    """Write a PNG of `results`, which maps each epoch count to (scaled minutes, accuracy)."""
    figure = Figure((6, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.semilogx(*zip(*results.values(), strict=True), "o-")
    for epochs, position in results.items():
        axes.annotate(epochs, position, xytext=(4, -12), textcoords="offset points")
    axes.set(xlabel="Scaled minutes of training (labels give epochs)", ylabel="Validation accuracy, %")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3, which="both")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, help="the directory that contains modelnet40")
    parser.add_argument("names", nargs="*", help=", ".join(ABLATIONS))
    parser.add_argument("--epochs", type=int, default=16)
    parser.add_argument("--folds", type=int, nargs="+", default=range(FOLD_COUNT), help="the folds to validate on")
    parser.add_argument("--orientation", default="aligned")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--curve", type=Path, metavar="PNG", help="instead, plot accuracy against time up to --epochs")
    options = parser.parse_args()
    gflops = describe_machine()

    def run_training(name, epochs):
        settings = {"epochs": epochs, "seed": options.seed, "orientation": options.orientation}
        folds = iter_folds(options.datasets / "modelnet40", options.folds)
        minutes, accuracy, log_loss = np.mean(
            [train_and_score("  fold", *fold, gflops, **settings) for fold in folds], 0
        )
        print_result(name, accuracy, detail=f"log loss {log_loss:.3f}")
        return minutes, accuracy

    if options.curve:
        epoch_counts = np.unique(np.geomspace(1, options.epochs, 5).round().astype(int)).tolist()
        results = {epochs: run_training(f"{epochs} epochs", epochs) for epochs in epoch_counts}
        plot_accuracy_by_time(results, options.curve)
        return
    for name in options.names or ABLATIONS:
        with patch_architecture(partitions=128), ABLATIONS[name]():  # As at the default length.
            run_training(name, options.epochs)


if __name__ == "__main__":
    main()
