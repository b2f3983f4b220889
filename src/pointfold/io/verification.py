"""Comparison of a written file, as it reads back, with the cloud that was written."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError, PointfoldWarning
from pointfold.io.columns import Fields, is_packed_rgb, merge_fields

_BLOCK_SIZE = 2**16  # rows


class VerificationError(PointfoldError):
    """A temporary file does not read back as written. The argument is the reason."""

    def __str__(self) -> str:
        return f"the output was discarded, because it does not read back as written: {super().__str__()}"


def verify_cloud(actual: Cloud, expected: Cloud, added: Fields) -> None:
    """Raise a `VerificationError` unless `actual` has the rows of `expected`, its numeric fields, and those `added`.

    A format may rename a field or split it into columns, so a column matches any that has the same values.
    """
    if len(actual) != len(expected):
        raise VerificationError(f"it has {len(actual):,} rows instead of {len(expected):,}")
    if not _has_same_values(actual.points, expected.points):
        raise VerificationError("its coordinates differ")
    if actual.faces is not None and expected.faces is not None and len(actual.faces) != len(expected.faces):
        raise VerificationError(f"it has {len(actual.faces):,} triangles instead of {len(expected.faces):,}")
    unmatched_columns = [(name, column) for name, values in actual.fields.items() for column in _iter_columns(values)]
    for name, values in merge_fields(expected.fields, added).items():
        if is_packed_rgb(name, values):  # some formats unpack it
            continue
        for column in _iter_columns(values):
            unmatched_columns.sort(key=lambda item: item[0] != name)
            matches = (index for index, (_, other) in enumerate(unmatched_columns) if _has_same_values(other, column))
            index = next(matches, None)
            if index is None:
                raise VerificationError(f"its field {name!r} is missing or differs")
            del unmatched_columns[index]


def _iter_columns(values: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the (N,) columns of a numeric field. Some formats drop other fields, with a warning."""
    if values.dtype.kind in "fiub":
        yield from values.reshape(len(values), -1).T


def _has_same_values(actual: np.ndarray, expected: np.ndarray) -> bool:
    for start in range(0, len(expected), _BLOCK_SIZE):
        actual_block = actual[start : start + _BLOCK_SIZE]
        expected_block = expected[start : start + _BLOCK_SIZE]
        with np.errstate(invalid="ignore", over="ignore"):
            if expected.dtype.kind == "f":  # text holds only the digits that identify a value in its own type
                actual_block = actual_block.astype(expected.dtype, copy=False)
            is_equal = actual_block == expected_block
            if not is_equal.all() and not (is_equal | (np.isnan(actual_block) & np.isnan(expected_block))).all():
                return False
    return True


def warn_copc_name(path: Path) -> None:
    """Warn if the output `path` is named as a COPC file, since other programs then expect a COPC index."""
    if path.name.lower().endswith(".copc.laz"):
        message = f"{path} is written as plain LAZ, which COPC readers reject. Remove '.copc' from its name."
        warnings.warn(message, PointfoldWarning, stacklevel=2)
