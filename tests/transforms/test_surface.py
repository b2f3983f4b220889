import numpy as np
import pytest

import pointfold as pf
from pointfold.transforms.surface import sample_surface

VERTICES = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [3, 0, 1], [0, 1, 1.0]])


def sample_points(faces, face_mask=None):
    return sample_surface(pf.Cloud(VERTICES, faces=faces), 1000, face_mask).interpolate(VERTICES)


def test_mesh_is_sampled_uniformly_by_area():
    points = sample_points([[0, 1, 2], [3, 4, 5]])
    assert points[:, 2].mean() == pytest.approx(0.75, abs=0.002)
    np.testing.assert_allclose(points[points[:, 2] > 0.5].mean(0), VERTICES[3:].mean(0), atol=0.02)


def test_sample_is_invariant_to_face_and_corner_order():
    np.testing.assert_allclose(sample_points([[4, 5, 3], [1, 2, 0]]), sample_points([[0, 1, 2], [3, 4, 5]]))


def test_masked_faces_are_not_sampled():
    assert not sample_points([[0, 1, 2], [3, 4, 5]], np.array([True, False]))[:, 2].any()
