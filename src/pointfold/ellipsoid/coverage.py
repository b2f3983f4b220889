"""The mapping from pixels back to points, and the fraction of a cloud that the maps cover (the paper's section 3.4)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointfold.ops.neighbors import find_neighbors


def average_pixels(values: Tensor, index: Tensor, point_count: int) -> tuple[Tensor, Tensor]:
    """Average the (P, C) pixel `values` by their (P,) `index` into a cloud of `point_count` points.

    Return the (R,) indices of the points that have a pixel, and their (R, C) means.
    """
    bins = index + 1  # Bin 0 collects the pixels of empty partitions.
    sums = values.new_zeros(point_count + 1, values.shape[1]).index_add_(0, bins, values)[1:]
    pixel_counts = torch.bincount(bins, minlength=point_count + 1)[1:]
    row_indices = pixel_counts.nonzero()[:, 0]
    return row_indices, sums[row_indices] / pixel_counts[row_indices, None]


def point_usage(index: Any, count: int) -> float:
    """Return the fraction of a cloud's `count` points that occur in `index`, which holds any of its entries."""
    return len(_find_used_rows(index)) / count


def best_labels(points: Any, labels: Any, index: Any) -> np.ndarray:
    """Return the (N,) labels of one cloud's (N, 3) `points` if every pixel of its `index` is labeled correctly.

    A point that is in no map takes the label of the nearest one that is. The IoU of the result against
    the true (N,) `labels` is an upper bound for any segmenter on these maps.
    """
    cloud = torch.as_tensor(points, dtype=torch.float32).cpu()
    used_rows = _find_used_rows(index)
    unused_rows = np.setdiff1d(np.arange(len(cloud)), used_rows, assume_unique=True)
    nearest_indices = find_neighbors(cloud[None, used_rows], cloud[None, unused_rows], 1)[0, :, 0].numpy()
    predictions = torch.as_tensor(labels).cpu().numpy().copy()
    predictions[unused_rows] = predictions[used_rows[nearest_indices]]
    return predictions


def _find_used_rows(index: Any) -> np.ndarray:
    pixel_counts = np.bincount(torch.as_tensor(index).cpu().numpy().ravel() + 1)
    return np.flatnonzero(pixel_counts[1:])
