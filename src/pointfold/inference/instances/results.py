"""What `pf.find_objects` returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np

from pointfold.core.cloud import Cloud, find_field_name
from pointfold.inference.instances.indoor import Instances
from pointfold.inference.instances.sample import create_frame
from pointfold.io import PathLike
from pointfold.ops.footprints import fit_footprints
from pointfold.ops.graphs import group_by_label
from pointfold.transforms.features import FEATURE_FIELD_NAMES


@dataclass(frozen=True, eq=False)
class DetectedObject:
    """One object. Coordinates and lengths are in the cloud's own units.

    Attributes:
        id: Its value in `Objects.instance_ids`, from 1.
        indices: (P,) its rows of the cloud, ascending.
        center: (3,) center of its box, which reaches down to the support that it stands on.
        size: (3,) the box's length, width and height.
        rotation: (3, 3) matrix whose rows are the box's axes. The last is up: the normal of the support.
        footprint: (H, 3) vertices of its convex outline on the bottom of the box, counterclockwise from above.
        label: The model's class, else the name of the searched class, else None.
        code: The code of the searched class, or None.
        confidence: The probability of `label`, if a model gave it.
        unknown: Whether it is unlike the training data, if a classifier gave `label`.
    """

    id: int
    indices: np.ndarray = field(repr=False)
    center: np.ndarray
    size: np.ndarray
    rotation: np.ndarray = field(repr=False)
    footprint: np.ndarray = field(repr=False)
    label: Any = None
    code: int | None = None
    confidence: float | None = None
    unknown: bool | None = None

    @property
    def point_count(self) -> int:
        """The number of its points."""
        return len(self.indices)

    @property
    def height(self) -> float:
        """The height of its box."""
        return float(self.size[2])


@dataclass(frozen=True, eq=False, repr=False)
class Objects(Sequence[DetectedObject]):
    """The objects of `cloud`, as a sequence in order of decreasing point count."""

    cloud: Cloud
    items: Sequence[DetectedObject]

    def __len__(self) -> int:
        return len(self.items)

    @overload
    def __getitem__(self, index: int) -> DetectedObject: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[DetectedObject]: ...
    def __getitem__(self, index: Any) -> Any:
        return self.items[index]

    def __repr__(self) -> str:
        return f"Objects({len(self)} objects in {len(self.cloud)} points)"

    @cached_property
    def instance_ids(self) -> np.ndarray:
        """(N,) int32 `id` of each row's object, in row order. 0 is no object."""
        instance_ids = np.zeros(len(self.cloud), np.int32)
        for item in self.items:
            instance_ids[item.indices] = item.id
        return instance_ids

    def to_records(self) -> list[dict[str, Any]]:
        """Return a JSON-compatible dictionary for each object, without the entries that no model or class gave."""
        path = self.cloud.path and str(self.cloud.path)
        records = []
        for item in self.items:
            record = {"path": path, "id": item.id, "point_count": item.point_count, "height": item.height}
            record |= {name: getattr(item, name).tolist() for name in ("center", "size", "rotation")}
            optional = {name: getattr(item, name) for name in ("label", "code", "confidence", "unknown")}
            records.append(record | {name: value for name, value in optional.items() if value is not None})
        return records

    def iter_clouds(self, fields: Mapping[str, np.ndarray] | None = None) -> Iterator[Cloud]:
        """Yield each object as a cloud of its true size, with +z up and the middle of its box's bottom at the origin.

        It has `fields`, by default all of the cloud's. Normals are rotated, and a declared unit becomes meters.
        """
        fields = dict(self.cloud.fields if fields is None else fields)
        normal_names = [
            [find_field_name(name, fields) or "" for name in names.split()] for names in FEATURE_FIELD_NAMES["normals"]
        ]
        unit_lengths = np.array(self.cloud.unit_lengths or (1.0, 1.0, 1.0))
        for item in self.items:
            base = item.center - item.rotation[2] * item.height / 2
            transform = np.ascontiguousarray((item.rotation * unit_lengths).T)
            points = self.cloud.points.take(item.indices, axis=0) @ transform
            for column, offset in zip(points.T, base @ transform, strict=True):
                column -= offset
            item_fields = {name: values[item.indices] for name, values in fields.items()}
            for names in filter(all, normal_names):
                normals = np.column_stack([item_fields[name] for name in names])
                if normals.shape[1] == 3 and normals.dtype.kind == "f":
                    normals = (normals @ item.rotation.T).astype(normals.dtype)
                    item_fields.update(zip(names, normals.T if len(names) == 3 else [normals], strict=True))
            yield Cloud(points, item_fields, up="+z")

    def save(self, path: PathLike, overwrite: bool = False, crs: Any = None) -> None:
        """Write the output that the suffix of `path` selects.

        Args:
            path: A `.csv` or `.json` table; `.geojson` footprints; a cloud file, which gets the field `instance`;
                or a directory, which gets a PLY file for each object in a subdirectory for its class.
            overwrite: Whether to replace the input, or a file that is not an earlier output of this kind.
            crs: For GeoJSON, the CRS of a file that declares none, such as "EPSG:2154".
        """
        from pointfold.inference.instances.outputs import create_writer

        writer = create_writer(Path(path), [str(self.cloud.path)] if self.cloud.path else [], overwrite, crs)
        writer.add_objects(self)
        writer.finish()


def build_objects(cloud: Cloud, instances: Instances, min_point_count: int) -> list[DetectedObject]:
    """Return those of `instances` in `cloud.usable_points` that have `min_point_count` points, with their boxes."""
    label_count = instances.labels.max(initial=-1) + 1
    if not label_count:
        return []
    order, offsets = group_by_label(instances.labels, label_count)
    rows = instances.rows[order]
    up = instances.up
    frames = np.array([create_frame(vector) for vector in up]) if up.ndim == 2 else create_frame(up)[None]
    boxes = fit_footprints(cloud.usable_points, rows, offsets, np.zeros(3), frames)
    frames = np.broadcast_to(frames, (label_count, 3, 3))
    bottoms = boxes.bottoms if instances.bases is None else np.fmin(boxes.bottoms, instances.bases)

    centers = np.einsum("ki,kij->kj", np.column_stack([boxes.centers, (bottoms + boxes.tops) / 2]), frames)
    cosines = np.cos(boxes.yaws)[:, None]
    sines = np.sin(boxes.yaws)[:, None]
    length_axes = cosines * frames[:, 0] + sines * frames[:, 1]
    width_axes = cosines * frames[:, 1] - sines * frames[:, 0]
    rotations = np.stack([length_axes, width_axes, frames[:, 2]], axis=1)
    unit_lengths = np.array(cloud.unit_lengths or (1.0, 1.0, 1.0))
    sizes = np.column_stack([boxes.sizes, boxes.tops - bottoms]) * np.linalg.norm(rotations / unit_lengths, axis=2)
    centers /= unit_lengths

    point_counts = np.diff(offsets)
    ranking = np.lexsort((*centers.T, -point_counts))
    items = []
    for object_id, label in enumerate(ranking[point_counts[ranking] >= min_point_count], 1):
        footprint = (boxes.hulls[label] @ frames[label, :2] + bottoms[label] * frames[label, 2]) / unit_lengths
        indices = rows[offsets[label] : offsets[label + 1]]
        items.append(DetectedObject(object_id, indices, centers[label], sizes[label], rotations[label], footprint))
    return items
