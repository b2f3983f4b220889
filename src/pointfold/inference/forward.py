"""Running an engine on preprocessed clouds, on several worker threads."""

from itertools import chain

import numpy as np

from pointfold.core.batch import Batch
from pointfold.networks.engine import BatchOutput, Engine
from pointfold.runtime.threads import get_shard_slice, run_workers


def forward_batch(engine: Engine, batch: Batch) -> BatchOutput:
    """Return the output of `engine` for the clouds of `batch`, which holds NumPy arrays."""
    worker_count = engine.get_worker_count(len(batch))

    def run_shard(worker_index: int) -> list[BatchOutput]:
        return list(engine.iter_outputs(batch.slice_clouds(get_shard_slice(worker_index, worker_count, len(batch)))))

    return BatchOutput.concatenate(list(chain.from_iterable(run_workers(run_shard, worker_count))))


def compute_sample_logits(
    engine: Engine, output: BatchOutput, batch: Batch, cloud_index: int, class_index: int, part_indices: np.ndarray
) -> np.ndarray:
    """Return `compute_point_logits` for the points of cloud `cloud_index` in `batch`, whose result is `output`."""
    sample = batch.slice_clouds(slice(cloud_index, cloud_index + 1))
    decoder_features = output.decoder_features[cloud_index]
    return engine.compute_point_logits(decoder_features, sample.points, sample.features, class_index, part_indices)
