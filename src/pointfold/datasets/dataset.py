"""A dataset as a list of sources, and the labeled examples that they hold."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pointfold.core.cloud import Cloud, find_field_name, to_numeric_array
from pointfold.core.errors import PointfoldError, ReadError
from pointfold.core.task import Task
from pointfold.datasets.label_fields import find_named_field, restore_noise_rows
from pointfold.datasets.labels import PartLabels, find_labels, format_label_name, is_ignored
from pointfold.io import read
from pointfold.io.arrays import is_organized_frame
from pointfold.transforms.surface import SurfaceSample

Reader = Callable[[str, Any], Cloud]  # Takes a path and `columns`.
_MAX_CHUNK_POINT_COUNT = 2**20
# The split that each lowercase directory name or manifest value stands for.
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True, slots=True)
class Source:
    """A file, or a cloud in memory. It holds one object unless a field splits it."""

    data: Any  # A path as text, a Cloud or an array.
    category: str | None = None
    split: str | None = None  # "train", "val" or "test".
    group: str | None = None  # A group is never divided between splits or folds.
    fold: int | None = None  # The publisher's fold.
    labels: Any = None  # A sidecar's path as text, or a label for each point or face.
    up: str | None = None  # It replaces the axis that the file declares.


@dataclass(frozen=True)
class Example:
    """One object, with its labels if it has any."""

    cloud: Cloud
    name: str  # For messages.
    source_index: int
    object_index: int  # Among the objects of its source.
    category: str | None = None
    parts: PartLabels | None = None
    object_id: str | None = None  # This and the next two are set if the source holds many objects.
    source_cloud: Cloud | None = None
    row_indices: np.ndarray | None = None  # The object's rows in `source_cloud`.
    original: Cloud | None = None  # The cloud before it was corrupted.

    def get_part_indices(self, surface: SurfaceSample | None) -> np.ndarray:
        """Return the index into `parts.names`, or -1, of each sample of `surface`, or of each row if that is None."""
        assert self.parts is not None
        if surface:
            return self.parts.codes[surface.faces if self.parts.on_faces else surface.find_nearest_vertices()]
        return np.full(len(self.cloud), -1) if self.parts.on_faces else self.parts.codes


@dataclass(frozen=True)
class Dataset:
    """Sources, and how to read them. `up` to `ignore_label` are the settings of the same names."""

    sources: Sequence[Source]
    task: Task = Task.CLASSIFY
    root: Path | None = None  # None for data in memory.
    published: str | None = None  # The name of a published dataset's layout.
    up: str | None = None
    columns: Sequence[str | int] | None = None
    split_by: str | None = None
    label_field: str | None = None
    ignore_label: str | int | None = None
    category_field: str | None = None  # The field that holds each object's class.
    category_names: Sequence[str] = ()  # The class of each id in that field.
    part_names: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # By category and part id.
    has_sidecars: bool = False  # Whether any source's part labels are in a sidecar.
    allow_predicted_labels: bool = False  # Whether `label_field` or `category_field` may hold a model's predictions.

    def get_split_indices(self, *splits: str | None) -> list[int]:
        """Return the indices of the sources that are in one of `splits`."""
        return [index for index, source in enumerate(self.sources) if source.split in splits]

    def get_part_name(self, category: str | None, label: str) -> str:
        """Return the name of the part that has the id `label` in `category`, or `label` if it has no name."""
        return self.part_names.get(category or "", {}).get(label, label)

    def iter_examples(self, source_indices: Iterable[int], reader: Reader = read) -> Iterator[Example | PointfoldError]:
        """Yield the objects of the sources at `source_indices`, whose files `reader` reads.

        An invalid source yields its error, so that the caller can list them all.
        """
        for index in source_indices:
            source = self.sources[index]
            name = source.data if isinstance(source.data, str) else f"cloud {index}"
            try:
                yield from self._read_source(source, name, index, reader)
            except PointfoldError as error:
                yield add_error_source(name, error)

    def _read_source(self, source: Source, name: str, source_index: int, reader: Reader) -> Iterator[Example]:
        cloud = reader(source.data, self.columns) if isinstance(source.data, str) else to_cloud(source.data)
        if source.up:
            cloud = replace(cloud, up=source.up)
        parts = None
        if self.task is Task.SEGMENT:
            parts = find_labels(
                cloud,
                _flatten_frame_labels(source),
                self.label_field,
                self.ignore_label,
                allow_predicted=self.allow_predicted_labels,
                expects_sidecar=self.has_sidecars,
            )
            cloud = restore_noise_rows(cloud, parts.field_name)
        category_field = None
        if self.category_field:
            category_field = find_named_field(cloud, self.category_field, self.allow_predicted_labels, False).name
            cloud = restore_noise_rows(cloud, category_field)

        for example in iter_objects(cloud, name, source_index, self.split_by):
            category = source.category
            if category_field:
                category = self._find_category(example.cloud.fields[category_field])
                if category is None:
                    continue
            if self.task is Task.CLASSIFY and category and is_ignored(category, self.ignore_label):
                continue
            object_parts = parts
            if parts and example.row_indices is not None:
                object_parts = parts.select_rows(cloud, example.row_indices)
            yield replace(example, category=category, parts=object_parts)

    def _find_category(self, values: np.ndarray) -> str | None:
        """Return the class that most of `values` name, or None if all are missing."""
        labels, counts = np.unique(values, return_counts=True)
        names = (format_label_name(labels[index]) for index in np.argsort(-counts, kind="stable"))
        name = next(filter(None, names), None)
        if name and name.isdecimal() and int(name) < len(self.category_names):
            return self.category_names[int(name)]
        return name


def _flatten_frame_labels(source: Source) -> Any:
    """Return the labels of `source`, with the (H, W) labels of an (H, W, 3) frame in the order of its points."""
    shape = getattr(source.data, "shape", ())
    if len(shape) == 3 and getattr(source.labels, "shape", None) == shape[:2]:
        return source.labels.reshape(-1)
    return source.labels


def iter_objects(
    cloud: Cloud, name: str, source_index: int, split_by: str | None, category: str | None = None
) -> Iterator[Example]:
    """Yield `cloud` as one example of `category`, or each of its objects if it is a stack or `split_by` is a field."""
    object_field = split_by or cloud.object_field
    if object_field is None:
        yield Example(cloud, name, source_index, 0, category)
        return
    cloud = restore_noise_rows(cloud, find_field_name(object_field, cloud.fields))
    for object_index, (object_id, row_indices, object_cloud) in enumerate(cloud.iter_objects(object_field)):
        yield Example(
            object_cloud,
            f"{name}#{object_id}",
            source_index,
            object_index,
            category,
            None,
            object_id,
            cloud,
            row_indices,
        )


def iter_chunks[Item: Example | PointfoldError](items: Iterable[Item], max_length: int = 256) -> Iterator[list[Item]]:
    """Yield `items` in lists of up to `max_length` small clouds, or of one large cloud, so that memory is bounded."""
    chunk: list[Item] = []
    chunk_point_count = 0
    for item in items:
        point_count = len(item.cloud) if isinstance(item, Example) else 0
        if chunk and chunk_point_count + point_count > _MAX_CHUNK_POINT_COUNT:
            yield chunk
            chunk = []
            chunk_point_count = 0
        chunk.append(item)
        chunk_point_count += point_count
        if len(chunk) == max_length or chunk_point_count > _MAX_CHUNK_POINT_COUNT:
            yield chunk
            chunk = []
            chunk_point_count = 0
    if chunk:
        yield chunk


def is_single_cloud(data: Any) -> bool:
    """Return whether `data` is a `Cloud`, an (N, 3) array or an organized (H, W, 3) frame, and not many clouds."""
    dimension_count = getattr(data, "ndim", None)
    if dimension_count == 3 and data.shape[2] == 3:
        return is_organized_frame(to_numeric_array(data))
    return dimension_count == 2 or isinstance(data, Cloud)


def to_cloud(data: Any) -> Cloud:
    """Return `data`, which is a `Cloud`, an (N, 3) array or an organized (H, W, 3) frame, as a `Cloud`."""
    if isinstance(data, Cloud):
        return data
    is_frame = getattr(data, "ndim", None) == 3 and is_single_cloud(data)
    return Cloud(to_numeric_array(data).reshape(-1, 3) if is_frame else data)


def add_error_source(name: str, error: object) -> PointfoldError:
    """Return `error` as a `ReadError` that has the cloud's `name` in its message and in `source`."""
    message = str(error)
    named_error = ReadError(message if message.startswith(f"{name}: ") else f"{name}: {message}")
    named_error.source = name
    return named_error


def raise_collected_errors(errors: Sequence[object], action: str) -> None:
    """Raise one `ReadError` that lists all `errors`, if there are any. `action` is the verb that failed."""
    if len(errors) == 1:
        raise ReadError(str(errors[0]))
    if errors:
        raise ReadError("\n  ".join([f"cannot {action}: {len(errors)} clouds have errors.", *map(str, errors)]))
