"""Draw images/scene.png: the classes that `aerial` predicts for a generated scene."""

from pathlib import Path

import numpy as np
from matplotlib import colors, font_manager
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, spatial

import pointfold as pf
from pointfold.datasets.scenes.synthetic import generate_scene
from pointfold.visualization.scenes import choose_class_colors

SEED = 123_477
SCENE_SIZE = 130  # meters
WIDTH = 1400  # pixels
SUPERSAMPLING = 2
POINT_RADIUS = 3  # supersampled pixels
BACKGROUND_COLOR = "#161b24"
AZIMUTH = np.radians(40)
LIGHT_DIRECTION = np.array([0.55, -0.25, 0.8])
ELEVATION = np.radians(27)


def project(points):
    """Return each point's pixel row and column, and its distance from the camera in meters."""
    x, y, z = (points - points.mean(0)).T
    right = x * np.cos(AZIMUTH) + y * np.sin(AZIMUTH)
    forward = y * np.cos(AZIMUTH) - x * np.sin(AZIMUTH)
    distances = 3 * SCENE_SIZE + forward * np.cos(ELEVATION) - z * np.sin(ELEVATION)
    down = -(forward * np.sin(ELEVATION) + z * np.cos(ELEVATION))
    positions = np.stack([down, right], 1) / distances[:, None]
    positions -= positions.min(0)
    size = WIDTH * SUPERSAMPLING
    return (positions * (0.96 * size / positions[:, 1].max()) + 0.02 * size).astype(int), distances


def compute_brightness(points):
    """Return each point's diffuse lighting, from the normal of its nearest neighbors."""
    neighbors = points[spatial.KDTree(points).query(points, 12)[1]]
    neighbors -= neighbors.mean(1, keepdims=True)
    normals = np.linalg.eigh(neighbors.transpose(0, 2, 1) @ neighbors).eigenvectors[:, :, 0]
    return 0.45 + 0.65 * np.abs(normals @ LIGHT_DIRECTION)


def render(points, point_colors):
    """Return an RGB image of round points with eye-dome lighting, which darkens what lies behind an edge."""
    pixels, distances = project(points)
    order = np.argsort(distances)
    ranks = np.full((pixels[:, 0].max() + 20 * SUPERSAMPLING, WIDTH * SUPERSAMPLING), len(points))
    np.minimum.at(ranks, tuple(pixels[order].T), np.arange(len(points)))
    disk = np.hypot(*np.mgrid[-POINT_RADIUS : POINT_RADIUS + 1, -POINT_RADIUS : POINT_RADIUS + 1]) < POINT_RADIUS + 0.5
    ranks = ndimage.minimum_filter(ranks, footprint=disk)
    is_empty = ranks == len(points)
    depths = np.append(distances[order], distances.max())[ranks]
    occlusion = np.zeros(depths.shape)
    for radius in 3, 8, 20:
        for shift in (radius, 0), (-radius, 0), (0, radius), (0, -radius):
            occlusion += (depths - np.roll(depths, shift, (0, 1)) - 0.12 * radius).clip(0, 4)
    image = np.vstack([point_colors[order], np.ones(3)])[ranks] * np.exp(-0.028 * occlusion)[..., None]
    image[is_empty] = colors.to_rgb(BACKGROUND_COLOR)
    return Image.fromarray((255 * image.clip(0, 1)).astype(np.uint8)).reduce(SUPERSAMPLING)


def main():
    scene = generate_scene(SEED, SCENE_SIZE, density=30, buildings=32, trees=35, building_size=11)
    prediction = pf.load("aerial").predict(scene)
    class_colors = choose_class_colors(prediction.names)
    point_colors = np.zeros((len(scene), 3))
    for code, color in class_colors.items():
        point_colors[prediction.labels == code] = colors.to_rgb(color)
    image = render(scene.points, point_colors * compute_brightness(scene.points)[:, None])
    draw = ImageDraw.Draw(image)
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 22)
    for index, (code, name) in enumerate(prediction.names.items()):
        y = image.height - 34 * (len(prediction.names) - index)
        draw.circle((40, y), 9, class_colors[code])
        draw.text((60, y), name, "white", font, "lm")
    image.quantize(96, dither=Image.Dither.NONE).save(Path(__file__).parent / "images" / "scene.png", optimize=True)


if __name__ == "__main__":
    main()
