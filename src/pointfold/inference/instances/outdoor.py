"""Objects that gaps separate: on terrain, in LiDAR sweeps, and among the points of given classes."""

import numpy as np

from pointfold.inference.instances.fragments import renumber_labels
from pointfold.inference.instances.sample import Sample, compute_lengths, compute_quantile, create_frame
from pointfold.inference.instances.sensor import Sensor
from pointfold.inference.instances.terrain import Lattice
from pointfold.ops.graphs import group_by_label, label_components, label_peaks
from pointfold.ops.kd_tree import find_nearest_neighbors
from pointfold.ops.sparse_voxels import SparseVoxels, find_lowest_rows, voxelize_points

_VOXEL_WIDTH = 1.6  # in point spacings
_MAX_EDGE_LENGTH = 1.9  # in voxel widths
_MAX_SWEEP_EDGE_LENGTH = 3.0  # A sweep's rings are farther apart than its mean spacing.
_MAX_WIDTH_GROWTH = 2.5  # where the cloud is sparser than its median
_NEIGHBOR_COUNT = 10
_SADDLE_RATIO = 0.75
_MIN_VOXEL_COUNT = 6
_MIN_POINT_COUNT = 10
_CANDIDATE_COUNT = 7
_PROBE_COUNT = 48
_MAX_SHADOW_GAP = 0.6  # of the larger fragment's height or length, whichever is less
_MAX_MINOR_FRACTION = 0.2
_MAX_JOINED_LENGTH = 3.3  # in heights, of two fragments of similar size


def create_lattice(
    points: np.ndarray, rows: np.ndarray, sample: Sample, sensor: Sensor | None, up: np.ndarray, spacing: float | None
) -> Lattice:
    """Return the upright frame of `points[rows]`, and their spacing: `spacing`, or an estimate if that is None."""
    frame = create_frame(up)
    if sensor is not None:
        reference_range = compute_quantile(compute_lengths(sample.points - sensor.position))
        return Lattice(sensor.position, frame, spacing or sensor.resolution * reference_range, reference_range)
    lattice = Lattice(np.median(sample.points, axis=0), frame, spacing or compute_quantile(sample.spacings), 0.0)
    if spacing is not None:
        return lattice
    # Vegetation fills a volume, which inflates the sample's estimate. The occupancy of columns bounds it.
    width = 4.0
    counts = voxelize_points(points, rows, lattice.origin, lattice.compute_transform(width, 0.0)).counts
    return lattice._replace(spacing=lattice.spacing * min(width / np.sqrt(compute_quantile(counts)), 1.25))


def cluster_points(
    points: np.ndarray,
    rows: np.ndarray,
    lattice: Lattice,
    vertical_scale: float,
    heights: np.ndarray | None,
    is_one_class: bool,
) -> np.ndarray:
    """Return the int32 object of each of `points[rows]`, or -1.

    Vertical distances count `vertical_scale` times. If the (M,) `heights` above the ground are given, objects that
    touch are split along deep valleys, except in a single view, whose shadows resemble them.
    `is_one_class` tells that the points share a class, so that wider gaps may be bridged.
    """
    transform = lattice.compute_transform(_VOXEL_WIDTH, vertical_scale)
    voxels = voxelize_points(points, rows, lattice.origin, transform, lattice.reference_range)
    is_single_view = lattice.reference_range > 0
    neighbors = _link_voxels(voxels, is_single_view)
    if heights is None or is_single_view:
        labels = label_components(neighbors, np.zeros(len(neighbors), np.int32))
    else:
        tops = np.zeros(len(neighbors), np.float32)
        np.maximum.at(tops, voxels.indices, heights)
        smooth_tops = tops
        # A morphological closing fills gaps in a crown, and an opening then removes chimneys.
        for reduction in np.maximum, np.minimum, np.minimum, np.maximum:
            smooth_tops = _filter_neighbors(reduction, smooth_tops, neighbors)
        order = np.lexsort((-tops, -smooth_tops))
        labels = renumber_labels(label_peaks(neighbors, smooth_tops.astype(np.float64), order, _SADDLE_RATIO))
    if is_single_view and is_one_class:
        labels = _join_across_shadows(points, rows, lattice, voxels, labels)
    return np.asarray(_absorb_small_clusters(voxels, labels)[voxels.indices])


def _link_voxels(voxels: SparseVoxels, is_single_view: bool) -> np.ndarray:
    """Return the (V, k) neighbors of `voxels`, padded with -1."""
    max_length = _MAX_SWEEP_EDGE_LENGTH if is_single_view else _MAX_EDGE_LENGTH * _MAX_WIDTH_GROWTH
    centroids = voxels.centroids
    neighbors, distances = find_nearest_neighbors(centroids, centroids, _NEIGHBOR_COUNT, max_length * voxels.widths)
    if not is_single_view:
        widths = np.clip(distances[:, 2], 1, _MAX_WIDTH_GROWTH)
        for column in range(1, _NEIGHBOR_COUNT):
            is_long = distances[:, column] > _MAX_EDGE_LENGTH * np.minimum(widths, widths[neighbors[:, column]])
            neighbors[is_long, column] = -1
    return neighbors


def _filter_neighbors(reduction: np.ufunc, values: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Return the `reduction` of `values` over each node and its `neighbors`."""
    result = values.copy()
    for column in neighbors.T[1:]:
        reduction(result, values[column], out=result, where=column >= 0)
    return result


def _join_across_shadows(
    points: np.ndarray, rows: np.ndarray, lattice: Lattice, voxels: SparseVoxels, labels: np.ndarray
) -> np.ndarray:
    """Return `labels` after joining clusters across gaps that are small for their size, as windows and shadows are."""
    cluster_count = labels.max() + 1
    point_labels = labels[voxels.indices]
    up = lattice.frame[2]
    top_rows, bottom_rows = (find_lowest_rows(points, rows, point_labels, cluster_count, sign * up) for sign in (-1, 1))
    heights = (points[top_rows] - points[bottom_rows]) @ up
    order, offsets = group_by_label(labels, cluster_count)
    probe_indices = offsets[:-1, None] + (np.linspace(0, 1, _PROBE_COUNT) * (np.diff(offsets)[:, None] - 1)).astype(int)
    probes = (voxels.centroids[order[probe_indices]] * _VOXEL_WIDTH * lattice.spacing).astype(np.float32)
    lengths = compute_lengths(np.ptp(probes[..., :2], axis=1))
    max_gaps = _MAX_SHADOW_GAP * np.minimum(heights, lengths)
    point_counts = np.bincount(point_labels)

    centers = probes.mean(1, dtype=np.float64)
    parents = np.arange(cluster_count, dtype=np.int32)
    best_ratios = np.ones(cluster_count)
    for others in find_nearest_neighbors(centers, centers, _CANDIDATE_COUNT).indices.T[1:]:
        is_near = compute_lengths(centers - centers[others]) < lengths + lengths[others] + 2 * max_gaps[others]
        candidates = np.flatnonzero((others >= 0) & is_near & (point_counts <= point_counts[others]))
        for small in np.array_split(candidates, len(candidates) // 1024 + 1):
            large = others[small]
            differences = probes[small, :, None] - probes[large, None]
            distances = np.sqrt(np.einsum("pijk,pijk->pij", differences, differences))
            is_minor = point_counts[small] < _MAX_MINOR_FRACTION * point_counts[large]
            limits = np.maximum(max_gaps[small], max_gaps[large]) * (1 + is_minor)
            ratios = distances.min((1, 2)) / (limits + 1e-30)
            is_compact = distances.max((1, 2)) < _MAX_JOINED_LENGTH * np.maximum(heights[small], heights[large])
            is_better = (ratios < best_ratios[small]) & (is_compact | (is_minor & (ratios < 0.25)))
            best_ratios[small[is_better]] = ratios[is_better]
            parents[small[is_better]] = large[is_better]
    return np.asarray(label_components(parents[:, None].copy(), np.zeros(cluster_count, np.int32))[labels])


def _absorb_small_clusters(voxels: SparseVoxels, labels: np.ndarray) -> np.ndarray:
    """Return `labels` with each voxel of a cluster too small for an object moved to an object nearby, or to -1."""
    is_object = (np.bincount(labels) >= _MIN_VOXEL_COUNT) & (np.bincount(labels, voxels.counts) >= _MIN_POINT_COUNT)
    is_kept = is_object[labels]
    max_distances = 2 * _MAX_EDGE_LENGTH * voxels.widths[~is_kept]
    nearest = find_nearest_neighbors(voxels.centroids[is_kept], voxels.centroids[~is_kept], 1, max_distances).indices
    labels[~is_kept] = np.append(labels[is_kept], -1)[nearest[:, 0]]
    return renumber_labels(labels)
