import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pointfold as pf

PAGE_PAYLOAD = 1020
ROWS = np.arange(30)
COORDINATES = {f"cartesian{axis}": ROWS * 1.5 for axis in "XYZ"}
COLORS = {"colorRed": (ROWS, 0, 255), "colorGreen": (ROWS + 1, 0, 255), "colorBlue": (ROWS + 2, 0, 255)}


def make_crc32c_table():
    table = np.arange(256)
    for _ in range(8):
        table = (table >> 1) ^ (table & 1) * 0x82F63B78
    return table.tolist()


CRC32C_TABLE = make_crc32c_table()


def compute_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC32C_TABLE[(crc ^ byte) & 255] ^ (crc >> 8)
    return crc ^ 0xFFFFFFFF


def to_physical_offset(offset):
    return offset + offset // PAGE_PAYLOAD * 4


def encode_attribute(name, values):
    """Return the XML and byte stream of a float array, or of (integers, minimum, maximum)."""
    if not isinstance(values, tuple):
        return f'<{name} type="Float"/>', values.astype("<f8").tobytes()
    integers, minimum, maximum = values
    bit_count = (maximum - minimum).bit_length()
    bits = sum((int(value) - minimum) << (index * bit_count) for index, value in enumerate(integers))
    xml = f'<{name} type="Integer" minimum="{minimum}" maximum="{maximum}"/>'
    return xml, bits.to_bytes((len(integers) * bit_count + 7) // 8, "little")


def pack_packet(streams):
    body = struct.pack(f"<{len(streams) + 1}H", len(streams), *map(len, streams)) + b"".join(streams)
    body += bytes(-len(body) % 4)
    return struct.pack("<BxH", 1, len(body) + 3) + body


def write_e57(path, *scans):
    """Write each of `scans`, a dict of attributes, as two packets."""
    data = bytes(48)
    xml = ""
    for scan in scans:
        nodes, streams = zip(*(encode_attribute(name, values) for name, values in scan.items()), strict=True)
        packets = pack_packet([stream[:9] for stream in streams]) + pack_packet([stream[9:] for stream in streams])
        xml += (
            '<vectorChild type="Structure"><guid type="String">b</guid><points type="CompressedVector" '
            f'fileOffset="{to_physical_offset(len(data))}" recordCount="{len(ROWS)}">'
            f'<prototype type="Structure">{"".join(nodes)}</prototype></points></vectorChild>'
        )
        data += struct.pack("<B7xQQQ", 1, 32 + len(packets), to_physical_offset(len(data) + 32), 0) + packets
    xml = (
        '<e57Root type="Structure" xmlns="http://www.astm.org/COMMIT/E57/2010-e57-v1.0">'
        '<formatName type="String">ASTM E57 3D Imaging Data File</formatName><guid type="String">a</guid>'
        '<versionMajor type="Integer">1</versionMajor><versionMinor type="Integer">0</versionMinor>'
        f'<data3D type="Vector">{xml}</data3D></e57Root>'
    ).encode()
    page_count = (len(data) + len(xml)) // PAGE_PAYLOAD + 1
    header = struct.pack(
        "<8sIIQQQQ", b"ASTM-E57", 1, 0, page_count * 1024, to_physical_offset(len(data)), len(xml), 1024
    )
    data = (header + data[48:] + xml).ljust(page_count * PAGE_PAYLOAD, b"\0")
    pages = [data[start : start + PAGE_PAYLOAD] for start in range(0, len(data), PAGE_PAYLOAD)]
    path.write_bytes(b"".join(page + struct.pack(">I", compute_crc32c(page)) for page in pages))
    return path


def test_up_is_z(tmp_path):
    assert pf.read(write_e57(tmp_path / "a.e57", COORDINATES)).up == "+z"


def test_intensity_does_not_become_color(tmp_path):
    assert list(pf.read(write_e57(tmp_path / "a.e57", COORDINATES | {"intensity": ROWS / 30})).fields) == ["intensity"]


@settings(max_examples=25)
@given(bit_count=st.integers(1, 62), minimum=st.integers(-2048, 0))
def test_invalid_points_do_not_change_the_fields_of_valid_points(tmp_path, bit_count, minimum):
    intensities = np.random.default_rng(bit_count).integers(0, 2**bit_count, len(ROWS)) + minimum
    scan = COORDINATES | COLORS | {"intensity": (intensities, minimum, minimum + 2**bit_count - 1)}
    expected = pf.read(write_e57(tmp_path / "a.e57", scan))
    actual = pf.read(write_e57(tmp_path / "b.e57", scan | {"cartesianInvalidState": (ROWS % 3, 0, 2)}))
    np.testing.assert_array_equal(actual.points, expected.points[::3])
    assert list(actual.fields) == ["intensity", "red", "green", "blue"]
    for name, values in expected.fields.items():
        np.testing.assert_allclose(actual.fields[name], values[::3], rtol=1e-6)


def test_a_scan_without_color_has_nan_color(tmp_path):
    cloud = pf.read(write_e57(tmp_path / "a.e57", COORDINATES | {"intensity": ROWS / 30}, COORDINATES | COLORS))
    np.testing.assert_allclose(cloud.fields["red"], [*[np.nan] * 30, *ROWS / 255], rtol=1e-6)
    np.testing.assert_allclose(cloud.fields["intensity"], [*ROWS / 30, *[np.nan] * 30], rtol=1e-6)


def test_an_invalid_color_is_nan(tmp_path):
    cloud = pf.read(write_e57(tmp_path / "a.e57", COORDINATES | COLORS | {"isColorInvalid": (ROWS % 2, 0, 1)}))
    np.testing.assert_array_equal(np.isnan(cloud.fields["blue"]), ROWS % 2)


def test_a_file_without_scans_is_rejected(tmp_path):
    with pytest.raises(pf.ReadError, match="no scan"):
        pf.read(write_e57(tmp_path / "a.e57"))


def test_a_truncated_file_is_rejected(tmp_path):
    path = write_e57(tmp_path / "a.e57", COORDINATES)
    path.write_bytes(path.read_bytes()[:1024])
    with pytest.raises(pf.ReadError, match="truncated"):
        pf.read(path)
