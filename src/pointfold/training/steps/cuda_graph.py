"""The training step as a CUDA graph, which replaces hundreds of kernel launches by one."""

from typing import Any

import torch
from torch import Tensor

from pointfold.networks.base import map_tensors
from pointfold.networks.layers import BATCH_NORM_WARMUP_STEPS
from pointfold.training.steps.eager import LossModule, TrainingStep


class CudaGraphStep(TrainingStep):
    """A `TrainingStep` for one process on CUDA. It is captured once its batches have kept one shape for a while."""

    def __init__(self, loss_module: LossModule, seed: int) -> None:
        super().__init__(loss_module, seed)
        self._stream = torch.cuda.Stream(self.device)
        self._shapes: list[torch.Size] = []
        self._eager_step_count = 0
        self._graph: torch.cuda.CUDAGraph | None = None
        self._static_inputs: list[Tensor] = []
        self._static_metrics = torch.empty(0)

    def _optimize(self, batch: Any, step: int) -> Tensor:
        inputs = _flatten_tensors(batch)
        shapes = [tensor.shape for tensor in inputs]
        if shapes != self._shapes:
            self._shapes = shapes
            self._eager_step_count = 0
            self._graph = None
        # The eager steps let cuDNN choose its algorithms, and batch norm's momentum reach its final value.
        if self._eager_step_count < BATCH_NORM_WARMUP_STEPS:
            self._eager_step_count += 1
            return self._run_eagerly(batch, step)
        with torch.cuda.device(self.device):
            if self._graph is None:
                self._graph = self._capture(batch, step)
            for static_input, tensor in zip(self._static_inputs, inputs, strict=True):
                static_input.copy_(tensor)
            self._graph.replay()
        return self._static_metrics

    def _run_eagerly(self, batch: Any, step: int) -> Tensor:
        """Run on the capture's stream, so that its libraries' workspaces exist before the capture."""
        main_stream = torch.cuda.current_stream(self.device)
        self._stream.wait_stream(main_stream)
        with torch.cuda.stream(self._stream):
            metrics = super()._optimize(batch, step)
        main_stream.wait_stream(self._stream)
        return metrics

    def _capture(self, batch: Any, step: int) -> torch.cuda.CUDAGraph:
        static_batch = map_tensors(torch.clone, batch)
        self._static_inputs = _flatten_tensors(static_batch)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            self._static_metrics = super()._optimize(static_batch, step)
        return graph


def _flatten_tensors(values: Any) -> list[Tensor]:
    if values is None:
        return []
    if isinstance(values, Tensor):
        return [values]
    return [tensor for value in values for tensor in _flatten_tensors(value)]
