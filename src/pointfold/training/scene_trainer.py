"""From labeled scenes to a trained, validated scene model."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from pointfold.core.errors import PointfoldError
from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.datasets.cache import compute_digest, get_cache_directory
from pointfold.datasets.dataset import Source
from pointfold.datasets.scenes.training_data import SceneTrainingData, prepare_training_data
from pointfold.evaluation.scene_evaluator import evaluate_validation_blocks
from pointfold.inference.scenes.tile_classifier import TileClassifier
from pointfold.inference.scenes.trained_blocks import build_training_record
from pointfold.models import voxel_net
from pointfold.models.checkpoint import convert_to_arrays, load_model, store_model
from pointfold.models.metadata import ModelMetadata
from pointfold.models.model import Model
from pointfold.models.specs import resolve_defaults
from pointfold.models.tensor_file import compute_checksum
from pointfold.networks.scene_net import SceneNet
from pointfold.networks.scene_novelty import compute_block_means, fit_scene_novelty
from pointfold.runtime.distributed import all_gather_objects
from pointfold.training.loaders.scenes import SceneLoader
from pointfold.training.loop import run_training
from pointfold.training.progress import ProgressReporter
from pointfold.training.resume import ResumeFile
from pointfold.training.run import enter_training_mode
from pointfold.training.scene_transfer import transfer_scene_weights
from pointfold.training.steps.scenes import SceneTrainingStep
from pointfold.training.trainer import TrainingResult

_STANDARDIZATION_SHARDS = 8
_NOVELTY_SHARDS = 30, 400  # The least and the most.


def train_scene_model(
    sources: Sequence[Source],
    settings: Settings,
    device: torch.device,
    reporter: ProgressReporter,
    resume_path: Path | None = None,
) -> TrainingResult:
    """Train on the `sources` that are not test data. The run resumes from `resume_path`, or a file in the cache."""
    pretrained = load_model(settings.init) if settings.init else None
    if pretrained and pretrained.metadata.task is not Task.SCENE:
        raise PointfoldError(
            f"init must be a scene model, but the task of {settings.init} is {pretrained.metadata.task}"
        )
    settings = resolve_defaults(replace(settings, up=settings.up or "+z"), Task.SCENE)
    with reporter.progress_bar("reading") as report_progress:
        data = prepare_training_data(sources, settings, report_progress)
    train_point_count = int(data.block_class_counts[~data.split.is_validation].sum())
    _log_data(data, train_point_count, reporter)

    recipe = voxel_net.build_recipe(train_point_count, pretrained.metadata.architecture if pretrained else None)
    metadata = _build_metadata(data, recipe.architecture)
    initial_checksum = pretrained and compute_checksum(convert_to_arrays(pretrained.state_dict()))
    store = data.store
    content = store.blocks.keys, store.label_counts, store.voxel_counts, store.blocks.features[:: 2**12 + 1]
    digest = compute_digest(metadata, recipe, initial_checksum, [array.tobytes() for array in content])
    if len(set(all_gather_objects(digest))) > 1:
        raise PointfoldError("the processes differ in their data or settings. Give every machine the same.")
    resume_file = ResumeFile(resume_path or get_cache_directory("runs") / f"{digest}.resume", digest)

    with enter_training_mode(device, settings.seed):
        model = Model(metadata)
        network: torch.nn.Module = model.network
        assert isinstance(network, SceneNet)
        loader = SceneLoader(data, recipe, len(network.config.widths), settings.seed, device)
        if pretrained:
            transfer_scene_weights(model, pretrained)
        else:
            network.fit_standardization([loader.sample_shard(0, i).levels for i in range(_STANDARDIZATION_SHARDS)])
        network.to(device)
        class_weights = voxel_net.compute_class_weights(loader.class_counts)
        sample_count = settings.epochs * loader.epoch_size if settings.epochs else recipe.sample_count
        record = run_training(
            network,
            loader,
            SceneTrainingStep(network, class_weights, recipe.optimizer, loader.shard_count),
            recipe,
            step_count=math.ceil(sample_count / recipe.batch_size),
            minutes=settings.minutes,
            resume_file=resume_file,
            reporter=reporter,
        )
    model.cpu().eval()
    fit_novelty(network, loader)
    classifier = TileClassifier(store_model(model), device)
    validation = evaluate_validation_blocks(data, classifier, network.config.halo_blocks)
    metadata.training = record | {
        "init": settings.init and Path(settings.init).name,
        "points": train_point_count,
        "augmentation": asdict(recipe.augmentation),
        "validation": validation and {**validation.get_summary(), "count": validation.count},
        **build_training_record(data, pretrained.metadata.training if pretrained else {}),
    }
    return TrainingResult(model, validation, resume_file.path)


def _log_data(data: SceneTrainingData, train_point_count: int, reporter: ProgressReporter) -> None:
    settings = data.settings
    reporter.log(
        f"{len(data.store.scene_offsets) - 1:,} scene(s); classes {','.join(settings.classes or ())}; "
        f"voxel size {settings.voxel_size:g}; features {','.join(settings.features)}"
    )
    if data.noise_point_count:
        reporter.log(
            f"left out {data.noise_point_count:,} noise points, of class 7 or 18. To learn one, list it in classes."
        )
    validation_point_count = int(data.block_class_counts.sum()) - train_point_count
    reporter.log(f"training on {train_point_count:,} labeled points and validating on {validation_point_count:,}")


def _build_metadata(data: SceneTrainingData, architecture: dict[str, object] | None) -> ModelMetadata:
    return ModelMetadata(
        task=Task.SCENE,
        settings=replace(data.settings, init=None),
        architecture=architecture,
        classes=list(data.names),
        parts=[],
        train_cloud_count=len(data.store.scene_offsets) - 1,
        size_range=[0.0, 0.0],
        scene={"class_names": list(data.names.values()), "feature_scales": dict(data.features.scales)},
    )


def fit_novelty(network: SceneNet, loader: SceneLoader) -> None:
    """Fit the novelty detector to augmented crops, so that a somewhat sparser scene is not novel."""
    generator = np.random.default_rng(0)
    sample_count = int(np.clip(loader.epoch_size / 2000, *_NOVELTY_SHARDS))
    pyramids = (loader.sample_pyramid(generator, balances_scenes=True)[0] for _ in range(sample_count))
    novelty = fit_scene_novelty([compute_block_means(pyramid) for pyramid in pyramids])
    network.novelty.load_state_dict({name: torch.from_numpy(array) for name, array in novelty._asdict().items()})
