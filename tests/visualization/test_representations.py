import numpy as np
from helpers import make_random_cloud
from scipy.spatial.transform import Rotation

from pointfold.visualization.representations import build_ellipsoid_figures


def test_ellipsoid_outlines_follow_their_partitions():
    points = Rotation.from_rotvec([0.5, 1, -0.7]).apply(make_random_cloud(0, 2048) * [1, 1, 0])
    normal = np.linalg.svd(points - points.mean(axis=0), full_matrices=False).Vh[2]
    layers = build_ellipsoid_figures(points, 8, 16)[0].layers
    assert len(layers) == 16
    for partition, outline in zip(layers[::2], layers[1::2], strict=True):
        offsets = outline.points - partition.points.mean(axis=0)
        assert np.linalg.norm(np.nanmean(offsets, axis=0)) < 0.15
        assert np.nanmax(np.abs(offsets @ normal)) < 0.05
