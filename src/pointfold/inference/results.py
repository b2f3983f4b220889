"""The results of prediction."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pointfold import io
from pointfold.core.cloud import Cloud
from pointfold.datasets.names import match_name
from pointfold.io.atomic import check_no_overwrite, check_replaceable
from pointfold.io.predicted import choose_field_names, list_field_names


@dataclass(frozen=True)
class Answer:
    """The predicted class of one object.

    Attributes:
        label: The most probable class.
        confidence: Its probability.
        probabilities: The probability of every class, by class.
        unknown: Whether the cloud is unlike the training data, so that `label` should not be trusted.
        novelty: How far its shape is from the training data's. A value above 1 sets `unknown`.
        up: The axis that was used as up, such as "+z".
        path: The file that was read, or None.
        object: The object's id in a file of many objects, or None.
        unknown_reason: The cause of `unknown` as a phrase, or None if `unknown` is false.
    """

    label: Any
    confidence: float
    probabilities: dict[Any, float] = field(repr=False)
    unknown: bool
    novelty: float
    up: str
    path: Path | None = None
    object: str | None = None
    unknown_reason: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    """The predicted part of every row of a cloud.

    Attributes:
        cloud: The input, with N rows.
        labels: (N,) int32 part ids. A row has -1 if it is not finite, withheld, noise or a depth sensor's (0, 0, 0).
        confidence: (N,) float32 probabilities of those labels, and 0 where the label is -1.
        names: Part names by id.
        face_labels: (F,) part ids of the triangles in `cloud.faces`, or None.
        category: The object's category. None if the model has no categories, or if the file's objects differ.
        unknown: As in `Answer`.
        novelty: As in `Answer`.
        up: As in `Answer`.
        unknown_reason: As in `Answer`.
    """

    cloud: Cloud
    labels: np.ndarray
    confidence: np.ndarray
    names: dict[int, str]
    face_labels: np.ndarray | None
    category: Any
    unknown: bool
    novelty: float = 0
    up: str = "+z"
    unknown_reason: str | None = None

    def counts(self) -> dict[str, int]:
        """Return the number of rows of each part, by name."""
        row_counts = dict.fromkeys(self.names.values(), 0)
        for label, name in self.names.items():
            row_counts[name] += int(np.count_nonzero(self.labels == label))
        return row_counts

    def __repr__(self) -> str:
        return f"Parts({self.counts()}, category={self.category!r}, unknown={self.unknown})"

    def save(self, path: io.PathLike, field: str | None = None, overwrite: bool = False) -> str:
        """Write the cloud with a label field and a confidence field, and return the label field's name.

        Args:
            path: The output file, whose suffix selects the format.
            field: The label field's name. The default is "label", or "predicted_label" if the cloud has that field.
            overwrite: Whether to replace the input file, an existing `field`, or a file that is not an earlier output.
        """
        path = Path(path)
        io.check_format(path)
        check_no_overwrite([path], [self.cloud.path] if self.cloud.path else [], overwrite)
        check_replaceable(path, io.is_labeled_output, overwrite)
        label_name, confidence_name = choose_field_names(list_field_names(self.cloud), path, field, overwrite)
        face_fields = {} if self.face_labels is None else {label_name: self.face_labels}
        io.write(self.cloud, path, {label_name: self.labels, confidence_name: self.confidence}, face_fields)
        return label_name


def resolve_part_name(label: str, names: dict[int, str]) -> str:
    """Return the model's name for the target `label`, which is a name in any spelling or an id. `names` is by id.

    A label that the model does not have is returned unchanged.
    """
    name = match_name(label, names.values())
    if name is not None:
        return name
    return next((name for part_id, name in names.items() if str(part_id) == label), label)
