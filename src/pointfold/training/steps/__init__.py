"""One optimization step: eager, sharded among CPU worker threads, or replayed from a CUDA graph."""

from pointfold.training.steps.cuda_graph import CudaGraphStep
from pointfold.training.steps.eager import LossModule, TrainingStep

__all__ = ["CudaGraphStep", "LossModule", "TrainingStep"]
