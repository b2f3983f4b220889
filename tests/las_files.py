"""LAS files built and parsed byte by byte, independently of the package."""

import struct

import numpy as np

RECORD_LENGTHS = (20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67)
EXTRA_BYTES = (b"LASF_Spec", 4)
GEOKEYS = (b"LASF_Projection", 34735)
GEODOUBLES = (b"LASF_Projection", 34736)
WKT = (b"LASF_Projection", 2112)
WAVEFORM = (b"LASF_Spec", 65535)


def pack_vlr(key, payload, description=b"", extended=False):
    return struct.pack("<H16sHQ32s" if extended else "<H16sHH32s", 0xAABB, *key, len(payload), description) + payload


def pack_geokeys(keys):
    """Return the VLRs for GeoTIFF `keys`, whose float values go to a GeoDoubleParams VLR."""
    doubles = [value for value in keys.values() if isinstance(value, float)]
    entries = [
        (key, 34736, 1, doubles.index(value)) if isinstance(value, float) else (key, 0, 1, value)
        for key, value in keys.items()
    ]
    directory = np.array([(1, 1, 0, len(keys)), *entries, (0, 0, 0, 0)], "<u2")
    return [pack_vlr(GEOKEYS, directory.tobytes()), pack_vlr(GEODOUBLES, np.array(doubles, "<f8").tobytes())]


def pack_descriptor(name, data_type, options=0, no_data=0, scale=0.0, offset=0.0):
    return struct.pack("<2xBB32s4xq64xd16xd48x", data_type, options, name, no_data, scale, offset)


def make_records(point_format, row_count=20, extra_length=0, seed=0):
    """Return (row_count, record length) random bytes, with class 1 and no flags."""
    shape = (row_count, RECORD_LENGTHS[point_format] + extra_length)
    records = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
    records[:, 15:17] = (1, 0) if point_format < 6 else (0, 1)
    return records


def write_las(path, records, point_format=1, minor_version=2, vlrs=(), evlrs=(), padding=b"", encoding=0):
    """Write a LAS file. In LAS 1.3 and later, an EVLR with the key WAVEFORM is referenced from the header."""
    header = bytearray((227, 227, 227, 235, 375)[minor_version])
    point_offset = len(header) + sum(map(len, vlrs)) + len(padding)
    struct.pack_into("<4sHH16sBB32s32s", header, 0, b"LASF", 7, encoding, b"guid", 1, minor_version, b"G\xe9o", b"a\0b")
    sizes = (len(header), point_offset, len(vlrs), point_format, records.shape[1])
    struct.pack_into("<HHHIIBH", header, 90, 400, 2001, *sizes)
    if point_format < 6:
        struct.pack_into("<II", header, 107, len(records), len(records))
    struct.pack_into("<12d", header, 131, 0.01, 0.01, 0.001, 10, 20, 30, 11, 10, 21, 20, 31, 30)
    offset = point_offset + records.size
    if minor_version == 4:
        struct.pack_into("<QIQQ", header, 235, offset if evlrs else 0, len(evlrs), len(records), len(records))
    for evlr in evlrs:
        if evlr[18:20] == b"\xff\xff":
            struct.pack_into("<Q", header, 227, offset)
        offset += len(evlr)
    path.write_bytes(b"".join([header, *vlrs, padding, records.tobytes(), *evlrs]))
    return path


def get_vlrs(data):
    """Return the VLRs in the bytes of a LAS file."""
    start, _, count = struct.unpack_from("<HII", data, 94)
    vlrs = []
    for _ in range(count):
        end = start + 54 + struct.unpack_from("<H", data, start + 20)[0]
        vlrs.append(data[start:end])
        start = end
    return vlrs
