"""The findings of an audit."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class AuditedShape:
    """One object of the dataset. `object` is its id if its file holds several, and else None."""

    path: str  # "cloud N" for data in memory.
    object: str | None
    label: str | None
    split: str | None

    def __str__(self) -> str:
        return self.path if self.object is None else f"{self.path}#{self.object}"


@dataclass(frozen=True)
class UnreadableFile:
    """A file that training would reject, and the cause."""

    path: str
    error: str


@dataclass(frozen=True)
class DuplicatePair:
    """Two copies of one shape.

    Attributes:
        first, second: The copies, in the dataset's order.
        same_points: True if they have the same points, and False if they are different samples of one surface.
        size_ratio: The size of `second` divided by that of `first`.
    """

    first: AuditedShape
    second: AuditedShape
    same_points: bool
    size_ratio: float

    @property
    def is_leak(self) -> bool:
        """Whether the copies are in different splits."""
        return (self.first.split or "train") != (self.second.split or "train")


@dataclass(frozen=True)
class SizeOutlier:
    """A shape whose RMS `radius` is far from the `expected_radius`, the median of its class or of the dataset."""

    shape: AuditedShape
    radius: float
    expected_radius: float


@dataclass(frozen=True)
class SuspectLabel:
    """A shape whose label is wrong with `error_probability`, and the class that fits it best."""

    shape: AuditedShape
    suggested_label: str
    error_probability: float


@dataclass(frozen=True, repr=False)
class Audit:
    """What `check_dataset` found.

    Attributes:
        count: The number of shapes that were read.
        unreadable: The files that training would reject.
        duplicates: Pairs of copies, with the leaks first.
        mixed_units: Shapes whose size suggests another length unit.
        wrong_labels: Probably wrong labels, the most probable first.
        label_check_count: The number of shapes whose labels were checked.
        label_check_accuracy: The fraction of those that the out-of-fold classifier agrees with, or None.
    """

    count: int
    unreadable: list[UnreadableFile]
    duplicates: list[DuplicatePair]
    mixed_units: list[SizeOutlier]
    wrong_labels: list[SuspectLabel]
    label_check_count: int
    label_check_accuracy: float | None

    @property
    def leaks(self) -> list[DuplicatePair]:
        """The `duplicates` whose copies are in different splits."""
        return [pair for pair in self.duplicates if pair.is_leak]

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes and `leaks` as JSON values. A finding about one shape includes that shape's keys."""
        record = asdict(self) | {"leaks": [asdict(pair) for pair in self.leaks]}
        for key in "mixed_units", "wrong_labels":
            record[key] = [finding.pop("shape") | finding for finding in record[key]]
        return record

    def format_summary(self) -> str:
        """Return the number of findings of each kind, as one line."""
        counts = [
            f"{len(self.unreadable):,} unreadable",
            f"{len(self.duplicates):,} duplicate pairs ({len(self.leaks):,} across splits)",
            f"{len(self.mixed_units):,} in another unit",
        ]
        if self.label_check_accuracy is None:
            counts.append("class labels not checked, which needs two classes of five distinct shapes")
        else:
            counts.append(
                f"{len(self.wrong_labels):,} probably wrong labels of {self.label_check_count:,} checked "
                f"(out-of-fold accuracy {self.label_check_accuracy:.1%})"
            )
        return f"{self.count:,} shapes: {', '.join(counts)}"

    def __repr__(self) -> str:
        return f"Audit({self.format_summary()})"
