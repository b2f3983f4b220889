"""The units of a LAS file's coordinate reference system (CRS), from GeoTIFF keys, EPSG codes or WKT."""

import math
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np

GEOKEYS_KEY = (b"LASF_Projection", 34735)
WKT_KEY = (b"LASF_Projection", 2112)

_GEOGRAPHIC_MODEL = 2
_USER_DEFINED = 32767
_DOUBLES_LOCATION = 34736
_COMMON_UNIT_LENGTHS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}  # meters, by EPSG code
_WKT_UNIT = re.compile(r'UNIT\s*\[\s*"([^"]*)"\s*,\s*(\d+\.?\d*(?:[eE][-+]?\d+)?)')


class GeoKey(IntEnum):
    """GeoTIFF key ids."""

    MODEL_TYPE = 1024
    GEOGRAPHIC_CRS = 2048
    DATUM = 2050
    ANGULAR_UNIT = 2054
    SEMI_MAJOR_AXIS = 2057
    INVERSE_FLATTENING = 2059
    PRIME_LONGITUDE = 2061
    PROJECTED_CRS = 3072
    PROJECTION = 3074
    PROJECTION_METHOD = 3075
    HORIZONTAL_UNIT = 3076
    VERTICAL_CRS = 4096
    VERTICAL_UNIT = 4099


@dataclass(frozen=True)
class CoordinateSystem:
    """Meters per horizontal and vertical unit, each None if undeclared, and whether x and y are angles."""

    horizontal_unit: float | None = None
    vertical_unit: float | None = None
    is_geographic: bool = False

    @property
    def unit_lengths(self) -> tuple[float, float, float] | None:
        """Meters per unit of x, y and z. If only one unit is declared, it applies to all three axes."""
        horizontal = self.horizontal_unit or self.vertical_unit
        if self.is_geographic or horizontal is None:
            return None
        return horizontal, horizontal, self.vertical_unit or horizontal


def parse_coordinate_system(geokeys: bytes, wkt: bytes, prefers_wkt: bool, bounds: np.ndarray) -> CoordinateSystem:
    """Return the units that a file declares.

    Args:
        geokeys: The payload of the GeoKeyDirectory VLR, or no bytes.
        wkt: The payload of the WKT VLR, or no bytes.
        prefers_wkt: Whether the WKT takes precedence. The other source supplies what the first omits.
        bounds: (2, 3) coordinate bounds. Values that cannot be degrees overrule a geographic CRS.
    """
    first = parse_geokeys(geokeys)
    second = _parse_wkt(wkt.partition(b"\0")[0].decode(errors="replace").strip())
    if prefers_wkt:
        first, second = second, first
    horizontal = first if first.horizontal_unit or first.is_geographic else second
    if horizontal.is_geographic and np.abs(bounds[:, :2]).max() > 360:
        return CoordinateSystem()
    vertical_unit = first.vertical_unit or second.vertical_unit
    return CoordinateSystem(horizontal.horizontal_unit, vertical_unit, horizontal.is_geographic)


def unpack_geokeys(payload: bytes, doubles: Sequence[float] = ()) -> dict[int, Any]:
    """Return the values in a GeoKeyDirectory `payload` by key id: defined codes, and numbers among `doubles`."""
    keys: dict[int, Any] = {}
    for key, location, _, value in struct.iter_unpack("<4H", payload[8 : len(payload) // 8 * 8]):
        if location == 0 and 0 < value < _USER_DEFINED:
            keys[key] = value
        elif location == _DOUBLES_LOCATION and value < len(doubles):
            keys[key] = doubles[value]
    return keys


def parse_geokeys(payload: bytes) -> CoordinateSystem:
    """Return the units that a GeoKeyDirectory `payload` declares."""
    keys = unpack_geokeys(payload)
    # A unit key overrides the unit of the EPSG code beside it.
    vertical_unit = _get_unit_length(keys.get(GeoKey.VERTICAL_UNIT))
    vertical_unit = vertical_unit or extract_units(load_crs(keys.get(GeoKey.VERTICAL_CRS))).vertical_unit
    has_only_geographic_keys = GeoKey.GEOGRAPHIC_CRS in keys and GeoKey.HORIZONTAL_UNIT not in keys
    model_type = keys.get(GeoKey.MODEL_TYPE, _GEOGRAPHIC_MODEL if has_only_geographic_keys else None)
    if model_type == _GEOGRAPHIC_MODEL and GeoKey.PROJECTED_CRS not in keys:
        return CoordinateSystem(None, vertical_unit, is_geographic=True)
    horizontal_unit = _get_unit_length(keys.get(GeoKey.HORIZONTAL_UNIT))
    code = keys.get(GeoKey.PROJECTED_CRS)
    if horizontal_unit is None and code is not None and code // 100 in (326, 327) and code % 100 <= 60:
        horizontal_unit = 1.0  # WGS 84 UTM zones
    if horizontal_unit is not None:
        return CoordinateSystem(horizontal_unit, vertical_unit)
    units = extract_units(load_crs(code))
    return CoordinateSystem(units.horizontal_unit, vertical_unit or units.vertical_unit, units.is_geographic)


def _parse_wkt(wkt: str) -> CoordinateSystem:
    if not wkt:
        return CoordinateSystem()
    lengths = {float(length) for name, length in _WKT_UNIT.findall(wkt) if name.lower() != "degree"}
    if lengths == {1.0} and "PROJC" in wkt:  # all metric, so that pyproj need not be imported
        return CoordinateSystem(1.0, 1.0 if "VERT" in wkt else None)
    return extract_units(load_crs(wkt))


def _get_unit_length(code: int | None) -> float | None:
    """Return the meters per linear unit with the EPSG `code`, or None if there is no such unit."""
    if code is None:
        return None
    if code in _COMMON_UNIT_LENGTHS:
        return _COMMON_UNIT_LENGTHS[code]
    from pyproj.database import get_units_map

    units = get_units_map("EPSG", "linear").values()
    return next((unit.conv_factor for unit in units if unit.code == str(code)), None)


@lru_cache(maxsize=64)
def load_crs(definition: int | str | None) -> Any:
    """Return the `pyproj.CRS` of an EPSG code or WKT, or None if `definition` is absent or invalid."""
    if definition is None:
        return None
    import pyproj

    try:
        return pyproj.CRS.from_epsg(definition) if isinstance(definition, int) else pyproj.CRS.from_wkt(definition)
    except pyproj.exceptions.CRSError:
        return None


def extract_units(crs: Any) -> CoordinateSystem:
    """Return the units of the `pyproj.CRS` `crs`, which may be None."""
    if crs is None:
        return CoordinateSystem()
    lengths = {}
    for axis in crs.axis_info:
        length = axis.unit_conversion_factor
        # WKT rounds the US survey foot, which must not make two files of one survey differ.
        length = next((exact for exact in _COMMON_UNIT_LENGTHS.values() if math.isclose(exact, length)), length)
        if 0 < length < math.inf:
            lengths["vertical" if axis.direction in ("up", "down") else "horizontal"] = length
    horizontal_unit = None if crs.is_geographic else lengths.get("horizontal")
    return CoordinateSystem(horizontal_unit, lengths.get("vertical"), crs.is_geographic)
