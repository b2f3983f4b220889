"""The file from which an interrupted run resumes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from pointfold.core.errors import ModelFileError
from pointfold.models.checkpoint import convert_to_arrays
from pointfold.models.tensor_file import read_tensor_file, write_tensor_file
from pointfold.training.progress import ProgressReporter


@dataclass(frozen=True)
class ResumeFile:
    """A run's state at `path`. `run_digest` identifies the run's data and settings."""

    path: Path
    run_digest: str

    def save(self, state: Mapping[str, Tensor], step: int, elapsed_seconds: float) -> None:
        """Write the `state` after `step` steps, atomically."""
        document = {"run_digest": self.run_digest, "step": step, "elapsed_seconds": elapsed_seconds}
        write_tensor_file(self.path, convert_to_arrays(state), document)

    def restore(self, state: Mapping[str, Tensor], reporter: ProgressReporter) -> tuple[int, float]:
        """Fill `state` in place if the file is this run's. Return the completed steps and their time in seconds."""
        try:
            arrays, document, _ = read_tensor_file(self.path)
        except ModelFileError:  # It is absent or corrupt.
            return 0, 0.0
        if document.get("run_digest") != self.run_digest or arrays.keys() != state.keys():
            reporter.log("starting from step 0: the interrupted run had other data or settings")
            return 0, 0.0
        for name, tensor in state.items():
            tensor.copy_(torch.tensor(arrays[name]))
        reporter.log(f"resuming from step {document['step']}")
        return document["step"], document["elapsed_seconds"]
