"""Running every check on a dataset, in one pass over its files."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pointfold.core.errors import PointfoldError
from pointfold.datasets.dataset import Dataset, Example
from pointfold.evaluation.audit.duplicates import Pair, find_signature_pairs, find_surface_pairs
from pointfold.evaluation.audit.label_features import compute_invariant_features, compute_upright_features
from pointfold.evaluation.audit.labels import MIN_CLASS_SIZE, score_labels
from pointfold.evaluation.audit.results import (
    Audit,
    AuditedShape,
    DuplicatePair,
    SizeOutlier,
    SuspectLabel,
    UnreadableFile,
)
from pointfold.evaluation.audit.units import find_size_outliers
from pointfold.transforms.matching.comparison import is_same_in_detail
from pointfold.transforms.matching.shapes import Shape, sample_dense_points, sample_shape
from pointfold.transforms.signature import SIGNATURE_LENGTH, compute_signature

_MIN_ERROR_PROBABILITY = 0.25  # Reviewing a correct label costs less than missing a wrong one.
_MAX_SIZE_RATIO = 1.1
_MAX_COPY_SET_SIZE = 5  # More connected duplicates are a family of similar designs, which may span a whole class.
_READING_FRACTION = 0.15  # Of the progress bar.
_MATCHING_FRACTION = 0.7


@dataclass
class Auditor:
    """Audits `dataset`.

    Attributes:
        dataset: The sources.
        up: The up axis of every cloud. None means the axis that the dataset or the file declares, or else +z.
        use_size: Whether one shape at sizes more than 10% apart is two shapes.
    """

    dataset: Dataset
    up: str | None = None
    use_size: bool = False
    _source_indices: dict[AuditedShape, int] = field(default_factory=dict, init=False)
    _items: list[AuditedShape] = field(default_factory=list, init=False)
    _shapes: list[Shape] = field(default_factory=list, init=False)
    _signatures: list[np.ndarray] = field(default_factory=list, init=False)
    _groups: list[str | None] = field(default_factory=list, init=False)

    def run(self, report_progress: Callable[[float], None]) -> Audit:
        """Return the findings. `report_progress` is called with the fraction that is done. Call this once."""
        unreadable = self._read_shapes(lambda fraction: report_progress(_READING_FRACTION * fraction))
        signature_pairs = find_signature_pairs(np.array(self._signatures, np.int16).reshape(-1, SIGNATURE_LENGTH))
        surface_pairs = find_surface_pairs(
            self._shapes,
            signature_pairs,
            lambda fraction: report_progress(_READING_FRACTION + _MATCHING_FRACTION * fraction),
        )
        surface_pairs -= self._find_pairs_that_differ_in_detail(surface_pairs)
        radii = np.array([shape.radius for shape in self._shapes])
        duplicates = {}
        for first, second in sorted(signature_pairs | surface_pairs):
            size_ratio = float(radii[second] / radii[first]) if radii[first] else 1.0
            if not self.use_size or 1 / _MAX_SIZE_RATIO <= size_ratio <= _MAX_SIZE_RATIO:
                same_points = (first, second) in signature_pairs
                duplicates[first, second] = DuplicatePair(
                    self._items[first], self._items[second], same_points, size_ratio
                )

        _, classes = np.unique([item.label or "" for item in self._items], return_inverse=True)
        size_outliers = [
            SizeOutlier(self._items[index], float(radii[index]), expected_radius)
            for index, expected_radius in sorted(find_size_outliers(radii, classes).items())
        ]
        suspects, label_check_count, accuracy = self._check_labels(classes, list(duplicates))
        return Audit(
            count=len(self._items),
            unreadable=unreadable,
            duplicates=sorted(duplicates.values(), key=lambda pair: not pair.is_leak),
            mixed_units=size_outliers,
            wrong_labels=suspects,
            label_check_count=label_check_count,
            label_check_accuracy=accuracy,
        )

    def get_up_axis(self, example: Example) -> str:
        """Return the up axis of `example`."""
        return self.up or self.dataset.up or example.cloud.up or "+z"

    def reread_examples(self, items: Iterable[AuditedShape]) -> Iterator[tuple[AuditedShape, Example]]:
        """Yield each of `items` with its example, reading each file once. A file that has become invalid is skipped."""
        items_by_key = {(self._source_indices[item], item.object): item for item in items}
        for example in self.dataset.iter_examples(sorted({source_index for source_index, _ in items_by_key})):
            if isinstance(example, Example) and (example.source_index, example.object_id) in items_by_key:
                yield items_by_key[example.source_index, example.object_id], example

    def _find_pairs_that_differ_in_detail(self, pairs: set[Pair]) -> set[Pair]:
        """Return those `pairs` of meshes or dense clouds that a comparison of more points tells apart."""
        shapes = self._shapes
        dense_pairs = [pair for pair in pairs if all(shapes[index].is_dense for index in pair)]
        indices_by_item = {self._items[index]: index for pair in dense_pairs for index in pair}
        points = {}
        for item, example in self.reread_examples(indices_by_item):
            index = indices_by_item[item]
            points[index] = sample_dense_points(example.cloud, shapes[index])
        return {
            (first, second)
            for first, second in dense_pairs
            if first in points
            and second in points
            and not is_same_in_detail(shapes[first], shapes[second], points[first], points[second])
        }

    def _read_shapes(self, report_progress: Callable[[float], None]) -> list[UnreadableFile]:
        unreadable = []
        for example in self.dataset.iter_examples(range(len(self.dataset.sources))):
            if isinstance(example, PointfoldError):
                unreadable.append(UnreadableFile(str(example.source), str(example).removeprefix(f"{example.source}: ")))
                continue
            try:
                self._shapes.append(sample_shape(example.cloud, self.get_up_axis(example)))
            except PointfoldError as error:
                unreadable.append(UnreadableFile(example.name, str(error)))
                continue
            source = self.dataset.sources[example.source_index]
            path = source.data if isinstance(source.data, str) else f"cloud {example.source_index}"
            self._items.append(AuditedShape(path, example.object_id, example.category, source.split))
            self._signatures.append(compute_signature(example.cloud))
            self._groups.append(source.group)
            self._source_indices[self._items[-1]] = example.source_index
            report_progress(example.source_index / len(self.dataset.sources))
        return unreadable

    def _check_labels(self, classes: np.ndarray, pairs: list[Pair]) -> tuple[list[SuspectLabel], int, float | None]:
        """Return the suspect labels, the number of labels that were checked, and the out-of-fold accuracy."""
        if len(np.unique(classes)) < 2:
            return [], 0, None
        first_members: dict[str, int] = {}
        group_pairs = [
            (first_members.setdefault(name, index), index) for index, name in enumerate(self._groups) if name
        ]
        pairs = [(first, second) for first, second in pairs if classes[first] == classes[second]]
        copy_sets = _label_components(len(classes), pairs)
        is_small_set = np.bincount(copy_sets)[copy_sets] <= _MAX_COPY_SET_SIZE
        pairs = [(first, second) for first, second in pairs if is_small_set[first]]
        groups = _label_components(len(classes), pairs + group_pairs)
        class_sizes = np.bincount(np.unique([classes, groups], axis=1)[0])
        indices = np.flatnonzero(class_sizes[classes] >= MIN_CLASS_SIZE)
        _, class_members, labels = np.unique(classes[indices], return_index=True, return_inverse=True)
        if len(class_members) < 2:
            return [], 0, None

        invariant_features = np.array([compute_invariant_features(self._shapes[index]) for index in indices])
        upright_features = np.array([compute_upright_features(self._shapes[index]) for index in indices])
        feature_sets = [invariant_features, np.hstack([invariant_features, upright_features])]
        scores = score_labels(feature_sets, labels, np.unique(groups[indices], return_inverse=True)[1])

        # Copies with one label are right or wrong together, so a copy in an unusual pose is not suspect by itself.
        copy_sets = _label_components(len(classes), pairs)[indices]
        probabilities = np.ones(len(classes))
        np.minimum.at(probabilities, copy_sets, scores.error_probabilities)
        names = [str(self._items[index].label) for index in indices[class_members]]
        suspects = [
            SuspectLabel(self._items[index], names[suggestion], float(probability))
            for index, suggestion, probability in zip(
                indices, scores.suggestions, probabilities[copy_sets], strict=True
            )
            if probability > _MIN_ERROR_PROBABILITY
        ]
        return sorted(suspects, key=lambda suspect: -suspect.error_probability), len(indices), scores.accuracy


def _label_components(count: int, pairs: Iterable[Pair]) -> np.ndarray:
    """Return the (`count`,) connected component of each vertex in the graph whose edges are `pairs`."""
    rows, columns = np.array(list(pairs), np.int64).reshape(-1, 2).T
    graph = coo_array((np.ones(len(rows)), (rows, columns)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
