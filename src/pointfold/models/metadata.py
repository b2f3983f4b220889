"""What a model file keeps beside the weights. `file_schema` maps these fields to the stored keys."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.models.specs import ModelSpec, get_model_spec

if TYPE_CHECKING:
    from pointfold.transforms.preprocess import PreprocessingConfig

# Raise this, and add a migration, whenever released weights would mean something else (a change to a network, its
# inputs or preprocessing) or the stored keys change. tests/models/released holds files of each released version.
FORMAT_VERSION = 2
# On validation shapes, 0.2 and 0.5 tie for best if nine files in ten have +z or +y up.
DEFAULT_UP_AXIS_PRIOR = 0.4


@dataclass(frozen=True)
class Part:
    """One part of one category."""

    category: int  # An index into the model's classes.
    label: int  # The id in predictions: the training files' own, where they had ids.
    name: str


@dataclass
class ModelMetadata:
    """A model's settings, labels, calibration and training record."""

    task: Task
    settings: Settings  # With the defaults resolved.
    architecture: dict[str, Any] | None  # What the recipe chose beyond the settings.
    classes: list[Any]  # A segmenter's categories, where "" means none.
    parts: list[Part]
    train_cloud_count: int
    size_range: list[float]  # The minimum and maximum radius of the training clouds.
    column_layout: list[Any] | None = None  # The suffix, column count and `columns` of the training files.
    inherited_cloud_count: int = 0  # The training clouds of the pretrained model that this one was fine-tuned from.
    signature_count: int = 0  # The training clouds, inherited ones included, that have a near-duplicate signature.
    auto_up_axis: bool = False  # Whether up="auto" is the default in prediction.
    up_axis_prior: float = DEFAULT_UP_AXIS_PRIOR  # See `select_up_axis`.
    temperature: float | None = None  # The divisor of class logits. None if there was no validation split.
    part_temperature: float | None = None
    min_part_fractions: list[float] = field(default_factory=list)  # By part: see `compute_small_part_mask`.
    scene: dict[str, Any] | None = None  # A scene model's "class_names" and "feature_scales".
    train_layouts: list[str] | None = None  # The usual `Layout`s of the training clouds. None if not recorded.
    feature_ranges: list[list[float]] = field(default_factory=list)  # By channel: the range of a cloud's magnitude.
    training: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION  # Of the file that the model was loaded from.

    @property
    def spec(self) -> ModelSpec:
        """The model's row in the spec table."""
        return get_model_spec(self.settings.model)

    @property
    def preprocessing(self) -> "PreprocessingConfig":
        """How the model's input clouds are preprocessed."""
        return build_preprocessing_config(self.settings)

    def resolve_up_axis(self, up: str | None) -> str:
        """Return the axis to predict with, given the caller's `up`. "auto" means that the network estimates it."""
        training_axis = str(self.settings.up)
        axis = up or ("auto" if self.auto_up_axis else training_axis)
        if axis == "auto" and self.settings.orientation != "upright":
            return training_axis
        return axis

    def build_part_table(self) -> np.ndarray:
        """Return a (classes, S) int64 array of each category's part indices, padded with -1."""
        rows: list[list[int]] = [[] for _ in self.classes]
        for index, part in enumerate(self.parts):
            rows[part.category].append(index)
        column_count = max(map(len, rows))
        return np.array([row + [-1] * (column_count - len(row)) for row in rows], np.int64)


def build_preprocessing_config(settings: Settings) -> "PreprocessingConfig":
    """Return the preprocessing of a model with the resolved `settings`."""
    from pointfold.transforms.preprocess import PreprocessingConfig

    assert settings.points and settings.orientation and settings.up
    paper_protocol = get_model_spec(settings.model).paper_protocol
    return PreprocessingConfig(settings.points, settings.orientation, settings.up, settings.features, paper_protocol)
