"""The scores of classification and part segmentation. They are built from counts, so shards can be merged."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

# The display name of each score.
SCORE_TITLES = {
    "miou": "mIoU",
    "accuracy": "accuracy",
    "mean_class_accuracy": "mean class accuracy",
    "weighted_f1": "weighted F1",
    "instance_miou": "instance mIoU",
    "class_miou": "class mIoU",
    "pooled_iou": "pooled IoU",
}


class _LabelCounts(NamedTuple):
    correct: float
    target: float
    predicted: float

    @property
    def iou(self) -> float:
        return self.correct / (self.target + self.predicted - self.correct)


def _count_labels(confusion: Counter[tuple[Any, Any]]) -> dict[Any, _LabelCounts]:
    """Return the counts of each label that is a target in `confusion`, in sorted order."""
    target_counts: Counter[Any] = Counter()
    predicted_counts: Counter[Any] = Counter()
    for (target, prediction), count in confusion.items():
        target_counts[target] += count
        predicted_counts[prediction] += count
    return {
        label: _LabelCounts(confusion[label, label], target_counts[label], predicted_counts[label])
        for label in sorted(target_counts)
    }


@dataclass(repr=False)
class Scores:
    """What both tasks count. Every score is a fraction from 0 to 1.

    Attributes:
        confusion: Counts by target and predicted label. A label is a class, or a pair of category and part.
        count: The number of clouds that were scored.
        left_out: The number of clouds that were not scored, because they are copies of training clouds.
        overlap: The number of such copies that were scored, because a published test split has them.
        unknown_count: The number of scored clouds whose prediction has `unknown` set.
    """

    confusion: Counter[tuple[Any, Any]] = field(default_factory=Counter)
    count: int = 0
    left_out: int = 0
    overlap: int = 0
    unknown_count: int = 0

    def merge(self, other: Any) -> None:
        """Add the clouds that `other` has scored."""
        self.confusion.update(other.confusion)
        self.count += other.count
        self.unknown_count += other.unknown_count

    @property
    def accuracy(self) -> float:
        """The fraction of the clouds, or for a segmenter of the points, that is labeled correctly."""
        correct_count = sum(count for (target, prediction), count in self.confusion.items() if target == prediction)
        return correct_count / self.confusion.total()

    @property
    def unknown_fraction(self) -> float:
        """The fraction of the scored clouds that is flagged `unknown`. They are scored like the others."""
        return self.unknown_count / self.count

    def get_summary(self) -> dict[str, float]:
        """Return the main scores, by the keys of `SCORE_TITLES`."""
        return {"accuracy": self.accuracy}

    def to_dict(self) -> dict[str, Any]:
        """Return the scores and counts, as `evaluate --json` prints them."""
        counts = {"count": self.count, "left_out": self.left_out, "overlap": self.overlap}
        return {**self.get_summary(), "unknown_fraction": self.unknown_fraction, **counts}

    def __repr__(self) -> str:
        summary = ", ".join(f"{name}={value:.4f}" for name, value in self.get_summary().items())
        return f"{type(self).__name__}({summary}, count={self.count})"


@dataclass(repr=False)
class ClassScores(Scores):
    """The scores of a classifier."""

    def add(self, target: str, prediction: str, is_unknown: bool = False) -> None:
        """Add one cloud of the class `target`, which was predicted as `prediction`."""
        self.confusion[target, prediction] += 1
        self.count += 1
        self.unknown_count += bool(is_unknown)

    @property
    def classes(self) -> dict[str, dict[str, float]]:
        """The `count`, `accuracy` and `f1` of each true class."""
        return {
            name: {"count": target, "accuracy": correct / target, "f1": 2 * correct / (target + predicted)}
            for name, (correct, target, predicted) in _count_labels(self.confusion).items()
        }

    @property
    def mean_class_accuracy(self) -> float:
        """The mean of the classes' accuracies."""
        return fmean(row["accuracy"] for row in self.classes.values())

    @property
    def weighted_f1(self) -> float:
        """The mean of the classes' F1 scores, weighted by their cloud counts."""
        return sum(row["f1"] * row["count"] for row in self.classes.values()) / self.count

    def get_summary(self) -> dict[str, float]:
        """Return the main scores, by the keys of `SCORE_TITLES`."""
        class_means = {"mean_class_accuracy": self.mean_class_accuracy, "weighted_f1": self.weighted_f1}
        return super().get_summary() | class_means

    def to_dict(self) -> dict[str, Any]:
        """Return the scores, the counts and `classes`."""
        return super().to_dict() | {"classes": self.classes}

    def format_table(self) -> list[tuple[object, ...]]:
        """Return a header and a formatted row for each class."""
        rows: list[tuple[object, ...]] = [("class", "clouds", "accuracy", "F1")]
        for name, row in self.classes.items():
            rows.append((name, row["count"], f"{row['accuracy']:.1%}", f"{row['f1']:.1%}"))
        return rows


class ShapeScores(NamedTuple):
    """The scores of one segmented shape."""

    miou: float  # By the papers' protocol: a part that is neither a target nor predicted counts as 1.
    part_ious: dict[str, float]  # Only of the parts that are a target or predicted.


@dataclass(repr=False)
class PartScores(Scores):
    """The scores of a part segmenter. `shapes` holds each shape's, by category."""

    shapes: defaultdict[str, list[ShapeScores]] = field(default_factory=lambda: defaultdict(list))

    def add(
        self,
        category: str,
        parts: list[str],
        targets: list[str],
        predictions: list[tuple[str, str]],
        weights: np.ndarray,
        is_unknown: bool = False,
    ) -> float:
        """Add one shape, and return its mean IoU.

        Args:
            category: Its true category.
            parts: The model's parts of that category.
            targets: T names of true parts.
            predictions: P predicted pairs of category and part.
            weights: The (T, P) point count or area of each true part that got each prediction.
            is_unknown: Whether the prediction has `unknown` set.
        """
        confusion: Counter[tuple[Any, Any]] = Counter()
        for row, column in zip(*weights.nonzero(), strict=True):
            confusion[(category, targets[row]), predictions[column]] += weights[row, column].item()
        predicted_labels = {prediction for _, prediction in confusion}
        part_ious = {part: 0.0 for part in parts if (category, part) in predicted_labels}
        part_ious |= {part: counts.iou for (_, part), counts in _count_labels(confusion).items()}
        miou = fmean((dict.fromkeys(parts, 1.0) | part_ious).values())
        self.shapes[category].append(ShapeScores(miou, part_ious))
        self.confusion.update(confusion)
        self.count += 1
        self.unknown_count += bool(is_unknown)
        return miou

    def merge(self, other: "PartScores") -> None:
        """Add the shapes that `other` has scored."""
        super().merge(other)
        for category, shapes in other.shapes.items():
            self.shapes[category] += shapes

    @property
    def categories(self) -> dict[str, dict[str, Any]]:
        """The `count`, `miou` and `parts` of each category.

        `parts` gives each part's mean IoU over the shapes in which it is a target or predicted.
        """
        categories = {}
        for category, shapes in sorted(self.shapes.items()):
            ious_by_part = defaultdict(list)
            for shape in shapes:
                for part, iou in shape.part_ious.items():
                    ious_by_part[part].append(iou)
            categories[category] = {
                "count": len(shapes),
                "miou": fmean(shape.miou for shape in shapes),
                "parts": {part: fmean(ious) for part, ious in sorted(ious_by_part.items())},
            }
        return categories

    @property
    def instance_miou(self) -> float:
        """The mean over shapes of their mean IoU, by the papers' protocol."""
        return fmean(shape.miou for shapes in self.shapes.values() for shape in shapes)

    @property
    def class_miou(self) -> float:
        """The mean over categories of their shapes' mean IoU."""
        return fmean(row["miou"] for row in self.categories.values())

    @property
    def pooled_iou(self) -> float:
        """The mean over parts of their IoU, with the points of all shapes pooled."""
        return fmean(counts.iou for counts in _count_labels(self.confusion).values())

    def get_summary(self) -> dict[str, float]:
        """Return the main scores, by the keys of `SCORE_TITLES`."""
        ious = {"instance_miou": self.instance_miou, "class_miou": self.class_miou, "pooled_iou": self.pooled_iou}
        return ious | super().get_summary()

    def to_dict(self) -> dict[str, Any]:
        """Return the scores, the counts and `categories`."""
        return super().to_dict() | {"categories": self.categories}

    def format_table(self) -> list[tuple[object, ...]]:
        """Return a header and a formatted row for each category."""
        rows: list[tuple[object, ...]] = [("category", "clouds", "mIoU", "IoU of each part")]
        for name, row in self.categories.items():
            parts = ", ".join(f"{part} {iou:.1%}" for part, iou in row["parts"].items())
            rows.append((name or "-", row["count"], f"{row['miou']:.1%}", parts))
        return rows
