import numpy as np
import pytest
from dataset_files import SQUARE, write_classified_las
from helpers import write_file

import pointfold as pf
from pointfold.datasets.encoding import encode_files, extract_paper_points


def encode_square(output, overwrite=False):
    path = write_file(output.with_name("square.xyz"), SQUARE)
    return encode_files([path], output, lambda clouds: {"fisher_vectors": np.stack(clouds)}, None, None, overwrite)


def test_other_file_is_not_replaced(tmp_path):
    np.savez(tmp_path / "a.npz", results=[1])
    with pytest.raises(pf.PointfoldError, match="--overwrite"):
        encode_square(tmp_path / "a.npz")
    assert np.load(tmp_path / "a.npz").files == ["results"]


def test_overwrite_replaces_another_file(tmp_path):
    encode_square(write_file(tmp_path / "a.npz", "text"), overwrite=True)
    assert np.load(tmp_path / "a.npz")["fisher_vectors"].shape == (1, 4, 3)


def test_earlier_output_is_replaced(tmp_path):
    encode_square(tmp_path / "a.npz")
    assert encode_square(tmp_path / "a.npz") == 1


def test_noise_rows_are_not_encoded(tmp_path):
    _, row_indices = extract_paper_points(pf.read(write_classified_las(tmp_path / "a.las", [2, 7, 2, 18])))
    assert row_indices.tolist() == [0, 2]
