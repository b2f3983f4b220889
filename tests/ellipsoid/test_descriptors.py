import numpy as np
import pytest
import torch
from helpers import make_furniture, make_random_cloud
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import pointfold as pf
from pointfold.ellipsoid.descriptor_kernel import DESCRIPTOR_WIDTH
from pointfold.ellipsoid.descriptor_reference import compute_descriptors_reference
from pointfold.ellipsoid.descriptors import compute_descriptors
from pointfold.ellipsoid.patches import compute_patches
from pointfold.runtime.tensors import collate_clouds

DEGENERATE_CLOUDS = [np.zeros((1, 3)), np.eye(3), np.linspace([-0.5] * 3, [0.5] * 3, 200)]


def make_patches(clouds):
    return compute_patches(collate_clouds(clouds)[0], 32)


def make_bracket():
    """Return two perpendicular rectangles. The longest axis, x, is normal to their plane of symmetry."""
    u, v = np.random.default_rng(0).random((2, 2000))
    is_base = np.arange(2000) < 1300
    return np.column_stack([1.4 * u - 0.7, 0.6 * v * is_base, 0.3 * v * ~is_base])


@given(seed=st.integers(0, 999), point_counts=st.lists(st.integers(40, 600), min_size=1, max_size=2))
@pytest.mark.parametrize("axis_count", [0, 2, 3])
def test_kernel_matches_reference(axis_count, seed, point_counts):
    patches = make_patches([make_random_cloud(seed, point_count) for point_count in point_counts])
    expected = compute_descriptors_reference(*patches[:4], axis_count)
    torch.testing.assert_close(tuple(compute_descriptors(patches, axis_count)), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("axis_count", [0, 2, 3])
def test_degenerate_clouds_have_finite_descriptors(axis_count):
    patches = make_patches(DEGENERATE_CLOUDS)
    outputs = *compute_descriptors(patches, axis_count), *compute_descriptors_reference(*patches[:4], axis_count)
    assert all(output.isfinite().all() for output in outputs)


def test_neighborhood_is_the_ellipsoid_of_its_points():
    cloud = make_random_cloud(0, 600)
    patches = make_patches([cloud])
    descriptors = compute_descriptors(patches, 0)
    members = cloud[np.isin(patches.assignments, patches.neighbors[0, 5])]
    covariance = np.cov(members.T, bias=True)
    inverse = np.linalg.inv(covariance)
    cells = [0, 1, 2, 0, 1, 2], [0, 1, 2, 1, 2, 0]
    descriptor = descriptors.fine[0, 5, DESCRIPTOR_WIDTH:]
    np.testing.assert_allclose(descriptor[:6], covariance[cells] / covariance.trace(), atol=2e-3)
    np.testing.assert_allclose(descriptor[6:12], inverse[cells] / inverse.trace(), atol=1e-2)
    np.testing.assert_allclose(descriptor[19:22] + patches.centers[0, 5], members.mean(0), atol=1e-5)


@given(seed=st.integers(0, 999))
@pytest.mark.parametrize("axis_count", [2, 3])
def test_estimated_frame_removes_a_rotation(axis_count, seed):
    rng = np.random.default_rng(seed)
    rotation = Rotation.random(rng=rng) if axis_count == 3 else Rotation.from_euler("z", rng.uniform(0, 7))
    cloud = pf.normalize(make_furniture(1, seed=0)[0])[0]
    fine, coarse, centers, _ = compute_descriptors(make_patches([cloud, rotation.apply(cloud)]), axis_count)
    for values in fine, coarse, centers:
        torch.testing.assert_close(values[0], values[1], atol=5e-3, rtol=0)


def test_estimated_axes_follow_the_faces_and_do_not_mirror():
    rotation = Rotation.random(rng=np.random.default_rng(1))
    patches = make_patches([rotation.apply(make_bracket())])
    descriptors = compute_descriptors(patches, 3)
    frame = descriptors.frames[0]
    np.testing.assert_allclose(rotation.as_matrix().T @ frame[:3].numpy(), np.eye(3), atol=0.1)
    torch.testing.assert_close(patches.centers @ frame[:3] + frame[3], descriptors.centers)
