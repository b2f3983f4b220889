"""The base class of every task's estimator."""

import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pointfold.core.errors import PointfoldError
from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.io import FORMATS, PathLike
from pointfold.io.atomic import check_replaceable, check_writable
from pointfold.models.engines import allows_cpu
from pointfold.models.file_schema import serialize_metadata
from pointfold.models.metadata import ModelMetadata
from pointfold.models.model_file import StoredModel
from pointfold.models.specs import resolve_defaults
from pointfold.models.tensor_file import is_tensor_file
from pointfold.runtime.distributed import is_main_process

if TYPE_CHECKING:
    import torch

    from pointfold.models.model import Model
    from pointfold.training.trainer import TrainingResult

Columns = str | Sequence[str | int] | None
ErrorHandler = Callable[[PointfoldError], object] | None


class Estimator:
    """A model with its settings and device. Each task's subclass adds `fit`, `predict` and `evaluate`.

    Attributes:
        task: What the model predicts: the value of `--task`.
        settings: The `Settings` that were given, or those of the loaded model.
        verbose: Whether training reports its progress on standard error.
        validation: The scores on the validation split after `fit`, or None if there was none.
    """

    task: ClassVar[Task]
    count_unit: ClassVar[str]  # What the `count` of its scores counts.

    def __init__(self, *, verbose: bool = True, device: str | None = None, **settings: Any) -> None:
        """Create an untrained estimator.

        Args:
            verbose: Whether training reports its progress on standard error.
            device: "cpu", "cuda", "cuda:N" or "mps". By default, training takes the fastest one present.
            **settings: The fields of `Settings`, which are the options of `pointfold train`.
        """
        self.settings = Settings.from_dict(**settings)
        self.verbose = verbose
        self._requested_device = device
        if not allows_cpu(device):
            _ = self.device  # Rejects a device that this machine lacks.
        self.validation: Any = None
        self._stored: StoredModel | None = None
        self._model: Model | None = None
        if not self.settings.init:  # Reject conflicting settings before any data is read.
            resolve_defaults(self.settings, self.task)

    @classmethod
    def _from_model(cls, stored: StoredModel, device: str | None) -> Self:
        estimator = cls(device=device, **asdict(stored.metadata.settings))
        estimator._set_model(stored)
        return estimator

    @cached_property
    def device(self) -> "torch.device":
        """The device that training runs on. Unless one was named, the default models predict on the CPU."""
        from pointfold.runtime.devices import select_device

        return select_device(self._requested_device)

    @property
    def model(self) -> "Model":
        """The trained PyTorch module."""
        from pointfold.models.checkpoint import build_model

        if self._model is None:
            self._model = build_model(self._get_stored_model())
        return self._model

    @property
    def metadata(self) -> ModelMetadata:
        """What the trained model's file holds beside its weights."""
        return self._get_stored_model().metadata

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the model to `path` as one safetensors file, atomically.

        An existing file is replaced only if it is a Pointfold model, or if `overwrite` is true.
        """
        from pointfold.models.checkpoint import save_model

        self.check_output(path, overwrite)
        save_model(self.model, Path(path))

    @staticmethod
    def check_output(path: PathLike, overwrite: bool = False) -> None:
        """Raise a `PointfoldError` if `save(path, overwrite)` would reject `path`."""
        if Path(path).suffix.lower() in FORMATS:
            raise PointfoldError(f"{path} has a cloud format's suffix. Give the model file the suffix .safetensors.")
        check_replaceable(Path(path), is_tensor_file, overwrite)
        check_writable(Path(path))

    @classmethod
    def check_training_output(cls, path: PathLike, overwrite: bool = False) -> None:
        """Raise a `PointfoldError` if `fit(output=path, overwrite=overwrite)` would reject `path` or `PATH.resume`."""
        cls.check_output(path, overwrite)
        check_replaceable(_get_resume_path(path), is_tensor_file, overwrite)
        check_writable(_get_resume_path(path))

    def info(self) -> dict[str, Any]:
        """Return the model's parameter count and stored metadata, as `pointfold info --json` prints them."""
        metadata = self.metadata
        return {
            "task": self.task.value,
            "format_version": metadata.format_version,
            "parameters": sum(parameter.numel() for parameter in self.model.parameters()),
            "calibrated": metadata.temperature is not None,
            **deepcopy(serialize_metadata(metadata)),
        }

    def _check_trained(self) -> None:
        self._get_stored_model()

    def _get_stored_model(self) -> StoredModel:
        if self._stored is None:
            raise PointfoldError("this model is not trained. Call fit, or open a saved one with pf.load.")
        return self._stored

    def _set_model(self, stored: StoredModel) -> None:
        """Adopt a trained model. A subclass extends this to build its predictor."""
        self._stored = stored

    def _train_and_save(
        self, train: Callable[[Path | None], "TrainingResult"], output: PathLike | None, overwrite: bool
    ) -> Self:
        """Check `output`, call `train(resume_path)`, adopt its model, and save that from the main process."""
        from pointfold.models.checkpoint import store_model

        if not is_main_process():
            output = None
        if output is not None:
            self.check_training_output(output, overwrite)
        result = train(None if output is None else _get_resume_path(output))
        self._model = result.model
        self._set_model(store_model(result.model))
        self.validation = result.validation
        if output is not None:
            self.save(output, overwrite)
        result.resume_file.unlink(missing_ok=True)
        return self


def _get_resume_path(model_path: PathLike) -> Path:
    return Path(f"{os.fspath(model_path)}.resume")
