"""What the trainers of all tasks share: sizing a run, and running it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.models.model import Model
from pointfold.models.recipe import Recipe
from pointfold.models.specs import get_model_spec
from pointfold.runtime.devices import CPU, fork_rng, seed_generators
from pointfold.runtime.distributed import get_world_size
from pointfold.runtime.threads import MIN_SHARD_SIZE
from pointfold.training.loop import Loader, run_training
from pointfold.training.progress import ProgressReporter
from pointfold.training.resume import ResumeFile
from pointfold.training.steps import CudaGraphStep, LossModule, TrainingStep

_FINE_TUNING_LEARNING_RATE_SCALE = 0.3


def choose_recipe(settings: Settings, task: Task, cloud_count: int, pretrained: Model | None) -> Recipe:
    """Return the model's recipe for `cloud_count` training clouds, adjusted for fine-tuning and the process count.

    Processes shard each batch, so that together they take the steps that one process would.
    """
    pretrained_architecture = pretrained.metadata.architecture if pretrained else None
    implementation = get_model_spec(settings.model).implementation
    recipe: Recipe = implementation.build_recipe(settings, task, cloud_count, pretrained_architecture)
    local_batch_size = max(math.ceil(recipe.batch_size / get_world_size()), min(recipe.batch_size, MIN_SHARD_SIZE))
    return replace(
        recipe,
        batch_size=local_batch_size * get_world_size(),
        peak_learning_rate_scale=_FINE_TUNING_LEARNING_RATE_SCALE if pretrained else 1,
    )


@contextmanager
def enter_training_mode(device: torch.device, seed: int) -> Iterator[None]:
    """Enable gradients and seed PyTorch with `seed` within the block, and restore the caller's state after it."""
    previous_benchmark = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = True  # Batches keep their shape, so timing cuDNN's algorithms pays off.
    try:
        with fork_rng(device), torch.inference_mode(False), torch.enable_grad():
            seed_generators(CPU, seed)
            yield
    finally:
        torch.backends.cudnn.benchmark = previous_benchmark


def train_model(
    model: Model, loader: Loader, recipe: Recipe, resume_file: ResumeFile, reporter: ProgressReporter
) -> dict[str, Any]:
    """Train `model` in place on its network's device, with batches from `loader`. Return the record of the run."""
    settings = model.metadata.settings
    loss_module = LossModule(model.network, model.metadata.spec.implementation.compute_loss, recipe)
    uses_cuda_graph = model.network.device.type == "cuda" and get_world_size() == 1
    training_step = (CudaGraphStep if uses_cuda_graph else TrainingStep)(loss_module, settings.seed)
    sample_count = settings.epochs * loader.epoch_size if settings.epochs else recipe.sample_count
    return run_training(
        model.network,
        loader,
        training_step,
        recipe,
        step_count=math.ceil(sample_count / recipe.batch_size),
        minutes=settings.minutes,
        resume_file=resume_file,
        reporter=reporter,
    )
