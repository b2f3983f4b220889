"""Conversion of GeoTIFF keys to the WKT that LAS point formats 6 to 10 require, and comparison of the two."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from pointfold.io.las.crs import GEOKEYS_KEY, WKT_KEY, GeoKey, extract_units, load_crs, parse_geokeys, unpack_geokeys
from pointfold.io.las.header import LasHeader

GEODOUBLES_KEY = (b"LASF_Projection", 34736)

# PROJ's names for the GeoTIFF projection methods that surveys use, and for their parameters.
_PROJECTIONS = {1: "tmerc", 8: "lcc", 11: "aea"}
_PARAMETERS = {
    3078: "lat_1",
    3079: "lat_2",
    3080: "lon_0",
    3081: "lat_0",
    3082: "x_0",
    3083: "y_0",
    3084: "lon_0",
    3085: "lat_0",
    3086: "x_0",
    3087: "y_0",
    3092: "k_0",
}
_DEGREE = 9102  # EPSG code


def convert_geokeys_to_wkt(directory: bytes, doubles: bytes) -> str | None:
    """Return the WKT of a GeoKeyDirectory payload and its GeoDoubleParams, or None if they cannot be converted."""
    import pyproj

    keys = unpack_geokeys(directory, np.frombuffer(doubles, "<f8", len(doubles) // 8).tolist())
    units = parse_geokeys(directory)
    try:
        crs = _build_geographic_crs(keys) if units.is_geographic else _build_projected_crs(keys, units.horizontal_unit)
        if crs is None:
            return None
        if units.vertical_unit is not None and not crs.is_compound:
            vertical_crs = load_crs(keys.get(GeoKey.VERTICAL_CRS))
            if vertical_crs is None or not vertical_crs.is_vertical:
                vertical_crs = load_crs('VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1],AXIS["Up",UP]]')
            crs = pyproj.crs.CompoundCRS(crs.name, [crs, _set_unit(vertical_crs, units.vertical_unit)])
        return crs.to_wkt("WKT1_GDAL")
    except pyproj.exceptions.CRSError:
        return None


def get_crs_definition(header: LasHeader) -> tuple[bytes, bytes, bytes]:
    """Return the payloads that declare the coordinate system of `header`: WKT, GeoTIFF keys and their doubles."""
    return header.get_payload(WKT_KEY), header.get_payload(GEOKEYS_KEY), header.get_payload(GEODOUBLES_KEY)


@lru_cache(maxsize=1024)
def is_same_crs(first: tuple[bytes, ...], second: tuple[bytes, ...]) -> bool:
    """Return whether two results of `get_crs_definition` agree in all that both declare, however it is spelled."""
    if first == second or not any(first) or not any(second):
        return True
    first_components = _parse_crs_components(*first)
    second_components = _parse_crs_components(*second)
    if not first_components or not second_components:
        return False
    return all(
        one.equals(other, ignore_axis_order=True) or (one.to_epsg() is not None and one.to_epsg() == other.to_epsg())
        for one, other in zip(first_components, second_components, strict=False)
    )


def _parse_crs_components(wkt: bytes, directory: bytes, doubles: bytes) -> list[Any]:
    """Return the horizontal `pyproj.CRS`, then the vertical one if its datum is known. Empty if neither is valid."""
    text = wkt.partition(b"\0")[0].decode(errors="replace").strip()
    crs = load_crs(text or convert_geokeys_to_wkt(directory, doubles))
    if crs is None:
        return []
    components = [part.source_crs if part.is_bound else part for part in crs.sub_crs_list or [crs]]
    return [part for part in components if not (part.is_vertical and part.name == "unknown")]


def _build_geographic_crs(keys: dict[int, Any]) -> Any:
    """Return the geographic `pyproj.CRS` given by an EPSG code, a datum or an ellipsoid in `keys`, or None."""
    from pyproj import CRS, crs

    if GeoKey.GEOGRAPHIC_CRS in keys:
        return load_crs(keys[GeoKey.GEOGRAPHIC_CRS])
    if GeoKey.DATUM in keys:
        return crs.GeographicCRS(datum=crs.Datum.from_epsg(keys[GeoKey.DATUM]))
    if GeoKey.SEMI_MAJOR_AXIS in keys and GeoKey.INVERSE_FLATTENING in keys and not keys.get(GeoKey.PRIME_LONGITUDE):
        return CRS(proj="longlat", a=keys[GeoKey.SEMI_MAJOR_AXIS], rf=keys[GeoKey.INVERSE_FLATTENING])
    return None


def _build_projected_crs(keys: dict[int, Any], unit_length: float | None) -> Any:
    """Return the projected `pyproj.CRS` in `keys`, with `unit_length` meters per unit, or None."""
    from pyproj import CRS, crs

    if unit_length is None:
        return None
    projected_crs = load_crs(keys.get(GeoKey.PROJECTED_CRS))
    if projected_crs is not None:
        return _set_unit(projected_crs, unit_length)
    geographic_crs = _build_geographic_crs(keys)
    if geographic_crs is None:
        return None
    conversion: Any
    if GeoKey.PROJECTION in keys:
        conversion = crs.CoordinateOperation.from_epsg(keys[GeoKey.PROJECTION])
    elif keys.get(GeoKey.PROJECTION_METHOD) in _PROJECTIONS and keys.get(GeoKey.ANGULAR_UNIT, _DEGREE) == _DEGREE:
        parameters = {name: keys[key] for key, name in _PARAMETERS.items() if key in keys}
        for name in "x_0", "y_0":  # PROJ takes meters
            parameters[name] = parameters.get(name, 0) * unit_length
        conversion = CRS(proj=_PROJECTIONS[keys[GeoKey.PROJECTION_METHOD]], **parameters).coordinate_operation
    else:
        return None
    return _set_unit(crs.ProjectedCRS(conversion, "unknown", geodetic_crs=geographic_crs), unit_length)


def _set_unit(crs: Any, unit_length: float) -> Any:
    """Return the projected or vertical `crs` with `unit_length` meters per unit on its axes."""
    from pyproj import CRS, exceptions

    units = extract_units(crs)
    if math.isclose(units.horizontal_unit or units.vertical_unit or 0, unit_length, rel_tol=1e-9):
        return crs
    definition = crs.to_json_dict()
    if "coordinate_system" not in definition:
        raise exceptions.CRSError(f"cannot change the unit of {crs.name}")
    definition.pop("id", None)  # the EPSG code implies the old unit
    for axis in definition["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": "unknown", "conversion_factor": unit_length}
    return CRS.from_json_dict(definition)
