"""Joining the segments that belong to one object: handles, the inside of a container, and occluded halves."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pointfold.inference.instances.convex_segments import find_label_pairs, find_roots
from pointfold.inference.instances.sample import compute_lengths, compute_quantile
from pointfold.inference.instances.sensor import Sensor
from pointfold.inference.instances.surface_graph import SurfaceGraph
from pointfold.ops.footprints import fit_footprints
from pointfold.ops.graphs import find_cut_edges, group_by_label
from pointfold.ops.kd_tree import find_nearest_neighbors

MIN_VOXEL_COUNT = 30  # of an object
_MAX_APPENDAGE_FRACTION = 0.15
_CANDIDATE_COUNT = 8
_MAX_SAMPLE_SIZE = 128
_MAX_CONCAVITY = -0.35  # the correlation between the horizontal positions and normals of a container's inside


class _Segment(NamedTuple):
    """A segment in the upright frame. `points` and `normals` are those of a sample of its voxels."""

    voxel_count: int
    width: float
    points: np.ndarray
    normals: np.ndarray
    center: np.ndarray  # (2,), of the footprint's rectangle
    size: np.ndarray  # (2,)
    bottom: float
    top: float
    is_concave: bool


def join_fragments(graph: SurfaceGraph, segments: np.ndarray, frame: np.ndarray, sensor: Sensor | None) -> np.ndarray:
    """Return each voxel's int32 object, or -1, given its entry of `segments`. The last row of `frame` is up."""
    segments = renumber_labels(segments)
    sizes = np.bincount(segments + 1)[1:]
    parents = np.arange(len(sizes))
    for small, large in _find_main_contacts(graph, segments, sizes).items():
        if sizes[small] < MIN_VOXEL_COUNT:
            parents[small] = large
    parents = find_roots(parents)
    surface_sizes = np.bincount(segments + 1, graph.is_surface)[1:]
    parents[np.bincount(parents, surface_sizes, len(sizes))[parents] < MIN_VOXEL_COUNT / 2] = -1
    segments = renumber_labels(np.append(parents, -1)[segments])
    if segments.max(initial=0) < 1:
        return segments

    origin = graph.points[0] if sensor is None else sensor.position
    descriptions = _describe_segments(graph, segments, origin, frame)
    sizes = np.array([segment.voxel_count for segment in descriptions])
    contacts = _find_main_contacts(graph, segments, sizes)
    links = [pair for pair in contacts.items() if _is_appendage(*(descriptions[index] for index in pair))]
    if sensor is None:
        links += [pair for pair in contacts.items() if _is_covered(*(descriptions[index] for index in pair))]
    centers = np.array([(*segment.center, segment.top) for segment in descriptions])
    for index, indices in enumerate(find_nearest_neighbors(centers, centers, _CANDIDATE_COUNT).indices.tolist()):
        segment = descriptions[index]
        candidates = {other: descriptions[other] for other in indices if other not in (index, -1)}
        if segment.is_concave:
            links += [(index, other) for other in _find_container_parts(segment, candidates)]
        for other, candidate in candidates.items():
            if _is_lid(segment, candidate) or (
                sensor is not None and index < other and _is_split_by_occluder(segment, candidate, candidates.values())
            ):
                links.append((index, other))
    parents = np.arange(len(descriptions))
    for first, second in links:
        while parents[first] != first:
            first = parents[first]
        while parents[second] != second:
            second = parents[second]
        parents[max(first, second)] = min(first, second)
    return renumber_labels(np.append(find_roots(parents), -1)[segments])


def renumber_labels(labels: np.ndarray) -> np.ndarray:
    """Return `labels` as consecutive int32 values from 0, in the same order. -1 stays -1."""
    is_used = np.bincount(labels + 1, minlength=1) > 0
    is_used[0] = False
    return np.asarray((np.cumsum(is_used, dtype=np.int32) - 1)[labels + 1])


def _find_main_contacts(graph: SurfaceGraph, segments: np.ndarray, sizes: np.ndarray) -> dict[int, int]:
    """Return for each segment that touches larger ones the one with which it shares the most edges."""
    pairs, pair_indices = find_label_pairs(segments[find_cut_edges(graph.neighbors, segments)])
    pairs = pairs[np.argsort(np.bincount(pair_indices), kind="stable")]
    return dict(np.where(sizes[pairs[:, :1]] < sizes[pairs[:, 1:]], pairs, pairs[:, ::-1]).tolist())


def _describe_segments(
    graph: SurfaceGraph, segments: np.ndarray, origin: np.ndarray, frame: np.ndarray
) -> list[_Segment]:
    order, offsets = group_by_label(segments, segments.max() + 1)
    footprints = fit_footprints(graph.points, order, offsets, origin, frame)
    bottoms = footprints.bottoms.tolist()
    tops = footprints.tops.tolist()
    descriptions = []
    for index in range(len(offsets) - 1):
        voxels = order[offsets[index] : offsets[index + 1]]
        voxel_count = len(voxels)
        if np.count_nonzero(graph.is_surface[voxels]) > MIN_VOXEL_COUNT / 3:
            voxels = voxels[graph.is_surface[voxels]]
        voxels = voxels[:: len(voxels) // _MAX_SAMPLE_SIZE + 1]
        points = (graph.points[voxels] - origin) @ frame.T
        normals = graph.normals[voxels] @ frame.T
        samples = np.concatenate([points[:, :2], normals[:, :2]], axis=1)
        samples -= samples.sum(0) / len(samples)
        covariance = (samples.T @ samples / len(samples)).tolist()
        spread = math.sqrt((covariance[0][0] + covariance[1][1]) * max(covariance[2][2] + covariance[3][3], 0.1))
        is_concave = covariance[0][2] + covariance[1][3] < _MAX_CONCAVITY * spread
        box = footprints.centers[index], footprints.sizes[index], bottoms[index], tops[index]
        descriptions.append(_Segment(voxel_count, float(graph.widths[voxels[0]]), points, normals, *box, is_concave))
    return descriptions


def _is_appendage(small: _Segment, large: _Segment) -> bool:
    """Return whether `small`, which touches `large`, is a handle on its side, and does not stand beside it or on it."""
    if small.voxel_count > _MAX_APPENDAGE_FRACTION * large.voxel_count:
        return False
    top = compute_quantile(large.points[:, 2], 0.9)
    return bool(large.bottom + 2 * small.width < small.bottom < top - 2 * small.width)


def _is_covered(small: _Segment, large: _Segment) -> bool:
    """Return whether `small` is the underside or an inner wall of `large`, as a scan from all sides shows them."""
    distance = np.linalg.norm(small.center - large.center)
    is_within = distance < large.size[1] / 2 and distance + small.size[0] / 2 < large.size[0] / 2 + 2 * small.width
    return bool(is_within and small.top < large.top + small.width)


def _find_container_parts(inside: _Segment, candidates: dict[int, _Segment]) -> list[int]:
    """Return the keys of the `candidates` that are the near wall or the bottom of the container with this `inside`."""
    # The horizontal normals of a container's inside point to its axis: solve for the point nearest to those lines.
    tangents = inside.normals[:, 1::-1] * (1, -1)
    targets = np.einsum("ij,ij->i", tangents, inside.points[:, :2] - inside.center)
    axis = inside.center + np.linalg.solve(tangents.T @ tangents + 0.01 * np.eye(2), tangents.T @ targets)
    radius = min(compute_lengths(inside.points[:, :2] - axis).max(), 0.75 * inside.size[0])
    parts = []
    for index, candidate in candidates.items():
        if candidate.top > inside.top + 2.5 * inside.width:
            continue
        distances = compute_lengths(candidate.points[:, :2] - axis)
        is_wall = candidate.top > inside.top - 3 * inside.width
        is_bottom = candidate.bottom > inside.bottom - 4 * inside.width
        if (is_wall or is_bottom) and np.mean(distances < 1.25 * radius + 2 * inside.width) > 0.8:
            parts.append(index)
    return parts


def _is_lid(lid: _Segment, body: _Segment) -> bool:
    """Return whether `lid` is a horizontal face that a strip of missing points separates from the top of `body`."""
    if lid.top - lid.bottom > 3 * lid.width or not -1.5 * lid.width < lid.top - body.top < 5 * lid.width:
        return False
    if body.top - body.bottom < 4 * lid.width or body.normals[:, 2].max() > 0.97:
        return False
    return bool(np.linalg.norm(lid.center - body.center) < 0.6 * lid.size[0])


def _is_split_by_occluder(first: _Segment, second: _Segment, others: Iterable[_Segment]) -> bool:
    """Return whether two segments continue each other's surface, across a gap that `others` hide from the origin."""
    width = max(first.width, second.width)
    if abs(first.top - second.top) > 2 * width:
        return False
    if np.linalg.norm(first.center - second.center) > 2 * (first.size[0] + second.size[0]):
        return False
    offsets = second.points[None, ::2] - first.points[::2, None]
    distances = np.sqrt(np.einsum("ijk,ijk->ij", offsets, offsets))
    heights = np.maximum(
        np.abs(np.einsum("ijk,ik->ij", offsets, first.normals[::2])),
        np.abs(np.einsum("ijk,jk->ij", offsets, second.normals[::2])),
    )
    is_continued = (heights < width + 0.06 * distances) & (first.normals[::2] @ second.normals[::2].T > 0.96)
    is_continued &= np.abs(offsets[..., 2]) < 3 * width
    is_side = first.normals[::2, 2] < 0.7
    if min(is_continued.any(1).mean(), is_continued.any(0).mean()) < 0.3 or not is_continued[is_side].any():
        return False
    # The shortest connections between the two surfaces must be hidden along their length.
    distances[~is_continued] = np.inf
    starts = np.argsort(distances.min(1))[: min(6, np.count_nonzero(is_continued.any(1)))]
    steps = offsets[starts, distances[starts].argmin(1)]
    probes = (first.points[::2][starts] + np.reshape([0.3, 0.5, 0.7], (3, 1, 1)) * steps).reshape(-1, 3)
    probe_ranges = compute_lengths(probes)
    is_hidden = np.zeros(len(probes), bool)
    for occluder in (other for other in others if other is not second):
        along = occluder.points @ (probes / probe_ranges[:, None]).T
        squared_distances = np.square(compute_lengths(occluder.points))[:, None] - along**2
        squared_spacing = 2 * occluder.width**2 * occluder.voxel_count / len(occluder.points)
        is_hidden |= ((squared_distances < squared_spacing) & (along < probe_ranges - width)).any(0)
    return bool(is_hidden.mean() > 0.7)
