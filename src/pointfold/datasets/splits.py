"""Splitting training data into validation data or folds. Groups, and the copies of a shape, are never divided."""

from collections.abc import Hashable

import numpy as np

from pointfold.core.errors import PointfoldError
from pointfold.datasets.dataset import Dataset
from pointfold.datasets.store import ObjectStore
from pointfold.transforms.signature import SignatureIndex


def choose_validation_fraction(cloud_count: int) -> float:
    """Return the default validation fraction: 60 of `cloud_count` clouds, but from 5% to 15%."""
    return float(np.clip(60 / cloud_count, 0.05, 0.15))


def split_validation(
    dataset: Dataset, store: ObjectStore, fraction: float | None, seed: int, use_size: bool = False
) -> np.ndarray:
    """Return the bool mask of the validation clouds in `store`.

    Args:
        dataset: The sources of `store`.
        store: The training and validation clouds.
        fraction: The fraction of each class. None means the dataset's own split, or a default if it has none.
        seed: Seeds the choice.
        use_size: Whether one shape at clearly different sizes is two clouds.
    """
    official_mask = np.array([dataset.sources[index].split == "val" for index in store.index["source"]])
    classes = store.index["category"]
    if fraction is None and official_mask.any():
        # A class that only the validation split has would never be learned.
        return official_mask & np.isin(classes, classes[~official_mask])
    validation_mask = np.zeros(len(store), bool)
    if fraction is None:
        fraction = choose_validation_fraction(len(store))
    if fraction == 0:
        return validation_mask

    class_counts = np.bincount(classes)
    target_counts = np.minimum(np.maximum(np.round(class_counts * fraction), 1), class_counts - 1)
    max_counts = np.minimum(np.maximum(2 * target_counts, class_counts // 2), class_counts - 1)
    validation_counts = np.zeros_like(class_counts)
    for members in _find_groups(dataset, store, seed, use_size):
        is_needed = (validation_counts < target_counts)[classes[members]].any()
        new_counts = validation_counts + np.bincount(classes[members], minlength=len(class_counts))
        if is_needed and np.all(new_counts <= max_counts):
            validation_mask[members] = True
            validation_counts = new_counts
    return validation_mask


def assign_folds(
    dataset: Dataset, store: ObjectStore, fold_count: int, seed: int, use_size: bool = False
) -> np.ndarray:
    """Return each cloud's fold: the publisher's, if there are `fold_count` of those, or else a stratified one.

    The other parameters are those of `split_validation`.
    """
    official_folds = [dataset.sources[index].fold for index in store.index["source"]]
    if set(official_folds) == set(range(fold_count)):
        return np.array(official_folds)
    groups = sorted(_find_groups(dataset, store, seed, use_size), key=len, reverse=True)
    if not 2 <= fold_count <= len(groups):
        raise PointfoldError(f"folds must be from 2 to {len(groups)}, the number of independent clouds or groups")
    classes = store.index["category"]
    class_count = classes.max() + 1
    folds = np.zeros(len(store), np.int64)
    fold_class_counts = np.zeros((fold_count, class_count))
    for index, members in enumerate(groups):
        group_class_counts = np.bincount(classes[members], minlength=class_count)
        if index < fold_count:
            fold = index
        else:  # The fold with the fewest clouds of the group's classes, and then with the fewest clouds.
            fold = np.lexsort((fold_class_counts.sum(1), fold_class_counts @ group_class_counts))[0]
        folds[members] = fold
        fold_class_counts[fold] += group_class_counts
    return folds


def _find_groups(dataset: Dataset, store: ObjectStore, seed: int, use_size: bool) -> list[list[int]]:
    """Return, in random order, the sets of clouds that are connected by sharing a group or by being copies."""
    components = _DisjointSets(len(store))
    first_clouds: dict[Hashable, int] = {}
    size_keys = np.round(np.log(store.index["size"]), 3) * use_size
    exact_keys = zip(store.index["fingerprint"].tolist(), size_keys.tolist(), strict=True)
    for cloud_index, (source_index, exact_key) in enumerate(zip(store.index["source"], exact_keys, strict=True)):
        for key in filter(None, (dataset.sources[source_index].group, exact_key)):
            components.merge(cloud_index, first_clouds.setdefault(key, cloud_index))
    # Searching one of each set of equal signatures keeps thousands of exact copies from taking quadratic time.
    signatures, first_indices, inverse = np.unique(store.signatures, axis=0, return_index=True, return_inverse=True)
    for cloud_index in np.flatnonzero(store.signatures.any(1)).tolist():
        components.merge(cloud_index, int(first_indices[inverse[cloud_index]]))
    for left, right in SignatureIndex(signatures, use_size).iter_matching_pairs():
        for pair in zip(first_indices[left].tolist(), first_indices[right].tolist(), strict=True):
            components.merge(*pair)

    groups: dict[int, list[int]] = {}
    for cloud_index in np.random.default_rng(seed).permutation(len(store)).tolist():
        groups.setdefault(components.find_root(cloud_index), []).append(cloud_index)
    return list(groups.values())


class _DisjointSets:
    """Union-find over the integers below `count`."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))

    def find_root(self, index: int) -> int:
        parents = self._parents
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    def merge(self, first: int, second: int) -> None:
        self._parents[self.find_root(first)] = self.find_root(second)
