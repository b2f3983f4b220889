"""`compact` for inference on a CPU, without PyTorch. `CompactNet` is its reference implementation.

The layers are so small that PyTorch spends most of one cloud's time dispatching them. Here each layer is one kernel
call, and runs on the calling thread. Activations are (B K, channels) arrays, for B clouds with K partitions each.
"""

from collections.abc import Iterator

import numpy as np

from pointfold.core.batch import Batch, split_into_slices
from pointfold.ellipsoid.descriptor_kernel import DESCRIPTOR_WIDTH, run_descriptor_kernel
from pointfold.ellipsoid.patch_kernel import compute_patch_volumes, run_patch_kernel
from pointfold.fisher.kernel import run_grid_kernel
from pointfold.networks.compact_config import POSITION_SCALE, CompactConfig
from pointfold.networks.engine import MASKED_LOGIT, BatchOutput
from pointfold.networks.novelty_scores import NoveltyFeatures
from pointfold.networks.packed_kernel import add_upsampled, pool_features
from pointfold.networks.packed_layers import (
    PackedDownsample,
    PackedEdgeConvBlock,
    PackedLinear,
    PackedMlp,
    PackedStandardize,
    Weights,
    pack_linear_norm_relu,
)
from pointfold.ops.interpolation.kernel import INTERPOLATION_NEIGHBOR_COUNT, interpolate_forward
from pointfold.ops.neighbors.kernel import find_nearest
from pointfold.runtime.simd import LANES
from pointfold.runtime.threads import get_worker_count

# The kernels release the GIL, so there may be more workers, with smaller shards, than in training.
_MIN_SHARD_SIZE = 2
_MAX_WORKER_COUNT = 8
_PARTITIONS_PER_SLICE = 1024  # Their activations fit a CPU's cache.

type _DecoderFeatures = tuple[np.ndarray, ...]  # (1, K, 4 point_width) coefficients, (1, K, 3) centers, (4, 3) frame


def is_packable(config: CompactConfig) -> bool:
    """Return whether each hidden width of `config` is a multiple of `LANES`."""
    widths = [value for name, value in vars(config).items() if name.endswith("_width")]
    widths += [int(config.expansion * width) for width in (config.fine_width, config.coarse_width)]
    return all(width % LANES == 0 for width in widths)


class PackedNet:
    """The `Engine` for the `weights` of a `CompactNet` with the same other arguments."""

    def __init__(
        self,
        weights: Weights,
        classes: int,
        parts: int,
        features: int,
        use_size: bool,
        config: CompactConfig,
        predicts_up_axis: bool,
    ) -> None:
        self.classes = classes
        self.embedding_width = config.head_width
        self.pooled_width = 2 * config.top_width
        self._config = config
        self._feature_count = features
        self._use_size = use_size
        self._logit_count = classes * (1 + predicts_up_axis)

        extra_count = 2 * features + use_size
        fine_width, coarse_width = config.fine_width, config.coarse_width
        self._standardize = PackedStandardize(weights / "standardize", config.input_width)
        self._standardize_extras = PackedStandardize(weights / "standardize_extras", extra_count)
        self._embed = PackedMlp(weights / "embed", config.input_width + extra_count, fine_width, fine_width)
        self._fine_blocks = [
            PackedEdgeConvBlock(weights / "fine" / index, fine_width, config.expansion)
            for index in range(config.fine_blocks)
        ]
        self._downsample = PackedDownsample(weights / "coarsen", fine_width, coarse_width)
        self._coarse_blocks = [
            PackedEdgeConvBlock(weights / "coarse" / index, coarse_width, config.expansion)
            for index in range(config.coarse_blocks)
        ]
        self._top = pack_linear_norm_relu(weights / "top", coarse_width, config.top_width)
        head_input_width = self.pooled_width
        if config.descriptors:
            self._standardize_regions = PackedStandardize(weights / "standardize_regions", DESCRIPTOR_WIDTH)
            self._embed_regions = PackedMlp(weights / "embed_regions", DESCRIPTOR_WIDTH, fine_width, coarse_width)
        if config.has_maps:
            self._context = pack_linear_norm_relu(weights / "context", 20 * config.grid**3, config.context_width)
            head_input_width += config.context_width
        self._head = pack_linear_norm_relu(weights / "head", head_input_width, config.head_width)
        weight, bias = (weights / "logits").get_linear(config.head_width, self._logit_count)
        vote_weight, vote_bias = (weights / "vote_logits").get_linear(config.top_width, self._logit_count)
        self._logits = PackedLinear(np.hstack([weight, vote_weight]) / 2, (bias + vote_bias) / 2)
        self._decoder = _PackedPartDecoder(weights / "decoder", config, parts, features) if parts else None

    def get_worker_count(self, cloud_count: int) -> int:
        """Return the number of worker threads for `cloud_count` clouds."""
        return get_worker_count(cloud_count, _MIN_SHARD_SIZE, _MAX_WORKER_COUNT)

    def iter_outputs(self, batch: Batch) -> Iterator[BatchOutput]:
        """As `CompactNet.encode` and then `outputs` in evaluation mode, for consecutive slices of `batch`."""
        for cloud_slice in split_into_slices(len(batch), max(_PARTITIONS_PER_SLICE // self._config.partitions, 1)):
            yield self._compute_output(batch.slice_clouds(cloud_slice))

    def compute_point_logits(
        self,
        decoder_features: _DecoderFeatures,
        points: np.ndarray,
        features: np.ndarray,
        class_index: int,
        part_indices: np.ndarray,
    ) -> np.ndarray:
        """Return (S, Q) logits: see `Engine.compute_point_logits`."""
        assert self._decoder is not None
        coefficients, centers, frame = decoder_features
        if self._config.descriptors:
            points = points @ frame[:3] + frame[3]
        return self._decoder.compute_logits(coefficients, centers, points, features, part_indices)

    def _compute_output(self, batch: Batch) -> BatchOutput:
        config = self._config
        maps, means, neighbors, coarse_neighbors, assignments = run_patch_kernel(
            batch.points, batch.ptr, config.partitions, config.pixel_count
        )
        if config.descriptors:
            inputs, context, means, frames = run_descriptor_kernel(
                maps, means, neighbors, coarse_neighbors, config.estimated_axes
            )
        else:
            inputs = np.concatenate([maps, means], 2)
            frames = means[:, :0]
        inputs = self._standardize(inputs)
        if self._feature_count or self._use_size:
            inputs = np.concatenate([inputs, self._standardize_extras(self._compute_extras(batch, assignments))], 2)
        centers = means * POSITION_SCALE
        fine = self._embed(inputs.reshape(-1, inputs.shape[2]))
        for block in self._fine_blocks:
            fine = block(fine, centers, neighbors)

        cloud_count, coarse_count, _ = coarse_neighbors.shape
        coarse_centers = centers[:, :coarse_count].copy()
        coarse = self._downsample(fine, centers, coarse_centers, neighbors[:, :coarse_count].copy())
        if config.descriptors:
            coarse = self._embed_regions(self._standardize_regions(context).reshape(-1, DESCRIPTOR_WIDTH), coarse)
        for block in self._coarse_blocks:
            coarse = block(coarse, coarse_centers, coarse_neighbors)

        top = self._top(coarse).reshape(cloud_count, coarse_count, -1)
        top_mean = top.sum(1) / coarse_count
        pooled = np.concatenate([top.max(1), top_mean], 1)
        global_features = pooled
        if config.has_maps:
            context = run_grid_kernel(batch.points, batch.ptr, config.grid, 1 / config.grid, False)
            global_features = np.concatenate([pooled, self._context(context.reshape(cloud_count, -1))], 1)
        embedding = self._head(global_features)
        logits = self._logits(np.concatenate([embedding, top_mean], 1))

        decoder_features: list[_DecoderFeatures] = []
        if self._decoder:
            coefficients = self._decoder(fine, coarse, embedding, centers, neighbors)
            decoder_features = list(zip(coefficients[:, None], means[:, None], frames, strict=True))
        novelty_features = NoveltyFeatures(embedding, pooled.reshape(cloud_count, 2, -1), compute_patch_volumes(maps))
        misoriented_logits = logits[:, self.classes : self._logit_count]
        return BatchOutput(logits[:, : self.classes], misoriented_logits, novelty_features, decoder_features)

    def _compute_extras(self, batch: Batch, assignments: np.ndarray) -> np.ndarray:
        channel_count = 2 * self._feature_count
        extras = np.empty((len(batch), self._config.partitions, channel_count + self._use_size), np.float32)
        if self._feature_count:
            pool_features(batch.features, assignments, extras)
        if self._use_size:
            extras[:, :, channel_count] = np.log(batch.radii)[:, None]
        return extras


class _PackedPartDecoder:
    def __init__(self, weights: Weights, config: CompactConfig, part_count: int, feature_count: int) -> None:
        width = config.point_width
        self._global_layer = PackedLinear(weights.get_array("whole.weight", config.coarse_width, config.head_width))
        self._coarse_mlp = PackedMlp(weights / "down", config.coarse_width, config.coarse_width, config.fine_width)
        self._block = PackedEdgeConvBlock(weights / "block", config.fine_width, config.expansion)
        self._partition_layer = PackedLinear(*(weights / "fields").get_linear(config.fine_width, 4 * width))
        self._standardize = PackedStandardize(weights / "standardize", feature_count)
        self._feature_layer = None
        if feature_count:
            self._feature_layer = PackedLinear(weights.get_array("features.weight", width, feature_count), relu=True)
        self._hidden_layer = PackedLinear(*(weights / "hidden").get_linear(width, width), relu=True)
        self._output_weight, self._output_bias = (weights / "logits").get_linear(width, part_count)
        self._output_layers: dict[bytes, PackedLinear] = {}  # By part indices.

    def __call__(
        self, fine: np.ndarray, coarse: np.ndarray, embedding: np.ndarray, centers: np.ndarray, neighbors: np.ndarray
    ) -> np.ndarray:
        """Overwrites `fine` and `coarse`."""
        coarse_by_cloud = coarse.reshape(len(centers), -1, coarse.shape[1])
        coarse_by_cloud += self._global_layer(embedding)[:, None]
        add_upsampled(self._coarse_mlp(coarse), centers, fine)
        fine = self._block(fine, centers, neighbors)
        return self._partition_layer(fine).reshape(*centers.shape[:2], -1)

    def compute_logits(
        self,
        coefficients: np.ndarray,
        centers: np.ndarray,
        points: np.ndarray,
        features: np.ndarray,
        part_indices: np.ndarray,
    ) -> np.ndarray:
        key = part_indices.tobytes()
        if key not in self._output_layers:
            bias = np.where(part_indices >= 0, self._output_bias[part_indices], MASKED_LOGIT)
            self._output_layers[key] = PackedLinear(self._output_weight[part_indices], bias)
        queries = np.ascontiguousarray(points)[None]
        nearest = np.empty((1, len(points), INTERPOLATION_NEIGHBOR_COUNT), np.int32)
        find_nearest(centers, queries, nearest)
        x = np.empty((len(points), coefficients.shape[2] // 4), np.float32)
        interpolate_forward(coefficients, centers, queries, nearest, -np.inf if self._feature_layer else 0.0, x[None])
        if self._feature_layer:
            x = self._feature_layer(self._standardize(features), x)
        return self._output_layers[key](self._hidden_layer(x)).T[: len(part_indices)].copy()
