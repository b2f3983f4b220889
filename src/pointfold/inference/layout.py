"""Recognizing clouds that are not one object, from their geometry alone.

The thresholds were chosen on the training splits of ModelNet40 and ShapeNetPart, on Sydney's objects, and on airborne,
mobile and spinning LiDAR tiles.
"""

import math
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from pointfold.inference.layout_kernel import (
    fit_ground_plane,
    measure_height_noise,
    measure_relief,
    measure_tail_sparsity,
)

MIN_POINT_COUNT = 100  # Fewer points have no measurable layout.
MAX_PLANE_THICKNESS = 0.065
MIN_SCENE_SIDE = 20.0  # In meters, or in undeclared units that may be meters.

_MAX_FLOOR_SLOPE = 0.5
_MAX_SCENE_THICKNESS = 0.35
# Of the scene score. They pass 0.1% of objects, and 1% of those whose coordinates span `MIN_SCENE_SIDE`.
_SCENE_THRESHOLD = 1.7
_LARGE_SCENE_THRESHOLD = -0.8
_MAX_TAIL_FRACTION = 0.1
_MAX_TAIL_SPARSITY = 4.0


class Layout(StrEnum):
    """A kind of cloud that an object model cannot interpret unless it was trained on such clouds."""

    SCENE = "scene"
    PLANE = "plane"
    FLYING_PIXELS = "flying_pixels"


class Footprint(NamedTuple):
    """A cloud's sample relative to the plane that fits its heights: the results of `fit_ground_plane`."""

    coordinates: np.ndarray
    side: float  # In radii.
    aspect_ratio: float
    slope: float
    thickness: float


def compute_footprint(points: np.ndarray, axes: np.ndarray) -> Footprint:
    """Return the footprint of the (N, 3) sample `points`. The rows of `axes` are two horizontal directions and up."""
    coordinates = np.empty((3, len(points)))
    return Footprint(coordinates, *fit_ground_plane(points, axes, coordinates))


def is_bare_plane(footprint: Footprint, may_be_vertical: bool = False) -> bool:
    """Return whether `footprint` is a roughly horizontal sheet with no relief other than noise.

    If `may_be_vertical`, the footprint's up axis is a guess, and shapes that a door or a curtain could have fail.
    """
    thickness = footprint.thickness
    if thickness > MAX_PLANE_THICKNESS or footprint.slope > _MAX_FLOOR_SLOPE:
        return False
    elongation = math.sqrt(footprint.aspect_ratio)
    length = footprint.side * elongation
    width = footprint.side / elongation
    kurtosis, f_statistic, filled_fraction = measure_height_noise(footprint.coordinates, length, width)
    is_exact = thickness < 0.0003  # About one lattice cell.
    is_noise = f_statistic < 2.2 and kurtosis > 1.6  # The two faces of a slab have a lower kurtosis.
    if may_be_vertical:
        is_gaussian = is_noise and kurtosis > 2.6 and thickness < 0.02
        return (is_exact or is_gaussian) and footprint.aspect_ratio < 1.5 and filled_fraction > 0.9
    if filled_fraction < 0.7:
        return False
    if footprint.aspect_ratio < 2.1:
        return is_noise or thickness < 0.005
    return is_exact or (is_noise and thickness < 0.008)  # A keyboard is as elongated, but thicker.


def is_scene(footprint: Footprint, radius: float) -> bool:
    """Return whether `footprint` is a ground surface with irregular structures. `radius` is in the source's unit."""
    if footprint.thickness > _MAX_SCENE_THICKNESS:
        return False
    occupancy, interior_fraction, column_height, smooth_below, smooth_above = measure_relief(
        footprint.coordinates, footprint.side, footprint.thickness * footprint.side
    )
    is_elongated_panel = footprint.aspect_ratio > 2 and interior_fraction > 0.62 and footprint.thickness < 0.06
    if occupancy < 0.7 or is_elongated_panel:
        return False
    # A logistic regression. A scene is flat and mostly one layer, with a smooth underside and a rough top.
    flatness = -math.log(footprint.thickness + 0.01)
    score = 1.88 * flatness - 2.97 * column_height + 7.82 * smooth_below - 13.81 * smooth_above - 0.87
    return score > (_LARGE_SCENE_THRESHOLD if footprint.side * radius >= MIN_SCENE_SIDE else _SCENE_THRESHOLD)


def has_flying_pixels(points: np.ndarray) -> bool:
    """Return whether a few isolated points determine the extent of the (N, 3) sample `points`."""
    return measure_tail_sparsity(points, _MAX_TAIL_FRACTION) > _MAX_TAIL_SPARSITY


def find_sample_layouts(points: np.ndarray, radius: float) -> list[Layout]:
    """Return the layouts of a training cloud's (N, 3) sample `points`, which has +z up, and had `radius`."""
    if len(points) < MIN_POINT_COUNT:
        return []
    footprint = compute_footprint(points, np.eye(3))
    matches = {
        Layout.SCENE: is_scene(footprint, radius),
        Layout.PLANE: is_bare_plane(footprint),
        Layout.FLYING_PIXELS: has_flying_pixels(points),
    }
    return [layout for layout, is_match in matches.items() if is_match]
