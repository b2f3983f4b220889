"""Corrupt text, PLY, PCD, array and `.bin` files."""

import struct

import numpy as np
import pytest
from helpers import write_file
from hypothesis import given, settings
from hypothesis import strategies as st

import pointfold as pf

PLY = "ply\nformat {} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n{}end_header\n"
PCD = "VERSION .7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH {0}\nHEIGHT 1\nPOINTS {0}\nDATA {1}\n"
FACE_ELEMENT = "element face 2\nproperty list uchar int vertex_indices\nproperty uchar part\n"
SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], "<f4")
ROWS = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"
VALID_FILES = {
    "ascii.ply": (PLY.format("ascii", 4, FACE_ELEMENT) + ROWS + "4 0 1 2 3 7\n3 0 1 2 8\n").encode(),
    "binary.ply": PLY.format("binary_little_endian", 4, FACE_ELEMENT).encode()
    + SQUARE.tobytes()
    + struct.pack("<B4iBB3iB", 4, 0, 1, 2, 3, 7, 3, 0, 1, 2, 8),
    "ascii.pcd": (PCD.format(4, "ascii") + ROWS).encode(),
    "binary.pcd": PCD.format(4, "binary").encode() + SQUARE.tobytes(),
    "compressed.pcd": PCD.format(4, "binary_compressed").encode()
    + struct.pack("<IIB", 38, 48, 31)
    + SQUARE.T.tobytes()[:32]
    + bytes([0, 0, 0xE0, 6, 0]),
    "cloud.csv": b"4\nx,y,z\n" + ROWS.replace(" ", ",").encode(),
    "cloud.bin": np.column_stack([SQUARE, SQUARE[:, 0]]).tobytes(),
}
INSERTIONS = st.binary(max_size=4) | st.sampled_from([b"-1", b"99999999", b"\n", b" ", b"nan", b'"'])
EDITS = st.lists(st.tuples(st.integers(0, 400), st.integers(0, 6), INSERTIONS), min_size=1, max_size=3)
LARGE_COUNTS = [150_000_000, 200_000_000, 4_000_000_000]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", VALID_FILES)
@settings(max_examples=60)
@given(edits=EDITS)
def test_corrupt_file_raises_only_pointfold_error(tmp_path, name, edits):
    data = VALID_FILES[name]
    for offset, removed_count, insertion in edits:
        offset %= len(data) + 1
        data = data[:offset] + insertion + data[offset + removed_count :]
    try:
        cloud = pf.read(write_file(tmp_path / name, data))
    except pf.PointfoldError as error:
        assert name in str(error)
    else:
        assert cloud.points.shape[1:] == (3,)
        assert cloud.faces is None or cloud.faces.max() < len(cloud)


@pytest.mark.parametrize("point_count", LARGE_COUNTS)
@pytest.mark.parametrize("name", ["ascii.ply", "binary.ply", "ascii.pcd", "binary.pcd", "cloud.pts"])
def test_header_with_excessive_count_is_rejected(tmp_path, name, point_count):
    headers = {
        "ascii.ply": PLY.format("ascii", point_count, ""),
        "binary.ply": PLY.format("binary_big_endian", point_count, ""),
        "ascii.pcd": PCD.format(point_count, "ascii"),
        "binary.pcd": PCD.format(point_count, "binary"),
        "cloud.pts": f"{point_count}\n",
    }
    with pytest.raises(pf.ReadError, match=r"truncated|limit"):
        pf.read(write_file(tmp_path / name, headers[name] + ROWS))


@pytest.mark.parametrize("point_count", LARGE_COUNTS)
def test_npy_with_excessive_shape_is_rejected(tmp_path, point_count):
    with (tmp_path / "cloud.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (point_count, 3)})
    with pytest.raises(pf.ReadError, match=r"truncated|limit"):
        pf.read(tmp_path / "cloud.npy")


@pytest.mark.parametrize("point_count", LARGE_COUNTS)
def test_hdf5_with_excessive_shape_is_rejected(tmp_path, point_count):
    with pytest.importorskip("h5py").File(tmp_path / "cloud.h5", "w") as file:
        file.create_dataset("points", (point_count, 3), "f4")
    with pytest.raises(pf.ReadError, match=r"truncated|limit"):
        pf.read(tmp_path / "cloud.h5")


@pytest.mark.parametrize(
    ("name", "message"), [("absent.ply", "No such file"), ("empty.ply", "empty"), ("a.plyy", r"Did you mean '\.ply'")]
)
def test_missing_empty_or_unknown_file_names_the_cause(tmp_path, name, message):
    write_file(tmp_path / "empty.ply", "")
    write_file(tmp_path / "a.plyy", "ply")
    with pytest.raises(pf.ReadError, match=message):
        pf.read(tmp_path / name)
