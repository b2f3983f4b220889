"""The interface that training, inference and a user's own loop have to any network."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from pointfold.core.batch import Batch
from pointfold.ellipsoid.patches import compute_occupied_volume, compute_patches
from pointfold.networks.engine import MASKED_LOGIT
from pointfold.runtime.devices import get_encoding_device
from pointfold.runtime.tensors import Clouds, collate_clouds

_VOLUME_PARTITION_COUNT = 96


class Output(NamedTuple):
    """What a network computes for B clouds."""

    logits: Tensor  # (B, classes)
    misoriented_logits: Tensor  # (B, classes) for each class with a wrong up axis, or (B, 0)
    embedding: Tensor  # (B, embedding_width)
    pooled: Tensor  # (B, groups, pooled_width / groups): the head's input
    fields: tuple[Tensor, ...] = ()  # A segmenter's decoder features, each (B, ...)
    auxiliary_logits: Tensor | None = None  # (B, partitions, both kinds of logits), in training only


def map_tensors(function: Callable[[Tensor], Tensor], values: Any) -> Any:
    """Apply `function` to a tensor, or to each tensor in nested named tuples. None stays None."""
    if values is None:
        return None
    if isinstance(values, Tensor):
        return function(values)
    return type(values)(*(map_tensors(function, value) for value in values))


class Network(nn.Module):
    """The base class of all networks. In your own loop: `logits = network(network.encode(pf.normalize(clouds)))`.

    Attributes:
        classes: The number of classes, or of a segmenter's categories.
        parts: The number of parts over all categories. 0 for a classifier.
        embedding_width: The number of channels in `Output.embedding`.
        pooled_width: The number of channels in `Output.pooled`, over all groups.
        inference_batch_size: The number of clouds whose activations fit a CPU's cache.
        encoding_batch_size: The number of clouds to encode in one call. It is large, because after each operation
            PyTorch's threads spin on the cores that the kernels need.
        class_parameters: The name prefixes of the parameters whose rows correspond to classes.
        part_parameters: The name prefixes of the parameters whose rows correspond to parts.
    """

    logits: nn.Linear
    classes: int
    parts: int
    embedding_width: int
    pooled_width: int
    inference_batch_size: int
    encoding_batch_size: int
    class_parameters: tuple[str, ...] = ("logits.",)
    part_parameters: tuple[str, ...] = ()

    @property
    def device(self) -> torch.device:
        """The device of the parameters."""
        return self.logits.weight.device

    def get_worker_count(self, cloud_count: int) -> int:
        """Return the number of worker threads among which to shard `cloud_count` clouds."""
        return 1

    def encode(self, clouds: Batch | Clouds, low_resolution: bool = False) -> Any:
        """Return the input of `forward`, on the network's device.

        Args:
            clouds: A (B, N, 3) array or tensor, or a list of (N, 3) ones, inside the unit ball.
            low_resolution: Whether to use a cheaper encoding for the same weights, if the network has one.
        """
        batch = clouds if isinstance(clouds, Batch) else collate_clouds(clouds)[0]
        device = self.device
        encoded = self._encode_batch(batch.to(get_encoding_device(device)), low_resolution)
        return map_tensors(lambda tensor: tensor.to(device), encoded)

    def _encode_batch(self, batch: Batch, low_resolution: bool) -> Any:
        raise NotImplementedError

    def forward(self, encoded: Any) -> Tensor:
        """Return the (B, classes) logits of the `encoded` clouds."""
        return self.outputs(encoded).logits

    def outputs(self, encoded: Any) -> Output:
        """Return the logits, the embedding and a segmenter's decoder features for the `encoded` clouds."""
        raise NotImplementedError

    def compute_occupied_volumes(self, encoded: Any, batch: Batch) -> Tensor:
        """Return the (B,) volume that each cloud's partitions fill, given the `batch` and its encoding."""
        return compute_occupied_volume(compute_patches(batch, _VOLUME_PARTITION_COUNT).maps)

    def split_decoder_features(self, output: Output, encoded: Any, batch: Batch) -> list[tuple[Tensor, ...]]:
        """Return each cloud's decoder features for `compute_part_logits`, as a batch of one."""
        return list(zip(*(features.split(1) for features in output.fields), strict=True))

    def compute_part_logits(
        self, fields: tuple[Tensor, ...], points: Tensor, categories: Tensor, part_indices: Tensor, features: Tensor
    ) -> Tensor:
        """Return the (B, S, Q) logits of each cloud's own parts.

        Args:
            fields: The decoder features of B clouds.
            points: (B, Q, 3) query points in the clouds' frames.
            categories: (B,) class indices.
            part_indices: (B, S) the parts that each cloud may have, padded with -1.
            features: (B, Q, F) the query points' features.
        """
        logits = self.point_logits(fields, points, categories)
        cloud_indices = torch.arange(part_indices.shape[0], device=part_indices.device)[:, None]
        return torch.where(part_indices[:, :, None] >= 0, logits[cloud_indices, part_indices], MASKED_LOGIT)

    def point_logits(self, fields: tuple[Tensor, ...], points: Tensor, categories: Tensor | None = None) -> Tensor:
        """Return the (B, parts, Q) logits of (B, Q, 3) `points`, from `outputs(...).fields` and (B,) `categories`."""
        raise NotImplementedError

    def gather_point_labels(self, encoded: Any, batch: Batch) -> Tensor:
        """Return `batch.labels` in the layout of `encoded`, for a network that is trained on its own input points."""
        raise NotImplementedError

    def initialize_from_clouds(self, load_clouds: Callable[[], Batch], seed: int) -> None:
        """Fit whatever depends on the training data before the first step. `load_clouds` returns a sample of it."""

    def measure_inputs(self, encoded: Any) -> None:
        """Fit any input standardization to the first `encoded` training batch."""

    def adapt_input_weights(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return the pretrained `weights` that still apply if this network has other input features."""
        return dict(weights)

    def init_xavier_uniform(self) -> None:
        """Initialize the layers that have a bias as TensorFlow does, which both papers used."""
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Conv2d | nn.Conv3d) and module.bias is not None:
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    def fuse_layers(self) -> Self:
        """Fuse batch norms and parallel branches into single layers, in place. The result is for inference only."""
        for module in list(self.modules())[1:]:
            if hasattr(module, "fuse_layers"):
                module.fuse_layers()  # type: ignore[operator]
        return self.eval().requires_grad_(False)
