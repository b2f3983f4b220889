import html
import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers import make_furniture, make_random_cloud, write_file
from PIL import Image

import pointfold as pf
from pointfold.visualization.figures import Box, LinePlot, ScatterPlot, View
from pointfold.visualization.layers import MAX_DISPLAY_POINTS
from pointfold.visualization.representations import build_ellipsoid_figures, build_fisher_figures
from pointfold.visualization.surfaces import MAX_DISPLAY_TRIANGLES

CLOUDS, PARTS, _ = make_furniture(3, seed=2)
MARKUP = "</script><b>$x^$"


@pytest.fixture(scope="module")
def browser():
    chromium_path = shutil.which("chromium")
    if not chromium_path:
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=chromium_path, args=["--enable-unsafe-swiftshader"])
        yield chromium
        chromium.close()


def render_page(browser, path):
    """Assert that every figure draws offline and without errors. Return the text and each figure's colored pixels."""
    page = browser.new_page(viewport={"width": 1100, "height": 700})
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or errors.append(request.url)
    )
    page.goto(path.as_uri())
    page.wait_for_function("() => [...document.querySelectorAll('[id^=figure]')].every(d => d.querySelector('svg'))")
    page.wait_for_timeout(300)
    screenshot = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
    colored_pixels = []
    for figure in page.locator("[id^=figure]").all():
        x, y, width, height = (figure.bounding_box()[key] for key in ("x", "y", "width", "height"))
        pixels = np.asarray(screenshot.crop((x, y, x + width, y + height)))
        colored_pixels.append(pixels[np.ptp(pixels, axis=2) > 40])
    assert min(map(len, colored_pixels)) > 150
    assert not errors
    assert page.locator("b").count() == 0
    text = " ".join(page.locator("h1, h3, td, svg text").all_text_contents())
    page.close()
    return text, colored_pixels


@pytest.fixture(scope="module")
def rendered_figures(browser, tmp_path_factory):
    """One page with every figure type, and all 3D layers in one plot: pages and WebGL contexts start slowly."""
    sphere = trimesh.creation.icosphere(2)
    fields = {"side": np.where(sphere.vertices[:, 2] > 0, MARKUP, "low"), "colors": np.tile([0.0, 1, 0], (162, 1))}
    mesh = pf.Cloud(sphere.vertices, fields, sphere.faces)
    gaussians, matrix = build_fisher_figures(CLOUDS[0], 3)
    maps = build_ellipsoid_figures(CLOUDS[0], 3, 8)[-1]
    plots = [pf.view(mesh, color=color).sections[0][1][0] for color in ("rgb", "side", "height")]
    layers = [
        replace(layer, points=layer.points / 4 + [0.5 * index - 0.75, 0, 0])
        for index, plot in enumerate([*plots, gaussians])
        for layer in plot.layers
    ]
    box = Box(np.zeros(3), np.ones(3), np.eye(3), f"box {MARKUP}", "#ff00ff")
    path = tmp_path_factory.mktemp("html") / "a.html"
    View(f"title {MARKUP}", "", [("", [ScatterPlot("", layers, [box]), matrix, maps])]).save(path)
    return render_page(browser, path)


def test_title_legend_and_box_label_stay_text(rendered_figures):
    text, _ = rendered_figures
    assert text.count(MARKUP) == 3


def test_representation_is_labeled(rendered_figures):
    text, _ = rendered_figures
    assert "Gaussians with above-average weight" in text
    assert "μx max" in text


def test_surface_of_one_color_is_shaded(rendered_figures):
    _, colored_pixels = rendered_figures
    red, green, blue = colored_pixels[0].T
    shades = green[(red < 20) & (blue < 20)]
    assert len(shades) > 2000
    assert np.ptp(np.percentile(shades, [5, 95])) > 50


def test_box_is_drawn_in_its_color(rendered_figures):
    _, colored_pixels = rendered_figures
    red, green, blue = colored_pixels[0].T
    assert np.count_nonzero((red > 200) & (green < 100) & (blue > 200)) > 500


@pytest.mark.filterwarnings("ignore::pointfold.PointfoldWarning")
def test_segmenter_report_draws_names_as_text(browser, segmenter, tmp_path):
    segmenter.evaluate([CLOUDS[1]], [np.where(PARTS[1] == "leg", MARKUP, PARTS[1])], report=tmp_path / "a.html")
    text, _ = render_page(browser, tmp_path / "a.html")
    assert text.count(MARKUP) >= 3
    assert "loss" in text


@pytest.mark.filterwarnings("ignore::pointfold.PointfoldWarning")
def test_classifier_report_escapes_names(classifier, tmp_path):
    classifier.evaluate(CLOUDS[:2], ["chair", MARKUP], report=tmp_path / "a.html")
    content = (tmp_path / "a.html").read_text("utf-8")
    assert "<h3>cloud 1:" in content
    assert html.escape(MARKUP) in content
    assert MARKUP not in content


def test_view_displays_in_a_notebook(browser, tmp_path):
    view = View("Training", "", [("", [LinePlot("", [0, 1], "epoch", {"loss": [1, 0]})])])
    page = browser.new_page()
    page.goto(write_file(tmp_path / "cell.html", view._repr_html_()).as_uri())
    frame = page.frame_locator("iframe")
    frame.locator("#figure0 svg").first.wait_for(state="attached")
    assert frame.locator("h1").inner_text() == "Training"


def test_file_size_is_bounded_for_a_large_cloud():
    view = pf.view(make_random_cloud(0, 4 * MAX_DISPLAY_POINTS))
    assert f"{MAX_DISPLAY_POINTS:,} points shown" in view.note
    assert len(view.html()) < 15e6


@pytest.mark.parametrize(("extra_count", "expected"), [(0, "triangles shown"), (1, "points shown")])
def test_file_size_is_bounded_for_a_large_mesh(extra_count, expected):
    triangle_count = MAX_DISPLAY_TRIANGLES + extra_count
    points = (make_random_cloud(0, triangle_count)[:, None] + np.eye(3) / 100).reshape(-1, 3)
    view = pf.view(pf.Cloud(points, faces=np.arange(len(points)).reshape(-1, 3)))
    assert expected in view.note
    assert len(view.html()) < 17e6
