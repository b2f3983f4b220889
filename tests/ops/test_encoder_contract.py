"""The behavior that every public encoder guarantees."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import DEGENERATE_CLOUDS, make_random_cloud
from hypothesis import given
from hypothesis import strategies as st

import pointfold as pf
from pointfold.transforms.normalize.reference import normalize_reference


def compute_maps(clouds):
    return pf.ellipsoid_maps(clouds, resolution=8).maps


CLOUDS = DEGENERATE_CLOUDS | {"random": make_random_cloud(0, 3000)}
STACKED_CLOUDS = np.stack([make_random_cloud(0, 64), make_random_cloud(1, 64)])
for_each_cloud = pytest.mark.parametrize("name", CLOUDS)
for_each_encoder = pytest.mark.parametrize("encode", [pf.fisher_vectors, compute_maps])
for_each_function = pytest.mark.parametrize("function", [pf.normalize, pf.fisher_vectors, compute_maps])


@for_each_encoder
@for_each_cloud
def test_encoding_is_finite(encode, name):
    assert np.isfinite(encode([CLOUDS[name]])).all()


@for_each_encoder
@for_each_cloud
def test_encoding_does_not_depend_on_the_rest_of_the_batch(encode, name, two_threads):
    actual = encode([make_random_cloud(1, 9000), CLOUDS[name], make_random_cloud(2, 5)])[1]
    np.testing.assert_array_equal(actual, encode([CLOUDS[name]])[0])


@for_each_encoder
@for_each_cloud
def test_encoding_does_not_depend_on_row_order(encode, name):
    shuffled_cloud = np.random.default_rng(0).permutation(CLOUDS[name])
    np.testing.assert_allclose(encode([shuffled_cloud]), encode([CLOUDS[name]]), atol=1e-4)


@for_each_function
def test_result_has_the_array_type_of_the_input(function):
    array_result = function(STACKED_CLOUDS)
    assert isinstance(array_result, np.ndarray)
    assert array_result.dtype == np.float32
    np.testing.assert_array_equal(function(torch.from_numpy(STACKED_CLOUDS)).numpy(), array_result)


@for_each_function
def test_read_only_big_endian_column_major_array_is_accepted(function):
    clouds = np.asfortranarray(STACKED_CLOUDS.astype(">f8"))
    clouds.flags.writeable = False
    np.testing.assert_array_equal(function(clouds), function(STACKED_CLOUDS))


@for_each_function
def test_autocast_does_not_change_the_result(function):
    with torch.autocast("cpu"):
        actual = function(STACKED_CLOUDS)
    np.testing.assert_array_equal(actual, function(STACKED_CLOUDS))


@for_each_function
@pytest.mark.parametrize(
    ("clouds", "message"),
    [
        ([np.zeros((0, 3))], "empty"),
        ([], "no clouds"),
        (np.zeros((5, 3)), "one cloud"),
        (np.zeros((2, 5, 2)), "shape"),
        ([np.array([[0, np.nan, 0]])], "NaN"),
        ([[["a", "b", "c"]]], "numbers"),
        ("scan.ply", "list of clouds"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(function, clouds, message):
    with pytest.raises(pf.PointfoldError, match=message):
        function(clouds)


@given(seed=st.integers(0, 999), point_count=st.integers(2, 300), scale=st.floats(1e-2, 1e3))
def test_normalize_is_accurate_on_georeferenced_coordinates(seed, point_count, scale):
    cloud = make_random_cloud(seed, point_count).astype(np.float64)
    (actual,) = pf.normalize([cloud * scale + [5e5, 5.4e6, 300]])
    np.testing.assert_allclose(actual, normalize_reference(torch.from_numpy(cloud)), atol=1e-5)
    np.testing.assert_allclose(actual.mean(0), 0, atol=1e-5)
    assert np.linalg.norm(actual, axis=1).max() == pytest.approx(1, abs=1e-5)


def test_normalize_moves_identical_points_to_the_origin():
    assert not pf.normalize([DEGENERATE_CLOUDS["identical points"]])[0].any()


@for_each_encoder
def test_concurrent_callers_get_the_serial_result(encode, two_threads):
    batches = [[make_random_cloud(seed + index, 2048) for index in range(8)] for seed in range(0, 64, 8)]
    with ThreadPoolExecutor(2) as pool:
        actual = list(pool.map(encode, batches))
    np.testing.assert_array_equal(actual, [encode(batch) for batch in batches])


@for_each_encoder
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_data_loader_workers_get_the_parents_result(encode, two_threads):
    def encode_on_two_threads(clouds):
        torch.set_num_threads(2)
        return encode(clouds)

    clouds = [make_random_cloud(seed, 2048) for seed in range(16)]
    expected = encode(clouds)  # This starts the parent's thread pool.
    loader = torch.utils.data.DataLoader(
        clouds, 8, num_workers=2, collate_fn=encode_on_two_threads, multiprocessing_context="fork", timeout=60
    )
    np.testing.assert_array_equal(np.concatenate(list(loader)), expected)
