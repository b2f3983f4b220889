"""The estimator class of each task, and loading a saved model as one."""

from typing import Any

import pointfold
from pointfold.api.estimator import Estimator
from pointfold.core.task import Task
from pointfold.io import PathLike
from pointfold.models.model_file import find_model_file, read_model_file

_ESTIMATOR_NAMES = {Task.CLASSIFY: "Classifier", Task.SEGMENT: "Segmenter", Task.SCENE: "SceneSegmenter"}


def get_estimator_class(task: Task) -> type[Estimator]:
    """Return the estimator class of `task`. Only that class's module is imported."""
    return getattr(pointfold, _ESTIMATOR_NAMES[task])


def load(path: PathLike, device: str | None = None) -> Any:
    """Return a trained estimator of the model's task: a `Classifier`, a `Segmenter` or a `SceneSegmenter`.

    Args:
        path: A model file, or the name of a bundled model: "modelnet40", "shapenetpart" or "aerial".
        device: "cpu", "cuda", "cuda:N" or "mps". By default, `compact` and scene models predict on the CPU, and
            the papers' models on the fastest device present.

    Raises:
        ModelFileError: The file is missing, corrupt or from a later release.
    """
    stored = read_model_file(find_model_file(path))
    return get_estimator_class(stored.metadata.task)._from_model(stored, device)
