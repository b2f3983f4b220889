import numpy as np
import torch

from pointfold.ellipsoid.coverage import average_pixels, best_labels, point_usage

INDEX = np.array([0, 3, 3, -1])


def test_point_usage_counts_distinct_points():
    assert point_usage(INDEX, 4) == 0.5


def test_unused_point_takes_the_label_of_the_nearest_used_point():
    points = np.array([[0.0, 0, 0], [1, 0, 0], [4, 0, 0], [9, 0, 0]])
    assert best_labels(points, [5, 6, 7, 8], INDEX).tolist() == [5, 5, 5, 8]


def test_pixels_are_averaged_by_point():
    row_indices, means = average_pixels(torch.tensor([[1.0], [2], [4], [9]]), torch.from_numpy(INDEX), 4)
    assert row_indices.tolist() == [0, 3]
    assert means.tolist() == [[1], [3]]
