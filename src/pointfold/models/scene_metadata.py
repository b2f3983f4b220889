"""What a scene model's metadata says about its inputs, classes and network. This does not import PyTorch."""

from pointfold.core.errors import PointfoldError
from pointfold.models.metadata import ModelMetadata
from pointfold.networks.scene_config import SceneNetConfig
from pointfold.transforms.scenes.features import STANDARD_FEATURES, SceneFeatures

_MAX_LEVELS = 6  # The coarsest voxel must fit in a block.


def get_scene_features(metadata: ModelMetadata) -> SceneFeatures:
    """Return the point features that the model takes."""
    names = tuple(name for name in metadata.settings.features if name != "none")
    return SceneFeatures(names, (metadata.scene or {})["feature_scales"])


def get_class_names(metadata: ModelMetadata) -> dict[int, str]:
    """Return the name of each class by its code, in the order of the logits."""
    return dict(zip(metadata.classes, (metadata.scene or {})["class_names"], strict=True))


def validate_scene_config(metadata: ModelMetadata) -> SceneNetConfig:
    """Return the size of the model's network. Raise a PointfoldError if `metadata` is inconsistent."""
    settings = metadata.settings
    features = get_scene_features(metadata)
    config = SceneNetConfig(**metadata.architecture or {})
    if not settings.voxel_size or not len(settings.classes or ()) == len(get_class_names(metadata)) > 1:
        raise PointfoldError("a scene model needs voxel_size, and an entry of classes for each class")
    if any(len(features.scales[name]) != 2 for name in features.names if name not in STANDARD_FEATURES):
        raise PointfoldError("feature_scales must hold a mean and a deviation for each field")
    if not len(config.widths) == len(config.encoder_blocks) == len(config.decoder_blocks) <= _MAX_LEVELS:
        raise PointfoldError(f"the architecture must have one entry for each of at most {_MAX_LEVELS} levels")
    return config
