"""Compiling an object model's kernels in a second process, while the first one compiles preprocessing.

Numba compiles on one thread. The two halves take about equally long, and the processes share its on-disk cache.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba.core import event

from pointfold.core.batch import Batch
from pointfold.inference.forward import compute_sample_logits, forward_batch
from pointfold.inference.layout import MAX_PLANE_THICKNESS
from pointfold.inference.layout_kernel import find_plane_candidates
from pointfold.models.engines import create_engine
from pointfold.models.model_file import find_model_file, read_model_file
from pointfold.runtime.threads import get_thread_count
from pointfold.transforms.features import count_feature_channels


class _ProcessStarter(event.Listener):
    """Starts `compile_kernels(model_name)` in a process when Numba first compiles, which it does on a cache miss."""

    def __init__(self, model_name: str) -> None:
        self.model_name = model_name
        self.process: subprocess.Popen[bytes] | None = None

    def on_start(self, _: Any) -> None:
        if self.process is None and get_thread_count() > 1:
            command = sys.executable, "-P", "-m", __name__, self.model_name
            null = subprocess.DEVNULL
            self.process = subprocess.Popen(command, stdin=null, stdout=null, stderr=null)

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def compile_in_parallel(model_name: str) -> Iterator[None]:
    """If the block compiles a kernel, compile those of the model file or bundled model `model_name` meanwhile."""
    starter = _ProcessStarter(model_name)
    try:
        with event.install_listener("numba:compile", starter):
            yield
    finally:
        if starter.process:
            starter.process.kill()  # Numba writes each cache file atomically.
            starter.process.wait()


def compile_kernels(model_name: str) -> None:
    """Run each kernel that follows preprocessing in a prediction of `model_name` on the CPU."""
    stored = read_model_file(find_model_file(model_name))
    points = np.eye(3, dtype=np.float32)
    features = np.zeros((3, count_feature_channels(stored.metadata.settings.features)), np.float32)
    batch = Batch(points, np.array([0, 3]), features, np.ones(1))
    engine = create_engine(stored, "cpu")
    output = forward_batch(engine, batch)
    find_plane_candidates(batch.points, batch.ptr, MAX_PLANE_THICKNESS)
    if stored.metadata.parts:
        compute_sample_logits(engine, output, batch, 0, 0, np.zeros(1, np.int64))


if __name__ == "__main__":
    compile_kernels(sys.argv[1])
