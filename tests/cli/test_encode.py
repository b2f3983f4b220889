"""`pointfold encode`."""

from pathlib import Path

import numpy as np
import pytest
from command_line import run_command
from helpers import make_furniture

import pointfold as pf

CHAIR = make_furniture(1, 2)[0][0] + 5e5


@pytest.fixture(autouse=True)
def input_file(working_directory):
    np.save("chair.npy", np.vstack([[np.nan] * 3, CHAIR]))


def test_fisher_vectors_are_those_of_the_normalized_cloud():
    run_command("encode chair.npy --method 3dmfv --grid 5 -o out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["fisher_vectors"], pf.fisher_vectors(pf.normalize([CHAIR]), 5))
    assert np.load("out.npz")["paths"].tolist() == ["chair.npy"]


def test_ellipsoid_index_counts_the_non_finite_rows_of_the_file():
    run_command("encode chair.npy --method ellipsoid --resolution 4 -o out.npz")
    expected = pf.ellipsoid_maps(pf.normalize([CHAIR]), resolution=4).index + 1
    np.testing.assert_array_equal(np.load("out.npz")["index"], expected)


def test_frame_selects_the_axes_of_the_ellipsoids():
    run_command("encode chair.npy --method ellipsoid --resolution 4 --frame parent -o out.npz")
    expected = pf.ellipsoid_maps(pf.normalize([CHAIR]), resolution=4, frame="parent").ellipsoids
    np.testing.assert_array_equal(np.load("out.npz")["ellipsoids"], expected)


def test_earlier_output_of_either_method_is_replaced():
    for method in "3dmfv", "ellipsoid", "3dmfv":
        assert run_command(f"encode chair.npy --method {method} -o out.npz").status == 0


def test_other_archive_is_replaced_only_with_overwrite():
    np.savez("out.npz", paths=["mine"], measurements=[1, 2])
    original = Path("out.npz").read_bytes()
    assert run_command("encode chair.npy --method 3dmfv -o out.npz").status == 1
    assert Path("out.npz").read_bytes() == original
    assert run_command("encode chair.npy --method 3dmfv -o out.npz --overwrite").status == 0
