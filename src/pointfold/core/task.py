"""The tasks that a model can learn."""

from enum import StrEnum


class Task(StrEnum):
    """What a model predicts. Each value is the name that `--task` takes."""

    CLASSIFY = "classify"  # One class per object.
    SEGMENT = "segment"  # One part per point of an object.
    SCENE = "scene"  # One class per point of a whole scene.
