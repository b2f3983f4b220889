"""Conversion of a cloud from another format to LAS 1.4 point records."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from pointfold.core.cloud import Cloud, find_field_name
from pointfold.core.errors import PointfoldError
from pointfold.io.columns import (
    Fields,
    deduplicate_names,
    flatten_vector_fields,
    is_packed_rgb,
    select_numeric_fields,
    to_color_bits,
    unpack_rgb,
)
from pointfold.io.las.compression import CHUNK_SIZE
from pointfold.io.las.dimensions import get_standard_dimensions, get_standard_length
from pointfold.io.las.editing import add_dimensions
from pointfold.io.las.extra_bytes import MAX_NAME_LENGTH, REPLACES_PREFIX
from pointfold.io.las.header import BLOCK_LENGTHS, WKT_BIT, HeaderBlock, LasHeader

_COLOR_NAMES = ("red", "green", "blue")
_MAX_UINT16 = 0xFFFF


@dataclass(frozen=True)
class Conversion:
    """A new header, and the values of its records."""

    header: LasHeader
    points: np.ndarray  # (N, 3)
    standard_fields: Fields
    extra_fields: Fields

    def iter_records(self) -> Iterator[np.ndarray]:
        """Yield the point records as (at most CHUNK_SIZE, record length) uint8 arrays."""
        standard_dimensions = get_standard_dimensions(self.header.point_format)
        scales = self.header.block.get_field("scales")
        offsets = self.header.block.get_field("offsets")
        for start in range(0, len(self.points), CHUNK_SIZE):
            rows = slice(start, start + CHUNK_SIZE)
            records = np.zeros((len(self.points[rows]), self.header.record_length), np.uint8)
            for axis, name in enumerate("XYZ"):
                steps = np.rint((self.points[rows, axis] - offsets[axis]) / scales[axis])
                standard_dimensions[name].encode(records, steps, name)
            for name, values in self.standard_fields.items():
                standard_dimensions[name].encode(records, values[rows], name)
            for name, values in self.extra_fields.items():
                self.header.layout.dimensions[name].encode(records, values[rows], name)
            yield records


def convert_cloud(cloud: Cloud, added: Fields) -> Conversion:
    """Map the fields of `cloud` to LAS dimensions, but for those that `added` replaces.

    A field goes to the standard dimension of its name if its values fit there, and otherwise to an extra dimension.
    """
    fields = {name: values for name, values in cloud.fields.items() if name not in added}
    fields = select_numeric_fields(flatten_vector_fields(_convert_colors(fields)), "LAS")
    point_format = 8 if "nir" in fields else 7 if "red" in map(str.lower, fields) else 6
    standard_dimensions = get_standard_dimensions(point_format)

    single_return = np.broadcast_to(np.uint8(1), len(cloud))
    standard_fields = {"return_number": single_return, "number_of_returns": single_return}
    extra_fields = {}
    descriptions = {}
    stored_dtypes: dict[str, np.dtype] = {}
    unused_names = set(standard_dimensions)
    reserved_names = list(dict.fromkeys([*standard_dimensions, *"xyz", *added]))
    for name, values in fields.items():
        standard_name = name.lower()
        if standard_name in unused_names and standard_name not in added:
            unused_names.remove(standard_name)
            if standard_dimensions[standard_name].can_store(values):
                standard_fields[standard_name] = values
                continue
            if standard_name == "intensity" and _is_normalized(values):  # for other programs
                standard_fields["intensity"] = _scale_to_uint16(values, 1)
            stored_name = _choose_name(f"{standard_name}_extra", [*reserved_names, *stored_dtypes])
            descriptions[stored_name] = REPLACES_PREFIX + standard_name
            extra_fields[standard_name] = values
        else:
            stored_name = _choose_name(name, [*reserved_names, *stored_dtypes])
            extra_fields[stored_name] = values
        stored_dtypes[stored_name] = values.dtype
    header = _build_header(cloud.points, point_format, standard_fields["return_number"])
    return Conversion(add_dimensions(header, stored_dtypes, descriptions), cloud.points, standard_fields, extra_fields)


def _choose_name(name: str, used_names: list[str]) -> str:
    """Return `name`, shortened and numbered if that is needed to make it a new and valid dimension name."""
    encoded = name.encode(errors="replace") or b"unnamed"
    if len(encoded) > MAX_NAME_LENGTH or name in used_names:
        encoded = encoded[: MAX_NAME_LENGTH - len("_999")]
    name = encoded.decode(errors="ignore")
    return deduplicate_names([*used_names, name])[-1] if name in used_names else name


def _convert_colors(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return `fields` with their color, packed or not, as 16-bit `red`, `green` and `blue`."""
    names = [find_field_name(name, fields) or "" for name in _COLOR_NAMES]
    if all(name and fields[name].ndim == 1 for name in names):
        channels = np.column_stack([fields[name] for name in names])
    else:
        candidates = (find_field_name(name, fields) for name in ("rgb", "rgba", "colors", "color"))
        names = [name for name in candidates if name][:1]
        if not names or any(name.lower() in _COLOR_NAMES for name in fields):
            return fields
        channels = fields[names[0]]
        if is_packed_rgb(names[0], channels):
            alpha = [(to_color_bits(channels) >> 24).astype(np.uint8)] if names[0].lower() == "rgba" else []
            channels = np.column_stack([unpack_rgb(channels), *alpha])
    if channels.shape[1:] not in ((3,), (4,)) or channels.dtype.kind not in "fiu":
        return fields
    colors = channels[:, :3]
    if colors.dtype.kind == "f" and _is_normalized(colors):
        colors = _scale_to_uint16(colors, 1)
    elif colors.dtype != np.uint16 and not np.any((colors < 0) | (colors > 255)):
        colors = _scale_to_uint16(colors, 255)
    converted = {name: values for name, values in fields.items() if name not in names}
    converted |= zip(_COLOR_NAMES, colors.T, strict=True)
    if channels.shape[1] == 4:
        converted[deduplicate_names([*converted, "alpha"])[-1]] = channels[:, 3]
    return converted


def _is_normalized(values: np.ndarray) -> bool:
    return not np.any((values < 0) | (values > 1))


def _scale_to_uint16(values: np.ndarray, maximum: int) -> np.ndarray:
    """Map the range from 0 to `maximum` to the 16-bit range. NaN becomes 0."""
    return np.rint(np.nan_to_num(values) * np.float32(_MAX_UINT16 / maximum)).astype(np.uint16)


def _build_header(points: np.ndarray, point_format: int, return_numbers: np.ndarray) -> LasHeader:
    bounds = np.array([(column.min(), column.max()) for column in points.T]).T
    if not (np.abs(bounds) < 1e300).all():
        raise PointfoldError("LAS cannot hold rows without finite coordinates. Write .ply or .pcd instead.")
    # The smallest power of ten at which 32 bits span the cloud, and that float64 resolves.
    extent = max(np.ptp(bounds, axis=0).max(), 1e-6)
    scale = 10.0 ** np.ceil(np.log10(max(extent / 2**31, np.spacing(np.abs(bounds).max()) / 2**20)))
    offsets = np.round(bounds.mean(0) / scale) * scale
    stored_bounds = np.rint((bounds - offsets) / scale) * scale + offsets
    today = datetime.now(UTC).timetuple()

    block = HeaderBlock(BLOCK_LENGTHS[4])
    block.set_field("signature", b"LASF")
    block.set_field("global_encoding", WKT_BIT)
    block.set_field("version", 1, 4)
    block.set_field("generating_software", b"Pointfold")
    block.set_field("creation_date", today.tm_yday, today.tm_year)
    block.set_field("block_length", len(block))
    block.set_field("point_format", point_format)
    block.set_field("record_length", get_standard_length(point_format))
    block.set_field("scales", scale, scale, scale)
    block.set_field("offsets", *offsets)
    block.set_field("bounds", *stored_bounds[::-1].T.ravel())
    block.set_field("point_count", len(points))
    block.set_field("return_counts", *np.bincount(return_numbers.astype(np.uint8), minlength=16)[1:])
    return LasHeader(block)
