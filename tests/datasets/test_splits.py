import numpy as np
import pytest
from helpers import make_furniture, make_random_cloud
from hypothesis import given
from hypothesis import strategies as st

from pointfold.datasets.dataset import Dataset, Source
from pointfold.datasets.splits import assign_folds, split_validation
from pointfold.datasets.store import open_store
from pointfold.transforms.preprocess import PreprocessingConfig

CLASS_COUNTS = st.lists(st.integers(2, 40), min_size=2, max_size=4)
YAW = np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]])
COPY_FUNCTIONS = {
    "exact": lambda points: points,
    "rounded": lambda points: points.round(3),
    "jittered": lambda points: points + np.random.default_rng(0).normal(0, 0.001, points.shape),
    "yawed": lambda points: points @ YAW,
}


def build_store(clouds, labels, groups=None):
    groups = [None] * len(clouds) if groups is None else [f"g{group}" for group in groups]
    rows = zip(clouds, labels, groups, strict=True)
    dataset = Dataset([Source(cloud, str(label), group=group) for cloud, label, group in rows])
    config = PreprocessingConfig(64, "aligned", "+z")
    return dataset, open_store(dataset, list(range(len(clouds))), config, None, lambda fraction: None)


def build_random_store(class_counts, group_size):
    labels = np.repeat(range(len(class_counts)), class_counts)
    groups = np.arange(len(labels)) // group_size
    return build_store([make_random_cloud(seed, 8) for seed in range(len(labels))], labels, groups), labels, groups


@given(st.integers(0, 999), CLASS_COUNTS)
def test_every_class_is_in_both_training_and_validation(seed, class_counts):
    data, labels, _ = build_random_store(class_counts, 1)
    mask = split_validation(*data, None, seed)
    assert set(labels[mask]) == set(labels[~mask]) == set(labels)


@given(st.integers(0, 999), CLASS_COUNTS, st.integers(2, 3))
def test_splits_never_divide_a_group(seed, class_counts, group_size):
    data, labels, groups = build_random_store(class_counts, group_size)
    mask = split_validation(*data, None, seed)
    folds = assign_folds(*data, 2, seed)
    assert set(labels[~mask]) == set(labels)
    assert not set(groups[mask]) & set(groups[~mask])
    assert set(folds) == {0, 1}
    assert not set(groups[folds == 0]) & set(groups[folds == 1])


@pytest.mark.parametrize("name", COPY_FUNCTIONS)
def test_splits_never_separate_a_shape_from_its_copy(name):
    clouds, _, labels = make_furniture(10, seed=0, kinds=["chair", "stool", "table"])
    data = build_store(clouds + [COPY_FUNCTIONS[name](points) for points in clouds], labels * 2)
    mask = split_validation(*data, None, seed=0)
    folds = assign_folds(*data, 5, seed=0)
    assert mask.sum() == 12
    np.testing.assert_array_equal(mask[:30], mask[30:])
    np.testing.assert_array_equal(folds[:30], folds[30:])


def test_use_size_makes_scaled_copies_independent():
    data = build_store([make_random_cloud(0, 32) * 2.0**power for power in range(4)], "aaaa")
    assert split_validation(*data, 0.5, 0).sum() == 0
    assert split_validation(*data, 0.5, 0, use_size=True).sum() == 2
