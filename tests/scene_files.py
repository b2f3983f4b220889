"""Generated scenes as files, written and read with laspy."""

from functools import cache

import numpy as np

from pointfold import Cloud
from pointfold.datasets.scenes.synthetic import generate_scene


def make_training_scene():
    """Return the cloud and the labels that the `scene_segmenter` fixture learns from. It is partly labeled."""
    scene = generate_scene(0, 150, 3, buildings=20)
    return scene, scene.field("classification") * (scene.points[:, 0] > 30)


@cache
def make_survey(seed=1, size=70):
    """Return a scene at projected coordinates that are multiples of a centimeter."""
    scene = generate_scene(seed, size, 1.5, buildings=25)
    return Cloud(np.round(scene.points + np.array([600_000, 4_000_000, 300]), 2), scene.fields)


def write_tile(path, cloud, rows=slice(None), *, epsg=32631, point_format=1, scale=0.01, offsets=None, **fields):
    """Write `rows` of `cloud` to the LAS or LAZ file `path`, with (N,) `fields` in place of its own."""
    import laspy
    import pyproj

    points = cloud.points[rows]
    header = laspy.LasHeader(point_format=point_format, version="1.4" if point_format > 5 else "1.2")
    header.scales = np.full(3, scale)
    header.offsets = np.floor(points.min(0)) if offsets is None else np.asarray(offsets, float)
    if epsg:
        header.add_crs(pyproj.CRS.from_epsg(epsg))
    tile = laspy.LasData(header)
    tile.x, tile.y, tile.z = points.T
    for name, values in (dict(cloud.fields) | fields).items():
        tile[name] = np.asarray(values)[rows]
    path.parent.mkdir(parents=True, exist_ok=True)
    tile.write(path)
    return path


def read_tile(path):
    """Return the `laspy.LasData` of `path`."""
    import laspy

    return laspy.read(path)


def read_classes(path):
    """Return the `classification` of the LAS or LAZ file `path`."""
    return np.array(read_tile(path).classification)


def split_into_quadrants(cloud, buffer=0.0):
    """Return four (N,) masks that cover `cloud`, each extended by `buffer` past the two cuts."""
    x, y = (cloud.points[:, :2] - cloud.points[:, :2].mean(0)).T
    return [(side_x * x > -buffer) & (side_y * y > -buffer) for side_x in (-1, 1) for side_y in (-1, 1)]
