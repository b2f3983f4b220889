import numpy as np
import pytest
import trimesh
from helpers import make_random_cloud
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import pointfold as pf
from pointfold.visualization import rasterizer
from pointfold.visualization.figures import Box, Layer, LinePlot, ScatterPlot, View

CUBE = trimesh.creation.box()


def render_colored_pixels(view, directory):
    view.save(directory / "a.png")
    pixels = np.asarray(Image.open(directory / "a.png").convert("RGB"))
    return pixels[np.ptp(pixels, axis=2) > 40]


def make_view(*figures):
    return View("$x^$", "", [("", figures)])


@pytest.mark.parametrize("method", ["3dmfv", "ellipsoid"])
def test_representations_are_drawn(tmp_path, method):
    assert len(render_colored_pixels(pf.view(make_random_cloud(0, 512), method=method), tmp_path)) > 20_000


def test_line_plot_is_drawn(tmp_path):
    view = make_view(LinePlot("training", [0, 1], "epoch", {"loss": [2, 1]}))
    assert len(render_colored_pixels(view, tmp_path)) > 500


def test_each_visible_side_of_a_cube_has_its_own_shade(tmp_path):
    view = make_view(ScatterPlot("", [Layer(CUBE.vertices, "#c80000", faces=CUBE.faces)]))
    pixel_counts = np.bincount(render_colored_pixels(view, tmp_path)[:, 0])
    assert np.count_nonzero(pixel_counts > 10_000) == 3


def test_surface_hides_the_points_inside_it(tmp_path):
    layers = [Layer(CUBE.vertices, "#c80000", faces=CUBE.faces), Layer(make_random_cloud(0, 100) / 2, "#0000ff")]
    pixels = render_colored_pixels(make_view(ScatterPlot("", layers)), tmp_path)
    assert np.all(pixels[:, 0] > pixels[:, 2])


def test_box_is_drawn_in_its_color(tmp_path):
    box = Box(np.zeros(3), np.ones(3), np.eye(3), "$x^$", "#00ff00")
    pixels = render_colored_pixels(make_view(ScatterPlot("", [], [box])), tmp_path)
    assert len(pixels) > 2000
    assert np.all(pixels.argmax(axis=1) == 1)


@given(seed=st.integers(0, 999))
def test_rasterizer_matches_a_per_pixel_reference(monkeypatch, seed):
    monkeypatch.setattr(rasterizer, "_CHUNK_SIZE", 50)
    resolution = 24
    corners = np.random.default_rng(seed).uniform(-5, resolution + 5, (8, 3, 3))
    rows, columns = np.mgrid[:resolution, :resolution].reshape(2, -1)
    homogeneous_corners = np.dstack([corners[..., :2], np.ones((8, 3))]).mT
    weights = np.linalg.solve(homogeneous_corners, np.stack([columns, rows, np.ones_like(rows)]))
    z = np.where((weights >= 0).all(axis=1), np.einsum("fcp,fc->fp", weights, corners[..., 2]), -np.inf)
    is_covered = z.max(axis=0) > -np.inf

    face_buffer, z_buffer = rasterizer.rasterize_triangles(corners, resolution)
    np.testing.assert_array_equal(face_buffer.ravel(), np.where(is_covered, z.argmax(axis=0), -1))
    np.testing.assert_allclose(z_buffer.ravel(), z.max(axis=0), atol=1e-8)
    interpolated = rasterizer.interpolate_corner_values(corners, corners[..., 2:], face_buffer)
    np.testing.assert_allclose(interpolated[:, 0], z.max(axis=0)[is_covered], atol=1e-8)
