"""Parsing up directions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pointfold as pf
from pointfold.core.up_axis import parse_up_axes, parse_up_axis
from pointfold.transforms.preprocess import get_up_rotation

VECTORS = st.tuples(*[st.floats(-100, 100)] * 3).filter(lambda vector: np.linalg.norm(vector) > 1e-3)


@pytest.mark.parametrize("up", [(0, -8, -6), np.array([0, -0.8, -0.6]), "0,-0.8,-0.6", "(-0, -.8, -.6)", "0 -4 -3"])
def test_vector_spellings_have_one_normal_form(up):
    assert parse_up_axis(up) == "0,-0.8,-0.6"


def test_vector_along_an_axis_is_that_axis():
    assert parse_up_axis([0, -2, 0]) == "-y"


@pytest.mark.parametrize("up", [(0, 0, 0), (0, 1), "1,2,3,4", "0,nan,1", "0,inf,1", "a,b,c", 3, [[0, 0, 1]]])
def test_invalid_vector_is_rejected(up):
    with pytest.raises(pf.PointfoldError, match="three finite numbers"):
        parse_up_axis(up)


@given(VECTORS)
def test_parsing_is_idempotent(vector):
    assert parse_up_axis(parse_up_axis(vector)) == parse_up_axis(vector)


@given(VECTORS)
def test_rotation_is_proper_and_maps_the_vector_to_z(vector):
    rotation = get_up_rotation(parse_up_axis(vector))
    np.testing.assert_allclose(rotation @ vector / np.linalg.norm(vector), [0, 0, 1], atol=1e-5)
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-9)
    assert np.linalg.det(rotation) > 0


@pytest.mark.parametrize(
    ("up", "expected"),
    [((0, 0, 1), None), ("+z", None), (np.eye(3), ["+x", "+y", "+z"]), (["y", None, (0, 0, -1)], ["+y", None, "-z"])],
)
def test_direction_for_each_cloud_is_distinguished_from_one_vector(up, expected):
    assert parse_up_axes(up) == expected
