import struct
from importlib.util import find_spec

import laspy
import numpy as np
import pyproj
import pytest
from helpers import make_random_cloud
from hypothesis import given, settings
from hypothesis import strategies as st
from las_files import (
    EXTRA_BYTES,
    WAVEFORM,
    WKT,
    get_vlrs,
    make_records,
    pack_descriptor,
    pack_geokeys,
    pack_vlr,
    write_las,
)

import pointfold as pf
from pointfold import io
from pointfold.io import las
from pointfold.io.las import compression, writer

BACKENDS = ["lazrs", *(["laszip"] if find_spec("laszip") else [])]
LABELS = np.arange(20, dtype=np.int32)
POINTS = make_random_cloud(0, 20)


def save_and_read(cloud, path, **added):
    io.write(cloud, path, added, {})
    return pf.read(path)


def read_records(path, backend):
    with path.open("rb") as file:
        return np.concatenate(list(compression.iter_records(file, las.read_header(path), 64, backend)))


@st.composite
def las_arguments(draw):
    point_format = draw(st.integers(0, 10))
    minor_version = draw(st.integers((0, 0, 2, 2, 3, 3, 4)[min(point_format, 6)], 4))
    extra_length = draw(st.integers(0, 30))
    records = make_records(point_format, draw(st.integers(1, 150)), extra_length, draw(st.integers(0, 99)))
    records[:, 15:17] = records[:, :2]
    payloads = st.lists(st.binary(max_size=40), max_size=2)
    vlrs = [pack_vlr((b"vend\xf6r", 9), payload, b"d\xe9j\xe0\0vu") for payload in draw(payloads)]
    if extra_length >= 2 and draw(st.booleans()):
        vlrs.insert(0, pack_vlr(EXTRA_BYTES, pack_descriptor(b"tree", 3, 7, no_data=9)))
    evlrs = [pack_vlr((b"vendor", 3), payload, extended=True) for payload in draw(payloads) if minor_version == 4]
    if minor_version >= 3 and draw(st.booleans()):
        evlrs.append(pack_vlr(WAVEFORM, b"samples", extended=True))
    return records, point_format, minor_version, vlrs, evlrs, draw(st.binary(max_size=5))


@settings(max_examples=60)
@given(las_arguments())
def test_conversion_to_laz_and_back_is_byte_identical(tmp_path, arguments):
    path = write_las(tmp_path / "a.las", *arguments)
    save_and_read(save_and_read(pf.read(path), tmp_path / "b.laz"), tmp_path / "c.las")
    assert (tmp_path / "c.las").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@settings(max_examples=40)
@given(las_arguments())
def test_adding_labels_preserves_all_other_bytes(tmp_path, suffix, arguments):
    records, _, _, vlrs, evlrs, padding = arguments
    source = write_las(tmp_path / "a.las", *arguments)
    output = tmp_path / f"b{suffix}"
    labels = np.arange(len(records), dtype=np.int32) - 1
    cloud = pf.read(source)
    actual = save_and_read(cloud, output, label=labels)

    assert list(actual.fields) == [*cloud.fields, "label"]
    for name, values in {**cloud.fields, "label": labels}.items():
        np.testing.assert_array_equal(actual.fields[name], values)
    for backend in BACKENDS:
        np.testing.assert_array_equal(read_records(output, backend)[:, :-4], records)
    data = output.read_bytes()
    for unchanged in slice(0, 96), slice(107, 227):
        assert data[unchanged] == source.read_bytes()[unchanged]
    for actual_vlr, expected_vlr in zip(get_vlrs(data), vlrs, strict=False):
        assert actual_vlr[:20] == expected_vlr[:20]
        assert actual_vlr[22:].startswith(expected_vlr[22:])
    assert data[: struct.unpack_from("<I", data, 96)[0]].endswith(padding)
    assert data.endswith(b"".join(evlrs))
    if evlrs and evlrs[-1].endswith(b"samples"):
        assert data[struct.unpack_from("<Q", data, 227)[0] :] == evlrs[-1]


@pytest.mark.parametrize("extra_length", [0, 8, 24, 300])
def test_laspy_reads_labels_after_undescribed_bytes(tmp_path, extra_length):
    cloud = pf.read(write_las(tmp_path / "a.las", make_records(6, extra_length=extra_length), 6, 4))
    io.write(cloud, tmp_path / "b.laz", {"label": LABELS}, {})
    np.testing.assert_array_equal(laspy.read(tmp_path / "b.laz")["label"], LABELS)


def test_several_extra_bytes_vlrs_are_merged(tmp_path):
    vlrs = [pack_vlr(EXTRA_BYTES, pack_descriptor(b"deviation", 1))]
    evlrs = [pack_vlr(EXTRA_BYTES, pack_descriptor(b"part", 1), extended=True)]
    cloud = pf.read(write_las(tmp_path / "a.las", make_records(6, extra_length=2), 6, 4, vlrs, evlrs))
    io.write(cloud, tmp_path / "b.las", {"label": LABELS}, {})
    assert list(laspy.read(tmp_path / "b.las").point_format.extra_dimension_names) == ["deviation", "part", "label"]


def test_the_copc_index_is_removed_and_other_evlrs_are_kept(tmp_path):
    evlrs = [pack_vlr((b"copc", 1000), bytes(32), extended=True), pack_vlr((b"vendor", 1), b"data", extended=True)]
    path = write_las(tmp_path / "a.las", make_records(6), 6, 4, [pack_vlr((b"copc", 1), bytes(160))], evlrs)
    with pytest.warns(pf.PointfoldWarning, match="plain LAZ"):
        io.write(pf.read(path), tmp_path / "b.copc.laz", {}, {})
    assert b"copc" not in (tmp_path / "b.copc.laz").read_bytes()
    assert [evlr.record_data for evlr in laspy.read(tmp_path / "b.copc.laz").evlrs] == [b"data"]


def test_a_cloud_is_saved_after_its_file_is_deleted(tmp_path):
    path = write_las(tmp_path / "a.las", make_records(4), 4, 3, evlrs=[pack_vlr(WAVEFORM, b"samples", extended=True)])
    cloud = pf.read(path)
    expected = path.read_bytes()
    path.unlink()
    io.write(cloud, path, {}, {})
    assert path.read_bytes() == expected


def test_replacing_classification_changes_only_its_bits(tmp_path):
    records = make_records(1)
    records[:, 15] = 0xA7  # withheld, synthetic, class 7
    cloud = pf.read(write_las(tmp_path / "a.las", records))
    io.write(cloud, tmp_path / "b.las", {"classification": LABELS - 1}, {})
    records[1:, 15] = 0xA0 | LABELS[:-1]  # the label -1 leaves row 0 as it is
    assert (tmp_path / "b.las").read_bytes() == write_las(tmp_path / "expected.las", records).read_bytes()


@pytest.mark.parametrize(("point_format", "expected_format"), enumerate([6, 6, 7, 7, 9, 10]))
def test_a_class_code_above_31_upgrades_the_point_format(tmp_path, point_format, expected_format):
    records = make_records(point_format, extra_length=3)
    records[:, 15:17] = records[:, :2]
    cloud = pf.read(write_las(tmp_path / "a.las", records, point_format, 3))
    actual = save_and_read(cloud, tmp_path / "b.las", classification=LABELS + 50)
    assert (actual.header.point_format, actual.header.block.get_field("version")) == (expected_format, (1, 4))
    np.testing.assert_array_equal(actual.points, cloud.points)
    expected = {**cloud.fields, "classification": LABELS + 50, "overlap": cloud.fields["classification"] == 12}
    np.testing.assert_allclose(actual.fields["scan_angle"] * 0.006, expected.pop("scan_angle_rank"), atol=0.003)
    for name, values in expected.items():
        np.testing.assert_array_equal(actual.fields[name], values)


def test_an_upgrade_keeps_the_waveform_record(tmp_path):
    waveform = pack_vlr(WAVEFORM, b"samples", extended=True)
    cloud = pf.read(write_las(tmp_path / "a.las", make_records(4), 4, 3, evlrs=[waveform], encoding=2))
    header = save_and_read(cloud, tmp_path / "b.laz", classification=LABELS + 50).header
    assert [evlr.file_offset for evlr in header.evlrs] == [header.block.get_field("waveform_offset")]
    assert header.get_payload(WAVEFORM) == b"samples"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({3072: 26910}, "EPSG:26910"),
        ({3072: 26910, 4096: 5703, 4099: 9003}, "EPSG:26910+6360"),
        ({3072: 32118, 3076: 9003}, "EPSG:2263"),
        ({1024: 1, 2048: 4269, 3074: 16010, 3076: 9001}, "EPSG:26910"),
        ({1024: 1, 2050: 6269, 3075: 1, 3076: 9001, 3080: -123.0, 3082: 5e5, 3092: 0.9996}, "EPSG:26910"),
        ({1024: 2, 2048: 4269}, "EPSG:4269"),
    ],
)
def test_an_upgrade_converts_geokeys_to_wkt(tmp_path, keys, expected):
    cloud = pf.read(write_las(tmp_path / "a.las", make_records(1), vlrs=pack_geokeys(keys)))
    header = save_and_read(cloud, tmp_path / "b.las", classification=LABELS + 50).header
    assert header.block.get_field("global_encoding") & 16
    crs = pyproj.CRS(header.get_payload(WKT).rstrip(b"\0").decode())
    point = (10, 20, 30)
    assert pyproj.Transformer.from_crs(crs, expected, always_xy=True).transform(*point) == pytest.approx(point)


def test_an_upgrade_warns_of_geokeys_that_have_no_wkt(tmp_path):
    cloud = pf.read(write_las(tmp_path / "a.las", make_records(1), vlrs=pack_geokeys({3075: 25, 3076: 9002})))
    with pytest.warns(pf.PointfoldWarning, match="GeoTIFF keys only"):
        actual = save_and_read(cloud, tmp_path / "b.las", classification=LABELS + 50)
    assert actual.unit_lengths == cloud.unit_lengths


def test_replacing_an_extra_dimension_clears_its_no_data(tmp_path):
    vlrs = [pack_vlr(EXTRA_BYTES, pack_descriptor(b"part", 1, 7, no_data=0))]
    cloud = pf.read(write_las(tmp_path / "a.las", make_records(1, extra_length=1), vlrs=vlrs))
    np.testing.assert_array_equal(save_and_read(cloud, tmp_path / "b.las", part=LABELS).fields["part"], LABELS)


@pytest.mark.parametrize(("name", "message"), [("classification", "do not fit"), ("a" * 33, "1 to 32 bytes")])
def test_a_field_that_cannot_be_stored_is_rejected(tmp_path, name, message):
    cloud = pf.read(write_las(tmp_path / "a.las", make_records(1)))
    with pytest.raises(pf.PointfoldError, match=message):
        io.write(cloud, tmp_path / "b.las", {name: LABELS + 250}, {})


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_streaming_writes_the_same_file_as_saving(tmp_path, suffix):
    source = write_las(tmp_path / "a.las", make_records(3))
    values = {"classification": LABELS + 50, "confidence": np.ones(20, np.float32)}
    paths = [tmp_path / f"{name}{suffix}" for name in ("saved", "rewritten", "streamed")]
    io.write(pf.read(source), paths[0], values, {})
    las.rewrite(source, paths[1], values)
    with las.open_rewriter(source, paths[2], {"classification": "i4", "confidence": "f4"}, 69) as rewriter:
        for chunk in las.iter_chunks(source, 7):
            rows = slice(rewriter.row_count, rewriter.row_count + len(chunk))
            rewriter.write(chunk, {name: array[rows] for name, array in values.items()})
    assert len({path.read_bytes() for path in paths}) == 1


def test_a_file_without_points_is_rewritten(tmp_path):
    las.rewrite(write_las(tmp_path / "a.las", make_records(1, 0)), tmp_path / "b.laz", {"label": LABELS[:0]})
    assert las.read_header(tmp_path / "b.laz").point_count == 0


def test_an_incomplete_stream_writes_nothing(tmp_path):
    source = write_las(tmp_path / "a.las", make_records(1))
    with (
        pytest.raises(pf.PointfoldError, match="7 rows"),
        las.open_rewriter(source, tmp_path / "b.las", {}) as rewriter,
    ):
        rewriter.write(next(las.iter_chunks(source, 7)), {})
    assert list(tmp_path.iterdir()) == [source]


def test_corrupted_records_do_not_replace_the_input(tmp_path, monkeypatch):
    def write_corrupted_trailer(file, source, header):
        file.seek(-4, 2)
        file.write(b"oops")

    monkeypatch.setattr(writer, "_write_trailer", write_corrupted_trailer)
    path = write_las(tmp_path / "a.las", make_records(1))
    expected = path.read_bytes()
    with pytest.raises(pf.PointfoldError, match="point records differ"):
        las.rewrite(path, path, {"label": LABELS})
    assert path.read_bytes() == expected


@pytest.mark.parametrize(
    "fields",
    [
        {"red": np.uint8([255]), "green": np.uint8([128]), "blue": np.uint8([0])},
        {"Red": [255.0], "Green": [128.0], "Blue": [0.0]},
        {"red": np.uint16([65535]), "green": np.uint16([32896]), "blue": np.uint16([0])},
        {"colors": [[1, 128 / 255, 0]]},
        {"rgb": np.uint32([0xFF8000])},
        {"rgb": np.uint32([0xFF8000]).view(np.float32)},
        {"rgba": np.uint32([0xFFFF8000])},
    ],
)
def test_colors_are_converted_to_16_bits(tmp_path, fields):
    io.write(pf.Cloud([[1, 2, 3]], fields), tmp_path / "a.las", {}, {})
    actual = laspy.read(tmp_path / "a.las")
    assert (actual.point_format.id, actual.red[0], actual.green[0], actual.blue[0]) == (7, 65535, 32896, 0)


def test_a_new_file_has_a_valid_header(tmp_path):
    io.write(pf.Cloud(POINTS), tmp_path / "a.las", {}, {})
    actual = laspy.read(tmp_path / "a.las")
    assert actual.header.global_encoding.wkt
    assert set(actual.return_number) == set(actual.number_of_returns) == {1}
    assert actual.header.number_of_points_by_return[0] == 20
    np.testing.assert_array_equal([actual.header.mins, actual.header.maxs], [actual.xyz.min(0), actual.xyz.max(0)])


@pytest.mark.parametrize("name", ["intensity", "classification"])
def test_values_that_do_not_fit_a_standard_dimension_read_back_under_its_name(tmp_path, name):
    values = np.linspace(0, 1, 20, dtype=np.float32)
    actual = save_and_read(pf.Cloud(POINTS, {name: values}), tmp_path / "a.las")
    np.testing.assert_array_equal(actual.fields[name], values)


def test_long_and_non_ascii_names_stay_distinct(tmp_path):
    fields = {"höhe": LABELS, "é" * 30 + "a": LABELS + 1, "é" * 30 + "b": LABELS + 2, "X": LABELS + 3}
    actual = save_and_read(pf.Cloud(POINTS, fields), tmp_path / "a.las")
    assert {name: values[0] for name, values in list(actual.fields.items())[-4:]} == {
        "höhe": 0,
        "é" * 14: 1,
        "é" * 14 + "_2": 2,
        "X_2": 3,
    }


def test_a_400_column_field_is_rejected(tmp_path):
    with pytest.raises(pf.PointfoldError, match="at most 341 extra columns"):
        io.write(pf.Cloud(POINTS, {"descriptor": np.zeros((20, 400))}), tmp_path / "a.las", {}, {})


@given(st.floats(-1e9, 1e9), st.floats(0, 1e6))
def test_new_coordinates_are_within_a_hundred_millionth_of_the_extent(tmp_path, center, extent):
    points = POINTS.astype(float) * extent + center
    tolerance = 1e-8 * max(extent, 1e-6) + 4 * np.spacing(abs(center))
    actual = save_and_read(pf.Cloud(points), tmp_path / "a.las")
    np.testing.assert_allclose(actual.points, points, rtol=0, atol=tolerance)
