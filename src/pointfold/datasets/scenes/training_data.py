"""From scene files to everything that training needs: the store, the classes, the features and the split."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pointfold.core.errors import PointfoldError
from pointfold.core.scene_classes import ASPRS_NAMES, has_noise_class
from pointfold.core.settings import Settings
from pointfold.datasets.dataset import Source
from pointfold.datasets.scenes.classes import (
    SEMANTIC_KITTI_NAMES,
    assign_class_codes,
    choose_class_groups,
    map_labels_to_classes,
)
from pointfold.datasets.scenes.measurement import measure_scenes
from pointfold.datasets.scenes.sources import LabeledScene, is_sweep, iter_labeled_scenes
from pointfold.datasets.scenes.split import BlockSplit, split_blocks
from pointfold.datasets.scenes.store import SceneStore, build_scene_store
from pointfold.transforms.scenes.features import SceneFeatures

_SAMPLE_SCENE_COUNT = 6  # The scenes that decide the voxel size. They are read twice.
_DEFAULT_VALIDATION_FRACTION = 0.1


@dataclass(frozen=True)
class SceneTrainingData:
    """Training scenes in B blocks, and what a model learns from them."""

    settings: Settings  # With `classes`, `voxel_size` and `features` resolved.
    store: SceneStore
    names: dict[int, str]  # Each class's name by its code, in the order of the logits.
    label_classes: np.ndarray  # The class index of each of the store's labels, or -1 if it is not learned.
    block_class_counts: np.ndarray  # (B, classes) point counts
    features: SceneFeatures
    channels: np.ndarray  # The store's channel for each channel of `features`.
    split: BlockSplit
    noise_point_count: int  # Points that were left out because the file classifies them as noise.


def prepare_training_data(
    sources: Sequence[Source], settings: Settings, report_progress: Callable[[float], None]
) -> SceneTrainingData:
    """Read and store the `sources` that are not test data. `report_progress` takes the fraction that is read."""
    sources = [source for source in sources if source.split != "test"]
    if all(source.split == "val" for source in sources):
        raise PointfoldError("the data holds only test or validation scenes, which are never trained on")
    sample = np.unique(np.linspace(0, len(sources) - 1, _SAMPLE_SCENE_COUNT).round().astype(int))
    voxel_size, candidates = measure_scenes(iter_labeled_scenes(sources, settings, sample), settings)

    noise_counts = []

    def iter_scenes() -> Iterator[LabeledScene]:
        for index, scene in enumerate(iter_labeled_scenes(sources, settings)):
            if scene.cloud.noise is not None and not has_noise_class(settings.classes):
                noise_counts.append(int(scene.cloud.noise.sum()))
            yield scene
            report_progress((index + 1) / len(sources))

    store = build_scene_store(iter_scenes(), settings, voxel_size, candidates)
    features, channels = _select_features(candidates, store.has_values, is_requested=bool(settings.features))
    groups = choose_class_groups(settings.classes, dict(zip(store.label_names, store.label_counts.sum(0), strict=True)))
    label_classes = map_labels_to_classes(store.label_names, groups)
    counts = np.stack([store.label_counts[:, label_classes == index].sum(1) for index in range(len(groups))], 1)
    return SceneTrainingData(
        settings=replace(settings, classes=groups, voxel_size=voxel_size, features=features.names or ("none",)),
        store=store,
        names=assign_class_codes(groups, _get_known_names(sources[0], settings)),
        label_classes=label_classes,
        block_class_counts=counts,
        features=features,
        channels=channels,
        split=_split_store(store, counts, sources, settings),
        noise_point_count=sum(noise_counts),
    )


def _select_features(
    candidates: SceneFeatures, has_values: np.ndarray, is_requested: bool
) -> tuple[SceneFeatures, np.ndarray]:
    """Return the `candidates` that have real values, and their channels. A requested feature must have some."""
    channel_names = np.array(candidates.channel_names, str)
    names = tuple(name for name in candidates.names if name in channel_names[has_values])
    if is_requested and (absent := [name for name in candidates.names if name not in names]):
        raise PointfoldError(f"the feature {absent[0]!r} is absent or constant in all the training scenes")
    return replace(candidates, names=names), np.flatnonzero(np.isin(channel_names, names))


def _get_known_names(source: Source, settings: Settings) -> Mapping[int, str]:
    """Return the standard names of the codes in `source`, where its format has a standard."""
    path = str(source.data if isinstance(source.data, str) else getattr(source.data, "path", ""))
    if is_sweep(path):
        return SEMANTIC_KITTI_NAMES
    is_classification = source.labels is None and (settings.label_field or "classification").lower() == "classification"
    return ASPRS_NAMES if is_classification and path.lower().endswith((".las", ".laz")) else {}


def _split_store(store: SceneStore, counts: np.ndarray, sources: Sequence[Source], settings: Settings) -> BlockSplit:
    """Validate on the scenes of a `val` directory if there are any, and else on blocks."""
    is_validation = np.repeat([source.split == "val" for source in sources], np.diff(store.scene_offsets))
    if settings.validation is None and is_validation.any():
        if not counts[~is_validation].any():
            raise PointfoldError("only the validation scenes have labels")
        return BlockSplit(is_validation, np.broadcast_to(is_validation[:, None, None], (len(is_validation), 3, 3)))
    fraction = _DEFAULT_VALIDATION_FRACTION if settings.validation is None else settings.validation
    return split_blocks(store.blocks.keys, counts, fraction, settings.seed)
