"""The classes and parts that a model will have, in a fixed order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pointfold.core.errors import PointfoldError
from pointfold.core.task import Task
from pointfold.datasets.dataset import Dataset
from pointfold.datasets.store import ObjectStore
from pointfold.models.metadata import Part


@dataclass(frozen=True)
class LabelMap:
    """A model's classes and parts, and their indices for the labels of a store."""

    classes: list[Any]
    parts: list[Part]
    class_indices: np.ndarray  # By the store's category.
    local_part_indices: np.ndarray  # By the store's part: its index among its category's parts.


def build_label_map(store: ObjectStore, dataset: Dataset, has_integer_classes: bool) -> LabelMap:
    """Return the labels of `store`, sorted. With `has_integer_classes`, classes are integers and not their text."""
    class_names = sorted(store.categories, key=_get_natural_sort_key)
    if dataset.task is Task.CLASSIFY and len(class_names) < 2:
        raise PointfoldError(f"a classifier needs two classes or more, but there is only {class_names[0]!r}")
    if dataset.task is Task.SEGMENT and len(store.parts) < 2:
        only_label = store.parts[0][1]
        raise PointfoldError(f"a segmenter needs two parts or more, but every point has the label {only_label!r}")
    class_indices = np.array([class_names.index(category) for category in store.categories])

    labels = sorted({label for _, label in store.parts}, key=_get_natural_sort_key)
    keeps_ids = all(map(_is_int32_literal, labels))
    ids = {label: int(label) if keeps_ids else index for index, label in enumerate(labels)}
    store_parts = [
        Part(int(class_indices[category]), ids[label], dataset.get_part_name(store.categories[category], label))
        for category, label in store.parts
    ]
    parts = sorted(store_parts, key=lambda part: (part.category, part.label))
    categories = [part.category for part in parts]
    local_part_indices = [parts.index(part) - categories.index(part.category) for part in store_parts]

    classes: list[Any] = [int(name) if has_integer_classes else name for name in class_names]
    return LabelMap(classes, parts, class_indices, np.array(local_part_indices, np.int64))


def _is_int32_literal(text: str) -> bool:
    return text.isdecimal() and int(text) < 2**31 and text == str(int(text))


def _get_natural_sort_key(text: str) -> tuple[int, int, str]:
    return (0, int(text), text) if text.isdecimal() else (1, 0, text)
