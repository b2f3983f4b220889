"""What a scene model predicts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.inference.scenes.receipts import check_output_replaceable
from pointfold.inference.scenes.writeback import ClassWriter, parse_class_codes
from pointfold.io import PathLike
from pointfold.io.atomic import check_no_overwrite


@dataclass(frozen=True, eq=False, repr=False)
class ScenePrediction:
    """A class for each of the N rows of `cloud`."""

    cloud: Cloud
    labels: np.ndarray  # (N,) int32 class codes. A row that is withheld, noise or not finite has -1.
    confidence: np.ndarray  # (N,) float32: the network's probability of that class, or 0
    names: dict[int, str]  # By class code.
    novelty: float  # How unlike the training data the scene is.

    @property
    def unknown(self) -> bool:
        """Whether the scene is unlike the training data: whether `novelty` is above 1."""
        return self.novelty > 1

    def counts(self) -> dict[str, int]:
        """Return the number of rows in each class, by name."""
        return {name: int(np.count_nonzero(self.labels == code)) for code, name in self.names.items()}

    def save(
        self,
        path: PathLike,
        field: str | None = None,
        overwrite: bool = False,
        *,
        keep_classes: Any = None,
        confidence: bool | None = None,
    ) -> str:
        """Write the cloud with its classes to the file `path`, and return the label field's name.

        The options are those of `SceneSegmenter.predict_file`.
        """
        path = Path(path)
        writer = ClassWriter(max(self.names), field, confidence, parse_class_codes(keep_classes), overwrite)
        writer.check_path(path)
        check_no_overwrite([path], [self.cloud.path] if self.cloud.path else [], overwrite)
        check_output_replaceable(path, overwrite)
        return writer.write_cloud(self.cloud, self.labels, self.confidence, path, "saved")

    def __repr__(self) -> str:
        return f"ScenePrediction({self.counts()}, unknown={self.unknown})"
