"""The `Engine` that runs any `Network` on any device."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from pointfold.core.batch import Batch, split_into_slices
from pointfold.networks.base import Network, map_tensors
from pointfold.networks.engine import BatchOutput
from pointfold.networks.novelty_scores import NoveltyFeatures

_ACCELERATOR_BATCH_FACTOR = 32  # An accelerator takes this many times a CPU's batch size.


class TorchEngine:
    """A fused float32 copy of the trained `network`, on `device`. See `Engine` for its methods."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self._network = copy.deepcopy(network).to(device, torch.float32).fuse_layers()
        self._device = device
        self.classes = network.classes
        self.embedding_width = network.embedding_width
        self.pooled_width = network.pooled_width

    def get_worker_count(self, cloud_count: int) -> int:
        return self._network.get_worker_count(cloud_count)

    def iter_outputs(self, batch: Batch) -> Iterator[BatchOutput]:
        for cloud_slice in split_into_slices(len(batch), self._network.encoding_batch_size):
            with self._enter_inference_mode():
                outputs = self._compute_outputs(batch.slice_clouds(cloud_slice).to_tensors())
            yield from outputs

    def compute_point_logits(
        self,
        decoder_features: Any,
        points: np.ndarray,
        features: np.ndarray,
        class_index: int,
        part_indices: np.ndarray,
    ) -> np.ndarray:
        inputs = points, np.array(class_index), part_indices, features
        with self._enter_inference_mode():
            tensors = (torch.from_numpy(array)[None].to(self._device) for array in inputs)
            return self._network.compute_part_logits(decoder_features, *tensors)[0].cpu().numpy()

    def _compute_outputs(self, clouds: Batch) -> list[BatchOutput]:
        network = self._network
        batch_size = network.inference_batch_size * (1 if self._device.type == "cpu" else _ACCELERATOR_BATCH_FACTOR)
        encoded = network.encode(clouds)
        occupied_volumes = network.compute_occupied_volumes(encoded, clouds)
        outputs = []
        for cloud_slice in split_into_slices(len(clouds), batch_size):
            inputs = map_tensors(itemgetter(cloud_slice), encoded)
            output = network.outputs(inputs)
            decoder_features = []
            if network.parts:
                decoder_features = network.split_decoder_features(output, inputs, clouds.slice_clouds(cloud_slice))
            tensors = output.logits, output.misoriented_logits, output.embedding, output.pooled
            logits, misoriented_logits, embeddings, pooled = (tensor.cpu().numpy() for tensor in tensors)
            novelty_features = NoveltyFeatures(embeddings, pooled, occupied_volumes[cloud_slice].numpy())
            outputs.append(BatchOutput(logits, misoriented_logits, novelty_features, decoder_features))
        return outputs

    @contextmanager
    def _enter_inference_mode(self) -> Iterator[None]:
        with torch.inference_mode(), torch.autocast(self._device.type, enabled=False):
            yield
