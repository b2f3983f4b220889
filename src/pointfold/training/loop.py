"""The training loop of every task. It counts steps, and can stop and resume between any two loads of batches."""

import time
from collections.abc import Iterable
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from pointfold.core.errors import PointfoldError
from pointfold.models.recipe import Recipe
from pointfold.runtime.distributed import all_gather_objects, broadcast_tensors, is_main_process
from pointfold.training.progress import ProgressReporter
from pointfold.training.resume import ResumeFile

SAVE_INTERVAL_SECONDS = 3.0  # Per million parameters.
_HISTORY_LENGTH = 50  # The number of points on the training curves.


class Loader(Protocol):
    """A source of batches that depend on the seed and the step alone, so that a run can resume."""

    epoch_size: float  # The number of samples in one pass over the training data.
    steps_per_load: int  # The number of batches that are best prepared together.

    def load_batches(self, first_step: int, step_count: int, progress: float) -> Iterable[Any]:
        """Return this process's batches for `step_count` steps from `first_step`, at the fraction `progress`."""


class Step(Protocol):
    """One update of the network."""

    device: torch.device
    dtype: torch.dtype
    state: dict[str, Tensor]

    def run(self, batch: Any, step: int, learning_rate_scale: float) -> Tensor:
        """Learn from `batch` at `step`, which counts from 1. Return its (2,) loss and accuracy."""


def run_training(
    network: nn.Module,
    loader: Loader,
    training_step: Step,
    recipe: Recipe,
    *,
    step_count: int,
    minutes: float | None,
    resume_file: ResumeFile,
    reporter: ProgressReporter,
) -> dict[str, Any]:
    """Train `network` in place for `step_count` steps, or for `minutes` if given. Return the record of the run."""
    network.train()
    history = _History(training_step.device)
    state = {**network.state_dict(), **training_step.state, **history.state}
    restored = resume_file.restore(state, reporter) if is_main_process() else (0, 0.0)
    step, elapsed_seconds = all_gather_objects(restored)[0]
    broadcast_tensors(state.values())

    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    save_interval = SAVE_INTERVAL_SECONDS * max(parameter_count / 1e6, 1)
    save_time = time.monotonic()
    start_time = save_time - elapsed_seconds

    def measure_progress() -> float:
        if minutes and step:
            return all_gather_objects((time.monotonic() - start_time) / (60 * minutes))[0]
        return step / step_count

    progress = measure_progress()
    with reporter.progress_bar("training", progress) as report_progress:
        while progress < 1:
            load_step_count = loader.steps_per_load if minutes else min(loader.steps_per_load, step_count - step)
            for batch in loader.load_batches(step, load_step_count, progress):
                step += 1
                learning_rate_scale = recipe.compute_learning_rate_scale(progress)
                history.record(progress, step, training_step.run(batch, step, learning_rate_scale))
                if step == 1:  # The first step may have compiled kernels.
                    start_time = time.monotonic()
                progress = measure_progress()
                if progress >= 1:
                    break
                report_progress(progress)
            if not history.is_finite():
                raise PointfoldError(f"training diverged: the loss is NaN or infinite at or before step {step}")
            if is_main_process() and time.monotonic() - save_time >= save_interval:
                resume_file.save(state, step, time.monotonic() - start_time)
                save_time = time.monotonic()

    broadcast_tensors([*network.eval().buffers(), *history.state.values()])
    epochs_per_step = recipe.batch_size / loader.epoch_size
    return {
        "steps": step,
        "batch": recipe.batch_size,
        "epochs": round(step * epochs_per_step, 1),
        "precision": str(training_step.dtype).removeprefix("torch."),
        "history": history.compute_curves(epochs_per_step),
    }


class _History:
    """The mean loss and accuracy in each of `_HISTORY_LENGTH` intervals of a run, accumulated on `device`."""

    def __init__(self, device: torch.device) -> None:
        self._step_sums = torch.zeros(_HISTORY_LENGTH, 2, dtype=torch.int64)  # The count and the sum of the steps.
        self._metric_sums = torch.zeros(_HISTORY_LENGTH, 2, dtype=torch.float32, device=device)
        self.state = {"history.steps": self._step_sums, "history.metrics": self._metric_sums}

    def record(self, progress: float, step: int, metrics: Tensor) -> None:
        interval = int(progress * _HISTORY_LENGTH)
        self._step_sums.numpy()[interval] += 1, step
        self._metric_sums[interval].add_(metrics)

    def is_finite(self) -> bool:
        return bool(self._metric_sums.isfinite().all())

    def compute_curves(self, epochs_per_step: float) -> dict[str, list[float]]:
        step_counts, step_sums = self._step_sums.double().T
        loss_sums, accuracy_sums = self._metric_sums.cpu().double().T
        sums = {"epoch": step_sums * epochs_per_step, "loss": loss_sums, "accuracy": accuracy_sums}
        return {
            name: (values / step_counts)[step_counts > 0].round(decimals=3).tolist() for name, values in sums.items()
        }
