"""Casting between numeric types without loss, and detecting coordinates that were stored with loss."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from pointfold.core.errors import PointfoldWarning

_MAX_RELATIVE_STEP = 1e-3  # of the cloud's extent
_TEXT_RELATIVE_TOLERANCE = 1e-5  # of the column's range
_SAMPLE_COUNT = 64


def cast_if_exact(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return `values` as `dtype` if both are numeric and no value changes; otherwise return `values`."""
    if values.dtype == dtype or values.dtype.kind not in "fiu" or dtype.kind not in "fiu":
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(dtype)
        is_exact = np.array_equal(converted, values, equal_nan=True)
        if is_exact and values.dtype.kind != "f":  # Comparing with a float rounds a 64-bit integer.
            is_exact = np.array_equal(converted.astype(values.dtype), values)
    return converted if is_exact else values


def cast_to_declared(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return `values`, parsed from text, in the `dtype` that the header declares, unless that loses digits.

    Some tools write "property float x" above UTM coordinates, which float32 rounds to half a meter.
    """
    if dtype.kind != "f":
        return cast_if_exact(values, dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(dtype)
    is_finite = np.isfinite(values)
    finite_values = values[is_finite]
    if not finite_values.size:
        return converted
    error = np.abs(converted[is_finite] - finite_values).max()
    return converted if error <= _TEXT_RELATIVE_TOLERANCE * np.ptp(finite_values) else values


def warn_if_float32_is_coarse(points: np.ndarray, axes: Sequence[int] = (0, 1, 2)) -> None:
    """Warn if float32 rounded the (N, 3) `points` by over 0.1% of their extent. `axes` were stored as float32."""
    if not axes or len(points) < 2:
        return
    # Two points, or else a sample, are enough to clear nearly every cloud without a pass over all of it.
    first_point = points[0].tolist()
    max_step = max(map(abs, first_point)) * 2**-22
    if max_step < _MAX_RELATIVE_STEP * math.dist(first_point, points[-1].tolist()) / 2 < math.inf:
        return
    for sample in points[:: max(len(points) // _SAMPLE_COUNT, 1)], points:
        sample = sample[np.isfinite(sample).all(1)]
        if not len(sample):
            step = extent = 0.0
            continue
        magnitude = np.abs(sample[:, axes]).max()
        step = float(np.spacing(np.float32(magnitude)))
        extent = float(np.ptp(sample, axis=0).max())
        if step <= _MAX_RELATIVE_STEP * extent:
            return
    if extent > 0 or step > _MAX_RELATIVE_STEP:  # Identical points near the origin were not rounded together.
        warnings.warn(
            f"the coordinates have lost precision: they are stored as float32, which rounds values near "
            f"{magnitude:.2g} to steps of {step:.2g}, and the cloud's extent is {extent:.2g}. "
            "Export it again as float64 (double) or LAS, or subtract an offset first.",
            PointfoldWarning,
            stacklevel=2,
        )
