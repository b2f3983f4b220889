"""`compact`: a small network on the ellipsoids of a cloud's partitions, with or without maps and a 3DmFV grid."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pointfold import fisher
from pointfold.core.batch import Batch
from pointfold.ellipsoid.descriptor_kernel import DESCRIPTOR_WIDTH
from pointfold.ellipsoid.descriptors import compute_descriptors
from pointfold.ellipsoid.patch_kernel import MOMENT_CHANNEL_COUNT
from pointfold.ellipsoid.patches import compute_occupied_volume, compute_patches
from pointfold.networks.base import Network, Output
from pointfold.networks.compact_config import POSITION_SCALE, CompactConfig
from pointfold.networks.layers import Downsample, EdgeConvBlock, LinearNormReLU, Standardize, build_mlp
from pointfold.networks.part_decoder import PartDecoder
from pointfold.ops.partitioning.reference import sum_by_partition
from pointfold.ops.pooling import max_pool_neighbors
from pointfold.runtime.threads import get_worker_count

_KEEP_PROBABILITY = 0.7
_EXTRA_GAIN = 4  # Without it, the geometry's many channels would outweigh a user's few features.


class CompactInput(NamedTuple):
    """What `CompactNet.encode` returns for B clouds with K partitions each."""

    fine: Tensor  # (B, K, input_width)
    context: Tensor  # `Descriptors.coarse`, or (B, 20 grid³), which may be empty
    centers: Tensor  # (B, K, 3)
    frames: Tensor  # (B, 0), or `Descriptors.frames`
    moments: Tensor  # (B, K, MOMENT_CHANNEL_COUNT) each patch without its pixels
    neighbors: Tensor  # (B, K, 8) int32
    coarse_neighbors: Tensor  # (B, K / 4, 8) int32
    extras: Tensor  # (B, K, E) the mean and standard deviation of its points' features, and the cloud's log radius


class CompactNet(Network):
    """Pointfold's default network.

    Args:
        classes: The number of classes, or of a segmenter's categories.
        parts: The number of parts over all categories, or 0 to classify only.
        features: The number of feature channels per point.
        use_size: Whether each cloud's radius is an input.
        config: The network's size.
        predicts_up_axis: Whether it also has logits for each class with a wrong up axis.
    """

    encoding_batch_size = 1024
    class_parameters = ("logits.", "vote_logits.")
    part_parameters = ("decoder.logits.",)

    def __init__(
        self,
        classes: int,
        parts: int = 0,
        features: int = 0,
        use_size: bool = False,
        config: CompactConfig | None = None,
        predicts_up_axis: bool = False,
    ) -> None:
        super().__init__()
        config = config or CompactConfig()
        self.config = config
        self.classes = classes
        self.parts = parts
        self.feature_count = features
        self.use_size = use_size
        self.embedding_width = config.head_width
        self.pooled_width = 2 * config.top_width
        self.inference_batch_size = 3072 // config.partitions

        extra_count = 2 * features + use_size
        logit_count = classes * (1 + predicts_up_axis)
        self.standardize = Standardize(config.input_width)
        self.standardize_extras = Standardize(extra_count, _EXTRA_GAIN)
        self.embed = build_mlp(config.input_width + extra_count, config.fine_width, config.fine_width)
        self.fine = nn.ModuleList(EdgeConvBlock(config.fine_width, config.expansion) for _ in range(config.fine_blocks))
        self.coarsen = Downsample(config.fine_width, config.coarse_width)
        self.coarse = nn.ModuleList(
            EdgeConvBlock(config.coarse_width, config.expansion) for _ in range(config.coarse_blocks)
        )
        self.top = LinearNormReLU(config.coarse_width, config.top_width)
        head_input_width = self.pooled_width
        if config.descriptors:
            self.standardize_regions = Standardize(DESCRIPTOR_WIDTH)
            self.embed_regions = build_mlp(DESCRIPTOR_WIDTH, config.fine_width, config.coarse_width)
        if config.has_maps:
            self.context = LinearNormReLU(20 * config.grid**3, config.context_width)
            head_input_width += config.context_width
        self.head = LinearNormReLU(head_input_width, config.head_width)
        self.logits = nn.Linear(config.head_width, logit_count)
        self.vote_logits = nn.Linear(config.top_width, logit_count)
        self.decoder = PartDecoder(config, parts, features) if parts else None

    def get_worker_count(self, cloud_count: int) -> int:
        """Return the number of CPU worker threads: the operations are too small for threads to share one."""
        return get_worker_count(cloud_count) if self.device.type == "cpu" else 1

    def _encode_batch(self, batch: Batch, low_resolution: bool) -> CompactInput:
        partition_count = self.config.partitions // (2 if low_resolution else 1)  # No weight depends on it.
        patches = compute_patches(batch, partition_count, self.config.pixel_count)
        extras = [patches.maps[:, :, :0]]
        if self.feature_count:
            extras.append(_pool_features(batch.features, patches.assignments, patches.centers.shape[:2]))
        if self.use_size:
            log_radii = batch.radii.log().to(patches.maps)
            extras.append(log_radii[:, None, None].expand(-1, partition_count, 1))
        if self.config.descriptors:
            fine, context, centers, frames = compute_descriptors(patches, self.config.estimated_axes)
        else:
            fine, centers = torch.cat([patches.maps, patches.centers], 2), patches.centers
            context = frames = fine[:, 0, :0]
        if self.config.has_maps:
            context = fisher.encode_batch(batch, self.config.grid).flatten(1)
        return CompactInput(
            fine,
            context,
            centers,
            frames,
            patches.maps[:, :, -MOMENT_CHANNEL_COUNT:].contiguous(),
            patches.neighbors,
            patches.coarse_neighbors,
            torch.cat(extras, 2),
        )

    def _standardize_inputs(self, encoded: CompactInput) -> Tensor:
        """Return the (B, K, channels) input of the first layer."""
        fine = self.standardize(encoded.fine)
        if not encoded.extras.shape[2]:
            return fine
        return torch.cat([fine, self.standardize_extras(encoded.extras)], 2)

    def measure_inputs(self, encoded: CompactInput) -> None:
        """Fit the input standardization to the first `encoded` training batch."""
        self._standardize_inputs(encoded)
        if self.config.descriptors:
            self.standardize_regions(encoded.context)

    def outputs(self, encoded: CompactInput, generator: torch.Generator | None = None) -> Output:
        """Return the outputs for the `encoded` clouds. A worker thread passes its own `generator` for dropout."""
        centers = encoded.centers * POSITION_SCALE
        fine = self.embed(self._standardize_inputs(encoded))
        for block in self.fine:
            fine = block(fine, centers, encoded.neighbors)

        coarse_count = encoded.coarse_neighbors.shape[1]
        coarse_centers = centers[:, :coarse_count].contiguous()
        coarse = self.coarsen(fine, centers, encoded.neighbors[:, :coarse_count])
        if self.config.descriptors:
            coarse = coarse + self.embed_regions(self.standardize_regions(encoded.context))
        for block in self.coarse:
            coarse = block(coarse, coarse_centers, encoded.coarse_neighbors)

        top = self.top(coarse)
        all_partitions = torch.arange(coarse_count, dtype=torch.int32, device=top.device).expand(top.shape[0], 1, -1)
        top_max = max_pool_neighbors(top, all_partitions, relative=False)[:, 0]
        top_mean = top.mean(1)
        pooled = torch.stack([top_max, top_mean], 1)
        global_features = pooled.flatten(1)
        if self.config.has_maps:
            context = self.context(encoded.context)
            if self.training:  # The grid alone can memorize a training set, so it is dropped for some whole clouds.
                context = _apply_dropout(context, 1, generator)
            global_features = torch.cat([global_features, context], 1)
        embedding = self.head(global_features)

        decoder_features: tuple[Tensor, ...] = ()
        if self.decoder:
            partition_features = self.decoder(fine, coarse, embedding, centers, encoded.neighbors)
            decoder_features = partition_features, encoded.centers, encoded.frames
        if self.training:
            logits = self.logits(_apply_dropout(embedding, self.embedding_width, generator))
            auxiliary_logits = self.vote_logits(top)
        else:
            logits = (self.logits(embedding) + self.vote_logits(top_mean)) / 2
            auxiliary_logits = None
        upright_logits = logits[:, : self.classes]
        misoriented_logits = logits[:, self.classes :]
        return Output(upright_logits, misoriented_logits, embedding, pooled, decoder_features, auxiliary_logits)

    def compute_occupied_volumes(self, encoded: CompactInput, batch: Batch) -> Tensor:
        """Return the (B,) volume that each cloud's partitions fill, from the patches in `encoded`."""
        return compute_occupied_volume(encoded.moments)

    def compute_part_logits(
        self, fields: tuple[Tensor, ...], points: Tensor, categories: Tensor, part_indices: Tensor, features: Tensor
    ) -> Tensor:
        """Return (B, S, Q) logits: see `Network.compute_part_logits`."""
        assert self.decoder is not None
        partition_features, centers, frames = fields
        if self.config.descriptors:
            with torch.autocast(points.device.type, enabled=False):
                points = points @ frames[:, :3] + frames[:, 3:]
        return self.decoder.compute_logits(partition_features, centers, points, features, part_indices)

    def adapt_input_weights(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return `weights` without those of the old features. The first layer keeps its columns for geometry."""
        feature_prefixes = "standardize_extras.", "decoder.standardize.", "decoder.features."
        adapted = {name: weight for name, weight in weights.items() if not name.startswith(feature_prefixes)}
        name = "embed.0.linear.weight"
        new_columns = 0.1 * self.get_parameter(name)[:, self.config.input_width :]
        adapted[name] = torch.cat([weights[name][:, : self.config.input_width], new_columns], 1)
        return adapted


def _apply_dropout(x: Tensor, mask_width: int, generator: torch.Generator | None) -> Tensor:
    """Return (B, C) `x` after dropout of single channels if `mask_width` is C, or of whole rows if it is 1."""
    mask = x.new_empty(len(x), mask_width).bernoulli_(_KEEP_PROBABILITY, generator=generator)
    return x * mask.div_(_KEEP_PROBABILITY)


def _pool_features(features: Tensor, assignments: Tensor, shape: torch.Size) -> Tensor:
    """Return the (B, K, 2F) mean and standard deviation of (T, F) `features` in each of `shape` = (B, K) partitions."""
    values = features.double()
    moments = torch.cat([torch.ones_like(values[:, :1]), values, values.square()], 1)
    sums = sum_by_partition(moments, assignments, shape[0] * shape[1]).unflatten(0, shape)
    sums = torch.where(sums[..., :1] > 0, sums, sums.sum(1, keepdim=True))  # An empty partition takes its cloud's.
    mean, mean_square = (sums[..., 1:] / sums[..., :1]).chunk(2, 2)
    deviation = (mean_square - mean.square()).clamp(min=0).sqrt()
    return torch.cat([mean, deviation], 2).float()
