"""E57 files. Scans are concatenated with their poses applied, and invalid points are omitted."""

import struct
import warnings
from pathlib import Path
from xml.etree import ElementTree

import e57
import numpy as np

from pointfold.core.cloud import Cloud, check_element_count
from pointfold.core.errors import PointfoldWarning, ReadError
from pointfold.io.columns import Columns, check_not_truncated
from pointfold.io.e57.scan import ATTRIBUTE_NAMES, Scan

_FILE_HEADER = struct.Struct("<8s8xQ16xQ")  # signature, file length, page length


def read(path: Path, columns: Columns) -> Cloud:
    """Read the E57 file `path`, with intensity as stored, color from 0 to 1, and NaN where a point has none.

    `columns` does not apply to this format.
    """
    with path.open("rb") as file:
        signature, file_length, page_length = _FILE_HEADER.unpack(file.read(_FILE_HEADER.size).ljust(48, b"\0"))
    if signature != b"ASTM-E57":
        raise ReadError("not an E57 file: it does not start with 'ASTM-E57'")
    check_not_truncated(file_length, path.stat().st_size, "bytes")
    root = ElementTree.fromstring(e57.raw_xml(str(path)).strip("\0 \n"))
    scans = [Scan(element, path, page_length) for element in root.iterfind("{*}data3D/*[{*}points]")]
    scans = [scan for scan in scans if scan.record_count]
    if not scans:  # the library panics on such a file
        raise ReadError("the file holds no scan with points")
    record_count = sum(scan.record_count for scan in scans)
    check_element_count(record_count)
    check_not_truncated(record_count, 8 * file_length)

    data = e57.read_points(str(path))
    names = [name for name, attribute in ATTRIBUTE_NAMES.items() if any(attribute in scan.prototype for scan in scans)]
    # The library returns an attribute only if every record has it and is valid, and derives color from intensity.
    library_fields = dict(zip(ATTRIBUTE_NAMES, [*data.intensity.T, *data.color.T], strict=True))
    is_complete = all(ATTRIBUTE_NAMES[name] in scan.prototype for name in names for scan in scans)
    is_complete = is_complete and not any(scan.has_attribute_states for scan in scans)
    if is_complete and all(len(library_fields[name]) == len(data.points) == record_count for name in names):
        fields = {name: library_fields[name] for name in names}
    else:
        fields = _decode_fields(scans, names, len(data.points), path)
    return Cloud(data.points, fields, up="+z")


def _decode_fields(scans: list[Scan], names: list[str], point_count: int, path: Path) -> dict[str, np.ndarray]:
    scan_fields = [scan.decode_fields(names) for scan in scans]
    fields = {name: np.concatenate([values[name] for values in scan_fields]) for name in names}
    if any(len(values) != point_count for values in fields.values()):
        message = f"{path}: {', '.join(names)} cannot be matched to the valid points, and are omitted."
        warnings.warn(message, PointfoldWarning, stacklevel=2)
        return {}
    return fields
