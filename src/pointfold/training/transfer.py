"""Initializing a model from a pretrained one."""

import unicodedata
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from pointfold.core.cloud import format_label
from pointfold.models.metadata import ModelMetadata
from pointfold.models.model import Model

_MAX_LISTED_CLASSES = 10


@torch.no_grad()
def transfer_weights(model: Model, pretrained: Model) -> None:
    """Copy into `model` each weight of `pretrained` that keeps its meaning.

    Classes and parts that both have keep their output rows. New ones, and new input features, stay as initialized.
    """
    network = model.network
    weights: dict[str, Tensor] = dict(pretrained.network.state_dict())
    settings = model.metadata.settings
    pretrained_settings = pretrained.metadata.settings
    if (settings.features, settings.use_size) != (pretrained_settings.features, pretrained_settings.use_size):
        weights = network.adapt_input_weights(weights)

    class_keys = _get_class_keys(model.metadata), _get_class_keys(pretrained.metadata)
    part_keys = _get_part_keys(model.metadata), _get_part_keys(pretrained.metadata)
    for name, tensor in network.state_dict().items():
        if name not in weights or name.endswith("num_batches_tracked"):
            continue
        if name.startswith(network.class_parameters):
            _copy_shared_rows(tensor, weights[name], *class_keys)
        elif name.startswith(network.part_parameters):
            _copy_shared_rows(tensor, weights[name], *part_keys)
        elif tensor.shape == weights[name].shape:
            tensor.copy_(weights[name])


def find_dropped_classes(metadata: ModelMetadata, pretrained: ModelMetadata) -> list[Any]:
    """Return the classes of `pretrained` that `metadata` lacks."""
    class_keys = set(_get_class_keys(metadata))
    return [name for name in pretrained.classes if name != "" and _normalize_name(name) not in class_keys]


def describe_dropped_classes(dropped_classes: Sequence[Any], pretrained_class_count: int) -> str:
    """Return a message that counts and names the `dropped_classes` of a pretrained model."""
    names = ", ".join(map(repr, dropped_classes[:_MAX_LISTED_CLASSES]))
    ellipsis = ", ..." if len(dropped_classes) > _MAX_LISTED_CLASSES else ""
    return (
        f"{len(dropped_classes)} of the pretrained model's {pretrained_class_count} classes are not in the training "
        f"data, so they are dropped and the new model cannot predict them: {names}{ellipsis}"
    )


def _copy_shared_rows(
    tensor: Tensor, source: Tensor, keys: Sequence[Hashable], source_keys: Sequence[Hashable]
) -> None:
    """Both tensors hold one or more blocks with a row for each key: upright classes, then misoriented ones."""
    source_rows = {key: row for row, key in enumerate(source_keys)}
    if tensor.shape[1:] != source.shape[1:]:
        return
    for block, source_block in zip(tensor.split(len(keys)), source.split(len(source_keys)), strict=False):
        for row, key in enumerate(keys):
            if key in source_rows:
                block[row] = source_block[source_rows[key]]


def _normalize_name(name: Any) -> str:
    return unicodedata.normalize("NFC", format_label(name)).casefold()


def _get_class_keys(metadata: ModelMetadata) -> list[str]:
    return [_normalize_name(name) for name in metadata.classes]


def _get_part_keys(metadata: ModelMetadata) -> list[tuple[str, str]]:
    class_keys = _get_class_keys(metadata)
    return [(class_keys[part.category], _normalize_name(part.name)) for part in metadata.parts]
