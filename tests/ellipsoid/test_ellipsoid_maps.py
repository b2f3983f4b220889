import numpy as np
import pytest
import torch
from helpers import DEGENERATE_CLOUDS, make_furniture, make_random_cloud
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import pointfold as pf
from pointfold.core.settings import FRAMES
from pointfold.ellipsoid import compute_anchor_directions

FURNITURE_CLOUD = pf.normalize(make_furniture(1, seed=0, points=2048)[0])[0]


def encode_cloud(cloud, *arguments, **options):
    return [values[0] for values in pf.ellipsoid_maps([cloud], *arguments, **options)]


def decode_ellipsoids(ellipsoids):
    """Return the axes, radii and centers in (E, 9) vectors."""
    return Rotation.from_rotvec(ellipsoids[:, :3]).as_matrix(), ellipsoids[:, 3:6], ellipsoids[:, 6:]


@given(
    seed=st.integers(0, 999),
    point_count=st.integers(300, 700),
    partitions=st.sampled_from([0, 1, 5, 8, (3, 2), (2, 1, 2)]),
    resolution=st.integers(1, 9),
    spherical=st.booleans(),
    frame=st.sampled_from(FRAMES),
)
def test_kernel_matches_reference(seed, point_count, partitions, resolution, spherical, frame):
    cloud = torch.from_numpy(make_random_cloud(seed, point_count))
    actual = pf.ellipsoid_maps([cloud], partitions, resolution, spherical, frame=frame)
    expected = pf.ellipsoid_maps([cloud.clone().requires_grad_()], partitions, resolution, spherical, frame=frame)
    has_same_point = actual.index == expected.index
    assert has_same_point.float().mean() > 0.99
    assert (actual.maps - expected.maps).abs().amax(2)[has_same_point].max() < 1e-5
    torch.testing.assert_close(actual.ellipsoids, expected.ellipsoids.detach(), atol=1e-4, rtol=0)


def test_default_shapes():
    shapes = [values.shape for values in encode_cloud(FURNITURE_CLOUD)]
    assert shapes == [(37, 3, 32, 32), (37, 32, 32), (37, 9)]


@pytest.mark.parametrize("frame", FRAMES)
def test_ellipsoid_is_the_bounding_box_in_the_principal_axes(frame):
    (axes,), (radii,), (center,) = decode_ellipsoids(encode_cloud(FURNITURE_CLOUD, 0, frame=frame)[2])
    local_points = (FURNITURE_CLOUD - center) @ axes.T
    covariance = np.cov(local_points.T)
    np.testing.assert_allclose(covariance, np.diag(np.sort(covariance.diagonal())[::-1]), atol=1e-5)
    np.testing.assert_allclose([local_points.max(0), -local_points.min(0)], [radii, radii], atol=1e-5)


def test_default_vectors_transform_pixels_directly_to_the_cloud():
    maps, index, ellipsoids = encode_cloud(FURNITURE_CLOUD, (4, 3), 8)
    axes, _, centers = decode_ellipsoids(ellipsoids)
    actual = maps.reshape(17, 3, -1).mT @ axes + centers[:, None]
    np.testing.assert_allclose(actual, FURNITURE_CLOUD[index.reshape(17, -1)], atol=1e-5)


def test_parent_frame_vectors_transform_pixels_to_the_parent():
    maps, index, ellipsoids = encode_cloud(FURNITURE_CLOUD, 36, 8, frame="parent")
    axes, _, centers = decode_ellipsoids(ellipsoids)
    points_in_parent = (FURNITURE_CLOUD - centers[0]) @ axes[0].T
    actual = maps[1:].reshape(36, 3, -1).mT @ axes[1:] + centers[1:, None]
    np.testing.assert_allclose(actual, points_in_parent[index[1:].reshape(36, -1)], atol=1e-5)


@pytest.mark.parametrize("name", [*DEGENERATE_CLOUDS, "furniture"])
def test_largest_components_of_first_and_third_axes_are_positive(name):
    axes, _, _ = decode_ellipsoids(encode_cloud(DEGENERATE_CLOUDS.get(name, FURNITURE_CLOUD), 36, 2)[2])
    np.testing.assert_allclose(axes[:, [0, 2]].max(2), np.abs(axes[:, [0, 2]]).max(2), atol=1e-5)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_first_of_tied_components_is_positive(requires_grad):
    box = DEGENERATE_CLOUDS["lattice"] * [1, 0.5, 0.25]
    cloud = torch.tensor(box @ np.array([[1, -1, 0], [1, 1, 0], [0, 0, 1]]), requires_grad=requires_grad)
    (axes,), _, _ = decode_ellipsoids(encode_cloud(cloud, 0, 2)[2].detach().numpy())
    np.testing.assert_allclose(axes[0], [0.5**0.5, -(0.5**0.5), 0], atol=1e-5)


def test_parent_frame_vectors_of_partitions_are_rotation_invariant():
    cloud = make_random_cloud(0, 600)
    rotated_cloud = Rotation.from_rotvec([0.3, -1.1, 0.7]).apply(cloud)
    expected = encode_cloud(cloud, 4, 2, frame="parent")[2]
    actual = encode_cloud(rotated_cloud, 4, 2, frame="parent")[2]
    np.testing.assert_allclose(actual[1:], expected[1:], atol=1e-4)


@given(seed=st.integers(0, 999), point_count=st.integers(1, 3500), resolution=st.integers(1, 50))
def test_pixel_holds_the_point_nearest_to_its_anchor(seed, point_count, resolution):
    cloud = make_random_cloud(seed, point_count)
    maps, _, ellipsoids = encode_cloud(cloud, 0, resolution)
    (axes,), (radii,), (center,) = decode_ellipsoids(ellipsoids)
    anchors = compute_anchor_directions(resolution).T * radii
    min_distances, _ = cKDTree((cloud - center) @ axes.T).query(anchors)
    np.testing.assert_allclose(np.square(maps.reshape(3, -1).T - anchors).sum(1), min_distances**2, atol=1e-5)


def test_partitions_are_disjoint():
    index = encode_cloud(FURNITURE_CLOUD)[1][1:]
    assert sum(len(np.unique(partition)) for partition in index) == len(np.unique(index))


def test_empty_partitions_have_index_minus_one_and_zeros():
    maps, index, ellipsoids = encode_cloud(DEGENERATE_CLOUDS["few points"], 10, 4, channels=12)
    is_empty = (index == -1).all((1, 2))
    assert is_empty.sum() == 3
    assert not maps[is_empty].any()
    assert not ellipsoids[is_empty].any()


def test_deeper_level_subdivides_the_previous_one():
    cloud = make_random_cloud(0, 600)
    index = encode_cloud(cloud, (4, 3))[1]
    np.testing.assert_array_equal(index[:5], encode_cloud(cloud, 4)[1])
    for child in range(12):
        overlaps = [np.isin(index[5 + child], index[1 + parent]).mean() for parent in range(4)]
        assert np.argmax(overlaps) == child // 3


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("uses_autocast", [False, True])
def test_twelve_channels_hold_the_point_and_anchor_in_both_frames(frame, uses_autocast):
    cloud = make_random_cloud(0, 600)
    with torch.autocast("cpu", enabled=uses_autocast):
        maps, index, ellipsoids = encode_cloud(cloud, (4, 3), 8, channels=12, frame=frame)
    points, local_points, anchors, local_anchors = np.moveaxis(maps.reshape(17, 4, 3, 8, 8), (1, 2), (0, 4))
    np.testing.assert_allclose(points, cloud[index], atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(local_anchors / ellipsoids[:, None, None, 3:6], axis=3), 1, atol=1e-5)
    local_distances = np.linalg.norm(local_points - local_anchors, axis=3)
    np.testing.assert_allclose(np.linalg.norm(points - anchors, axis=3), local_distances, atol=1e-5)


def test_spherical_map_uses_the_circumsphere():
    ellipsoids = encode_cloud(FURNITURE_CLOUD, 0, spherical=True)[2]
    np.testing.assert_allclose(ellipsoids, [[0, 0, 0, 1, 1, 1, 0, 0, 0]], atol=1e-6)


@pytest.mark.parametrize(("name", "value"), [("resolution", 0), ("channels", 6), ("frame", "world")])
def test_invalid_argument_is_named(name, value):
    with pytest.raises(pf.PointfoldError, match=name):
        pf.ellipsoid_maps([FURNITURE_CLOUD], **{name: value})
