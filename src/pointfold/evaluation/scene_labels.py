"""The true classes of a spilled scene, chunk by chunk."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud, find_field_name
from pointfold.core.errors import PointfoldError
from pointfold.core.settings import Settings
from pointfold.datasets.label_fields import DEFAULT_FIELD_NAMES
from pointfold.datasets.scenes.classes import map_labels_to_classes
from pointfold.datasets.scenes.sources import find_scene_labels
from pointfold.inference.scenes.receipts import is_recorded_output
from pointfold.inference.scenes.spilled_scene import SpilledScene


def iter_true_classes(
    scene: SpilledScene, labels: object, settings: Settings, allow_predicted: bool
) -> Iterator[tuple[Cloud, np.ndarray]]:
    """Yield each chunk of `scene` with its (N,) int16 indices into `settings.classes`, or -1 for any other label.

    Args:
        scene: The labeled scene.
        labels: A label for each of its rows, a sidecar's path as text, or None to use a field.
        settings: The model's settings, with the `label_field` and `ignore_label` to apply.
        allow_predicted: Whether `label_field` may hold a model's predictions.
    """

    def find_classes(cloud: Cloud, label_field: str | None) -> np.ndarray:
        found = find_scene_labels(cloud, labels, label_field, settings.ignore_label, allow_predicted)
        # The code -1, for no label, selects the last entry.
        return np.asarray(map_labels_to_classes([*found.names, ""], settings.classes or ())[found.codes])

    if isinstance(labels, str) and settings.label_field:
        labels = None
    if isinstance(labels, str) and is_recorded_output(Path(labels)):
        raise PointfoldError(f"{labels} holds a model's predictions and not true labels")
    if scene.header and labels is None:
        # The field is chosen from the header, because a chunk whose classes are all 0 would seem to have no labels.
        names = [name for name in DEFAULT_FIELD_NAMES if find_field_name(name, scene.header.layout.dimensions)]
        label_field = settings.label_field or ("classification" if names == ["classification"] else None)
        for chunk in scene.iter_clouds():
            yield chunk, find_classes(chunk, label_field)
        return
    classes = find_classes(scene.read_cloud(), settings.label_field)
    start = 0
    for chunk in scene.iter_clouds():
        yield chunk, classes[start : start + len(chunk)]
        start += len(chunk)
