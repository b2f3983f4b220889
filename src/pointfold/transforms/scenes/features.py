"""A scene's optional point features, as fixed-point channels.

Each value depends on its own point alone, so that a chunk of a file gives the same values as the whole file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pointfold.core.cloud import Cloud, find_field_name
from pointfold.core.errors import PointfoldError
from pointfold.io.columns import unpack_rgb
from pointfold.ops.blocks.lattice import FEATURE_UNITS, MISSING
from pointfold.transforms.features import find_feature_values

STANDARD_FEATURES = {"rgb": 3, "intensity": 1, "returns": 2}  # With their channel counts.


@dataclass(frozen=True)
class SceneFeatures:
    """The features of a scene model, in the order of their channels."""

    names: Sequence[str] = ()  # Standard features, and the names of other numeric fields.
    scales: Mapping[str, Sequence[float]] = field(default_factory=dict)  # The mean and deviation of each other field.

    @property
    def channel_names(self) -> list[str]:
        """For each channel, the name of its feature."""
        return [name for name in self.names for _ in range(STANDARD_FEATURES.get(name, 1))]

    @property
    def is_standardized(self) -> np.ndarray:
        """(F,) bool: the channels that have no common scale between sensors, and take theirs from the context."""
        return np.array([name == "intensity" for name in self.channel_names], bool)

    def read(self, cloud: Cloud) -> np.ndarray:
        """Return the (N, F) int16 channels of `cloud`, with MISSING wherever it has no value."""
        output = np.full((len(cloud), len(self.channel_names)), MISSING, np.int16)
        for name in self.names:
            first = self.channel_names.index(name)
            for channel, values in enumerate(self._read_feature(cloud, name), first):
                output[:, channel] = values
        return output

    def _read_feature(self, cloud: Cloud, name: str) -> list[np.ndarray]:
        if name == "rgb":
            return _read_color(cloud)
        if name == "intensity":
            return _read_intensity(cloud)
        if name == "returns":
            return _read_returns(cloud)
        values = read_scalar_field(cloud, name)
        if values is None:
            return []
        mean, deviation = self.scales[name]
        return [_to_fixed_point(np.clip((values - mean) / deviation, -4, 4), np.isfinite(values))]


def read_scalar_field(cloud: Cloud, name: str) -> np.ndarray | None:
    """Return the field `name` of `cloud` as (N,) float64, or None if it has no such field."""
    found = find_field_name(name, cloud.fields)
    if found is None:
        return None
    values = cloud.fields[found]
    if values.dtype.kind not in "fiub" or values.size != len(cloud):
        raise PointfoldError(f"the field {name!r} must hold one number for each point to be a feature")
    return values.reshape(-1).astype(np.float64)


def _to_fixed_point(values: np.ndarray, is_present: np.ndarray) -> np.ndarray:
    return np.where(is_present, np.rint(values * FEATURE_UNITS), MISSING).astype(np.int16)


def _read_color(cloud: Cloud) -> list[np.ndarray]:
    """Return red, green and blue from -2 to 2. Black is what files hold for a point that has no color."""
    colors = find_feature_values(cloud, "rgb")
    if colors is None or colors.dtype.kind not in "fiu" or colors.shape[1] == 2:
        return []
    if colors.shape[1] == 1:
        colors = unpack_rgb(colors)
    red, green, blue = colors.T[:3]
    brightest = np.maximum(np.maximum(red, green), blue)
    is_present = brightest > 0
    if not is_present.any():
        return []
    # The bit depth is decided for each point. Only a nearly black 16-bit color is misread.
    if colors.dtype.kind == "f":
        gain = np.where(brightest > 255, 1 / 256, np.where(brightest > 1, 1, 255))
        levels = [
            np.nan_to_num(np.clip(values * gain + 1e-3, 0, 255)).astype(np.int16) for values in (red, green, blue)
        ]
    else:
        shift = (brightest > 255).view(np.uint8) << 3
        levels = [(values >> shift).astype(np.int16) & 255 for values in (red, green, blue)]
    return [np.where(is_present, (level - 128) * (FEATURE_UNITS // 64), MISSING) for level in levels]


def _read_intensity(cloud: Cloud) -> list[np.ndarray]:
    """Return a signed logarithm, so that a sensor's gain becomes an offset. Zero is no value."""
    values = find_feature_values(cloud, "intensity")
    if values is None or values.dtype.kind not in "fiu" or not values.any():
        return []
    with np.errstate(over="ignore"):
        values = values[:, 0].astype(np.float32)
    magnitudes = np.abs(values)
    logarithms = np.log(np.clip(magnitudes, 1e-3, 1e10)) - np.float32(np.log(1e-3))
    return [_to_fixed_point(np.copysign(logarithms, values), magnitudes > 0)]


def _read_returns(cloud: Cloud) -> list[np.ndarray]:
    """Return whether the pulse had a later return, and whether it had an earlier one, each as 0 or 2."""
    number_name = _find_first_field(cloud, "return_number", "returnnumber")
    count_name = _find_first_field(cloud, "number_of_returns", "numberofreturns")
    if number_name is None or count_name is None:
        return []
    numbers, counts = cloud.fields[number_name], cloud.fields[count_name]
    if not all(values.dtype.kind in "fiu" and values.ndim == 1 for values in (numbers, counts)) or not counts.any():
        return []
    is_present = (numbers > 0) & (counts > 0)
    return [
        np.where(is_present, flags * np.int16(2 * FEATURE_UNITS), MISSING) for flags in (numbers < counts, numbers > 1)
    ]


def _find_first_field(cloud: Cloud, *names: str) -> str | None:
    return next(filter(None, (find_field_name(name, cloud.fields) for name in names)), None)
