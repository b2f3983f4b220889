"""The scores of a scene model, from one confusion matrix over all points."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(repr=False, eq=False)
class SceneScores:
    """Point counts by true and predicted class. Scores are fractions."""

    names: dict[int, str]  # By class code, in the order of the matrix.
    confusion_matrix: np.ndarray  # (classes, classes) int64. A row is a true class, and a column a predicted one.
    left_out: int = 0  # Points that were not scored because the model trained on them.
    ignored: int = (
        0  # Other points that were not scored: their label is not a class of the model, or they are unusable.
    )

    @classmethod
    def create_empty(cls, names: dict[int, str]) -> "SceneScores":
        """Return the scores of no points, for the classes `names`."""
        return cls(dict(names), np.zeros((len(names), len(names)), np.int64))

    def add_points(self, true_classes: np.ndarray, predicted_classes: np.ndarray) -> None:
        """Count points by their (N,) class indices. A point with -1 in either is ignored."""
        size = len(self.names) + 1
        pairs = (true_classes.astype(np.intp) + 1) * size + predicted_classes + 1
        counts = np.bincount(pairs, minlength=size * size).reshape(size, size)[1:, 1:]
        self.confusion_matrix += counts
        self.ignored += len(pairs) - int(counts.sum())

    def merge(self, other: "SceneScores") -> None:
        """Add the counts of `other`, which has the same classes."""
        self.confusion_matrix += other.confusion_matrix
        self.left_out += other.left_out
        self.ignored += other.ignored

    @property
    def count(self) -> int:
        """The number of points scored."""
        return int(self.confusion_matrix.sum())

    @property
    def accuracy(self) -> float:
        """The fraction of points with the right class."""
        return int(self.confusion_matrix.trace()) / max(self.count, 1)

    @property
    def class_iou(self) -> dict[int, float]:
        """The intersection over union of each class that is in the true labels, by code."""
        matrix = self.confusion_matrix
        unions = matrix.sum(0) + matrix.sum(1) - matrix.diagonal()
        return {code: float(matrix[i, i] / unions[i]) for i, code in enumerate(self.names) if matrix[i].any()}

    @property
    def miou(self) -> float:
        """The mean of `class_iou`."""
        return sum(self.class_iou.values()) / max(len(self.class_iou), 1)

    def get_summary(self) -> dict[str, float]:
        """Return the headline scores by name."""
        return {"miou": self.miou, "accuracy": self.accuracy}

    def to_dict(self) -> dict[str, Any]:
        """Return all scores and counts, ready for JSON."""
        return {
            **self.get_summary(),
            "class_iou": {str(code): iou for code, iou in self.class_iou.items()},
            "names": {str(code): name for code, name in self.names.items()},
            "confusion_matrix": self.confusion_matrix.tolist(),
            "count": self.count,
            "left_out": self.left_out,
            "ignored": self.ignored,
        }

    def format_table(self) -> list[tuple[object, ...]]:
        """Return a header, then a row of text for each class that is in the true labels."""
        matrix = self.confusion_matrix
        class_iou = self.class_iou
        rows: list[tuple[object, ...]] = [("code", "class", "points", "IoU", "precision", "recall")]
        for index, (code, name) in enumerate(self.names.items()):
            if code in class_iou:
                true_count = matrix[index].sum()
                precision = matrix[index, index] / max(matrix[:, index].sum(), 1)
                fractions = class_iou[code], precision, matrix[index, index] / true_count
                rows.append((code, name, f"{true_count:,}", *(f"{fraction:.1%}" for fraction in fractions)))
        return rows

    def __repr__(self) -> str:
        return f"SceneScores(miou={self.miou:.4f}, accuracy={self.accuracy:.4f}, count={self.count})"
