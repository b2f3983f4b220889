"""The metadata of a model file: every stored key, its valid values, and the `ModelMetadata` field that holds it."""

from typing import Any

from pointfold.core.errors import PointfoldError
from pointfold.core.schema import (
    Validator,
    expect,
    expect_integer,
    expect_list,
    expect_number,
    expect_optional,
    expect_record,
    expect_tuple,
    expect_type,
)
from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.models.metadata import ModelMetadata, Part
from pointfold.models.specs import resolve_defaults

_COUNT = expect_integer(0, 2**40)
_TEXT = expect_type(str)
_TEMPERATURE = expect_optional(expect_number(1e-3, 1e3))

# Stored key -> type. Each is the `Settings` field of the same name, which checks the value's range.
_SETTING_TYPES: dict[str, tuple[type, ...]] = {
    "model": (str,),
    "epochs": (int,),
    "minutes": (int, float),
    "points": (int,),
    "up": (str,),
    "orientation": (str,),
    "validation": (int, float),
    "init": (str,),
    "seed": (int,),
    "features": (list,),
    "use_size": (bool, int),
    "columns": (list,),
    "split_by": (str, int),
    "label_field": (str, int),
    "ignore_label": (str,),
    "corrupt": (dict,),
    "simulate_scans": (bool,),
    "recipe": (str,),
    "grid": (int,),
    "sigma": (int, float),
    "variant": (str,),
    "mixture": (str,),
    "category_input": (bool, int),
    "partitions": (list,),
    "resolution": (int,),
    "spherical": (bool, int),
    "channels": (int,),
    "inputs": (str,),
    "frame": (str,),
    "classes": (list,),
    "voxel_size": (int, float),
}
_SETTINGS = expect_record({key: expect_optional(expect_type(*types)) for key, types in _SETTING_TYPES.items()})
_PART = expect_record({"category": _COUNT, "label": expect_integer(0, 2**31 - 1), "name": _TEXT})
_SCENE = expect_record({"class_names": expect_list(_TEXT), "feature_scales": expect_type(dict)})
_CURVE = expect_list(expect_type(int, float))
_HISTORY = expect_optional(expect_record({"epoch": _CURVE, "loss": _CURVE, "accuracy": _CURVE}))

# Stored key -> (field of ModelMetadata, validator).
_SCHEMA: dict[str, tuple[str, Validator]] = {
    "task": ("task", expect(f"one of {', '.join(Task)}", lambda value: value in list(Task))),
    "settings": ("settings", _SETTINGS),
    "architecture": ("architecture", expect_optional(expect_type(dict))),
    "classes": ("classes", expect_list(expect_type(str, int), min_length=1)),
    "parts": ("parts", expect_list(_PART)),
    "trained_on": ("train_cloud_count", _COUNT),
    "size_range": ("size_range", expect_tuple(expect_number(0), expect_number(0))),
    "table": ("column_layout", expect_optional(expect_tuple(_TEXT, _COUNT, expect_list(expect_type(str, int))))),
    "inherited": ("inherited_cloud_count", _COUNT),
    "signature_count": ("signature_count", _COUNT),
    "guesses_up": ("auto_up_axis", expect_type(bool)),
    "up_axis_prior": ("up_axis_prior", expect_number(0, 10)),
    "temperature": ("temperature", _TEMPERATURE),
    "part_temperature": ("part_temperature", _TEMPERATURE),
    "least_shares": ("min_part_fractions", expect_list(expect_number(0, 1))),
    "scene": ("scene", expect_optional(_SCENE)),
    "train_layouts": ("train_layouts", expect_optional(expect_list(_TEXT))),
    "feature_ranges": ("feature_ranges", expect_list(expect_tuple(expect_number(0), expect_number(0)))),
    "training": ("training", expect_type(dict)),
}
_DOCUMENT = expect_record({key: validator for key, (_, validator) in _SCHEMA.items()})


def serialize_metadata(metadata: ModelMetadata) -> dict[str, Any]:
    """Return `metadata` under its stored keys, ready for JSON."""
    document = {key: getattr(metadata, field_name) for key, (field_name, _) in _SCHEMA.items()}
    document["task"] = metadata.task.value
    document["settings"] = {key: getattr(metadata.settings, key) for key in _SETTING_TYPES}
    document["parts"] = [{"category": part.category, "label": part.label, "name": part.name} for part in metadata.parts]
    return document


def parse_metadata(document: dict[str, Any]) -> ModelMetadata:
    """Return the metadata in a JSON `document` of the current format. Raise a PointfoldError if it is invalid."""
    values = _DOCUMENT(document, "metadata")
    values["task"] = Task(values["task"])
    values["settings"] = resolve_defaults(Settings(**values["settings"]), values["task"])
    values["parts"] = [Part(part["category"], part["label"], part["name"]) for part in values["parts"]]
    metadata = ModelMetadata(**{field_name: values[key] for key, (field_name, _) in _SCHEMA.items()})
    expect_record(metadata.spec.architecture_schema)(metadata.architecture or {}, "metadata.architecture")
    _HISTORY(metadata.training.get("history"), "metadata.training.history")
    _check_consistency(metadata)
    return metadata


def _check_consistency(metadata: ModelMetadata) -> None:
    part_categories = {part.category for part in metadata.parts}
    expected_categories = set(range(len(metadata.classes))) if metadata.task is Task.SEGMENT else set()
    conditions = {
        "settings.up must be given": metadata.settings.up is not None,
        "classes must be distinct": len(set(metadata.classes)) == len(metadata.classes),
        "parts must cover exactly a segmenter's classes": part_categories == expected_categories,
        "least_shares must have a value for each part": len(metadata.min_part_fractions) in (0, len(metadata.parts)),
        "size_range must be in ascending order": metadata.size_range[0] <= metadata.size_range[1],
        "scene must be given for exactly the scene task": (metadata.scene is not None) == (metadata.task is Task.SCENE),
    }
    for requirement, holds in conditions.items():
        if not holds:
            raise PointfoldError(f"metadata.{requirement}")
