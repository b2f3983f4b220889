"""Simulated views: geometry, preprocessing after occlusion, and the kernel against its reference."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import DEGENERATE_CLOUDS, make_furniture
from hypothesis import given
from hypothesis import strategies as st

from pointfold.core.cloud import Cloud
from pointfold.transforms.augment import draw_uniform_samples
from pointfold.transforms.preprocess import PreprocessingConfig, preprocess_clouds, transform_to_batch_frame
from pointfold.transforms.simulate import SimulationConfig, build_dense_config, simulate_batch, simulate_view
from pointfold.transforms.simulate.interface import render_packed_points, sample_view_parameters
from pointfold.transforms.simulate.reference import render_views_reference

PREPROCESSING = PreprocessingConfig(1024, "upright", "+z")
IDEAL_CAMERA = SimulationConfig(
    topple_probability=0,
    elevations=(30, 30),
    distances=(4, 4),
    incidence_limits=(80, 80),
    max_depth_noise=0,
    max_depth_step=0,
    edge_loss_probability=0,
    max_support_cut=0,
    occluder_probability=0,
    max_up_error=0,
)
SPHERE = np.random.default_rng(0).standard_normal((8192, 3)).astype(np.float32)
SPHERE /= np.linalg.norm(SPHERE, axis=1, keepdims=True)


def render_sphere(**overrides):
    """Return the points of one view of `SPHERE` in the camera's frame, their rows, and the camera's position."""
    parameters, _ = sample_view_parameters(draw_uniform_samples(0, 0, 1), IDEAL_CAMERA, "upright")
    parameters = parameters._replace(**{name: np.array([value]) for name, value in overrides.items()})
    view = render_packed_points(SPHERE, np.array([0, len(SPHERE)]), parameters)
    return view.points, view.row_indices, -4 * parameters.rotations[0, 2]


def make_dense_batch(clouds, config=PREPROCESSING):
    return preprocess_clouds([Cloud(cloud) for cloud in clouds], build_dense_config(config)).batch.to_tensors()


@given(st.integers(0, 2**32), st.sampled_from(["upright", "any"]))
def test_kernel_matches_reference(seed, orientation):
    batch = make_dense_batch(make_furniture(1, seed, points=300)[0])
    config = SimulationConfig(view_probability=0.8, occluder_probability=0.5)
    parameters, _ = sample_view_parameters(draw_uniform_samples(seed, 0, len(batch)), config, orientation)
    actual = render_packed_points(batch.points.numpy(), batch.ptr.numpy(), parameters)
    expected = render_views_reference(batch.points.numpy(), batch.ptr.numpy(), parameters)
    np.testing.assert_array_equal(actual.row_indices, expected.row_indices)
    np.testing.assert_allclose(actual.points, expected.points, atol=1e-5)


def test_only_points_that_face_the_camera_are_visible():
    _, rows, camera = render_sphere()
    rays = camera - SPHERE
    incidence_cosines = (SPHERE * rays).sum(1) / np.linalg.norm(rays, axis=1)
    assert np.isin(np.flatnonzero(incidence_cosines > 0.5), rows).mean() > 0.99
    assert (incidence_cosines[rows] < -0.2).mean() < 0.02


def test_camera_is_above_the_support():
    assert render_sphere()[2][2] == pytest.approx(4 * np.sin(np.radians(30)))


def test_support_cut_removes_the_lowest_points():
    assert SPHERE[render_sphere()[1], 2].min() < -0.65
    assert SPHERE[render_sphere(support_cuts=0.4)[1], 2].min() == pytest.approx(-0.6, abs=0.02)


def test_occluder_hides_one_side_of_the_image():
    points, _, _ = render_sphere(occluders=[1.0, 0.0, 0.5])
    assert points[:, 0].max() == pytest.approx(0, abs=0.01)


def test_edge_loss_removes_points_on_the_silhouette():
    points, rows, _ = render_sphere()
    is_lost = ~np.isin(rows, render_sphere(edge_losses=1.0)[1])
    assert is_lost.any()
    assert np.median(np.linalg.norm(points[is_lost, :2], axis=1)) > 0.9


def test_noise_moves_points_along_their_rays():
    clean, _, _ = render_sphere()
    noisy, _, _ = render_sphere(depth_noises=0.02)
    assert (noisy - clean)[:, 2].std() == pytest.approx(0.02, rel=0.1)
    np.testing.assert_allclose(noisy / noisy[:, 2:], clean / clean[:, 2:], atol=1e-9)


def test_view_is_preprocessed_after_occlusion():
    shapes = make_dense_batch([5 * SPHERE])
    uniform_samples = draw_uniform_samples(0, 0, 1)
    actual = simulate_batch(shapes, uniform_samples, IDEAL_CAMERA, PREPROCESSING)
    parameters, _ = sample_view_parameters(uniform_samples, IDEAL_CAMERA, "upright")
    scan = render_packed_points(shapes.points.numpy(), shapes.ptr.numpy(), parameters).points * shapes.radii.item()
    expected = preprocess_clouds(
        [Cloud(scan)], PREPROCESSING, [",".join(map(str, parameters.up_vectors[0]))]
    ).batch.to_tensors()
    assert actual.radii.item() == pytest.approx(expected.radii.item(), rel=0.01)
    torch.testing.assert_close(actual.points[:, 2], expected.points[:, 2], atol=0.01, rtol=0)


@pytest.mark.parametrize(("orientation", "is_toppled"), [("upright", True), ("aligned", False)])
def test_only_upright_shapes_are_toppled(orientation, is_toppled):
    preprocessing = replace(PREPROCESSING, orientation=orientation)
    shapes = make_dense_batch([SPHERE[:500]] * 8, preprocessing)
    config = replace(IDEAL_CAMERA, topple_probability=1)
    views = simulate_batch(shapes, draw_uniform_samples(0, 0, 8), config, preprocessing)
    up_cosines = views.transforms[:, 2, 2] * views.radii / shapes.radii
    assert (up_cosines < 0.5).tolist() == [is_toppled] * 8


def test_transforms_map_the_shape_onto_its_view():
    config = replace(PREPROCESSING, features=["normals"])
    cloud = Cloud(SPHERE, {"nx": SPHERE[:, 0], "ny": SPHERE[:, 1], "nz": SPHERE[:, 2]})
    shapes = preprocess_clouds([cloud], build_dense_config(config)).batch.to_tensors()
    shapes = replace(shapes, labels=torch.arange(len(shapes.points)))
    view = simulate_batch(shapes, draw_uniform_samples(0, 0, 1), replace(IDEAL_CAMERA, max_up_error=20), config)
    sources = shapes.points[view.labels][None], shapes.features[view.labels][None]
    points, normals = transform_to_batch_frame(view, slice(None), *sources, config)
    torch.testing.assert_close(points[0], view.points, atol=2e-3, rtol=0)
    torch.testing.assert_close(normals[0], view.features, atol=1e-4, rtol=0)


def test_view_does_not_depend_on_the_rest_of_the_batch():
    shapes = make_dense_batch(make_furniture(1, 0)[0])
    views = simulate_batch(shapes, draw_uniform_samples(3, 0, 4), SimulationConfig(), PREPROCESSING)
    last = simulate_batch(
        shapes.slice_clouds(slice(3, 4)), draw_uniform_samples(3, 3, 1), SimulationConfig(), PREPROCESSING
    )
    assert torch.equal(views.slice_clouds(slice(3, 4)).points, last.points)


def test_single_view_keeps_the_coordinates_and_the_up_axis_of_its_source():
    points = 10 * SPHERE.astype(np.float64) + [100, 200, 300]
    rng = np.random.default_rng(0)
    views = [simulate_view(points, rng, IDEAL_CAMERA, replace(PREPROCESSING, up="-y")) for _ in range(8)]
    assert max(np.abs(view - points[rows]).max() for view, rows in views) < 1e-2
    assert all(view[:, 1].mean() < 200 for view, _ in views)


@pytest.mark.parametrize("name", DEGENERATE_CLOUDS)
def test_degenerate_cloud_gives_finite_views(name):
    shapes = make_dense_batch([DEGENERATE_CLOUDS[name]] * 16)
    views = simulate_batch(shapes, draw_uniform_samples(0, 0, 16), SimulationConfig(), PREPROCESSING)
    assert views.ptr.diff().min() > 0
    assert views.points.isfinite().all()
