"""The dimensions of a LAS point record: where each is stored, and how it is decoded and encoded."""

import re
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from pointfold.core.errors import PointfoldError

FIRST_EXTENDED_FORMAT = 6  # formats from 6 on need LAS 1.4, and have 8-bit class codes
MAX_LEGACY_CLASS_CODE = 31

# Each entry is name:type, where the type is a NumPy type code, or "b" and a bit count.
_LEGACY = (
    "X:i4 Y:i4 Z:i4 intensity:u2 return_number:b3 number_of_returns:b3 scan_direction_flag:b1 edge_of_flight_line:b1 "
    "classification:b5 synthetic:b1 key_point:b1 withheld:b1 scan_angle_rank:i1 user_data:u1 point_source_id:u2 "
)
_EXTENDED = (
    "X:i4 Y:i4 Z:i4 intensity:u2 return_number:b4 number_of_returns:b4 synthetic:b1 key_point:b1 withheld:b1 "
    "overlap:b1 scanner_channel:b2 scan_direction_flag:b1 edge_of_flight_line:b1 classification:u1 user_data:u1 "
    "scan_angle:i2 point_source_id:u2 gps_time:f8 "
)
_TIME = "gps_time:f8 "
_COLOR = "red:u2 green:u2 blue:u2 "
_INFRARED = "nir:u2 "
_WAVEFORM = (
    "wavepacket_index:u1 wavepacket_offset:u8 wavepacket_size:u4 return_point_wave_location:f4 x_t:f4 y_t:f4 z_t:f4"
)
POINT_FORMATS = (
    _LEGACY,
    _LEGACY + _TIME,
    _LEGACY + _COLOR,
    _LEGACY + _TIME + _COLOR,
    _LEGACY + _TIME + _WAVEFORM,
    _LEGACY + _TIME + _COLOR + _WAVEFORM,
    _EXTENDED,
    _EXTENDED + _COLOR,
    _EXTENDED + _COLOR + _INFRARED,
    _EXTENDED + _WAVEFORM,
    _EXTENDED + _COLOR + _INFRARED + _WAVEFORM,
)


@dataclass(frozen=True, eq=False)
class Dimension:
    """One attribute of a point record. `records` is always an (N, record length) uint8 array."""

    start: int  # byte offset in the record
    dtype: np.dtype
    element_count: int = 1
    bit_count: int = 0  # 0 unless this is a bit field
    bit_shift: int = 0
    scales: np.ndarray | None = None  # (element_count,), like the next two
    offsets: np.ndarray | None = None
    no_data: np.ndarray | None = None
    descriptor_index: int | None = None  # among the Extra Bytes descriptors

    @property
    def end(self) -> int:
        """The byte offset after this dimension."""
        return self.start + self.dtype.itemsize * self.element_count

    @property
    def value_range(self) -> tuple[int, int]:
        """The smallest and largest stored value of an integer dimension."""
        if self.bit_count:
            return 0, 2**self.bit_count - 1
        return np.iinfo(self.dtype).min, np.iinfo(self.dtype).max

    def get_view(self, records: np.ndarray) -> np.ndarray:
        """Return a writable (N,) or (N, element_count) view of the stored values, or of a bit field's byte."""
        view = records[:, self.start : self.end].view(self.dtype)
        return view[:, 0] if self.element_count == 1 else view

    def decode(self, records: np.ndarray) -> np.ndarray:
        """Return the values in `records`, scaled and offset, with NaN for `no_data`."""
        stored = self.get_view(records)
        if self.bit_count:
            return (stored >> self.bit_shift) & self.value_range[1]
        values = stored if self.scales is None else stored * self.scales + self.offsets
        if self.no_data is not None:
            is_missing = stored == self.no_data
            if is_missing.any():
                return np.where(is_missing, np.nan, values)
        return values

    def can_store(self, values: np.ndarray) -> bool:
        """Return whether all of the unscaled `values` are representable."""
        if self.dtype.kind == "f" or not values.size:
            return True
        if values.dtype.kind == "f" and not np.array_equal(values, np.rint(values)):
            return False
        minimum, maximum = self.value_range
        return minimum <= values.min().item() and values.max().item() <= maximum

    def encode(self, records: np.ndarray, values: np.ndarray, name: str) -> None:
        """Store `values` in `records`, or raise a `PointfoldError` about the field `name` if they do not fit."""
        view = self.get_view(records)
        if values.shape != view.shape:
            raise PointfoldError(f"the field {name!r} needs values of shape {view.shape}, not {values.shape}")
        if self.scales is not None:
            values = (values - self.offsets) / self.scales
            nearest = np.rint(values)
            values = np.where(np.abs(values - nearest) < 1e-6, nearest, values)
        if values.dtype != self.dtype or self.bit_count:
            self._check_range(values, name)
        if self.bit_count:
            other_bits = 0xFF ^ (self.value_range[1] << self.bit_shift)
            view[:] = (view & other_bits) | (values.astype(np.uint8) << self.bit_shift)
        else:
            view[:] = values

    def _check_range(self, values: np.ndarray, name: str) -> None:
        if not self.can_store(values):
            minimum, maximum = self.value_range
            raise PointfoldError(
                f"values from {values.min()} to {values.max()} do not fit the LAS field {name!r}, "
                f"which stores integers from {minimum} to {maximum}. Choose a new field."
            )


@cache
def get_standard_dimensions(point_format: int) -> dict[str, Dimension]:
    """Return the dimensions of `point_format` (0 to 10) by name, in storage order. Do not modify the result."""
    dimensions = {}
    bit_offset = 0
    for name, kind, size in re.findall(r"(\w+):(\w)(\d)", POINT_FORMATS[point_format]):
        dimension = Dimension(bit_offset // 8, np.dtype("u1" if kind == "b" else f"<{kind}{size}"))
        if kind == "b":
            dimension = replace(dimension, bit_count=int(size), bit_shift=bit_offset % 8)
        dimensions[name] = dimension
        bit_offset += dimension.bit_count or 8 * dimension.dtype.itemsize
    return dimensions


def get_standard_length(point_format: int) -> int:
    """Return the length in bytes of a record of `point_format` without extra bytes."""
    return next(reversed(get_standard_dimensions(point_format).values())).end
