"""Numba kernels on a neighbor graph: a (V, k) int32 array of each node's neighbors, in which -1 is no edge."""

import numpy as np

from pointfold.runtime.jit import jit_helper, jit_kernel


@jit_helper
def _find_root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@jit_kernel
def label_components(neighbors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return each node's connected component, numbered from 0 in the order of the nodes.

    Only edges between nodes with the same int32 entry of `groups` count. A node in a negative group gets -1.
    """
    parents = np.empty(len(neighbors), np.int64)
    for node in range(len(neighbors)):
        parents[node] = node
    for node in range(len(neighbors)):
        if groups[node] < 0:
            continue
        root = _find_root(parents, node)
        for slot in range(neighbors.shape[1]):
            neighbor = neighbors[node, slot]
            if neighbor >= 0 and groups[neighbor] == groups[node]:
                other = _find_root(parents, np.int64(neighbor))
                parents[max(root, other)] = min(root, other)
                root = min(root, other)
    labels = np.full(len(neighbors), -1, np.int32)
    label_count = 0
    for node in range(len(neighbors)):
        if parents[node] != node:
            labels[node] = labels[parents[node]]
        elif groups[node] >= 0:
            labels[node] = label_count
            label_count += 1
    return labels


@jit_kernel
def find_anchors(
    points: np.ndarray, normals: np.ndarray, neighbors: np.ndarray, is_seed: np.ndarray, round_count: int
) -> np.ndarray:
    """Return for each node a seed that is at most `round_count` edges away, or -1. A seed is its own anchor.

    Among its neighbors' anchors, a node takes the nearest, where distance along the anchor's normal counts more.
    """
    anchors = np.full(len(points), -1, np.int32)
    for node in range(len(points)):
        if is_seed[node]:
            anchors[node] = node
    costs = np.full(len(points), np.inf)
    for _ in range(round_count):
        previous = anchors.copy()
        for node in range(len(points)):
            if is_seed[node]:
                continue
            for other in neighbors[node]:
                if other < 0 or previous[other] < 0 or previous[other] == anchors[node]:
                    continue
                squared_distance = height = 0.0
                for axis in range(3):
                    offset = points[node, axis] - points[previous[other], axis]
                    squared_distance += offset * offset
                    height += offset * normals[previous[other], axis]
                if squared_distance + 16 * height * height < costs[node]:
                    costs[node] = squared_distance + 16 * height * height
                    anchors[node] = previous[other]
    return anchors


@jit_kernel
def measure_creases(points: np.ndarray, normals: np.ndarray, neighbors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's least cosine between its normal and a neighbor's: over all edges, and over concave edges."""
    min_cosines = np.ones(len(points))
    min_concave_cosines = np.ones(len(points))
    for node in range(len(points)):
        for other in neighbors[node]:
            if other < 0:
                continue
            cosine = divergence = 0.0
            for axis in range(3):
                cosine += normals[node, axis] * normals[other, axis]
                divergence += (normals[node, axis] - normals[other, axis]) * (points[node, axis] - points[other, axis])
            min_cosines[node] = min(min_cosines[node], cosine)
            min_concave_cosines[node] = min(min_concave_cosines[node], cosine if divergence < 0 else 1.0)
    return min_cosines, min_concave_cosines


@jit_kernel
def label_peaks(neighbors: np.ndarray, heights: np.ndarray, order: np.ndarray, saddle_ratio: float) -> np.ndarray:
    """Return for each node the peak of its watershed basin.

    `order` sorts the nodes by descending `heights`. Two basins merge where they meet at `saddle_ratio` times the
    height of the lower peak, or above.
    """
    parents = np.full(len(neighbors), -1, np.int64)
    for node in order:
        parents[node] = node
        for other in neighbors[node]:
            if other < 0 or parents[other] < 0:
                continue
            high = _find_root(parents, np.int64(other))
            low = _find_root(parents, node)
            if low != node and heights[low] > heights[high]:
                low, high = high, low
            if low == node or heights[node] >= saddle_ratio * heights[low]:
                parents[low] = high
    peaks = np.empty(len(neighbors), np.int32)
    for node in range(len(neighbors)):
        peaks[node] = _find_root(parents, node)
    return peaks


@jit_kernel
def find_cut_edges(neighbors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the (2, E) ends of the edges between nodes with different `labels`, neither of them negative."""
    edges = np.empty((2, 0), np.int32)
    for is_filling in False, True:
        count = 0
        for node in range(len(neighbors)):
            for other in neighbors[node]:
                if other >= 0 and labels[other] != labels[node] and min(labels[other], labels[node]) >= 0:
                    if is_filling:
                        edges[0, count] = node
                        edges[1, count] = other
                    count += 1
        if not is_filling:
            edges = np.empty((2, count), np.int32)
    return edges


@jit_kernel
def group_by_label(labels: np.ndarray, label_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (order, offsets), where `order[offsets[i] : offsets[i + 1]]` are the indices with label i, ascending.

    Negative labels are left out.
    """
    offsets = np.zeros(label_count + 2, np.int64)
    for label in labels:
        if label >= 0:
            offsets[label + 2] += 1
    for label in range(label_count):
        offsets[label + 2] += offsets[label + 1]
    order = np.empty(offsets[-1], np.int32)
    for index in range(len(labels)):
        if labels[index] >= 0:
            order[offsets[labels[index] + 1]] = index
            offsets[labels[index] + 1] += 1
    return order, offsets[:-1]
