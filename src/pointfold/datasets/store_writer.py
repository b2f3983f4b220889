"""Preprocessing a dataset into the files of an `ObjectStore`."""

import json
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from pointfold.core.batch import Batch
from pointfold.core.errors import PointfoldError
from pointfold.core.task import Task
from pointfold.datasets.dataset import Dataset, Example, iter_chunks, raise_collected_errors
from pointfold.datasets.names import fold_name
from pointfold.transforms.features import count_feature_channels, read_features
from pointfold.transforms.preprocess import (
    PreprocessingConfig,
    PreprocessingResult,
    preprocess_clouds,
    transform_to_batch_frame,
)
from pointfold.transforms.signature import compute_signature
from pointfold.transforms.surface import sample_surface

MAX_TARGETS = 2048  # The number of labeled points that are kept of each cloud.
ARRAY_NAMES = ("index", "signatures", "points", "features", "targets", "labels")
METADATA_NAME = "metadata.json"
INDEX_DTYPE = np.dtype(
    [
        ("points", "i8"),  # The point count.
        ("targets", "i8"),  # The target count.
        ("source", "i8"),  # The index of the source in the dataset.
        ("position", "i8"),  # The index of the object in its source.
        ("category", "i8"),
        ("fingerprint", "i8"),
        ("width", "i8"),  # The column count of the source.
        ("size", "f8"),  # The radius before scaling.
    ]
)


def write_store(
    directory: Path,
    dataset: Dataset,
    source_indices: list[int],
    config: PreprocessingConfig,
    up: str | None,
    report_progress: Callable[[float], None],
    with_point_labels: bool,
) -> None:
    """Write a store to the empty `directory`, or raise one error that lists every invalid source. See `open_store`."""
    writer = _StoreWriter(directory, config, dataset, with_point_labels)

    def iter_labeled_examples() -> Iterator[Example]:
        for read_count, source_index in enumerate(source_indices, 1):
            for example in dataset.iter_examples([source_index]):
                if isinstance(example, PointfoldError):
                    writer.errors.append(str(example))
                elif example.parts is None or example.parts.codes.max(initial=-1) >= 0:
                    yield example
            report_progress(read_count / len(source_indices))

    for examples in iter_chunks(iter_labeled_examples()):
        writer.append_examples(examples, [up or example.cloud.up or config.up for example in examples])
    raise_collected_errors(writer.errors, "train")
    writer.write_metadata()


class _StoreWriter:
    def __init__(self, directory: Path, config: PreprocessingConfig, dataset: Dataset, with_point_labels: bool) -> None:
        self.errors: list[str] = []
        self._directory = directory
        self._config = config
        # EllipsoidNet learns from the labels of its input points.
        self._has_point_labels = dataset.task is Task.SEGMENT and (config.paper_protocol or with_point_labels)
        self._reads_classes = dataset.category_field is not None
        self._categories: dict[str, int] = {}
        self._parts: dict[tuple[int, str], int] = {}
        self._class_spellings: dict[str, str] = {}
        self._part_spellings: dict[str, str] = {}
        self._up_axes: set[str] = set()
        self._checksums = dict.fromkeys(ARRAY_NAMES, 0)
        for name in ARRAY_NAMES:
            (directory / name).touch()

    def append_examples(self, examples: list[Example], up_axes: list[str]) -> None:
        result = preprocess_clouds([example.cloud for example in examples], self._config, up_axes)
        self.errors += [f"{examples[index].name}: {error}" for index, error in result.errors.items()]
        if self.errors:
            return  # The remaining sources are read only to list their errors.
        self._up_axes.update(up_axes)
        batch = result.batch
        index = np.zeros(len(examples), INDEX_DTYPE)
        index["points"] = np.diff(batch.ptr)
        index["source"] = [example.source_index for example in examples]
        index["position"] = [example.object_index for example in examples]
        index["category"] = [self._register_category(example.category or "") for example in examples]
        index["fingerprint"] = result.fingerprints
        index["width"] = [3 + len(example.cloud.fields) for example in examples]
        index["size"] = batch.radii
        if examples[0].parts:
            index["targets"] = self._append_part_labels(examples, index["category"].tolist(), result)
        self._append_array("index", index)
        self._append_array("signatures", np.stack([compute_signature(example.cloud) for example in examples]))
        self._append_array("points", batch.points)
        self._append_array("features", batch.features)

    def write_metadata(self) -> None:
        metadata = {
            "categories": list(self._categories),
            "parts": list(self._parts),
            "ups": sorted(self._up_axes),
            "channel_count": count_feature_channels(self._config.features),
            "has_point_labels": self._has_point_labels,
            "checksums": self._checksums,
        }
        (self._directory / METADATA_NAME).write_text(json.dumps(metadata))

    def _register_category(self, name: str) -> int:
        if self._reads_classes:  # Discovery has merged the spellings of all other classes.
            name = self._class_spellings.setdefault(fold_name(name), name)
        return self._categories.setdefault(name, len(self._categories))

    def _register_part(self, category_index: int, name: str) -> int:
        name = self._part_spellings.setdefault(fold_name(name), name)
        return self._parts.setdefault((category_index, name), len(self._parts))

    def _append_part_labels(
        self, examples: list[Example], category_indices: list[int], result: PreprocessingResult
    ) -> list[int]:
        """Write the targets and point labels of `examples`, and return each one's target count."""
        targets = []
        point_labels = []
        ptr = result.batch.ptr.tolist()
        for index, example in enumerate(examples):
            assert example.parts is not None
            # An object of a stack may lack some parts of its file, which must not become parts of its category.
            is_present = np.bincount(example.parts.codes + 1, minlength=len(example.parts.names) + 1)[1:] > 0
            part_indices = np.full(len(is_present) + 1, -1)  # The last element maps "no label" to itself.
            for code in np.flatnonzero(is_present):
                part_indices[code] = self._register_part(category_indices[index], example.parts.names[code])
            targets.append(_sample_targets(example, part_indices, result.batch, index, self._config))
            if not len(targets[-1]):
                self.errors.append(f"{example.name}: only unusable rows, or faces without area, have labels")
            if self._has_point_labels:
                codes = example.get_part_indices(sample_surface(example.cloud, self._config.points))
                point_labels.append(part_indices[codes[result.row_indices[ptr[index] : ptr[index + 1]]]])
        self._append_array("targets", np.concatenate(targets))
        if point_labels:
            self._append_array("labels", np.concatenate(point_labels))
        return [len(rows) for rows in targets]

    def _append_array(self, name: str, array: np.ndarray) -> None:
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        with (self._directory / name).open("ab") as file:
            file.write(content)
        self._checksums[name] = zlib.crc32(content, self._checksums[name])


def _sample_targets(
    example: Example, part_indices: np.ndarray, batch: Batch, batch_index: int, config: PreprocessingConfig
) -> np.ndarray:
    """Return up to `MAX_TARGETS` labeled points in random order, as float32 rows of x, y, z, part and features."""
    cloud = example.cloud
    assert example.parts is not None
    points = cloud.usable_points
    features = read_features(cloud, config.features)
    surface = None
    if cloud.faces is not None:
        is_labeled = example.parts.codes >= 0
        labeled_faces = is_labeled if example.parts.on_faces else is_labeled[cloud.faces].any(1)
        surface = sample_surface(cloud, MAX_TARGETS, labeled_faces)
    if surface:
        points = surface.interpolate(points)
        features = surface.interpolate(features)
    codes = example.get_part_indices(surface)
    row_indices = np.flatnonzero((codes >= 0) & np.isfinite(points @ np.ones(3)))
    row_indices = np.random.default_rng(0).choice(row_indices, min(len(row_indices), MAX_TARGETS), replace=False)
    transformed_points, transformed_features = transform_to_batch_frame(
        batch,
        slice(batch_index, batch_index + 1),
        points[None, row_indices],
        features[None, row_indices],
        config,
    )
    parts = part_indices[codes[row_indices]].astype(np.float32)
    return np.column_stack([transformed_points[0], parts, transformed_features[0]])
