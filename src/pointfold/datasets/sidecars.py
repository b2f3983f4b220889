"""Reading the files of part labels that accompany clouds."""

import csv
import json
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError
from pointfold.datasets.label_fields import DEFAULT_FIELD_NAMES
from pointfold.io.text import check_utf8, is_blank, is_number, open_text

_SEPARATORS = re.compile(r"[\s,;]+")
_NUMBERED_LINE = re.compile(r'(\d+)"?(?:[\s,;"]+(.*))?')
_LINE_PADDING = ' \t\n\xa0\ufeff\x1a",;'
_SNIFFED_LINE_COUNT = 12


class NotLabelsError(PointfoldError):
    """A JSON file is valid, but holds something other than labels."""


@dataclass(frozen=True)
class SidecarLabels:
    """An id or a name for each point or each polygon."""

    values: np.ndarray
    is_named: bool = False  # Named parts list polygons, if the cloud has any. An unlisted row has the name "".


def count_polygons(cloud: Cloud) -> int:
    """Return the number of faces in the file of `cloud`, before they were triangulated."""
    if cloud.faces is None:
        return 0
    return len(cloud.faces) if cloud.polygons is None else int(cloud.polygons[-1]) + 1


def read_sidecar(path: Path, cloud: Cloud) -> SidecarLabels:
    """Return the labels of `cloud` in the text, JSON, NPY or SemanticKITTI file at `path`."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return SidecarLabels(np.array(np.load(path, mmap_mode="r")))
    if suffix == ".label" and b"\0" in (content := path.read_bytes()):
        return _parse_semantic_kitti(content, len(cloud))
    with open_text(path) as file:
        text = file.read()
    check_utf8(text, "the file")
    return _parse_json(text, cloud) if suffix == ".json" else _parse_text(text, cloud)


def is_sidecar(path: str) -> bool:
    """Return whether the text or NPY file at `path` holds labels, and not points."""
    try:
        if path.lower().endswith(".npy"):
            values = np.load(path, mmap_mode="r")
            return not values.dtype.names and values.shape[1:] in ((), (1,))
        with open_text(Path(path)) as file:
            content_lines = (line.strip(_LINE_PADDING) for line in file if not is_blank(line))
            lines = list(islice(content_lines, _SNIFFED_LINE_COUNT))
    except (OSError, ValueError, EOFError):
        return False  # Reading it as a cloud reports the error.
    point_lines = [line for line in lines if sum(map(is_number, re.split(r"[\s,;|\"]+", line))) >= 3]
    if len(point_lines) < 2:
        return True
    return not any("." in line for line in point_lines) and _has_named_parts(lines, 2**31)


def _parse_semantic_kitti(content: bytes, point_count: int) -> SidecarLabels:
    if len(content) != 4 * point_count:
        raise PointfoldError(
            f"a binary .label file must hold one uint32 for each point, as in SemanticKITTI, "
            f"but it has {len(content):,} bytes for {point_count:,} points"
        )
    return SidecarLabels(np.frombuffer(content, "<u2")[::2])  # The high 16 bits are instance ids.


def _parse_json(text: str, cloud: Cloud) -> SidecarLabels:
    content = json.loads(text)
    if isinstance(content, dict) and list(content) in (["labels"], ["parts"]):
        (content,) = content.values()
    if isinstance(content, list):
        return SidecarLabels(np.array(content, object if any(type(item) is str for item in content) else None))
    if not isinstance(content, dict) or not content or not all(map(_is_index_list, content.values())):
        raise NotLabelsError("expected a list of labels, or an object that maps each part's name to a list of indices")
    return _expand_named_parts(content, cloud, first_index=0)


def _is_index_list(value: object) -> bool:
    return isinstance(value, list) and all(type(item) is int for item in value)


def _parse_text(text: str, cloud: Cloud) -> SidecarLabels:
    if re.fullmatch(r"[\d\n]+", text):  # The common case, which NumPy parses fastest.
        return SidecarLabels(np.fromstring(text, np.int64, sep="\n"))
    raw_lines = [line for line in text.splitlines() if not is_blank(line)]
    lines = [line.strip(_LINE_PADDING) for line in raw_lines]
    row_count = count_polygons(cloud) or len(cloud)
    row_counts = {row_count, len(cloud)}
    labels = _select_label_column(raw_lines, row_counts) or _remove_row_numbers(lines, row_counts)
    if labels:
        return SidecarLabels(_to_label_array(labels))
    if _has_named_parts(lines, row_count):
        return _expand_named_parts(_parse_named_parts(lines), cloud, first_index=1)
    numbers = _parse_numbers(lines)
    if numbers is not None:
        return SidecarLabels(numbers)
    if lines[1:] and all(re.search(r"[,;\t]", line) for line in lines[1:]):
        raise PointfoldError(f"a sidecar needs one label on each line, or a column named label, not {lines[1][:80]!r}")
    has_header = bool(lines) and lines[0].lower() in DEFAULT_FIELD_NAMES and len(lines) not in row_counts
    return SidecarLabels(_to_label_array(lines[1:] if has_header else lines))


def _to_label_array(lines: list[str]) -> np.ndarray:
    """Return `lines` as floats if all are numbers or empty, and as Python strings otherwise."""
    numbers = {line: _parse_number(line) for line in set(lines) if is_number(line)}
    if all(line in numbers or not line for line in lines):
        return np.array([numbers.get(line, np.nan) for line in lines])
    return np.array(lines, object)


def _select_label_column(lines: list[str], row_counts: set[int]) -> list[str] | None:
    """Return the cells below a header such as "label" that is followed by one of `row_counts` lines, or None."""
    for index, line in enumerate(lines[:_SNIFFED_LINE_COUNT]):
        delimiter = next((character for character in ",;\t|" if character in line), None)
        header = [cell.strip(_LINE_PADDING).lower() for cell in re.split(r"[,;\t|]", line)]
        columns = [column for column, name in enumerate(header) if name in DEFAULT_FIELD_NAMES]
        if len(columns) != 1 or len(lines) - index - 1 not in row_counts:
            continue
        if delimiter is None:
            return [line.strip(_LINE_PADDING) for line in lines[index + 1 :]]
        try:
            rows = list(csv.reader(lines[index + 1 :], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise PointfoldError(f"a quote is not closed: {error}") from error
        if not header[0]:  # pandas leaves its index unnamed.
            _check_row_order([row[0] for row in rows])
        return [row[columns[0]].strip() if columns[0] < len(row) else "" for row in rows]
    return None


def _check_row_order(cells: list[str]) -> None:
    indices = [int(cell) for cell in cells if cell.isdecimal()]
    if indices != sorted(indices):
        raise PointfoldError(
            "its index column is not ascending, so the order of its rows is ambiguous. Sort or remove it."
        )


def _remove_row_numbers(lines: list[str], row_counts: set[int]) -> list[str] | None:
    """Return the labels in `lines` if each follows its row number, as pandas and R write them, and None otherwise."""
    for row_count in row_counts:
        if not 0 <= len(lines) - row_count <= 1 or row_count < 2:  # There may be a header.
            continue
        labels = []
        first_number = int(lines[-row_count].startswith("1"))
        for number, line in enumerate(lines[-row_count:], first_number):
            match = _NUMBERED_LINE.fullmatch(line)
            if not match or match[1] != str(number):
                break
            labels.append(match[2] or "")
        if len(labels) == row_count and any(labels):
            return labels
    return None


def _parse_numbers(lines: list[str]) -> np.ndarray | None:
    """Return the numbers below any titles or header in `lines`, or None if the labels are names."""
    start = next((index for index, line in enumerate(lines) if _is_number_list(line)), len(lines))
    if start == len(lines) or not all(map(_is_number_list, lines[start:])):
        return None
    cells = _SEPARATORS.split(lines[start]) if start == len(lines) - 1 else lines[start:]
    if not all(map(is_number, cells)):
        raise PointfoldError("a sidecar must have one label on each line")
    return np.array([_parse_number(cell) for cell in cells])


def _parse_number(cell: str) -> float:
    return float(cell.replace(",", "."))


def _is_number_list(line: str) -> bool:
    return all(map(is_number, _SEPARATORS.split(line)))


def _has_named_parts(lines: list[str], row_count: int) -> bool:
    """Return whether `lines` are names that are each followed by a list of indices, in a cloud of `row_count` rows."""
    name_indices = [index for index, line in enumerate(lines) if not _is_number_list(line)]
    if not name_indices or name_indices[0] > 0:
        return False
    if all(":" in lines[index] and _is_number_list(lines[index].partition(":")[2].strip()) for index in name_indices):
        return len(name_indices) > 1 or len(lines) == 1
    # Titles above a column of labels come first, whereas names and their lists alternate.
    names_alternate = name_indices[-1] >= len(name_indices) or len(lines) == 2
    if not names_alternate or len(name_indices) == len(lines):
        return False
    return len(lines) < row_count or any(_is_number_list(line) and _SEPARATORS.search(line) for line in lines)


def _parse_named_parts(lines: list[str]) -> dict[str, list[int]]:
    parts: dict[str, list[int]] = {}
    name = ""
    for line in lines:
        indices = line
        if not _is_number_list(line):
            name, _, indices = line.partition(":")
        parts.setdefault(name.strip(), []).extend(int(token) for token in _SEPARATORS.split(indices) if token)
    return parts


def _expand_named_parts(parts: dict[str, list[int]], cloud: Cloud, first_index: int) -> SidecarLabels:
    """Return each row's name. Indices start at `first_index`, unless they include 0 or the row count."""
    row_count = count_polygons(cloud) or len(cloud)
    indices = np.concatenate([np.array(part_indices, np.int64) for part_indices in parts.values()])
    if not len(indices):
        raise NotLabelsError("its parts list no indices")
    min_index, max_index = indices.min(), indices.max()
    if min_index == 0:
        first_index = 0
    elif max_index == row_count:
        first_index = 1
    if min_index < first_index or max_index >= row_count + first_index:
        elements = "faces" if cloud.faces is not None else "points"
        raise PointfoldError(f"it lists indices from {min_index} to {max_index}, but there are {row_count} {elements}")
    assignments = np.full(row_count, -1)
    for part_index, (name, part_indices) in enumerate(parts.items()):
        row_indices = np.array(part_indices, np.int64) - first_index
        if np.any(assignments[row_indices] >= 0):
            raise PointfoldError(f"{name!r} overlaps {list(parts)[assignments[row_indices].max()]!r}")
        assignments[row_indices] = part_index
    return SidecarLabels(np.array([*parts, ""], object)[assignments], is_named=True)
