"""Helpers for the tests of dataset discovery."""

import numpy as np
import pytest
from helpers import make_random_cloud

from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.datasets.discovery import find_dataset

SQUARE = "0 0 0.5\n1 0 0.5\n1 1 0.5\n0 1 0.5\n"


def open_dataset(root, task=Task.CLASSIFY, **settings):
    return find_dataset(root, Settings.from_dict(**settings), task, None, None)


def read_examples(dataset):
    examples = list(dataset.iter_examples(range(len(dataset.sources))))
    for example in examples:
        if isinstance(example, Exception):
            raise example
    return examples


def read_classes(root, **settings):
    """Return each example's category and split."""
    dataset = open_dataset(root, **settings)
    return [(example.category, dataset.sources[example.source_index].split) for example in read_examples(dataset)]


def read_parts(root, **settings):
    """Return each example's part names by row, with None for no label."""
    dataset = open_dataset(root, Task.SEGMENT, **settings)
    parts = []
    for example in read_examples(dataset):
        names = [dataset.get_part_name(example.category, name) for name in example.parts.names] + [None]
        parts.append([names[code] for code in example.parts.codes])
    return parts


def write_stack(path, **arrays):
    """Write an HDF5 file of two clouds of four points."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with pytest.importorskip("h5py").File(path, "w") as file:
        file["data"] = np.stack([make_random_cloud(0, 4), make_random_cloud(1, 4)])
        for name, values in arrays.items():
            file[name] = values
    return path


def write_classified_las(path, classification, points=None):
    laspy = pytest.importorskip("laspy")
    las = laspy.create(point_format=6)
    las.header.scales = [0.001] * 3
    las.xyz = make_random_cloud(0, len(classification)) if points is None else points
    las.classification = classification
    path.parent.mkdir(parents=True, exist_ok=True)
    las.write(path)
    return path
