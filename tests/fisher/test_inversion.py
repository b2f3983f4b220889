import numpy as np
import pytest
from helpers import make_random_cloud
from hypothesis import given
from hypothesis import strategies as st

import pointfold as pf
from pointfold.fisher import inversion


def sample_plane(normal, distance, sample_count):
    """Return a low-discrepancy sample of the plane normal·p = distance, cropped to the grid."""
    coordinates = 3 * (np.arange(sample_count)[:, None] * [0.75487767, 0.56984029] % 1 - 0.5)
    basis = np.linalg.svd([normal])[2][1:]
    points = coordinates @ basis + distance * normal
    return points[np.abs(points).max(1) < 1]


@given(point=st.tuples(*[st.floats(-1, 1)] * 3), grid=st.integers(1, 8), sigma=st.sampled_from([None, 0.1]))
def test_single_point_is_recovered_exactly(point, grid, sigma):
    vector = pf.fisher_vectors([[point]], grid, sigma, raw=True)[0]
    np.testing.assert_allclose(inversion.recover_point(vector, sigma), point, atol=1e-5)


def test_local_planes_recover_the_example_in_the_papers_appendix():
    normal = np.array([0, 1, 1]) / 2**0.5
    vector = pf.fisher_vectors([sample_plane(normal, 0.05, 500_000)], 5, 0.1, "fv", raw=True)[0]
    planes = inversion.local_planes(vector, 0.1)
    is_interior = np.abs(planes.centers).max(1) < 0.5
    cosines = planes.normals[is_interior] @ normal
    assert is_interior.sum() > 9
    assert np.abs(cosines).min() > np.cos(np.radians(2))
    np.testing.assert_allclose(planes.distances[is_interior] * np.sign(cosines), 0.05, atol=0.01)


@given(seed=st.integers(0, 999), distance=st.floats(0.01, 0.5))
def test_any_plane_is_recovered(seed, distance):
    (direction,) = make_random_cloud(seed, 1)
    normal = direction / np.linalg.norm(direction)
    vector = pf.fisher_vectors([sample_plane(normal, distance, 2000)], 5, raw=True)[0]
    actual_normal, actual_distance = inversion.recover_plane(vector)
    np.testing.assert_allclose(actual_normal, normal, atol=1e-4)
    assert actual_distance == pytest.approx(distance, abs=1e-4)


def test_normalized_vector_is_rejected():
    with pytest.raises(pf.PointfoldError, match="raw=True"):
        inversion.recover_point(pf.fisher_vectors([make_random_cloud(0, 50)])[0])
