"""Segmentation of a surface graph at concave creases and steps.

Smooth regions are found first. Every edge between two regions then votes on whether they meet convexly, and
regions merge while the votes are in favor, so that a few wrong normals do not join two objects.
"""

import heapq

import numpy as np

from pointfold.inference.instances.surface_graph import SurfaceGraph
from pointfold.ops.graphs import find_anchors, find_cut_edges, label_components, measure_creases

_MIN_COSINE = 0.87  # between neighboring normals within a region
_MIN_CONCAVE_COSINE = 0.93
_MAX_RESIDUAL = 0.35  # in voxel widths
_MIN_SEED_COUNT = 5
_GROWTH_ROUND_COUNT = 4
_MAX_CONVEX_HEIGHT = 1.0  # of a neighboring region above the tangent plane, in voxel widths
_MIN_CONTACT = 1.5  # net convex votes, over the square root of the smaller region's voxel count


def segment_convex_parts(graph: SurfaceGraph) -> np.ndarray:
    """Return each voxel's int32 segment, or -1 for a voxel that is on no surface."""
    min_cosines, min_concave_cosines = measure_creases(graph.points, graph.normals, graph.neighbors)
    is_seed = graph.is_surface & (graph.residuals < _MAX_RESIDUAL)
    is_seed &= (min_cosines > _MIN_COSINE) & (min_concave_cosines > _MIN_CONCAVE_COSINE)
    regions = label_components(graph.neighbors, is_seed.astype(np.int32) - 1)
    is_seed &= np.bincount(regions + 1)[regions + 1] >= _MIN_SEED_COUNT
    anchors = find_anchors(graph.points, graph.normals, graph.neighbors, is_seed, _GROWTH_ROUND_COUNT)
    regions = np.where(anchors >= 0, regions[anchors], np.int32(-1))
    region_count = regions.max(initial=-1) + 1
    segments = np.append(_merge_regions(*_collect_votes(graph, regions, anchors), region_count), -1)[regions]

    # Thin and rough structures have no smooth region. Each connected one is a segment.
    is_rough = (anchors < 0) & graph.is_surface
    if is_rough.any():
        rough_segments = label_components(graph.neighbors, is_rough.astype(np.int32) - 1)
        segments[is_rough] = region_count + rough_segments[is_rough]
    return segments.astype(np.int32)


def _collect_votes(graph: SurfaceGraph, regions: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (P, 2) pairs of adjacent regions, and their (P,) net convex votes."""
    ends = find_cut_edges(graph.neighbors, regions)
    sizes = np.bincount(regions + 1)[1:]
    first, second = anchors[ends]
    offsets = graph.points[second] - graph.points[first]
    heights = np.maximum(
        np.einsum("ij,ij->i", graph.normals[first], offsets), -np.einsum("ij,ij->i", graph.normals[second], offsets)
    )
    is_convex = heights < _MAX_CONVEX_HEIGHT * graph.widths[first]
    pairs, pair_indices = find_label_pairs(regions[ends])
    votes = np.bincount(pair_indices, np.where(is_convex, 1.0, -1.0))
    return pairs, votes - _MIN_CONTACT * np.sqrt(sizes[pairs].min(1)) * (votes > 0)


def find_label_pairs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (P, 2) distinct unordered pairs among the columns of (2, E) `labels`, and each column's pair."""
    keys = np.minimum(*labels).astype(np.int64) << 32 | np.maximum(*labels)
    keys, pair_indices = np.unique(keys, return_inverse=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1), pair_indices


def _merge_regions(pairs: np.ndarray, votes: np.ndarray, region_count: int) -> np.ndarray:
    """Return each region's representative after greedy additive edge contraction, which sums the `votes` of groups."""
    weights: list[dict[int, float]] = [{} for _ in range(region_count)]
    heap = []
    for (first, second), weight in zip(pairs.tolist(), votes.tolist(), strict=True):
        weights[first][second] = weights[second][first] = weight
        heap.append((-weight, first, second))
    heapq.heapify(heap)
    parents = np.arange(region_count)
    while heap and heap[0][0] < 0:
        negative_weight, first, second = heapq.heappop(heap)
        if weights[first].get(second) != -negative_weight:
            continue
        if len(weights[first]) < len(weights[second]):
            first, second = second, first
        parents[second] = first
        for other, weight in weights[second].items():
            del weights[other][second]
            if other != first:
                weights[first][other] = weights[other][first] = weights[first].get(other, 0.0) + weight
                heapq.heappush(heap, (-weights[first][other], first, other))
        weights[second] = {}
    return find_roots(parents)


def find_roots(parents: np.ndarray) -> np.ndarray:
    """Return the root of each node in the forest `parents`, where a root is its own parent."""
    while not np.array_equal(parents[parents], parents):
        parents = parents[parents]
    return parents
