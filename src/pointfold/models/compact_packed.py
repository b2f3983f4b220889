"""The default model's network arguments, and its engine for prediction on a CPU. This does not import PyTorch."""

from typing import Any

from pointfold.models.metadata import ModelMetadata
from pointfold.networks.compact_config import CompactConfig
from pointfold.networks.packed import PackedNet, is_packable
from pointfold.networks.packed_layers import Weights
from pointfold.transforms.features import count_feature_channels


def build_network_arguments(metadata: ModelMetadata) -> dict[str, Any]:
    """Return the arguments of the `CompactNet` that `metadata` describes."""
    settings = metadata.settings
    return {
        "classes": len(metadata.classes),
        "parts": len(metadata.parts),
        "features": count_feature_channels(settings.features),
        "use_size": settings.use_size,
        "config": CompactConfig(**metadata.architecture or {}),
        "predicts_up_axis": settings.orientation == "upright",
    }


def build_engine(metadata: ModelMetadata, weights: Weights) -> PackedNet | None:
    """Return the network that `metadata` describes, with `weights`, or None if the kernels cannot run its widths."""
    arguments = build_network_arguments(metadata)
    return PackedNet(weights, **arguments) if is_packable(arguments["config"]) else None
