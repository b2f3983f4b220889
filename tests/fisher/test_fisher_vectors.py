import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import DEGENERATE_CLOUDS, SHARED_DIRECTORY, make_random_cloud, needs_shared
from hypothesis import given
from hypothesis import strategies as st

import pointfold as pf
from pointfold.fisher import Mixture, build_grid_mixture, fit_mixture, point_terms, reference


def compute_expected_vector(cloud, grid, sigma=None, raw=False):
    points = torch.from_numpy(cloud.astype(np.float32)).double()
    statistics = reference.compute_statistics(points, build_grid_mixture(grid, sigma))
    vector = statistics if raw else reference.normalize_statistics(statistics)
    return vector.view(20, grid, grid, grid).numpy()


@needs_shared
@pytest.mark.parametrize("grid", [3, 5, 8])
def test_kernel_and_reference_match_the_authors_implementation(grid):
    authors_data = np.load(SHARED_DIRECTORY / "data/3dmfv_authors.npz")
    expected = authors_data[f"grid{grid}"].reshape(4, 20, grid, grid, grid)
    assert np.abs(pf.fisher_vectors(authors_data["points"], grid) - expected).max() < 1e-4
    assert np.abs(compute_expected_vector(authors_data["points"][0], grid) - expected[0]).max() < 1e-4


@given(
    seed=st.integers(0, 999),
    point_counts=st.lists(st.integers(1, 2500), min_size=1, max_size=3),
    grid=st.integers(1, 9),
    sigma=st.sampled_from([None, 0.05, 0.5]),
)
def test_kernel_matches_reference_on_ragged_batches(seed, point_counts, grid, sigma):
    clouds = [make_random_cloud(seed + index, point_count) for index, point_count in enumerate(point_counts)]
    expected = [compute_expected_vector(cloud, grid, sigma, raw=True) for cloud in clouds]
    np.testing.assert_allclose(pf.fisher_vectors(clouds, grid, sigma, raw=True), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", DEGENERATE_CLOUDS)
def test_kernel_matches_reference_on_degenerate_clouds(name):
    cloud = DEGENERATE_CLOUDS[name]
    np.testing.assert_allclose(pf.fisher_vectors([cloud])[0], compute_expected_vector(cloud, 8), atol=2e-4)


def test_outlier_contributes_to_its_nearest_cell():
    cloud = np.vstack([make_random_cloud(0, 100), [[40, 0.1, 0.1]]])
    np.testing.assert_allclose(pf.fisher_vectors([cloud])[0], compute_expected_vector(cloud, 8), atol=1e-4)


def test_cloud_outside_the_grid_is_rejected():
    with pytest.raises(pf.PointfoldError, match=r"cloud 1 .*pf\.normalize"):
        pf.fisher_vectors([make_random_cloud(0, 50), make_random_cloud(1, 50) + 5])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("grid", 0),
        ("grid", 2.5),
        ("sigma", 0),
        ("sigma", "wide"),
        ("variant", "mean"),
        ("mixture", Mixture(torch.ones(2), torch.zeros(2, 3), torch.zeros(2, 3))),
    ],
)
def test_invalid_argument_is_named(name, value):
    with pytest.raises(pf.PointfoldError, match=name):
        pf.fisher_vectors([make_random_cloud(0, 50)], **{name: value})


def test_gradient_matches_finite_differences():
    points = torch.from_numpy(make_random_cloud(0, 40)).requires_grad_()
    direction = torch.from_numpy(make_random_cloud(1, 40))

    def compute_loss(cloud):
        return pf.fisher_vectors([cloud], grid=3, variant="fv", raw=True).square().sum()

    compute_loss(points).backward()
    with torch.no_grad():
        expected = (compute_loss(points + 1e-3 * direction) - compute_loss(points - 1e-3 * direction)) / 2e-3
    torch.testing.assert_close((points.grad * direction).sum(), expected, rtol=0.01, atol=0)


def test_gradient_of_the_normalized_vector_is_finite():
    points = torch.from_numpy(make_random_cloud(0, 40)).requires_grad_()
    pf.fisher_vectors([points], grid=8).sum().backward()
    assert points.grad.isfinite().all()


@pytest.mark.parametrize("variant", ["fv", "ss", "min", "max"])
def test_variant_is_a_reduction_of_the_point_terms(variant):
    cloud = make_random_cloud(0, 300)
    (terms,) = point_terms([cloud], grid=4)
    expected = {"fv": terms.sum(0), "ss": (terms**2).sum(0), "min": terms.min(0)[1:], "max": terms.max(0)}[variant]
    actual = pf.fisher_vectors([cloud], 4, variant=variant, raw=True)[0]
    np.testing.assert_allclose(actual.reshape(-1, 64), expected / len(cloud), atol=1e-5, rtol=1e-4)


@given(
    seed=st.integers(0, 999),
    component_count=st.integers(1, 40),
    variant=st.sampled_from(["full", "ss"]),
    name=st.sampled_from(list(DEGENERATE_CLOUDS)),
)
def test_mixture_kernel_matches_reference(seed, component_count, variant, name):
    mixture = fit_mixture([make_random_cloud(seed, 300)], component_count)
    clouds = [make_random_cloud(seed + 1, 200), DEGENERATE_CLOUDS[name]]
    vectors = pf.fisher_vectors(clouds, variant=variant, raw=True, mixture=mixture)
    for cloud, actual in zip(clouds, vectors, strict=True):
        expected = reference.compute_statistics(torch.from_numpy(cloud).float().double(), mixture, variant == "ss")
        np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=1e-3)


def test_fitted_mixture_has_zero_likelihood_gradient_on_its_training_data():
    cloud = np.vstack([make_random_cloud(0, 200) / 4 + 0.5, make_random_cloud(1, 100) / 8 - 0.5])
    vector = pf.fisher_vectors([cloud], variant="fv", raw=True, mixture=fit_mixture([cloud], 2))
    assert np.abs(vector).max() < 0.03


def test_kernel_for_the_other_register_count_gives_the_same_vectors(tmp_path):
    """The kernel has one loop for AVX-512 and another for all other CPUs. Any CPU can run both."""
    program = """
import sys, numpy as np
from pointfold.runtime import simd
simd.HAS_AVX512 = not simd.HAS_AVX512
from pointfold.fisher.kernel import run_grid_kernel
np.save(sys.argv[1], run_grid_kernel(np.load(sys.argv[1]), np.array([0, 1500]), 8, 1 / 8, False))
"""
    cloud = make_random_cloud(0, 1500).astype(np.float32)
    np.save(tmp_path / "array.npy", cloud)
    subprocess.run([sys.executable, "-c", program, tmp_path / "array.npy"], check=True)
    np.testing.assert_allclose(np.load(tmp_path / "array.npy").ravel(), pf.fisher_vectors([cloud]).ravel(), atol=1e-4)
