"""Checking that a cloud's source file still matches it, before a writer copies from that file."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldWarning
from pointfold.io.columns import Columns, Fields


def reread_source(cloud: Cloud, read: Callable[[Path, Columns], Cloud], added: Fields) -> Cloud | None:
    """Return `cloud.path` as `read` gives it now, or warn and return None if its data differs from `cloud`.

    Contents are compared, not timestamps, so a change to `cloud` itself is detected too. Fields named in `added`
    are about to be replaced, and may differ.
    """
    assert cloud.path is not None
    try:
        source = read(cloud.path, cloud.header.columns)
    except Exception:  # The path may now hold any content, and each parser has its own exceptions.
        source = None
    if source is not None and _has_same_data(source, cloud, added):
        return source
    warnings.warn(
        f"{cloud.path} is missing, or no longer matches the cloud that was read from it. The output holds the cloud's "
        "points and fields, without the file's formatting and metadata.",
        PointfoldWarning,
        stacklevel=2,
    )
    return None


def _has_same_data(source: Cloud, cloud: Cloud, added: Fields) -> bool:
    pairs = [(source.points, cloud.points), (source.faces, cloud.faces)]
    pairs += [(values, cloud.fields.get(name)) for name, values in source.fields.items() if name not in added]
    pairs += [(values, cloud.face_fields.get(name)) for name, values in source.face_fields.items() if name not in added]
    return all(_is_equal(first, second) for first, second in pairs)


def _is_equal(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    if first is None or second is None:
        return first is second
    with np.errstate(invalid="ignore"):  # signaling NaNs
        return np.array_equal(first, second) or (
            first.dtype.kind == second.dtype.kind == "f" and np.array_equal(first, second, equal_nan=True)
        )


def find_new_fields(source_fields: Fields, cloud_fields: Fields, added: Fields) -> dict[str, np.ndarray]:
    """Return the fields to write over a copy of the source: those of `cloud_fields` that it lacks, and `added`."""
    return {name: values for name, values in cloud_fields.items() if name not in source_fields} | dict(added)
