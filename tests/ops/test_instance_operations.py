"""The kernels of instance segmentation agree with their references."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pointfold.ops import footprints, graphs, kd_tree, planes, sparse_voxels
from pointfold.ops.footprints import reference as footprints_reference
from pointfold.ops.graphs import reference as graphs_reference
from pointfold.ops.kd_tree import reference as kd_tree_reference
from pointfold.ops.planes import reference as planes_reference
from pointfold.ops.sparse_voxels import reference as sparse_voxels_reference

rngs = st.integers(0, 2**31).map(np.random.default_rng)


def get_all_rows(points):
    return np.arange(len(points), dtype=np.int32)


@settings(max_examples=15)
@given(rngs, st.integers(1, 300), st.sampled_from([0.0, 2.0]))
def test_voxels_match_reference(rng, point_count, reference_range):
    points = rng.normal(size=(point_count, 3)) * 2
    arguments = points, get_all_rows(points), rng.normal(size=3), np.diag([1.0, 2.0, rng.integers(2)]), reference_range
    expected = sparse_voxels_reference.voxelize_points(*arguments)
    for actual_values, expected_values in zip(sparse_voxels.voxelize_points(*arguments), expected, strict=True):
        np.testing.assert_allclose(actual_values, expected_values, atol=1e-3)


def test_sample_is_independent_of_row_order():
    rng = np.random.default_rng(0)
    points = rng.integers(0, 100, (5000, 3)).astype(float)
    sample = sparse_voxels.sample_points(points, get_all_rows(points), 0.1)
    assert 400 < len(sample) < 600
    assert np.array_equal(sample, sparse_voxels.sample_points(rng.permutation(points), get_all_rows(points), 0.1))


@settings(max_examples=15)
@given(rngs, st.integers(0, 300), st.integers(1, 12), st.sampled_from([0.5, np.inf]))
def test_neighbors_match_reference(rng, point_count, neighbor_count, max_distance):
    arguments = rng.normal(size=(point_count, 3)), rng.normal(size=(20, 3)), neighbor_count, max_distance
    actual = kd_tree.find_nearest_neighbors(*arguments)
    expected = kd_tree_reference.find_nearest_neighbors(*arguments)
    assert np.array_equal(actual.indices, expected.indices)
    np.testing.assert_allclose(actual.distances, expected.distances, rtol=1e-5)


def test_local_planes_match_reference():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 3)) * (1, 1, 0.02) @ np.linalg.qr(rng.normal(size=(3, 3)))[0] + 1000
    neighbors = kd_tree.find_nearest_neighbors(points, points, 12).indices
    neighbors[::2, 9:] = -1
    actual, residuals = planes.fit_local_planes(points, neighbors)
    expected, expected_residuals = planes_reference.fit_local_planes(points, neighbors)
    np.testing.assert_allclose(np.abs(actual), np.abs(expected), atol=1e-4)
    np.testing.assert_allclose(residuals, expected_residuals, atol=1e-6)


@settings(max_examples=15)
@given(rngs)
def test_plane_detection_matches_reference(rng):
    sheets = rng.uniform(-1, 1, (3, 200, 3)) * (1, 1, 0.01) @ np.linalg.qr(rng.normal(size=(3, 3, 3)))[0]
    points = sheets.reshape(-1, 3)
    local_planes, _ = planes.fit_local_planes(points, kd_tree.find_nearest_neighbors(points, points, 12).indices)
    arguments = points, local_planes, np.full(len(points), 0.03), rng.integers(len(points), size=20), 50
    actual, actual_labels = planes.detect_planes(*arguments)
    expected, expected_labels = planes_reference.detect_planes(*arguments)
    assert len(actual) > 0
    assert np.array_equal(actual_labels, expected_labels)
    np.testing.assert_allclose(np.abs(actual), np.abs(expected), atol=1e-4)


@settings(max_examples=15)
@given(rngs, st.integers(0, 3))
def test_inlier_removal_matches_reference(rng, plane_count):
    points = rng.normal(size=(200, 3))
    bounded_planes = rng.normal(size=(plane_count, 3, 4))
    arguments = points, get_all_rows(points), bounded_planes, rng.random((plane_count, 2)), rng.normal(size=3)
    assert np.array_equal(planes.remove_plane_inliers(*arguments), planes_reference.remove_plane_inliers(*arguments))


@settings(max_examples=15)
@given(rngs, st.integers(1, 100))
def test_graph_kernels_match_references(rng, node_count):
    neighbors = rng.integers(-1, node_count, (node_count, 3), dtype=np.int32)
    groups = rng.integers(-1, 2, node_count, dtype=np.int32)
    points, normals = rng.normal(size=(2, node_count, 3))
    heights = rng.random(node_count)
    for name, arguments in [
        ("label_components", (neighbors, groups)),
        ("find_cut_edges", (neighbors, groups)),
        ("measure_creases", (points, normals, neighbors)),
        ("find_anchors", (points, normals, neighbors, groups > 0, 3)),
        ("label_peaks", (neighbors, heights, np.argsort(-heights), 0.7)),
        ("group_by_label", (groups, 3)),
    ]:
        actual, expected = (np.hstack(getattr(module, name)(*arguments)) for module in (graphs, graphs_reference))
        np.testing.assert_allclose(actual, expected, err_msg=name)


@pytest.mark.parametrize(("saddle_height", "expected_count"), [(1.0, 2), (3.0, 1)])
def test_basins_merge_at_a_high_saddle(saddle_height, expected_count):
    heights = np.array([2.0, 5.0, saddle_height, 4.0, 2.0])
    neighbors = np.array([[1, -1], [0, 2], [1, 3], [2, 4], [3, -1]], np.int32)
    assert len(set(graphs.label_peaks(neighbors, heights, np.argsort(-heights), 0.5))) == expected_count


@settings(max_examples=15)
@given(rngs, st.integers(3, 300))
def test_footprint_matches_reference(rng, point_count):
    points = rng.normal(size=(point_count, 3))
    actual = footprints.fit_footprints(points, get_all_rows(points), np.array([0, point_count]), np.zeros(3), np.eye(3))
    expected_hull, expected_size = footprints_reference.fit_footprint(points[:, :2])
    np.testing.assert_allclose(np.sort(actual.hulls[0], axis=0), np.sort(expected_hull, axis=0))
    np.testing.assert_allclose(actual.sizes[0], expected_size)
