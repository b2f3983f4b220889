"""Tables of objects as CSV or JSON, and their footprints as GeoJSON."""

import csv
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError
from pointfold.io.atomic import atomic_write, escape_csv_formula

TABLE_SUFFIXES = (".csv", ".json", ".geojson")
_CSV_COLUMNS = (
    *("path", "id", "label", "code", "confidence", "unknown", "point_count"),
    *("center_x", "center_y", "center_z", "length", "width", "height"),
    *(f"{axis}_{component}" for axis in ("length_axis", "width_axis", "up") for component in "xyz"),
)
# Each kind of table starts with this text, by which an earlier output is recognized.
_PREFIXES = {
    ".csv": ",".join(_CSV_COLUMNS) + "\r\n",
    ".json": '[\n {"path": ',
    ".geojson": '{"type": "FeatureCollection", "generator": "pointfold objects", ',
}
_DEGREE_DECIMALS = 8  # about 1 mm

Record = Mapping[str, Any]


def is_object_table(path: Path) -> bool:
    """Return whether the existing file `path` is a table that this module wrote."""
    suffix = path.suffix.lower()
    try:
        with path.open("rb") as file:
            start = file.read(8192).decode(errors="replace")
    except OSError:
        return False
    if suffix == ".json":
        first_line = start.removeprefix("[\n").partition("\n")[0]
        return start == "[]\n" or (start.startswith(_PREFIXES[suffix]) and '"point_count": ' in first_line)
    return start.startswith(_PREFIXES[suffix])


def write_csv(path: Path, records: Sequence[Record]) -> None:
    """Write one row for each of `records`, with a column for each component of its box."""
    with (
        atomic_write(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(_CSV_COLUMNS)
        for record in records:
            values = [record.get(name) for name in _CSV_COLUMNS[:7]]
            values += [*record["center"], *record["size"], *np.ravel(record["rotation"]).tolist()]
            writer.writerow(escape_csv_formula(value) if isinstance(value, str) else value for value in values)


def write_json(path: Path, records: Sequence[Record]) -> None:
    """Write `records` as a JSON array, one on each line."""
    _write_text(path, _format_array(records) + "\n")


def write_geojson(path: Path, features: Sequence[Record], is_georeferenced: bool) -> None:
    """Write a feature collection. Unless `is_georeferenced`, it declares that no CRS can be assumed."""
    crs_member = "" if is_georeferenced else '"crs": null, '
    _write_text(path, f'{_PREFIXES[".geojson"]}{crs_member}"features": {_format_array(features)}}}\n')


def _format_array(records: Sequence[Record]) -> str:
    return "[\n " + ",\n ".join(map(json.dumps, records)) + "\n]" if records else "[]"


def _write_text(path: Path, text: str) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(text.encode())


def build_feature(ring: np.ndarray, properties: Record) -> Record:
    """Return the GeoJSON feature of the convex polygon with (H, 2) vertices `ring`, in either orientation."""
    offsets = ring - ring[0]
    if offsets[:-1, 0] @ offsets[1:, 1] < offsets[:-1, 1] @ offsets[1:, 0]:
        ring = ring[::-1]  # RFC 7946 requires a counterclockwise exterior.
    coordinates = ring.round(_DEGREE_DECIMALS).tolist()
    if len(ring) < 3:
        geometry = {"type": "LineString", "coordinates": [coordinates[0], coordinates[-1]]}
    else:
        geometry = {"type": "Polygon", "coordinates": [[*coordinates, coordinates[0]]]}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def create_wgs84_transformer(cloud: Cloud, crs: Any = None) -> Any:
    """Return the `pyproj.Transformer` from x and y of `cloud` to longitude and latitude, or None without a CRS.

    `crs` overrides the file's. It is anything that `pyproj.CRS` accepts, such as "EPSG:2154".
    """
    import pyproj

    try:
        source = _read_crs(cloud) if crs is None else pyproj.CRS.from_user_input(crs)
        if source is None or (crs is None and not source.is_projected):
            return None
        return pyproj.Transformer.from_crs(source.to_2d(), "OGC:CRS84", always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise PointfoldError(f"cannot convert from the CRS {crs or 'of the file'} to WGS 84: {error}") from error


def _read_crs(cloud: Cloud) -> Any:
    """Return the `pyproj.CRS` that the LAS header of `cloud` declares, or None."""
    from pointfold.io.las.crs import GEOKEYS_KEY, WKT_KEY, load_crs
    from pointfold.io.las.header import WKT_BIT, LasHeader
    from pointfold.io.las.wkt import GEODOUBLES_KEY, convert_geokeys_to_wkt

    header = cloud.header
    if not isinstance(header, LasHeader):
        return None
    wkt = header.get_payload(WKT_KEY).partition(b"\0")[0].decode(errors="replace").strip()
    from_wkt = load_crs(wkt or None)
    from_geokeys = load_crs(convert_geokeys_to_wkt(header.get_payload(GEOKEYS_KEY), header.get_payload(GEODOUBLES_KEY)))
    if header.block.get_field("global_encoding") & WKT_BIT:
        return from_wkt or from_geokeys
    return from_geokeys or from_wkt
