"""NumPy and SciPy references for the graph kernels."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def label_components(neighbors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """See `pointfold.ops.graphs.kernel.label_components`."""
    nodes, slots = np.nonzero((neighbors >= 0) & (groups[neighbors] == groups[:, None]))
    graph = coo_array((np.ones(len(nodes)), (nodes, neighbors[nodes, slots])), shape=(len(groups), len(groups)))
    components = connected_components(graph, directed=False)[1]
    labels = np.full(len(groups), -1)
    labels[groups >= 0] = np.unique(components[groups >= 0], return_inverse=True)[1]
    return labels


def find_cut_edges(neighbors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """See `pointfold.ops.graphs.kernel.find_cut_edges`."""
    is_labeled = (neighbors >= 0) & (labels[neighbors] >= 0) & (labels[:, None] >= 0)
    nodes, slots = np.nonzero(is_labeled & (labels[neighbors] != labels[:, None]))
    return np.stack([nodes, neighbors[nodes, slots]])


def measure_creases(points: np.ndarray, normals: np.ndarray, neighbors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """See `pointfold.ops.graphs.kernel.measure_creases`."""
    cosines = np.where(neighbors >= 0, (normals[:, None] * normals[neighbors]).sum(2), 1)
    is_concave = ((normals[:, None] - normals[neighbors]) * (points[:, None] - points[neighbors])).sum(2) < 0
    return cosines.min(1, initial=1), np.where(is_concave, cosines, 1).min(1, initial=1)


def find_anchors(
    points: np.ndarray, normals: np.ndarray, neighbors: np.ndarray, is_seed: np.ndarray, round_count: int
) -> np.ndarray:
    """See `pointfold.ops.graphs.kernel.find_anchors`."""
    anchors = np.where(is_seed, np.arange(len(points)), -1)
    for _ in range(round_count):
        candidates = np.column_stack([anchors, np.where(neighbors >= 0, anchors[neighbors], -1)])
        offsets = points[:, None] - points[candidates]
        costs = np.square(offsets).sum(2) + 16 * np.square((offsets * normals[candidates]).sum(2))
        best_slots = np.where(candidates >= 0, costs, np.inf).argmin(1)
        anchors = candidates[np.arange(len(points)), best_slots]
    return anchors


def label_peaks(neighbors: np.ndarray, heights: np.ndarray, order: np.ndarray, saddle_ratio: float) -> np.ndarray:
    """See `pointfold.ops.graphs.kernel.label_peaks`."""
    peaks = np.full(len(neighbors), -1)
    for node in order:
        peaks[node] = node
        for other in neighbors[node]:
            if other >= 0 and peaks[other] >= 0:
                low, high = sorted([peaks[node], peaks[other]], key=lambda peak: heights[peak])
                if low == node or heights[node] >= saddle_ratio * heights[low]:
                    peaks[peaks == low] = high
    return peaks


def group_by_label(labels: np.ndarray, label_count: int) -> tuple[np.ndarray, np.ndarray]:
    """See `pointfold.ops.graphs.kernel.group_by_label`."""
    order = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
    return order, np.searchsorted(labels[order], np.arange(label_count + 1))
