import numpy as np
import pytest

import pointfold as pf
from pointfold.transforms.features import read_features

RGB = np.array([[255, 0, 51], [0, 102, 255]])
PACKED_RGB = (RGB @ [65536, 256, 1]).astype(np.uint32)
POINTS = np.zeros((2, 3))


@pytest.mark.parametrize(
    "fields",
    [
        dict(zip(["Red", "Green", "Blue"], RGB.T * 257, strict=True)),
        dict(zip("RGB", RGB.T / 255, strict=True)),
        {"colors": RGB.astype(np.uint8)},
        {"rgb": PACKED_RGB.view(np.float32)},
        {"rgb": PACKED_RGB.view(np.float32).astype(np.float64)},
        {"rgba": PACKED_RGB | 0xFF000000},
    ],
    ids=["16-bit", "float", "8-bit", "packed float32", "packed float parsed from text", "packed with alpha"],
)
def test_colors_are_scaled_to_the_unit_range(fields):
    np.testing.assert_allclose(read_features(pf.Cloud(POINTS, fields), ["rgb"]), RGB / 255, atol=1e-6)


def test_missing_value_becomes_the_channel_median():
    cloud = pf.Cloud(np.zeros((4, 3)), {"intensity": np.array([1, np.nan, 3, 8])})
    assert read_features(cloud, ["intensity"])[1, 0] == 3


def test_mesh_without_normals_uses_its_faces():
    mesh = pf.Cloud(np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]]), faces=[[0, 1, 2]])
    np.testing.assert_allclose(read_features(mesh, ["normals"]), [[0, 0, 1]] * 3)


def test_missing_feature_is_rejected():
    with pytest.raises(pf.PointfoldError, match="needs intensity"):
        read_features(pf.Cloud(POINTS), ["intensity"])


def test_text_feature_is_rejected():
    with pytest.raises(pf.PointfoldError, match="must hold 3 number"):
        read_features(pf.Cloud(POINTS, {"color": np.array(["red", "blue"])}), ["rgb"])
