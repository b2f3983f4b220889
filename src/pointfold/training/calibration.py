"""Fitting a trained model's temperatures, its small-part thresholds, and everything that sets `unknown`."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointfold.core.batch import split_into_slices
from pointfold.datasets.store import MAX_TARGETS
from pointfold.inference.forward import compute_sample_logits, forward_batch
from pointfold.inference.input_checks import compute_feature_magnitudes
from pointfold.inference.layout import Layout, find_sample_layouts
from pointfold.inference.postprocessing import compute_part_fractions
from pointfold.models.checkpoint import store_model
from pointfold.models.engines import create_engine
from pointfold.models.metadata import ModelMetadata
from pointfold.models.model import Model
from pointfold.networks.engine import Engine
from pointfold.networks.novelty_scores import NoveltyFeatures
from pointfold.training.loaders.objects import TrainingLoader, TrainingSubset
from pointfold.training.loaders.views import count_views_per_cloud
from pointfold.training.synthetic_scenes import make_scene_batch
from pointfold.transforms.augment import AugmentationConfig, PaperAugmentationConfig

_MAX_CLOUD_COUNT = 4096
_MAX_PAPER_CLOUD_COUNT = 512  # A paper's network is far slower per cloud.
_MAX_SCENE_COUNT = 512
_BATCH_SIZE = 256
_PART_SIZE_CLOUD_COUNTS = (10, 100)  # The range of a category's clouds on which part sizes are measured.
_MIN_LAYOUT_FRACTION = 0.2  # A layout is accepted if at least this fraction of one class has it.


class _ValidationOutput(NamedTuple):
    novelty_features: NoveltyFeatures
    class_logits: Tensor  # (B, classes)
    part_logits: Tensor | None  # (P, S) at P labeled points.
    part_targets: Tensor | None  # (P,) indices among each category's parts.


@torch.no_grad()
def calibrate_model(model: Model, loader: TrainingLoader, validation_indices: np.ndarray) -> None:
    """Fit the novelty detector and the calibration metadata of the trained `model`, in place.

    Args:
        model: An object model.
        loader: Its training loader.
        validation_indices: The held-out clouds of the loader's store. If there are none, no temperature is fitted.
    """
    metadata = model.metadata
    subset = loader.subset
    engine = create_engine(store_model(model), model.network.device)
    rng = np.random.default_rng(0)
    train_features, cloud_indices, scene_features = _forward_training_samples(engine, metadata, loader, rng)

    validation_features = None
    if len(validation_indices):
        validation_indices = _sample_cloud_indices(subset, validation_indices, rng)
        output = _forward_validation_clouds(engine, metadata, subset, validation_indices)
        validation_features = output.novelty_features
        metadata.temperature = fit_temperature(output.class_logits, subset.get_class_indices(validation_indices))
        if output.part_logits is not None and output.part_targets is not None:
            metadata.part_temperature = fit_temperature(output.part_logits, output.part_targets)

    class_indices = subset.get_class_indices(cloud_indices)
    model.novelty.fit(train_features, class_indices, torch.tensor(cloud_indices), validation_features, scene_features)
    if metadata.parts and metadata.spec.masks_small_parts:
        metadata.min_part_fractions = _fit_min_part_fractions(engine, metadata, subset, rng)
    _record_input_statistics(metadata, subset, rng)


def fit_temperature(logits: Tensor, targets: Tensor) -> float:
    """Return the divisor of the (B, classes) `logits` at which mean confidence equals accuracy on the (B,) `targets`.

    A few wrong labels would pull a maximum-likelihood fit away from that. Half a pseudocount of error keeps a small or
    easy validation split from giving total certainty.
    """
    accuracy = ((logits.argmax(1) == targets).sum() + 0.5) / (len(targets) + 1)
    margins = (logits - logits.amax(1, keepdim=True)).clamp(min=-200)
    low, high = 0.2, 5.0
    for _ in range(12):
        temperature = (low * high) ** 0.5
        mean_confidence = (1 / (margins / temperature).exp().sum(1)).mean()
        if mean_confidence > accuracy:
            low = temperature
        else:
            high = temperature
    return round(temperature, 4)


def _sample_cloud_indices(subset: TrainingSubset, cloud_indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a bounded random sample of `cloud_indices`. With simulation, each is repeated once for each view."""
    view_count = count_views_per_cloud(len(cloud_indices)) if subset.simulator else 1
    return np.tile(rng.permutation(cloud_indices)[:_MAX_CLOUD_COUNT], view_count)


def _forward_training_samples(
    engine: Engine, metadata: ModelMetadata, loader: TrainingLoader, rng: np.random.Generator
) -> tuple[NoveltyFeatures, np.ndarray, NoveltyFeatures]:
    """Return the features of augmented training samples, the samples' cloud indices, and the features of scenes.

    The samples differ as two scans of one object do, and not in shape or pose.
    """
    config = loader.recipe.augmentation
    cloud_count = len(loader.subset.cloud_indices)
    if isinstance(config, AugmentationConfig):
        config = replace(
            config,
            misorientation_probability=0,
            occlusion_probability=0,
            outlier_probability=0,
            max_log_scale=0.05,
            pose_error_probability=0,
        )
        sample_count = min(_MAX_CLOUD_COUNT, max(16 * cloud_count, 512))
    else:
        config = PaperAugmentationConfig((0.95, 1.05))
        sample_count = min(_MAX_PAPER_CLOUD_COUNT, 4 * cloud_count)
    scene_count = min(_MAX_SCENE_COUNT, sample_count // 4)

    object_features = []
    cloud_indices = []
    scene_features = []
    for sample_slice in split_into_slices(sample_count, _BATCH_SIZE):
        batch_cloud_indices, _, augmented = loader.sample_augmented(range(sample_count)[sample_slice], config)
        batch = augmented.to_arrays()
        object_features.append(forward_batch(engine, batch).novelty_features)
        cloud_indices.append(batch_cloud_indices)
        batch_scene_count = max(len(batch) * scene_count // sample_count, 2)
        scenes = make_scene_batch(batch, batch_scene_count, metadata.preprocessing, rng)
        scene_features.append(forward_batch(engine, scenes).novelty_features)
    concatenate = NoveltyFeatures.concatenate
    return concatenate(object_features), np.concatenate(cloud_indices), concatenate(scene_features)


def _forward_validation_clouds(
    engine: Engine, metadata: ModelMetadata, subset: TrainingSubset, validation_indices: np.ndarray
) -> _ValidationOutput:
    part_table = metadata.build_part_table()
    target_count = max(16, min(1024, 2**15 // len(validation_indices)))
    novelty_features = []
    class_logits = []
    part_logits = []
    part_targets = []
    for cloud_slice in split_into_slices(len(validation_indices), _BATCH_SIZE):
        cloud_indices = validation_indices[cloud_slice]
        batch = subset.load_batch(cloud_indices, cloud_slice.start)
        output = forward_batch(engine, batch.to_arrays())
        novelty_features.append(output.novelty_features)
        class_logits.append(output.logits)
        if not metadata.parts:
            continue
        targets = subset.load_targets(batch, cloud_indices, np.zeros(len(cloud_indices)), target_count)
        part_targets.append(torch.from_numpy(subset.local_part_indices)[targets.labels].flatten())
        for row, class_index in enumerate(subset.get_class_indices(cloud_indices).tolist()):
            queries = targets.points[row].numpy(), targets.features[row].numpy()
            decoder_features = output.decoder_features[row]
            logits = engine.compute_point_logits(decoder_features, *queries, class_index, part_table[class_index])
            part_logits.append(logits.T)
    return _ValidationOutput(
        NoveltyFeatures.concatenate(novelty_features),
        torch.from_numpy(np.concatenate(class_logits)),
        torch.from_numpy(np.concatenate(part_logits)) if part_logits else None,
        torch.cat(part_targets) if part_targets else None,
    )


def _fit_min_part_fractions(
    engine: Engine, metadata: ModelMetadata, subset: TrainingSubset, rng: np.random.Generator
) -> list[float]:
    """Return, for each part that some shapes lack, half of a low quantile of its fraction of a shape's points.

    The fractions are those of the model's own predictions, because partly labeled clouds do not give them.
    """
    min_fractions = np.zeros(len(metadata.parts))
    class_indices = subset.get_class_indices(subset.cloud_indices).numpy()
    min_cloud_count, max_cloud_count = _PART_SIZE_CLOUD_COUNTS
    for class_index, padded_indices in enumerate(metadata.build_part_table()):
        cloud_indices = rng.permutation(subset.cloud_indices[class_indices == class_index])[:max_cloud_count]
        if len(cloud_indices) < min_cloud_count:
            continue
        part_indices = padded_indices[padded_indices >= 0]
        batch = subset.load_batch(cloud_indices, 0)
        samples = batch.to_arrays()
        output = forward_batch(engine, samples)
        fractions = np.empty((len(batch), len(part_indices)), np.float32)
        for row in range(len(batch)):
            logits = compute_sample_logits(engine, output, samples, row, class_index, part_indices)
            fractions[row] = compute_part_fractions(logits)
        targets = subset.load_targets(batch, cloud_indices, np.zeros(len(cloud_indices)), MAX_TARGETS)
        local_targets = subset.local_part_indices[targets.labels.numpy()]
        for local_index, part_index in enumerate(part_indices):
            has_part = (local_targets == local_index).any(1)
            if has_part.any() and not has_part.all():
                quantile = min(0.1, 2 / has_part.sum())
                min_fractions[part_index] = np.quantile(fractions[has_part, local_index], quantile) / 2
    return min_fractions.round(5).tolist() if min_fractions.any() else []


def _record_input_statistics(metadata: ModelMetadata, subset: TrainingSubset, rng: np.random.Generator) -> None:
    """Set the `train_layouts` and `feature_ranges` of `metadata`, with which `InputChecker` compares its inputs.

    With simulation, also extend its `size_range` to the radii of views.
    """
    cloud_indices = _sample_cloud_indices(subset, subset.cloud_indices, rng)
    class_indices = subset.get_class_indices(cloud_indices).tolist()
    layout_counts: Counter[tuple[Layout, int]] = Counter()
    magnitudes = []
    radii = []
    for cloud_slice in split_into_slices(len(cloud_indices), _BATCH_SIZE):
        batch = subset.load_batch(cloud_indices[cloud_slice], cloud_slice.start).to_arrays()
        radii += batch.radii.tolist()
        magnitudes.append(compute_feature_magnitudes(batch))
        samples = np.split(batch.points, batch.ptr.tolist()[1:-1])
        for points, radius, class_index in zip(samples, batch.radii.tolist(), class_indices[cloud_slice], strict=True):
            layout_counts.update((layout, class_index) for layout in find_sample_layouts(points, radius))

    if subset.simulator:  # The quantile ignores the odd view of a small fragment.
        min_radius, max_radius = metadata.size_range
        metadata.size_range = [min(min_radius, float(np.quantile(radii, 0.01))), max(max_radius, *radii)]
    class_sizes = Counter(class_indices)
    usual_layouts = set()
    for (layout, class_index), cloud_count in layout_counts.items():
        if cloud_count >= _MIN_LAYOUT_FRACTION * class_sizes[class_index]:
            usual_layouts.add(layout.value)
    metadata.train_layouts = sorted(usual_layouts)
    # The lower bound ignores the odd cloud whose field is all zeros.
    metadata.feature_ranges = np.quantile(np.concatenate(magnitudes), [0.01, 1], axis=0, method="lower").T.tolist()
