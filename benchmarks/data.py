"""The benchmark datasets as arrays, and synthetic inputs."""

from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.datasets.discovery import find_dataset
from pointfold.datasets.synthetic import CATEGORIES, make_shape
from pointfold.transforms.preprocess import UP_ROTATIONS

UTM_OFFSET = np.array([5e5, 5.4e6, 300])


@cache
def open_dataset(path):
    """Return the `Dataset` in the directory `path`."""
    task = Task.SEGMENT if path.name == "shapenetpart" else Task.CLASSIFY
    return find_dataset(path, Settings(), task, None, None)


def load_clouds(path, select_indices):
    """Return the clouds, with +z up, and the labels of the sources that `select_indices(sources)` returns.

    A label is a class, or for a part dataset an array of part ids.
    """
    dataset = open_dataset(path)
    rotation = np.array(UP_ROTATIONS[dataset.up or "+z"])
    clouds = []
    labels = []
    for example in dataset.iter_examples(select_indices(dataset.sources)):
        clouds.append(example.cloud.points @ rotation.T)
        labels.append(np.array(example.parts.names, int)[example.parts.codes] if example.parts else example.category)
    return clouds, labels


def select_split(split, category=None, max_count=None):
    """Return a `select_indices` function for the first `max_count` sources of `category` in `split`."""

    def select_indices(sources):
        indices = [index for index, source in enumerate(sources) if source.split == split]
        return [index for index in indices if category in (None, sources[index].category)][:max_count]

    return select_indices


def load_sydney_folds(path):
    """Return a (training set, test set) pair for each of the four official folds. A set is (clouds, labels)."""

    def load_subset(fold, is_test):
        return load_clouds(
            path, lambda sources: [index for index, source in enumerate(sources) if (source.fold == fold) == is_test]
        )

    return [(load_subset(fold, False), load_subset(fold, True)) for fold in range(4)]


def select_items(clouds, labels, indices):
    """Return the `clouds` and the `labels` at `indices`."""
    return [clouds[index] for index in indices], [labels[index] for index in indices]


def sample_per_class(labels, count, seed):
    """Return the indices of up to `count` random items of each class in `labels`."""
    order = np.random.default_rng(seed).permutation(len(labels))
    indices = []
    for label in sorted(set(labels)):
        indices += [index for index in order if labels[index] == label][:count]
    return indices


def rotate_randomly(clouds, yaw_only):
    """Return each cloud under a seeded random rotation, which is about z if `yaw_only`."""
    rng = np.random.default_rng(0)
    if yaw_only:
        rotations = Rotation.from_rotvec(rng.uniform(0, 2 * np.pi, (len(clouds), 1)) * [0, 0, 1])
    else:
        rotations = Rotation.random(len(clouds), rng)
    return [cloud @ matrix.T for cloud, matrix in zip(clouds, rotations.as_matrix(), strict=True)]


def make_shapes(cloud_count, point_count=2048):
    """Return (B, N, 3) synthetic furniture, cycling through the categories, and its (B, N) part names."""
    rng = np.random.default_rng(0)
    shapes = [make_shape(CATEGORIES[index % len(CATEGORIES)], rng, point_count) for index in range(cloud_count)]
    clouds, part_names = zip(*shapes, strict=True)
    return np.stack(clouds), np.stack(part_names)


def make_scan(point_count):
    """Return a noisy (`point_count`, 3) chair."""
    chair, _ = make_shape("chair", np.random.default_rng(0), 100_000)
    rng = np.random.default_rng(0)
    return chair[rng.integers(len(chair), size=point_count)] + rng.normal(0, 0.002, (point_count, 3))
