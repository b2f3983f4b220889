"""A scene's coordinates as a scene model takes them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError
from pointfold.core.scene_classes import has_noise_class
from pointfold.transforms.preprocess import get_up_rotation

_MIN_SAMPLE_SIZE = 256
_MAX_ASPECT_RATIO = 200  # Height over width. Degrees multiply a scene's by about 100,000.


def get_scene_points(cloud: Cloud, up: str | None, class_groups: Sequence[str] | None) -> np.ndarray:
    """Return (N, 3) float64 points in meters, with the axis `up` turned to +z, and NaN in the rows to leave out.

    Those are the withheld rows and the noise rows, unless `class_groups`, the model's classes, use a noise code.
    """
    if cloud.is_geographic or _has_undeclared_degrees(cloud):
        raise PointfoldError(
            "the coordinates are longitude and latitude in degrees, and a scene model needs lengths. "
            "Reproject the file, for example with `pdal translate IN OUT reprojection "
            "--filters.reprojection.out_srs=EPSG:CODE`."
        )
    if cloud.noise is not None and has_noise_class(class_groups):
        cloud = replace(cloud, noise=None)
    if up in (None, "+z"):
        return cloud.usable_points
    with np.errstate(invalid="ignore"):
        return cloud.usable_points @ get_up_rotation(str(up)).T


def _has_undeclared_degrees(cloud: Cloud) -> bool:
    """Return whether `cloud` has no unit, fits longitude and latitude, and is as tall and thin as degrees make it."""
    if cloud.unit_lengths or len(cloud) < _MIN_SAMPLE_SIZE:
        return False
    sample = cloud.points[:: len(cloud) // _MIN_SAMPLE_SIZE]
    sample = sample[np.isfinite(sample).all(1)]
    if len(sample) < _MIN_SAMPLE_SIZE // 2 or np.abs(sample[:, :2]).max() > 360:
        return False
    *widths, height = np.subtract(*np.percentile(sample, [95, 5], axis=0))
    return bool(0 < _MAX_ASPECT_RATIO * max(widths) < height)
