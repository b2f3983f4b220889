"""Objects on planar supports: in depth frames, and in scans of tables, shelves and rooms."""

from typing import NamedTuple

import numpy as np

from pointfold.inference.instances.convex_segments import segment_convex_parts
from pointfold.inference.instances.fragments import MIN_VOXEL_COUNT, join_fragments, renumber_labels
from pointfold.inference.instances.sample import Sample, compute_lengths, compute_quantile, create_frame
from pointfold.inference.instances.sensor import Sensor
from pointfold.inference.instances.supports import Support, remove_supports
from pointfold.inference.instances.surface_graph import SurfaceGraph, build_surface_graph
from pointfold.ops.graphs import group_by_label, label_components

_WIDTHS_IN_SPACINGS = (1.5, 3.6)  # of a voxel, in a cloud of up to and from `_POINT_COUNTS` points
_POINT_COUNTS = (70_000, 170_000)
_MIN_WIDTH_IN_DEVIATIONS = 2.5
_MAX_ROUGHNESS = 0.19
_COARSENING_FACTOR = 1.35
_MAX_COARSENING_COUNT = 3
_MAX_CONTACT_HEIGHT = 4.0  # in voxel widths
_MAX_VOTER_COUNT = 100_000
_MIN_PARALLEL_COSINE = 0.95
_MAX_ASPECT_RATIO = 20  # A longer strip is the edge of a shelf, or a line of flying pixels.


class Instances(NamedTuple):
    """K objects among M points."""

    rows: np.ndarray  # (M,) int32: rows of the cloud
    labels: np.ndarray  # (M,) int32: each row's object, or -1
    up: np.ndarray  # (3,) or (K, 3): the normal of each object's support
    bases: np.ndarray | None = None  # (K,): the support's coordinate along `up`, or NaN if the object is not on it


def segment_indoor_scene(
    points: np.ndarray,
    rows: np.ndarray,
    sample: Sample,
    supports: list[Support],
    sensor: Sensor | None,
    up: np.ndarray | None,
    spacing: float | None,
    split: bool,
) -> Instances:
    """Remove `supports` from `points[rows]`, and group the other points into objects.

    `up` and `spacing` are estimated if they are None. If `split` is false, objects that touch stay together.
    """
    rows = remove_supports(points, rows, supports, sensor)
    is_up_given = up is not None
    if up is None:
        up = estimate_up(sample, supports, sensor)
    remaining = _find_remaining_rows(sample, supports, sensor)
    if len(remaining) < 20:
        remaining = np.arange(len(sample.points))
    reference_points = sample.points[remaining]
    if sensor is None:
        origin = np.median(reference_points, axis=0)
        reference_range = 0.0
        estimated_spacing = min(compute_quantile(sample.spacings), compute_quantile(sample.spacings[remaining]))
    else:
        origin = sensor.position
        reference_range = compute_quantile(compute_lengths(reference_points - origin), 0.3)
        estimated_spacing = sensor.resolution * reference_range
    relative_width = float(np.interp(len(sample.points) / sample.fraction, _POINT_COUNTS, _WIDTHS_IN_SPACINGS))
    if spacing is None:
        noise = min((support.noise for support in supports), default=0.0)
        width = max(relative_width * estimated_spacing, _MIN_WIDTH_IN_DEVIATIONS * noise)
    else:
        width = relative_width * spacing
    graph = build_surface_graph(points, rows, origin, width, reference_range, sensor, up)
    # Where noise fills several layers of voxels, the normals are unusable. Wider voxels average it out.
    for _ in range(_MAX_COARSENING_COUNT if spacing is None else 0):
        if graph.roughness < _MAX_ROUGHNESS:
            break
        width *= _COARSENING_FACTOR
        coarse_graph = build_surface_graph(points, rows, origin, width, reference_range, sensor, up)
        if not 0 < coarse_graph.roughness < 0.95 * graph.roughness:  # The cause is curvature.
            break
        graph = coarse_graph
    if not is_up_given and len(supports) > 1:
        up = estimate_up(sample, supports, sensor, graph)
    if split:
        segments = segment_convex_parts(graph)
    else:
        segments = label_components(graph.neighbors, (graph.neighbors[:, 4] >= 0).astype(np.int32) - 1)
    labels = join_fragments(graph, segments, create_frame(up), sensor)
    is_object, normals, bases = _relate_to_supports(graph, labels, supports, up, origin)
    labels = renumber_labels(np.where(np.append(is_object, False)[labels], labels, -1))
    return Instances(rows, labels[graph.voxel_indices], normals[is_object], bases[is_object])


def _find_remaining_rows(sample: Sample, supports: list[Support], sensor: Sensor | None) -> np.ndarray:
    rows = np.arange(len(sample.points), dtype=np.int32)
    return remove_supports(sample.points, rows, supports, sensor)


def estimate_up(
    sample: Sample, supports: list[Support], sensor: Sensor | None, graph: SurfaceGraph | None = None
) -> np.ndarray:
    """Return the normal of the support from which the surfaces of `graph`, or else of `sample`, rise.

    Where the supports are equally likely, up is -y for a camera at the origin that looks along +z, and else +z.
    """
    is_camera = sensor is not None and not sensor.position.any() and sample.points[:, 2].min() > 0
    prior = np.array([0.0, -1.0, 0.0] if is_camera else [0.0, 0.0, 1.0])
    if len(supports) < 2:
        return supports[0].plane[:3] if supports else prior
    if graph is None:
        points = sample.points[_find_remaining_rows(sample, supports, sensor)]
    else:
        voxels = np.flatnonzero(graph.is_surface)[:: len(graph.points) // _MAX_VOTER_COUNT + 1]
        points = graph.points[voxels]
    normals = np.array([support.plane[:3] for support in supports])
    heights = np.array([support.measure_heights(points) for support in supports])
    is_contact = (heights > 0) & np.array([support.is_within_bounds(points) for support in supports])
    if graph is None:
        is_contact &= heights == np.where(is_contact, heights, np.inf).min(0)
    else:
        is_contact &= heights < _MAX_CONTACT_HEIGHT * graph.widths[voxels]
        is_contact &= np.abs(normals @ graph.normals[voxels].T) < 0.7
    contact_counts = is_contact.sum(1) + 1
    scores = (normals @ normals.T > _MIN_PARALLEL_COSINE) @ contact_counts + 0.1 * contact_counts
    return np.asarray(normals[np.argmax(scores * (1.5 + normals @ prior))])


def _relate_to_supports(
    graph: SurfaceGraph, labels: np.ndarray, supports: list[Support], up: np.ndarray, origin: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return for each label whether it is an object, and the `up` and `bases` of `Instances`.

    Noise on a support is not an object, nor are the edges and legs that hang from one.
    """
    label_count = labels.max(initial=-1) + 1
    normals = np.tile(up, (label_count, 1))
    bases = np.full(label_count, np.nan)
    if not label_count:
        return np.zeros(0, bool), normals, bases
    order, offsets = group_by_label(labels, label_count)
    starts = offsets[:-1]
    sizes = np.diff(offsets)
    points = graph.points[order]
    widths = graph.widths[order[starts]]
    centers = np.add.reduceat(points, starts) / sizes[:, None]
    squared_ranges = np.square(compute_lengths(centers - origin))
    is_object = np.add.reduceat(graph.is_surface[order], starts, dtype=np.int64) >= MIN_VOXEL_COUNT
    diameters = 2 * np.maximum.reduceat(compute_lengths(points - np.repeat(centers, sizes, axis=0)), starts)
    is_object &= diameters < _MAX_ASPECT_RATIO * sizes * widths**2 / diameters.clip(1e-30)
    for support in supports:
        heights = support.measure_heights(points)
        bottoms = np.minimum.reduceat(heights, starts)
        tops = np.maximum.reduceat(heights, starts)
        tolerances = support.tolerance[0] + support.tolerance[1] * squared_ranges
        is_inside = support.is_within_bounds(centers, 3 * widths)
        is_thin = np.add.reduceat(np.abs(heights), starts) < 1.8 * tolerances * sizes
        is_hanging = (tops < 2 * tolerances + widths) & (tops > -2 * tolerances - 8 * widths)
        is_post = (tops - bottoms > 0.85 * diameters) & (tops < 0) & ~support.is_within_bounds(centers, -20 * widths)
        is_object &= ~(is_inside & (is_thin | is_hanging | is_post))
        if support.plane[:3] @ up > _MIN_PARALLEL_COSINE:
            is_standing = is_inside & (np.abs(bottoms) < 2 * tolerances + widths)
            normals[is_standing] = support.plane[:3]
            bases[is_standing] = -support.plane[3]
    return is_object, normals, bases
