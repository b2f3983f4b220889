"""The entry point of instance segmentation: it analyzes the scene, and chooses the method."""

from typing import NamedTuple

import numpy as np

from pointfold.inference.instances.indoor import Instances, estimate_up, segment_indoor_scene
from pointfold.inference.instances.outdoor import cluster_points, create_lattice
from pointfold.inference.instances.plane_detection import find_planes
from pointfold.inference.instances.point_classes import PointClasses
from pointfold.inference.instances.sample import Sample, compute_lengths, compute_quantile, create_frame, draw_sample
from pointfold.inference.instances.sensor import Sensor, estimate_sensor
from pointfold.inference.instances.supports import Support, remove_supports, select_supports
from pointfold.inference.instances.terrain import find_ground, measure_heights
from pointfold.ops.sparse_voxels import find_finite_rows, find_lowest_rows, voxelize_points

SUPPORT_TYPES = ("auto", "planes", "terrain", "none")
_Z_AXIS = np.array([0.0, 0.0, 1.0])
_MIN_SURVEY_RADIUS = 10.0  # meters
_MIN_PLANAR_FRACTION = 0.8  # of the lower envelope, in a scene whose supports are planes
_MAX_SWEEP_HEIGHT = 0.2  # relative to its width, outdoors
_TERRAIN_VERTICAL_SCALE = 0.3
_INDOOR_VERTICAL_SCALE = 0.6


class SearchOptions(NamedTuple):
    """The overrides of `pf.find_objects`, and what the file declares."""

    support: str = "auto"
    up: np.ndarray | None = None  # (3,) unit vector
    spacing: float | None = None
    split: bool = True
    is_survey: bool = False  # Whether the format is one of z-up surveys in meters, such as LAS.
    is_ground: np.ndarray | None = None  # (N,) bool mask of the points that the file classifies as terrain


class _Scene(NamedTuple):
    sample: Sample
    sensor: Sensor | None
    supports: list[Support]
    is_terrain: bool


def find_instances(points: np.ndarray, options: SearchOptions, classes: PointClasses | None = None) -> Instances:
    """Find the objects among (N, 3) C-contiguous float64 `points`, of which non-finite rows are ignored."""
    rows = find_finite_rows(points)
    sample = draw_sample(points, rows)
    if sample is None:
        return Instances(rows[:0], rows[:0], _Z_AXIS)
    scene = _analyze_scene(sample, options)
    if classes is None and not scene.is_terrain:
        return segment_indoor_scene(
            points, rows, sample, scene.supports, scene.sensor, options.up, options.spacing, options.split
        )

    up = options.up
    if up is None:
        up = _Z_AXIS if scene.is_terrain else estimate_up(sample, scene.supports, scene.sensor)
    lattice = create_lattice(points, rows, sample, scene.sensor, up, options.spacing)
    heights = None
    if classes is None:
        ground = find_ground(points, rows, lattice, is_known_ground=options.is_ground)
        heights, is_ground = measure_heights(points, rows, lattice, ground)
        if options.is_ground is not None:
            is_ground |= options.is_ground[rows]
        rows = rows[~is_ground]
        heights = heights[~is_ground]
        groups = np.zeros(len(rows), np.int8)
        vertical_scale = _TERRAIN_VERTICAL_SCALE
    else:
        is_searched = classes.groups[rows] >= 0
        is_classified = classes.is_ground is not None and bool(classes.is_ground[rows].any())
        ground_rows = rows[classes.is_ground[rows] if is_classified else ~is_searched]  # type: ignore[index]
        rows = rows[is_searched]
        if scene.is_terrain and len(ground_rows) and len(rows):
            ground = find_ground(points, ground_rows, lattice, is_classified)
            heights = measure_heights(points, rows, lattice, ground)[0]
        groups = classes.groups[rows]
        vertical_scale = 0.0 if scene.is_terrain else _INDOOR_VERTICAL_SCALE

    labels = np.full(len(rows), -1, np.int32)
    label_count = 0
    for group in np.flatnonzero(np.bincount(groups)):
        is_member = groups == group
        group_heights = heights[is_member] if heights is not None and options.split else None
        group_labels = cluster_points(
            points, rows[is_member], lattice, vertical_scale, group_heights, classes is not None
        )
        labels[is_member] = np.where(group_labels >= 0, group_labels + label_count, -1)
        label_count += group_labels.max() + 1
    if heights is None:
        return Instances(rows, labels, up)
    # The ground level of an object is the mean over its points. Integers make the sum independent of their order.
    unit = lattice.spacing / 1024
    levels = np.rint(((points @ up)[rows] - lattice.origin @ up - heights) / unit)
    mean_levels = np.bincount(labels + 1, levels)[1:] / np.bincount(labels + 1)[1:]
    return Instances(rows, labels, up, mean_levels * unit + lattice.origin @ up)


def _analyze_scene(sample: Sample, options: SearchOptions) -> _Scene:
    """Return the sensor and the planar supports of a scene, and whether its support is terrain."""
    center = np.median(sample.points, axis=0) if options.is_survey else sample.points[0]
    is_terrain = options.support == "terrain" or (
        options.support == "auto"
        and options.is_survey
        and compute_quantile(compute_lengths(sample.points - center), 0.9) > _MIN_SURVEY_RADIUS
    )
    if is_terrain:
        return _Scene(sample, estimate_sensor(sample, None, can_search=False), [], is_terrain=True)
    planes = find_planes(sample)
    sensor = estimate_sensor(sample, planes.equations[0] if len(planes.equations) else None)
    supports = [] if options.support == "none" else select_supports(sample, planes, sensor)
    is_terrain = options.support == "auto" and _is_terrain(sample, sensor, supports, options.up)
    if is_terrain and sensor is not None and sensor.position.any():
        sensor = None  # The density of a mobile scan can resemble that of a single view.
    return _Scene(sample, sensor, supports, is_terrain)


def _is_terrain(sample: Sample, sensor: Sensor | None, supports: list[Support], up: np.ndarray | None) -> bool:
    """Return whether a scene is wide along the horizontal, and its lower envelope is not on planar supports."""
    points = sample.points
    if sensor is not None:
        rays = points - sensor.position
        if not sensor.position.any() and (rays @ rays.mean(0) > 0).all() and (up is None or supports):
            return False  # A camera's axes say nothing about the horizontal.
    frame = create_frame(_Z_AXIS if up is None else up)
    low, high = np.quantile(points @ frame.T, [0.02, 0.98], axis=0)
    extents = high - low
    if extents[2] > 0.8 * extents[:2].max() or not extents[:2].all():
        return False
    if len(supports) == 1 and abs(supports[0].plane[:3] @ frame[2]) < 0.5:
        return False
    if sensor is not None and not sensor.position.any() and extents[2] < _MAX_SWEEP_HEIGHT * extents[:2].max():
        return True
    # A plane through gentle hills is far from its points, compared with the planes through their neighborhoods.
    max_noise = 3 * compute_quantile(sample.residuals) + 0.05 * compute_quantile(sample.spacings)
    supports = [support for support in supports if support.noise < max_noise]
    rows = np.arange(len(points), dtype=np.int32)
    column_width = np.sqrt(extents[0] * extents[1] * 8 / len(points))
    columns = voxelize_points(points, rows, points[0], frame * [[1], [1], [0]] / column_width)
    lowest_rows = find_lowest_rows(points, rows, columns.indices, len(columns.counts), frame[2])
    return len(remove_supports(points, lowest_rows, supports, sensor)) > (1 - _MIN_PLANAR_FRACTION) * len(lowest_rows)
