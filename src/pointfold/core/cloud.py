"""The `Cloud` type: a point cloud or mesh, with everything that its file declares."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pointfold.core.errors import PointfoldError, ReadError, format_suggestion

MAX_POINTS = 200_000_000  # exclusive limit


@dataclass(frozen=True, eq=False, repr=False)
class Cloud:
    """N points in file order, with their fields and, for a mesh, F triangles.

    Attributes:
        points: (N, 3) float64 coordinates in the file's units. Non-finite rows keep their index.
        fields: Per-point arrays by name, each (N,) or (N, k). A value that the file declares missing is NaN.
        faces: (F, 3) row indices of each triangle's vertices, or None for a point cloud.
        polygons: (F,) index of the file's polygon that each triangle belongs to.
        face_fields: Per-triangle arrays by name, each (F,).
        path: The file that was read.
        header: Format-specific data, with which the format's writer preserves the file.
        up: The up axis, such as "+z", if the format specifies one.
        object_field: The name of the field that holds object ids, in a stack of clouds.
        withheld: (N,) bool mask of the rows that the file marks as invalid, or None if there are none.
        noise: (N,) bool mask of the rows in a noise class of the file's classification, or None if there are none.
        unit_lengths: Meters per unit of x, y and z, if the file declares them.
        is_geographic: Whether the file declares x and y as longitude and latitude.
    """

    points: np.ndarray
    fields: Mapping[str, np.ndarray] = field(default_factory=dict)
    faces: np.ndarray | None = None
    polygons: np.ndarray | None = None
    face_fields: Mapping[str, np.ndarray] = field(default_factory=dict)
    path: Path | None = None
    header: Any = None
    up: str | None = None
    object_field: str | None = None
    withheld: np.ndarray | None = None
    noise: np.ndarray | None = None
    unit_lengths: tuple[float, float, float] | None = None
    is_geographic: bool = False

    def __post_init__(self) -> None:
        points = to_numeric_array(self.points)
        if points.ndim != 2 or points.shape[1] != 3:
            raise PointfoldError(
                f"a cloud must have shape (N, 3), not {points.shape}. Give other columns as pf.Cloud(points, fields)."
            )
        check_element_count(len(points))
        with np.errstate(invalid="ignore"):  # signaling NaNs
            object.__setattr__(self, "points", np.ascontiguousarray(points, np.float64))
        if isinstance(self.fields, dict):  # other mappings decode their fields lazily
            object.__setattr__(self, "fields", {name: np.asarray(values) for name, values in self.fields.items()})
            for name, values in self.fields.items():
                if values.shape[:1] != points.shape[:1]:
                    raise PointfoldError(f"field {name!r} has shape {values.shape} for {len(points)} points")
        if self.faces is not None:
            faces = np.asarray(self.faces, np.int64)
            if faces.ndim != 2 or faces.shape[1] != 3:
                raise PointfoldError(f"faces must have shape (F, 3), not {faces.shape}")
            check_vertex_indices(faces, len(points))
            object.__setattr__(self, "faces", faces if len(faces) else None)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        triangles = "" if self.faces is None else f", {len(self.faces)} triangles"
        return f"Cloud({len(self)} points{triangles}, fields={list(self.fields)})"

    @cached_property
    def usable_points(self) -> np.ndarray:
        """(N, 3) float64 model input: in meters if the unit is declared, and NaN in excluded rows.

        Excluded rows are withheld, noise, or a depth sensor's (0, 0, 0). If nothing changes, this is `points` itself.
        """
        points = mask_invalid_depth(self.points) if self.faces is None else self.points
        masks = [mask for mask in (self.withheld, self.noise) if mask is not None]
        unit_lengths = self.unit_lengths or (1.0, 1.0, 1.0)
        if not masks and unit_lengths == (1.0, 1.0, 1.0):
            return points
        points = points * unit_lengths
        for mask in masks:
            points[mask] = np.nan
        return points

    def field(self, name: str) -> np.ndarray:
        """Return the field `name`, matched in any letter case, with or without CloudCompare's `scalar_` prefix."""
        field_name = find_field_name(name, self.fields)
        if field_name is None:
            raise PointfoldError(f"there is no field {name!r}. {format_suggestion(name, self.fields)}")
        return self.fields[field_name]

    def iter_objects(self, name: str) -> Iterator[tuple[str, np.ndarray, "Cloud"]]:
        """Yield (id as text, row indices, cloud) for each distinct id in the field `name`, in ascending order.

        Rows whose id is NaN belong to no object.
        """
        ids = self.field(name)
        if ids.ndim != 1 or (ids.dtype.kind == "f" and np.any(ids % 1 > 0)):
            raise PointfoldError(f"field {name!r} does not hold ids: an integer or a name for each point")
        order = np.argsort(ids, kind="stable")
        if ids.dtype.kind == "f":
            order = order[~np.isnan(ids[order])]
        if not len(order):
            raise PointfoldError(f"field {name!r} holds no ids")
        sorted_ids = ids[order]
        boundaries = np.flatnonzero(sorted_ids[1:] != sorted_ids[:-1]) + 1
        fields = dict(self.fields)
        for rows in np.split(order, boundaries):
            faces = None if self.faces is None else np.searchsorted(rows, self.faces[self.find_faces_within(rows)])
            cloud = Cloud(
                self.points[rows],
                {field_name: values[rows] for field_name, values in fields.items()},
                faces,
                path=self.path,
                up=self.up,
                withheld=_select_mask_rows(self.withheld, rows),
                noise=_select_mask_rows(self.noise, rows),
                unit_lengths=self.unit_lengths,
                is_geographic=self.is_geographic,
            )
            yield format_label(ids[rows[0]]), rows, cloud

    def find_faces_within(self, rows: np.ndarray) -> np.ndarray:
        """Return the (F,) bool mask of the triangles whose three vertices are all among the indices `rows`."""
        return np.zeros(0, bool) if self.faces is None else np.asarray(np.isin(self.faces, rows).all(1))

    def compute_face_areas(self) -> np.ndarray:
        """Return the (F,) triangle areas. A triangle with a non-finite vertex has area 0."""
        if self.faces is None:
            return np.zeros(0)
        a, b, c = self.points[self.faces.T]
        with np.errstate(invalid="ignore", over="ignore"):
            return np.nan_to_num(np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2, posinf=0)


def _select_mask_rows(mask: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return mask[rows] if mask is not None and mask[rows].any() else None


def mask_invalid_depth(points: np.ndarray) -> np.ndarray:
    """Return (N, 3) `points` with NaN in the rows where a depth sensor wrote (0, 0, 0) for a missing return.

    Such rows repeat, and the origin is then the sensor's position, apart from every surface. If there are none,
    `points` itself is returned.
    """
    if np.count_nonzero(points[:, 0]) > len(points) - 2:
        return points
    is_zero = points[:, 0] == 0
    is_zero &= points[:, 1] == 0
    is_zero &= points[:, 2] == 0
    if np.count_nonzero(is_zero) < 2 or not _is_origin_isolated(points, is_zero):
        return points
    return np.where(is_zero[:, None], np.nan, points)


def _is_origin_isolated(points: np.ndarray, is_zero: np.ndarray) -> bool:
    """Return whether the origin lies off the surface that the rows outside the mask `is_zero` sample.

    From a point on a surface, the 41st neighbor is about 3.2 times as far as the 4th (2.2 times in a volume). From
    a sensor, both are about equally far. Starting at the 4th tolerates a few outliers near the sensor.
    """
    squared_ranges = np.einsum("ij,ij->i", points, points, dtype=np.float64)
    squared_ranges[is_zero] = np.inf
    candidate_count = min(len(points), 2048)
    nearest = np.argpartition(squared_ranges, candidate_count - 1)[:candidate_count]
    nearest = nearest[np.isfinite(squared_ranges[nearest])]
    ranges = np.sort(np.linalg.norm(np.unique(points[nearest], axis=0), axis=1))
    return len(ranges) > 40 and bool(ranges[40] < 1.5 * ranges[3])


def to_numeric_array(values: Any) -> np.ndarray:
    """Convert `values` (an array, a tensor on any device, or nested lists) to a NumPy array of real numbers."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16
            tensor = tensor.float()
        values = tensor.numpy()
    try:
        array = np.asarray(values)
    except ValueError:
        raise PointfoldError("expected an array of numbers, but its rows differ in length") from None
    if array.dtype.kind not in "fiub":
        raise PointfoldError(f"expected an array of numbers, not {type(values).__name__} of {array.dtype}")
    return array


def check_element_count(count: int, element_name: str = "points") -> None:
    """Raise a `ReadError` unless 0 <= `count` < `MAX_POINTS`. `element_name` is the plural used in the message."""
    if count >= MAX_POINTS:
        raise ReadError(f"{count:,} {element_name} exceed the limit: a cloud must have under {MAX_POINTS:,}")
    if count < 0:
        raise ReadError(f"the header gives {count} {element_name}")


def check_vertex_indices(indices: np.ndarray, vertex_count: int) -> None:
    """Raise a `ReadError` unless all `indices` are from 0 to `vertex_count` - 1."""
    if indices.size and not 0 <= indices.min() <= indices.max() < vertex_count:
        raise ReadError(f"a face has a vertex index that is out of range for {vertex_count:,} vertices")


def find_field_name(name: str, fields: Mapping[str, Any]) -> str | None:
    """Return the key of `fields` that matches `name`, ignoring case, spaces and a `scalar_` or `_` prefix, or None."""
    if name in list(fields):  # `in` on a lazy mapping would decode the field
        return name
    normalized_name = _normalize_field_name(name)
    return next((key for key in fields if _normalize_field_name(key) == normalized_name), None)


def _normalize_field_name(name: str) -> str:
    return name.lower().replace(" ", "_").removeprefix("scalar_").removeprefix("_")


def format_label(value: Any) -> str:
    """Return a class or id `value` as text, so that 3, 3.0 and "3" are the same label."""
    value = value.item() if hasattr(value, "item") else value
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
