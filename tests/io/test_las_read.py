import struct
import subprocess
import sys

import laspy
import numpy as np
import pyproj
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from las_files import EXTRA_BYTES, WKT, make_records, pack_descriptor, pack_geokeys, pack_vlr, write_las

import pointfold as pf
from pointfold import io
from pointfold.io import las
from pointfold.io.las import compression

US_FOOT = 1200 / 3937


@pytest.fixture(params=["laszip", "lazrs"])
def backend(request, monkeypatch):
    pytest.importorskip(request.param)
    if request.param == "lazrs":
        monkeypatch.setattr(compression, "find_spec", lambda name: None)
    assert compression.select_backend() == request.param


def read_with_extra_bytes(tmp_path, values, *payloads):
    extra = values.view(np.uint8).reshape(len(values), -1)
    records = np.hstack([make_records(1, len(values)), extra])
    return pf.read(write_las(tmp_path / "a.las", records, vlrs=[pack_vlr(EXTRA_BYTES, data) for data in payloads]))


@pytest.mark.parametrize("point_format", range(11))
def test_every_dimension_matches_laspy(tmp_path, point_format):
    records = make_records(point_format)
    records[:, 15:17] = records[:, :2]
    path = write_las(tmp_path / "a.las", records, point_format, 4)
    cloud = pf.read(path)
    expected = laspy.read(path)
    np.testing.assert_array_equal(cloud.points, expected.xyz)
    assert list(cloud.fields) == list(expected.point_format.dimension_names)[3:]
    for name, values in cloud.fields.items():
        np.testing.assert_array_equal(values, np.asarray(expected[name]), strict=True)


def test_up_is_z(tmp_path):
    assert pf.read(write_las(tmp_path / "a.las", make_records(1))).up == "+z"


@pytest.mark.parametrize(("point_format", "flag"), [(1, 0x80), (6, 0x04)])
def test_withheld_rows_are_not_usable(tmp_path, point_format, flag):
    records = make_records(point_format)
    records[[2, 5], 15] |= flag
    cloud = pf.read(write_las(tmp_path / "a.las", records, point_format, 4))
    assert np.flatnonzero(np.isnan(cloud.usable_points[:, 0])).tolist() == [2, 5]


@pytest.mark.parametrize(("point_format", "class_byte"), [(1, 15), (6, 16)])
def test_classes_7_and_18_are_noise(tmp_path, point_format, class_byte):
    records = make_records(point_format)
    records[:, class_byte] = np.arange(20)
    cloud = pf.read(write_las(tmp_path / "a.las", records, point_format, 4))
    assert np.flatnonzero(cloud.noise).tolist() == [7, 18]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, None),
        ({1024: 1, 3072: 26910, 3076: 9001, 4099: 9003}, (1, 1, US_FOOT)),
        ({1024: 1, 3072: 26910, 3076: 9002}, (0.3048,) * 3),
        ({3072: 2263}, (US_FOOT,) * 3),
        ({3072: 32617, 4096: 6360}, (1, 1, US_FOOT)),
        ({1024: 1, 3072: 32767, 3076: 9036}, (1000,) * 3),
        ({1024: 2, 2048: 4269, 3072: 26910}, (1, 1, 1)),
        ({3072: 1}, None),
    ],
)
def test_units_come_from_geokeys(tmp_path, keys, expected):
    cloud = pf.read(write_las(tmp_path / "a.las", make_records(1), vlrs=pack_geokeys(keys)))
    assert cloud.unit_lengths == expected
    assert not cloud.is_geographic


@pytest.mark.parametrize("version", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
@pytest.mark.parametrize(
    ("crs", "expected"),
    [
        ("EPSG:2154", (1, 1, 1)),
        ("EPSG:2263", (US_FOOT,) * 3),
        ("EPSG:26910+6360", (1, 1, US_FOOT)),
        ("EPSG:4326", None),
    ],
)
def test_units_come_from_wkt_in_an_evlr(tmp_path, version, crs, expected):
    evlr = pack_vlr(WKT, pyproj.CRS(crs).to_wkt(version).encode() + b"\0", extended=True)
    cloud = pf.read(write_las(tmp_path / "a.las", make_records(6), 6, 4, evlrs=[evlr], encoding=16))
    assert cloud.unit_lengths == expected
    assert cloud.is_geographic == (expected is None)


@pytest.mark.parametrize("keys", [{1024: 2, 2048: 4326}, {2048: 4269}, {3072: 4326}])
def test_geographic_geokeys_are_recognized(tmp_path, keys):
    assert pf.read(write_las(tmp_path / "a.las", make_records(1), vlrs=pack_geokeys(keys))).is_geographic


def test_explicit_units_do_not_import_pyproj(tmp_path):
    path = write_las(tmp_path / "a.las", make_records(1), vlrs=pack_geokeys({3072: 2154, 3076: 9001}))
    code = f"import sys, pointfold.io; pointfold.io.read({str(path)!r}); assert 'pyproj' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_no_data_is_not_an_object_id(tmp_path):
    ids = np.array([1, 2**31 - 1, 2], "<i4")
    cloud = read_with_extra_bytes(tmp_path, ids, pack_descriptor(b"treeID", 6, 1, no_data=2**31 - 1))
    np.testing.assert_array_equal(cloud.fields["treeID"], [1, np.nan, 2])
    assert [object_id for object_id, _, _ in cloud.iter_objects("treeID")] == ["1", "2"]


def test_extra_dimensions_are_scaled_after_no_data_is_matched(tmp_path):
    descriptor = pack_descriptor(b"height", 4, 1 | 8 | 16, no_data=-1, scale=0.5, offset=10)
    cloud = read_with_extra_bytes(tmp_path, np.array([-1, 4], "<i2"), descriptor)
    np.testing.assert_array_equal(cloud.fields["height"], [np.nan, 12])


def test_several_extra_bytes_vlrs_are_concatenated(tmp_path):
    values = np.array([[1, 2], [3, 4]], np.uint8)
    cloud = read_with_extra_bytes(tmp_path, values, pack_descriptor(b"deviation", 1), pack_descriptor(b"part", 1))
    assert cloud.fields["part"].tolist() == [2, 4]


def test_descriptors_beyond_the_record_are_ignored_with_a_warning(tmp_path):
    payload = pack_descriptor(b"amplitude", 3) + pack_descriptor(b"reflectance", 3)
    with pytest.warns(pf.PointfoldWarning, match="Extra Bytes VLR"):
        cloud = read_with_extra_bytes(tmp_path, np.array([5, 6], "<u2"), payload)
    assert list(cloud.fields)[-1] == "amplitude"


def test_an_extra_dimension_does_not_hide_a_standard_one(tmp_path):
    cloud = read_with_extra_bytes(tmp_path, np.array([5, 6], np.uint8), pack_descriptor(b"classification", 1))
    assert cloud.fields["classification"].tolist() == [1, 1]
    assert cloud.fields["classification_2"].tolist() == [5, 6]


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_chunks_concatenate_to_the_whole_file(tmp_path, backend, suffix):
    cloud = pf.read(write_las(tmp_path / "a.las", make_records(1)))
    io.write(cloud, tmp_path / f"b{suffix}", {}, {})
    chunks = list(las.iter_chunks(tmp_path / f"b{suffix}", 8))
    assert [len(chunk) for chunk in chunks] == [8, 8, 4]
    np.testing.assert_array_equal(np.concatenate([chunk.points for chunk in chunks]), cloud.points)


def test_the_header_gives_the_point_count_and_bounds(tmp_path):
    header = las.read_header(write_las(tmp_path / "a.las", make_records(1)))
    assert header.point_count == 20
    assert header.bounds.tolist() == [[10, 20, 30], [11, 21, 31]]


@pytest.mark.parametrize("point_count", [150_000_000, 200_000_000, 4_000_000_000])
@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_a_false_point_count_is_rejected(tmp_path, backend, suffix, point_count):
    path = tmp_path / f"a{suffix}"
    io.write(pf.Cloud(np.eye(3)), path, {}, {})
    path.write_bytes(path.read_bytes()[:247] + struct.pack("<Q", point_count) + path.read_bytes()[255:])
    with pytest.raises(pf.ReadError, match=r"truncated|limit|damaged"):
        pf.read(path)


def test_a_truncated_laz_file_is_rejected(tmp_path, backend):
    path = tmp_path / "a.laz"
    io.write(pf.read(write_las(tmp_path / "a.las", make_records(1, 200))), path, {}, {})
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(pf.ReadError, match="damaged"):
        pf.read(path)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150)
@given(edits=st.dictionaries(st.integers(0, 700), st.integers(0, 255), min_size=1, max_size=4))
def test_a_damaged_header_is_read_or_raises_read_error(tmp_path, edits):
    vlrs = [pack_vlr(EXTRA_BYTES, pack_descriptor(b"id", 3)), *pack_geokeys({3076: 9001})]
    path = write_las(tmp_path / "a.las", make_records(6, extra_length=2), 6, 4, vlrs)
    data = bytearray(path.read_bytes())
    for index, value in edits.items():
        data[index] = value
    path.write_bytes(data)
    try:
        cloud = pf.read(path)
    except pf.ReadError as error:
        assert "a.las" in str(error)
    else:
        assert all(len(values) == len(cloud) for values in cloud.fields.values())
