"""EllipsoidNet (Lyu et al.). No code was released, so docs/papers.md lists what is inferred."""

from collections.abc import Sequence
from itertools import accumulate
from operator import mul

import torch
from torch import Tensor, nn

from pointfold import ellipsoid
from pointfold.core.batch import Batch
from pointfold.core.errors import PointfoldError
from pointfold.core.settings import FRAMES, INPUTS, parse_partition_counts
from pointfold.core.validation import validate_choice
from pointfold.ellipsoid import EllipsoidMaps
from pointfold.ellipsoid.coverage import average_pixels
from pointfold.networks.base import Network, Output
from pointfold.networks.ellipsoid_layers import PixelHead, PointBackbone, build_pointwise_layers
from pointfold.ops.neighbors import find_neighbors

_HEAD_WIDTHS = 1024, 512, 256
_DROPOUT_PROBABILITY = 0.3


class EllipsoidNet(Network):
    """A network on `ellipsoid_maps`.

    Args:
        classes: The number of classes, or of a segmenter's categories.
        partitions: The number of children per ellipsoid at each level, as in `ellipsoid_maps`.
        parts: The number of parts over all categories, or 0 to classify only.
        resolution: The number of pixels along a map's side.
        spherical: Whether circumspheres replace the ellipsoids.
        channels: The number of channels in the maps: 3 or 12.
        inputs: The backbones to use: "both", "points" or "ellipsoids".
        frame: The axes of the ellipsoid vectors, as in `ellipsoid_maps`.
        batch_norm: Whether to add batch norm before each ReLU, and dropout before the class logits.
        cloud_coordinates: Whether `encode` puts 3-channel maps in the cloud's coordinates, and not their ellipsoid's.
    """

    embedding_width = _HEAD_WIDTHS[-1]
    pooled_width = _HEAD_WIDTHS[0]

    def __init__(
        self,
        classes: int = 40,
        partitions: int | Sequence[int] = 36,
        parts: int = 0,
        *,
        resolution: int = 32,
        spherical: bool = False,
        channels: int = 3,
        inputs: str = "both",
        frame: str = "cloud",
        batch_norm: bool = False,
        cloud_coordinates: bool = False,
    ) -> None:
        super().__init__()
        inputs = validate_choice("inputs", inputs, INPUTS)
        if parts and inputs == "ellipsoids":
            raise PointfoldError("to segment, inputs must be 'both' or 'points'")
        self.classes = classes
        self.parts = parts
        self.partition_counts = parse_partition_counts(partitions)
        self.level_sizes = [1, *accumulate(self.partition_counts, mul)]  # The number of ellipsoids at each level.
        self.resolution = resolution if inputs != "ellipsoids" else 1  # Without maps, no pixel is read.
        self.spherical = spherical
        self.channel_count = channels
        self.frame = validate_choice("frame", frame, FRAMES)
        self.cloud_coordinates = cloud_coordinates and channels == 3

        self.points = nn.ModuleList()
        self.ellipsoids = nn.ModuleList()
        self.pixel_heads = nn.ModuleList()
        for _ in self.level_sizes:
            if inputs != "ellipsoids":
                self.points.append(PointBackbone(channels, batch_norm))
            if inputs != "points":
                self.ellipsoids.append(build_pointwise_layers((9, 64, 128, 1024), batch_norm))
            if parts:
                self.pixel_heads.append(PixelHead(parts, batch_norm))
        self.head = build_pointwise_layers(_HEAD_WIDTHS, batch_norm)
        self.dropout = nn.Dropout(_DROPOUT_PROBABILITY if batch_norm else 0)
        self.logits = nn.Linear(self.embedding_width, classes)
        self.decoder = build_pointwise_layers(_HEAD_WIDTHS, batch_norm) if parts else None
        self.part_parameters = tuple(f"pixel_heads.{level}.logits." for level in range(len(self.pixel_heads)))

        pixel_count = sum(self.level_sizes) * max(self.resolution, 8) ** 2
        self.inference_batch_size = max(2**16 // pixel_count, 1)
        self.encoding_batch_size = max(2**21 // pixel_count, 1)
        self.init_xavier_uniform()

    def _encode_batch(self, batch: Batch, low_resolution: bool) -> EllipsoidMaps:
        encoded = ellipsoid.encode_batch(
            batch, self.partition_counts, self.resolution, self.spherical, self.channel_count, self.frame
        )
        if not self.cloud_coordinates:
            return encoded
        return encoded._replace(maps=_gather_pixels(batch.points, encoded.index, batch.ptr, 0).movedim(4, 2))

    def gather_point_labels(self, encoded: EllipsoidMaps, batch: Batch) -> Tensor:
        """Return the (B, E, M, M) label in `batch.labels` of each pixel's point, or -1 in an empty partition."""
        return _gather_pixels(batch.labels.to(self.device)[:, None], encoded.index, batch.ptr, -1)[..., 0]

    def outputs(self, encoded: EllipsoidMaps) -> Output:
        """Return the outputs for `encoded` maps.

        A segmenter's `fields` are each level's (B, n, C, M, M) maps, then each level's (B, n, 256) decoding.
        """
        expected_shape = sum(self.level_sizes), self.channel_count
        if encoded.maps.shape[1:3] != expected_shape:
            actual_shape = tuple(encoded.maps.shape[1:3])
            raise PointfoldError(f"this network takes {expected_shape} maps and channels, not {actual_shape}")
        level_features = self._encode_levels(encoded)
        global_features = level_features[0]
        embedding = self.head(global_features[:, 0])
        logits = self.logits(self.dropout(embedding))

        decoded = []
        if self.decoder:
            inherited = torch.zeros_like(global_features)
            for features in level_features:
                inherited = features + inherited.repeat_interleave(features.shape[1] // inherited.shape[1], 1)
                decoded.append(self.decoder(inherited))
        fields = (*encoded.maps.split(self.level_sizes, 1), *decoded) if decoded else ()
        return Output(logits, logits[:, :0], embedding, global_features, fields)

    def _encode_levels(self, encoded: EllipsoidMaps) -> list[Tensor]:
        """Return each level's (B, n, 1024) features, from the whole cloud's level down."""
        maps, index, vectors = (values.split(self.level_sizes, 1) for values in encoded)
        level_features: list[Tensor] = []
        for level in reversed(range(len(self.level_sizes))):
            terms = []
            if self.ellipsoids:
                terms.append(self.ellipsoids[level](vectors[level]))
            if self.points:
                terms.append(self.points[level](maps[level]))
            if level_features:
                terms.append(level_features[0].unflatten(1, (self.level_sizes[level], -1)).max(2).values)
            # Features are never negative, so an empty partition's zeros do not affect a max.
            is_occupied = index[level][:, :, :1, 0] >= 0
            level_features.insert(0, sum(terms[1:], terms[0]) * is_occupied)
        return level_features

    def pixel_logits(self, fields: tuple[Tensor, ...], pixel_indices: Tensor | None = None) -> list[Tensor]:
        """Return each level's (B, n, parts, M, M) logits from `outputs(...).fields`.

        With (2, P) `pixel_indices`, only those rows and columns are computed, as (B, n, parts, P, P).
        """
        level_count = len(self.level_sizes)
        first_blocks = [backbone.get_submodule("blocks.0") for backbone in self.points]
        levels = zip(self.pixel_heads, fields[:level_count], first_blocks, fields[level_count:], strict=True)
        return [head(*inputs, pixel_indices) for head, *inputs in levels]

    def split_decoder_features(self, output: Output, encoded: EllipsoidMaps, batch: Batch) -> list[tuple[Tensor, ...]]:
        """Return for each cloud the (1, U, 3) points in its maps, and their pixels' (1, U, parts) log probabilities."""
        probabilities = torch.cat([logits.movedim(2, 4) for logits in self.pixel_logits(output.fields)], 1).softmax(4)
        decoder_features: list[tuple[Tensor, ...]] = []
        for points, pixel_probabilities, index in zip(batch.split_clouds(), probabilities, encoded.index, strict=True):
            row_indices, means = average_pixels(pixel_probabilities.flatten(0, 2), index.flatten(), points.shape[1])
            decoder_features.append((points.to(means.device)[:, row_indices], means.clamp(min=1e-30).log()[None]))
        return decoder_features

    def point_logits(self, fields: tuple[Tensor, ...], points: Tensor, categories: Tensor | None = None) -> Tensor:
        """Return (B, parts, Q) logits of (B, Q, 3) `points`: those of the nearest one in `split_decoder_features`."""
        mapped_points, log_probabilities = fields
        nearest = find_neighbors(mapped_points, points, 1).long()
        return log_probabilities.take_along_dim(nearest, 1).mT


def _gather_pixels(values: Tensor, index: Tensor, ptr: Tensor, fill_value: int) -> Tensor:
    """Return the (B, E, M, M, C) rows of (T, C) `values` that `index` names in each cloud, and `fill_value` for -1."""
    starts = ptr[:-1].to(index.device).view(-1, 1, 1, 1)
    rows = values.index_select(0, (index.clamp(min=0) + starts).flatten()).unflatten(0, index.shape)
    return rows.masked_fill_(index[..., None] < 0, fill_value)
