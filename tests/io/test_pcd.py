import struct

import numpy as np
import pytest
from helpers import write_file
from hypothesis import given
from hypothesis import strategies as st

import pointfold as pf
from pointfold import io
from pointfold.io.columns import unpack_rgb

SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], "<f4")
XYZ = [("x", "f4"), ("y", "f4"), ("z", "f4")]
COLORS = [[200, 30, 10], [10, 20, 30], [144, 0, 0], [255, 255, 255]]
COLOR_BITS = np.array([0xFFC81E0A, 0xFF0A141E, 0xFF900000, 0xFFFFFFFF], np.uint32)


def format_header(layout, encoding, height=1):
    dtypes = [np.dtype(layout)[name] for name, *_ in layout]
    return (
        "# .PCD v0.7\n# scanner 12\nVERSION 0.7\n"
        f"FIELDS {' '.join(name for name, *_ in layout)}\n"
        f"SIZE {' '.join(str(dtype.base.itemsize) for dtype in dtypes)}\n"
        f"TYPE {' '.join(dtype.base.kind.upper() for dtype in dtypes)}\n"
        f"COUNT {' '.join(str(np.prod(dtype.shape, dtype=int)) for dtype in dtypes)}\n"
        f"WIDTH {4 // height}\nHEIGHT {height}\nVIEWPOINT 1 2 3 1 0 0 0\nPOINTS 4\nDATA {encoding}\n"
    ).encode()


def write_ascii_pcd(path, field, cells):
    rows = "".join(f"{x} {y} {z} {cell}\n" for (x, y, z), cell in zip(SQUARE, cells, strict=True))
    return write_file(path, format_header([*XYZ, field], "ascii") + rows.encode())


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("ascii", b"0 0 0\n1 0 0\n1 1 0\n0 1 0\n"),
        ("binary", SQUARE.tobytes()),
        ("binary_compressed", struct.pack("<IIB", 38, 48, 31) + SQUARE.T.tobytes()[:32] + bytes([0, 0, 0xE0, 6, 0])),
    ],
    ids=["ascii", "binary", "compressed"],
)
def test_reads_points_in_file_order(tmp_path, encoding, body):
    cloud = pf.read(write_file(tmp_path / "cloud.pcd", format_header(XYZ, encoding) + body))
    np.testing.assert_array_equal(cloud.points, SQUARE)


@pytest.mark.parametrize(("labels", "dtype"), [([0, 1, 2, 3], np.uint32), ([-1, 1, 2, 3], np.int32)])
def test_replaced_label_keeps_its_type_if_the_values_fit(tmp_path, labels, dtype):
    cloud = pf.read(write_ascii_pcd(tmp_path / "cloud.pcd", ("label", "u4"), [9] * 4))
    io.write(cloud, tmp_path / "output.pcd", {"label": np.array(labels, np.int32)}, {})
    actual = pf.read(tmp_path / "output.pcd").fields["label"]
    np.testing.assert_array_equal(actual, np.array(labels, dtype), strict=True)


def test_packed_colors_are_unpacked_in_text_output(tmp_path):
    body = np.column_stack([SQUARE.view(np.uint32), COLOR_BITS]).tobytes()
    cloud = pf.read(write_file(tmp_path / "cloud.pcd", format_header([*XYZ, ("rgb", "f4")], "binary") + body))
    io.write(cloud, tmp_path / "output.csv", {}, {})
    fields = pf.read(tmp_path / "output.csv").fields
    assert np.column_stack([fields["red"], fields["green"], fields["blue"]]).tolist() == COLORS


@pytest.mark.parametrize(
    ("type_code", "cells"),
    [("u4", COLOR_BITS), ("f4", COLOR_BITS), ("f4", (COLOR_BITS & 0xFFFFFF).view(np.float32))],
    ids=["integers", "integers_declared_as_float", "floats"],
)
def test_reads_ascii_packed_colors(tmp_path, type_code, cells):
    cloud = pf.read(write_ascii_pcd(tmp_path / "cloud.pcd", ("rgb", type_code), cells))
    assert unpack_rgb(cloud.fields["rgb"]).tolist() == COLORS


def test_colors_printed_as_nan_warn_and_do_not_affect_the_others(tmp_path):
    with pytest.warns(pf.PointfoldWarning, match="3 values of 'rgb'"):
        cloud = pf.read(write_ascii_pcd(tmp_path / "cloud.pcd", ("rgb", "f4"), ["nan", -1.83537918e38, "nan", "nan"]))
    assert unpack_rgb(cloud.fields["rgb"]).tolist() == [[0, 0, 0], [10, 20, 30], [0, 0, 0], [0, 0, 0]]


@given(
    seed=st.integers(0, 999),
    types=st.lists(
        st.tuples(st.sampled_from("i1 u1 i2 u2 i4 u4 i8 u8 f4 f8".split()), st.sampled_from([(), (3,)])), max_size=4
    ),
    height=st.sampled_from([1, 2]),
)
def test_write_back_only_appends_the_new_field(tmp_path, seed, types, height):
    rng = np.random.default_rng(seed)
    layout = [(f"field{index}", *field_type) for index, field_type in enumerate(types)] + XYZ
    output_layout = [*layout, ("label", "i4")]
    records = np.frombuffer(bytearray(rng.bytes(4 * np.dtype(output_layout).itemsize)), output_layout)
    for axis in "xyz":
        records[axis] = [*rng.normal(size=3), np.nan]
    source_body = records.view(np.uint8).reshape(4, -1)[:, :-4].tobytes()
    path = write_file(tmp_path / "input.pcd", format_header(layout, "binary", height) + source_body)
    io.write(pf.read(path), tmp_path / "output.pcd", {"label": records["label"]}, {})
    assert (tmp_path / "output.pcd").read_bytes() == format_header(output_layout, "binary", height) + records.tobytes()
