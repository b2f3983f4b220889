import numpy as np
import pytest
import torch
from helpers import make_random_cloud
from hypothesis import given
from hypothesis import strategies as st

from pointfold.ellipsoid.patch_kernel import PIXELS
from pointfold.ellipsoid.patch_reference import compute_patches_reference
from pointfold.ellipsoid.patches import Patches, compute_occupied_volume, compute_patches
from pointfold.runtime.tensors import collate_clouds


@given(seed=st.integers(0, 999), point_counts=st.lists(st.integers(3, 600), min_size=1, max_size=2))
@pytest.mark.parametrize("pixel_count", [0, PIXELS])
def test_kernel_matches_reference(pixel_count, seed, point_counts):
    batch, _ = collate_clouds([make_random_cloud(seed, point_count) for point_count in point_counts])
    actual = compute_patches(batch, 32, pixel_count)
    expected = Patches(*compute_patches_reference(batch.points, batch.ptr, 32, pixel_count))
    assert torch.equal(actual.assignments, expected.assignments)
    assert (actual.neighbors == expected.neighbors).float().mean() > 0.99
    assert (actual.coarse_neighbors == expected.coarse_neighbors).float().mean() > 0.95
    assert ((actual.maps - expected.maps).abs() < 1e-3).float().mean() > 0.995


def test_occupied_volume_sums_the_roots_of_the_covariance_determinants():
    cloud = make_random_cloud(0, 600)
    patches = compute_patches(collate_clouds([cloud])[0], 8)
    covariances = [np.cov(cloud[patches.assignments == index].T, bias=True) for index in range(8)]
    expected = np.sqrt(np.linalg.det(covariances)).sum()
    assert compute_occupied_volume(patches.maps).item() == pytest.approx(expected, rel=1e-3)
