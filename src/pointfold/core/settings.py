"""The settings of a model. Each has the same name in a constructor and on the command line."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from numbers import Real
from typing import Any

from pointfold.core.errors import PointfoldError, format_suggestion
from pointfold.core.scene_classes import parse_class_groups
from pointfold.core.up_axis import UP_AXES, parse_up_axis
from pointfold.core.validation import split_tokens, validate_choice, validate_number

__all__ = ["UP_AXES", "parse_up_axis", "validate_choice"]

VARIANTS = ("full", "fv", "ss", "min", "max")
INPUTS = ("both", "points", "ellipsoids")
FRAMES = ("cloud", "parent")
RECIPES = ("fast", "paper")
ORIENTATIONS = ("upright", "aligned", "any")
CORRUPTIONS = {  # The default and the maximum amount of each type.
    "delete": (0.5, 0.999),
    "occlude": (0.25, 0.999),
    "outliers": (0.1, 10),
    "jitter": (0.03, 1),
    "rotate": (180, 180),
}
MAX_SAMPLE_POINT_COUNT = 65_536
MAX_PARTITIONS = 1024
_MAX_PARTITION_LEVELS = 10


@dataclass(frozen=True)
class Settings:
    """What a user may choose. None leaves the choice to the model or the data.

    Attributes:
        model: The model's name: "compact" by default, or that of `init`.
        epochs: The number of passes over the training data.
        minutes: The training time, in place of `epochs`.
        points: The maximum number of points that the network takes from a cloud.
        up: The training data's up direction: an axis such as "+z", or a vector.
        orientation: What varies between clouds: nothing ("aligned"), the yaw ("upright") or any rotation ("any").
            For `compact`, the default is "upright", or "any" if the training shapes plainly share no up axis.
        validation: The fraction of the training data to validate on, from 0 to 0.9.
        init: The pretrained model to fine-tune: a model file or a bundled name.
        seed: The seed of every random choice in training.
        features: The fields that are inputs beside the coordinates, such as "intensity", "rgb" or "normals".
        use_size: Whether each cloud's radius, in the data's unit, is an input.
        columns: The positions or names of x, y and z in a text file or an array, or a name for every column.
        split_by: The field whose ids separate a file into objects.
        label_field: The field that holds each point's part, or each object's class.
        ignore_label: The label, or the comma-separated labels, that mean "unlabeled".
        corrupt: The corruptions to train with, such as "jitter:0.02,occlude".
        simulate_scans: Whether to train on simulated depth-camera views of the shapes, as well as on the shapes.
        recipe: For a paper's model, the published training schedule ("paper") or a shorter one ("fast").
        grid: For 3DmFV, the number of Gaussians along each axis.
        sigma: For 3DmFV, the Gaussians' standard deviation in cloud radii. The default is 1 / `grid`.
        variant: For 3DmFV, the statistics to keep: "full", "fv", "ss", "min" or "max".
        mixture: For 3DmFV's MLP and linear models, Gaussians on a "grid" or fitted by "em".
        category_input: For the 3DmFV segmenter, whether the category is an input.
        partitions: For EllipsoidNet, the number of children per ellipsoid at each level: 36, "16,4", or 0 for none.
        resolution: For EllipsoidNet, the number of pixels along a map's side.
        spherical: For EllipsoidNet, whether circumspheres replace the ellipsoids.
        channels: For EllipsoidNet, the number of point-wise channels: 3 or 12.
        inputs: For EllipsoidNet, the backbones to use: "both", "points" or "ellipsoids".
        frame: For EllipsoidNet, the axes of the ellipsoid vectors: the "cloud"'s or the "parent" ellipsoid's.
        classes: For scenes, the codes to learn, where "+" merges codes under the first: "2,3+4+5,6".
        voxel_size: For scenes, the width of the finest voxels, in meters or else in the data's undeclared unit.
    """

    model: str | None = None
    epochs: int | None = None
    minutes: float | None = None
    points: int | None = None
    up: str | None = None
    orientation: str | None = None
    validation: float | None = None
    init: str | None = None
    seed: int = 0
    features: Sequence[str] = ()
    use_size: bool = False
    columns: Sequence[str | int] | None = None
    split_by: str | None = None
    label_field: str | None = None
    ignore_label: str | int | None = None
    corrupt: Any = None
    simulate_scans: bool = False
    recipe: str | None = None
    grid: int | None = None
    sigma: float | None = None
    variant: str | None = None
    mixture: str | None = None
    category_input: bool | None = None
    partitions: Any = None
    resolution: int | None = None
    spherical: bool | None = None
    channels: int | None = None
    inputs: str | None = None
    frame: str | None = None
    classes: Any = None
    voxel_size: float | None = None

    @classmethod
    def from_dict(cls, **values: Any) -> "Settings":
        """Return the settings with these `values`. Raise a PointfoldError for a name that is not a setting."""
        names = [field.name for field in fields(cls)]
        for name in values:
            if name not in names:
                raise PointfoldError(f"there is no setting {name!r}. {format_suggestion(name, names)}")
        return cls(**values)

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None:
                value = field.default
            elif field.name in _PARSERS:
                value = _PARSERS[field.name](value)
            object.__setattr__(self, field.name, value)
        if self.epochs is not None and self.minutes is not None:
            raise PointfoldError("give epochs or minutes, not both")
        if self.mixture == "em" and self.sigma:
            raise PointfoldError("sigma applies to mixture='grid'. With mixture='em', each Gaussian's own is fitted.")


def parse_partition_counts(partitions: Any) -> tuple[int, ...]:
    """Return the number of children per ellipsoid at each level, from 36, (16, 4) or "16,4". 0 gives ()."""
    tokens = split_tokens(str(partitions) if isinstance(partitions, Real) else partitions)
    if tokens == ("0",):
        return ()
    counts = tuple(int(token) if token.isdecimal() else 0 for token in tokens)
    if len(counts) > _MAX_PARTITION_LEVELS or not 1 <= math.prod(counts) <= MAX_PARTITIONS:
        raise PointfoldError(
            f"partitions must be a whole number from 0 to {MAX_PARTITIONS}, or several whose product is, "
            f"not {partitions!r}"
        )
    return counts


def parse_corruptions(corrupt: Any) -> dict[str, float]:
    """Return the amount of each corruption type, from a mapping or from text such as "jitter:0.02,rotate"."""
    if isinstance(corrupt, Mapping):
        corrupt = [f"{name}:{amount}" for name, amount in corrupt.items()]
    amounts = {}
    for token in split_tokens(corrupt):
        name, _, amount_text = token.replace("=", ":").partition(":")
        corruption_type = validate_choice("corrupt", name, list(CORRUPTIONS))
        default_amount, max_amount = CORRUPTIONS[corruption_type]
        try:
            amount = float(amount_text or default_amount)
        except ValueError:
            raise PointfoldError(f"{token!r} needs a number, as in {corruption_type}:{default_amount}") from None
        amounts[corruption_type] = validate_number(corruption_type, amount, float, 0, max_amount)
    return amounts


def _parse_ignore_label(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


_CHOICES = {
    "orientation": ORIENTATIONS,
    "recipe": RECIPES,
    "variant": VARIANTS,
    "mixture": ("grid", "em"),
    "inputs": INPUTS,
    "frame": FRAMES,
}
_RANGES: dict[str, tuple[type, float, float]] = {
    "epochs": (int, 1, 10**7),
    "minutes": (float, 0.001, 10**6),
    "points": (int, 8, MAX_SAMPLE_POINT_COUNT),
    "validation": (float, 0, 0.9),
    "seed": (int, 0, 2**63 - 1),
    "grid": (int, 1, 32),
    "sigma": (float, 1e-4, 10**4),
    "resolution": (int, 1, 128),
    "voxel_size": (float, 1e-9, 10**9),
}
_PARSERS: dict[str, Callable[[Any], Any]] = {
    **{name: partial(validate_choice, name, choices=choices) for name, choices in _CHOICES.items()},
    **{
        name: partial(validate_number, name, number_type=number_type, minimum=minimum, maximum=maximum)
        for name, (number_type, minimum, maximum) in _RANGES.items()
    },
    "model": lambda value: str(value).strip().lower(),
    "up": parse_up_axis,
    "init": os.fspath,
    "features": lambda value: tuple(dict.fromkeys(split_tokens(value))),
    "use_size": bool,
    "simulate_scans": bool,
    "category_input": bool,
    "spherical": bool,
    "columns": lambda value: split_tokens(value) or None,
    "split_by": str,
    "label_field": str,
    "ignore_label": _parse_ignore_label,
    "corrupt": lambda value: parse_corruptions(value) or None,
    "partitions": parse_partition_counts,
    "classes": parse_class_groups,
    "channels": lambda value: int(validate_choice("channels", str(value), ("3", "12"))),
}
