"""Descriptors, registration and the test for one surface."""

import numpy as np
import pytest
from helpers import DEGENERATE_CLOUDS
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pointfold import Cloud
from pointfold.datasets.synthetic import make_shape
from pointfold.transforms.matching.comparison import is_same_in_detail, is_same_surface
from pointfold.transforms.matching.descriptor import compute_descriptor
from pointfold.transforms.matching.registration import apply_transform, refine_registration, register_coarsely
from pointfold.transforms.matching.shapes import find_neighbors, sample_dense_points, sample_shape

SEEDS = st.integers(0, 2**32 - 1)


def sample_in_random_pose(points, rng):
    return sample_shape(Cloud(Rotation.random(rng=rng).apply(points) * 25.4 + [1e5, -3e5, 40]))


def sample_box(size, rng, point_count=1024):
    size = np.array(size)
    areas = size.prod() / size
    points = rng.uniform(-0.5, 0.5, (point_count, 3))
    points[np.arange(point_count), rng.choice(3, point_count, p=areas / areas.sum())] = rng.choice(
        [-0.5, 0.5], point_count
    )
    return points * size


def test_neighbors_match_a_kd_tree():
    queries, points = np.random.default_rng(0).random((2, 3, 333), np.float32)
    expected_distances, _ = KDTree(points.T).query(queries.T, 6)
    distances = np.linalg.norm(points[:, find_neighbors(queries, points, 6)] - queries[..., None], axis=0)
    np.testing.assert_allclose(distances, expected_distances, rtol=1e-3)


def test_shape_records_its_frame():
    points = sample_box((3, 2, 1), np.random.default_rng(0), 300) + 1000
    shape = sample_shape(Cloud(points))
    restored = shape.radius * shape.points.T @ shape.axes + shape.center
    assert KDTree(points).query(restored)[0].max() < 1e-3


@settings(max_examples=10)
@given(SEEDS)
def test_descriptor_is_invariant_to_pose(seed):
    rng = np.random.default_rng(seed)
    points = make_shape("chair", rng, 300)[0].T.astype(np.float32)
    moved = (7 * Rotation.random(rng=rng).as_matrix() @ points + 2).astype(np.float32)
    np.testing.assert_allclose(compute_descriptor(moved), compute_descriptor(points), atol=1e-3)


@settings(max_examples=10)
@given(SEEDS)
def test_registration_maps_a_subset_onto_its_source(seed):
    rng = np.random.default_rng(seed)
    points, _ = make_shape("chair", rng)
    source = sample_in_random_pose(points[:700], rng)
    target = sample_shape(Cloud(points))
    transform = refine_registration(source, target, register_coarsely(source, target))
    assert np.median(KDTree(target.points.T).query(apply_transform(transform, source.points).T)[0]) < 1e-3


@pytest.mark.parametrize("category", ["chair", "lamp", "stool", "table"])
def test_independent_samples_are_the_same_surface(category):
    rng = np.random.default_rng(1)
    points, _ = make_shape(category, rng, 1800)
    assert is_same_surface(sample_in_random_pose(points[:800], rng), sample_in_random_pose(points[800:], rng))


def test_cube_is_matched_without_principal_axes():
    rng = np.random.default_rng(0)
    assert is_same_surface(*(sample_in_random_pose(sample_box((1, 1, 1), rng), rng) for _ in range(2)))


def test_jittered_sample_with_repeats_is_the_same_surface():
    rng = np.random.default_rng(0)
    points = sample_box((3, 2, 1), rng)
    copy = rng.choice(points + rng.normal(0, 0.01, points.shape), 1024)
    assert is_same_surface(sample_in_random_pose(copy, rng), sample_shape(Cloud(points)))


def test_boxes_with_other_proportions_differ():
    rng = np.random.default_rng(0)
    assert not is_same_surface(*(sample_in_random_pose(sample_box((3, 2, height), rng), rng) for height in (1, 1.07)))


def test_shape_with_a_missing_part_differs():
    rng = np.random.default_rng(0)
    points, parts = make_shape("table", rng, 2048)
    is_removed = (parts == "leg") & (points[:, 0] > 0)
    assert not is_same_surface(sample_shape(Cloud(points[:1024])), sample_shape(Cloud(points[~is_removed][-900:])))


@pytest.mark.parametrize(("recess_depth", "expected"), [(0, True), (0.15, False)])
def test_dense_samples_reveal_a_shallow_recess(recess_depth, expected):
    rng = np.random.default_rng(0)
    plain = sample_box((3, 2, 1), rng, 8192)
    recessed = sample_box((3, 2, 1), rng, 8192)
    recessed[(recessed[:, 2] == 0.5) & (np.abs(recessed[:, :2]).max(1) < 0.65), 2] -= recess_depth
    clouds = [Cloud(plain), Cloud(Rotation.random(rng=rng).apply(recessed))]
    shapes = [sample_shape(cloud) for cloud in clouds]
    assert is_same_in_detail(*shapes, *map(sample_dense_points, clouds, shapes)) == expected


@pytest.mark.parametrize("name", DEGENERATE_CLOUDS)
def test_degenerate_cloud_registers_with_finite_costs(name):
    shape = sample_shape(Cloud(DEGENERATE_CLOUDS[name]))
    assert np.isfinite(compute_descriptor(shape.points)).all()
    assert np.isfinite(register_coarsely(shape, shape).costs).all()
