"""Labeling of a neighbor graph: connected components, watershed basins, creases and the edges between labels."""

from pointfold.ops.graphs.kernel import (
    find_anchors,
    find_cut_edges,
    group_by_label,
    label_components,
    label_peaks,
    measure_creases,
)

__all__ = ["find_anchors", "find_cut_edges", "group_by_label", "label_components", "label_peaks", "measure_creases"]
