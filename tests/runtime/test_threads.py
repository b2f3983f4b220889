import sys

import numpy as np
import pytest
import torch
from helpers import make_furniture

from pointfold.runtime.threads import get_shard_slice, get_thread_count, get_worker_count, run_cloud_kernel, run_workers

CLOUDS = make_furniture(5, seed=3)[0][:19]


@pytest.mark.parametrize("worker_count", [1, 2, 3, 4])
def test_shards_cover_each_cloud_once_in_order(worker_count):
    shards = [np.arange(19)[get_shard_slice(index, worker_count, 19)] for index in range(worker_count)]
    assert np.concatenate(shards).tolist() == list(range(19))


@pytest.mark.parametrize(("cloud_count", "expected"), [(15, 1), (1000, 2)])
def test_worker_count_is_limited_by_shard_size_and_threads(cloud_count, expected, two_threads):
    assert get_worker_count(cloud_count) == expected


def test_workers_divide_the_callers_threads(two_threads):
    assert run_workers(lambda index: (index, torch.get_num_threads()), 2) == [(0, 1), (1, 1)]
    assert torch.get_num_threads() == 2


def test_thread_count_without_pytorch_follows_the_environment(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch")
    monkeypatch.setenv("OMP_NUM_THREADS", "6")
    assert get_thread_count() == 6
    assert run_workers(lambda _: get_thread_count(), 2) == [3, 3]


def test_worker_exception_reaches_the_caller(two_threads):
    with pytest.raises(ZeroDivisionError):
        run_workers(lambda index: 1 / index, 2)


def test_workers_do_not_nest(two_threads):
    torch.set_num_threads(4)  # The fixture restores the count.
    assert run_workers(lambda _: (torch.get_num_threads(), get_worker_count(1000)), 2) == [(2, 1), (2, 1)]


@pytest.mark.parametrize("cloud_count", [1, 7, 100])
def test_kernel_ranges_cover_each_cloud_once(cloud_count, two_threads):
    def record_range(start_cloud, end_cloud, points, ptr, cloud_indices):
        cloud_indices.extend(range(start_cloud, end_cloud))

    cloud_indices = []
    run_cloud_kernel(record_range, np.empty((2000 * cloud_count, 3)), 2000 * np.arange(cloud_count + 1), cloud_indices)
    assert sorted(cloud_indices) == list(range(cloud_count))


def test_parallel_classification_matches_serial(classifier, two_threads):
    for cloud, actual in zip(CLOUDS, classifier.predict_many(CLOUDS), strict=True):
        expected = classifier.predict(cloud)
        assert actual.probabilities == pytest.approx(expected.probabilities, abs=1e-5)
        assert actual.novelty == pytest.approx(expected.novelty, abs=1e-3)


def test_parallel_segmentation_matches_serial(segmenter, two_threads):
    for cloud, actual in zip(CLOUDS, segmenter.predict_many(CLOUDS), strict=True):
        np.testing.assert_allclose(actual.confidence, segmenter.predict(cloud).confidence, atol=1e-4)


def test_parallel_segmentation_of_one_large_cloud_matches_serial(segmenter, two_threads):
    rng = np.random.default_rng(0)
    cloud = rng.choice(CLOUDS[0], 30_001) + rng.normal(0, 0.002, (30_001, 3))
    cloud[20_000] = np.nan
    actual = segmenter.predict(cloud)
    torch.set_num_threads(1)
    expected = segmenter.predict(cloud)
    np.testing.assert_array_equal(actual.labels, expected.labels)
    np.testing.assert_allclose(actual.confidence, expected.confidence, atol=1e-5)
    assert np.flatnonzero(actual.labels < 0).tolist() == [20_000]


def test_invalid_cloud_keeps_its_index_across_workers(classifier, two_threads):
    clouds = [*CLOUDS[:13], np.full((9, 3), np.nan), *CLOUDS[13:]]
    errors = []
    labels = [prediction.label for prediction in classifier.predict_many(clouds, on_error=errors.append)]
    assert labels == [classifier.predict(cloud).label for cloud in CLOUDS]
    assert [str(error).split(":")[0] for error in errors] == ["cloud 13"]
