"""Headerless float32 `.bin` scans, with four columns (KITTI) or five (nuScenes)."""

from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud, check_element_count
from pointfold.core.errors import ReadError
from pointfold.io.columns import Columns, find_axes, split_matrix

_KITTI_COLUMNS = ("x", "y", "z", "intensity")
_NUSCENES_COLUMNS = (*_KITTI_COLUMNS, "ring")
_VALUE_SIZE = 4  # bytes
_HINT = "Name every column, as in --columns x,y,z,intensity (KITTI) or x,y,z,intensity,ring (nuScenes)."


def read(path: Path, columns: Columns) -> Cloud:
    """Return the cloud in the `.bin` file at `path`.

    `columns` names every column. Without it, the layout is the one that fits the file's size and values.
    """
    if columns is not None and find_axes(columns) is None:
        raise ReadError(f"a .bin file does not declare its column count. {_HINT}")
    layouts: list[tuple[str, ...]] = [_KITTI_COLUMNS, _NUSCENES_COLUMNS]
    if columns:
        layouts = [columns]
    elif path.name.lower().endswith(".pcd.bin"):
        layouts = [_NUSCENES_COLUMNS]
    file_size = path.stat().st_size
    check_element_count(file_size // (_VALUE_SIZE * len(layouts[-1])))
    candidates = [names for names in layouts if file_size % (_VALUE_SIZE * len(names)) == 0]
    if not candidates:
        raise ReadError(f"{file_size:,} bytes do not make rows of {_format_counts(layouts)} float32 columns. {_HINT}")
    check_element_count(file_size // (_VALUE_SIZE * len(candidates[-1])))
    values = np.fromfile(path, "<f4")
    matches = [names for names in candidates if columns or _has_valid_values(values.reshape(-1, len(names)))]
    if not matches:
        raise ReadError(
            f"ambiguous: read as {_format_counts(candidates)} columns, it has no valid intensity or ring. {_HINT}"
        )
    if len(matches) > 1:
        raise ReadError(f"ambiguous: it could have four columns or five. {_HINT}")
    return Cloud(*split_matrix(values.reshape(-1, len(matches[0])), matches[0]))


def _has_valid_values(rows: np.ndarray) -> bool:
    """Return whether the (N, 4 or 5) `rows` have non-negative intensities, and integer ring indices."""
    rings = rows[:, 4:]
    with np.errstate(invalid="ignore"):  # signaling NaNs
        return not (np.any(rows[:, 3:] < 0) or np.any(rings > np.floor(rings)))


def _format_counts(layouts: list[tuple[str, ...]]) -> str:
    return " or ".join(str(len(names)) for names in layouts)
