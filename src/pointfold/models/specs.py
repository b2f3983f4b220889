"""The table of models. A new model is one row here and one module; nothing else branches on a model's name."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from importlib import import_module
from typing import Any

from pointfold.core.errors import PointfoldError
from pointfold.core.schema import Validator, expect, expect_integer, expect_list, expect_number, expect_type
from pointfold.core.settings import MAX_PARTITIONS, Settings
from pointfold.core.task import Task
from pointfold.core.validation import validate_choice

# Beyond these limits, a training batch takes tens of gigabytes.
_MAX_SEGMENTATION_GRID = 16
_MAX_PIXEL_COUNT = 2**18


@dataclass(frozen=True)
class ModelSpec:
    """What a model accepts, and where it is implemented.

    Attributes:
        module: The module, imported on use, that defines `build_network(metadata)`,
            `build_recipe(settings, task, cloud_count, pretrained_architecture)` and
            `compute_loss(network, batch, recipe, generator)`.
        tasks: For each task that the model can learn, the defaults that differ from `defaults`.
        defaults: The model-specific settings that it accepts, with their defaults.
        network_settings: The settings that determine the network, which fine-tuning takes from the pretrained model.
        architecture_schema: A validator for each key of the `architecture` that its recipe chooses and its file stores.
        packed_module: The module, if any, whose `build_engine(metadata, weights)` predicts without PyTorch.
        paper_protocol: Whether clouds are preprocessed as in the papers: no outlier removal and no canonical pose.
        masks_small_parts: Whether a segmenter suppresses parts that are smaller than any in the training data.
        exportable: Whether it can be exported to ONNX.
        check_settings: Raises a PointfoldError for resolved settings that the model cannot use for a task.
    """

    module: str
    tasks: Mapping[Task, Mapping[str, Any]]
    defaults: Mapping[str, Any]
    network_settings: tuple[str, ...] = ()
    architecture_schema: Mapping[str, Validator] = field(default_factory=dict)
    packed_module: str | None = None
    paper_protocol: bool = False
    masks_small_parts: bool = False
    exportable: bool = True
    check_settings: Callable[[Settings, Task], None] | None = None

    @property
    def implementation(self) -> Any:
        """The imported `module`."""
        return import_module(self.module)


def _check_fisher_settings(settings: Settings, task: Task) -> None:
    if task is Task.SEGMENT and (settings.grid or 0) > _MAX_SEGMENTATION_GRID:
        raise PointfoldError(
            f"to segment, grid may be at most {_MAX_SEGMENTATION_GRID}, not {settings.grid}: "
            "each point has 7 grid³ terms"
        )


def _check_ellipsoid_settings(settings: Settings, task: Task) -> None:
    if task is Task.SEGMENT and settings.inputs == "ellipsoids":
        raise PointfoldError("to segment, inputs must be 'both' or 'points': the part labels are those of the maps")
    pixel_count = math.prod(settings.partitions) * (settings.resolution or 0) ** 2
    if pixel_count > _MAX_PIXEL_COUNT:
        raise PointfoldError(f"partitions × resolution² may be at most {_MAX_PIXEL_COUNT:,}, not {pixel_count:,}")


def _check_scene_settings(settings: Settings, task: Task) -> None:
    for name in ("split_by", "corrupt"):
        if getattr(settings, name):
            raise PointfoldError(f"{name} is a setting for objects, and not for scenes")


_VECTOR_WIDTH = expect("a multiple of 16 up to 1,024", lambda value: value in range(16, 1025, 16))
_CHANNEL_COUNT = expect_integer(1, 8192)
_BLOCK_COUNT = expect_integer(0, 32)

_FISHER = ModelSpec(
    module="pointfold.models.fisher_net",
    tasks={Task.CLASSIFY: {}},
    defaults={"orientation": "aligned", "points": 2048, "recipe": "fast", "grid": 8, "sigma": None, "variant": "full"},
    network_settings=("grid", "sigma", "variant", "mixture", "category_input"),
    architecture_schema={"global_batch_norm": expect_type(bool)},
    paper_protocol=True,
    check_settings=_check_fisher_settings,
)
_FISHER_TABLE_2 = replace(_FISHER, defaults={**_FISHER.defaults, "points": 1024, "grid": 5, "mixture": "grid"})

# The first model that supports a task is that task's default.
MODEL_SPECS: dict[str, ModelSpec] = {
    "compact": ModelSpec(
        module="pointfold.models.compact",
        tasks={Task.CLASSIFY: {}, Task.SEGMENT: {"points": 2048}},
        defaults={"orientation": "upright", "points": 1024, "features": (), "use_size": False, "simulate_scans": False},
        architecture_schema={
            "partitions": expect_integer(32, MAX_PARTITIONS),
            "grid": expect_integer(0, 32),
            "fine_width": _CHANNEL_COUNT,
            "fine_blocks": _BLOCK_COUNT,
            "coarse_width": _CHANNEL_COUNT,
            "coarse_blocks": _BLOCK_COUNT,
            "expansion": expect_number(1, 16),
            "top_width": _CHANNEL_COUNT,
            "context_width": _CHANNEL_COUNT,
            "head_width": _CHANNEL_COUNT,
            "point_width": _CHANNEL_COUNT,
            "descriptors": expect_type(bool),
            "estimated_axes": expect("0, 2 or 3", lambda value: type(value) is int and value in (0, 2, 3)),
        },
        packed_module="pointfold.models.compact_packed",
        masks_small_parts=True,
    ),
    "3dmfv": replace(
        _FISHER, tasks={Task.CLASSIFY: {}, Task.SEGMENT: {}}, defaults={**_FISHER.defaults, "category_input": True}
    ),
    "3dmfv-voxnet": _FISHER,
    "3dmfv-mlp": _FISHER_TABLE_2,
    "3dmfv-linear": _FISHER_TABLE_2,
    "ellipsoid": ModelSpec(
        module="pointfold.models.ellipsoid_net",
        tasks={Task.CLASSIFY: {}, Task.SEGMENT: {}},
        defaults={
            "orientation": "upright",
            "points": 2048,
            "recipe": "fast",
            "partitions": (36,),
            "resolution": 32,
            "spherical": False,
            "channels": 3,
            "inputs": "both",
            "frame": "cloud",
        },
        network_settings=("partitions", "resolution", "spherical", "channels", "inputs", "frame"),
        architecture_schema={"batch_norm": expect_type(bool), "cloud_coordinates": expect_type(bool)},
        paper_protocol=True,
        exportable=False,
        check_settings=_check_ellipsoid_settings,
    ),
    "voxel": ModelSpec(
        module="pointfold.models.voxel_net",
        tasks={Task.SCENE: {}},
        defaults={"features": (), "classes": None, "voxel_size": None},
        architecture_schema={
            "widths": expect_list(_VECTOR_WIDTH, min_length=3),
            "encoder_blocks": expect_list(expect_integer(1, 8), min_length=3),
            "decoder_blocks": expect_list(expect_integer(0, 8), min_length=3),
            "expansion": expect_integer(1, 16),
            "point_width": _VECTOR_WIDTH,
        },
        exportable=False,
        check_settings=_check_scene_settings,
    ),
}


def get_model_spec(name: str | None) -> ModelSpec:
    """Return the spec of the model called `name`. Raise a PointfoldError if there is none."""
    return MODEL_SPECS[validate_choice("model", str(name), list(MODEL_SPECS))]


def get_model_names(task: Task) -> list[str]:
    """Return the names of the models that can learn `task`, the default first."""
    return [name for name, spec in MODEL_SPECS.items() if task in spec.tasks]


def resolve_defaults(settings: Settings, task: Task, pretrained: Settings | None = None) -> Settings:
    """Return `settings` with the model's defaults for `task` filled in, or raise a PointfoldError if they conflict.

    `pretrained` are the settings of the model to fine-tune, which determine the model and its network.
    """
    name = settings.model or (pretrained.model if pretrained else get_model_names(task)[0])
    spec = get_model_spec(name)
    _check_settings_belong_to_model(settings, str(name))
    if pretrained and pretrained.model != name:
        raise PointfoldError(f"a {name} model cannot start from a {pretrained.model} one. Leave out --model.")
    if task not in spec.tasks:
        raise PointfoldError(f"model {name} does not support the task {task}. Use: {', '.join(get_model_names(task))}.")

    defaults = {**spec.defaults, **spec.tasks[task]}
    if pretrained:
        defaults |= {key: getattr(pretrained, key) for key in spec.network_settings}
    missing = {key: value for key, value in defaults.items() if getattr(settings, key) is None}
    resolved = replace(settings, model=name, **missing)
    if spec.check_settings:
        spec.check_settings(resolved, task)
    return resolved


def _check_settings_belong_to_model(settings: Settings, model_name: str) -> None:
    for setting in fields(settings):
        accepting_models = [name for name, spec in MODEL_SPECS.items() if setting.name in spec.defaults]
        is_set = getattr(settings, setting.name) != setting.default
        if is_set and accepting_models and model_name not in accepting_models:
            raise PointfoldError(
                f"{setting.name} is not a setting of {model_name}, but of {', '.join(accepting_models)}"
            )
