"""The segmentation decoder of `compact`."""

import torch
from torch import Tensor, nn

from pointfold.networks.compact_config import CompactConfig
from pointfold.networks.engine import MASKED_LOGIT
from pointfold.networks.layers import EdgeConvBlock, Standardize, build_mlp
from pointfold.ops.interpolation import interpolate_features
from pointfold.ops.interpolation.kernel import INTERPOLATION_NEIGHBOR_COUNT
from pointfold.ops.neighbors import find_neighbors


class PartDecoder(nn.Module):
    """Propagates a shape's global features to its partitions, and from them to any query point."""

    def __init__(self, config: CompactConfig, part_count: int, feature_count: int) -> None:
        super().__init__()
        self.whole = nn.Linear(config.head_width, config.coarse_width, bias=False)
        self.down = build_mlp(config.coarse_width, config.coarse_width, config.fine_width)
        self.block = EdgeConvBlock(config.fine_width, config.expansion)
        self.fields = nn.Linear(config.fine_width, 4 * config.point_width)
        self.standardize = Standardize(feature_count)
        self.features = nn.Linear(feature_count, config.point_width, bias=False) if feature_count else None
        self.hidden = nn.Linear(config.point_width, config.point_width)
        self.logits = nn.Linear(config.point_width, part_count)

    def forward(self, fine: Tensor, coarse: Tensor, embedding: Tensor, centers: Tensor, neighbors: Tensor) -> Tensor:
        """Return (B, K, 4 point_width) partition features: a value and three slopes for each channel.

        `fine` is (B, K, fine_width), `coarse` is (B, M, coarse_width), and `embedding` is (B, head_width).
        """
        coarse_centers = centers[:, : coarse.shape[1]]
        # -2 |a - b|², up to a term that the softmax removes. Its two parts nearly cancel, so it needs float32.
        with torch.autocast(centers.device.type, enabled=False):
            squared_norms = coarse_centers.square().sum(2)[:, None]
            affinities = torch.baddbmm(squared_norms, centers, coarse_centers.mT, beta=-2, alpha=4)
        fine = fine + affinities.softmax(2) @ self.down(coarse + self.whole(embedding)[:, None])
        return self.fields(self.block(fine, centers, neighbors))

    def interpolate(self, partition_features: Tensor, centers: Tensor, points: Tensor, features: Tensor) -> Tensor:
        """Return the (B, Q, point_width) features of (B, Q, 3) `points` that have (B, Q, F) input `features`."""
        nearest = find_neighbors(centers, points, INTERPOLATION_NEIGHBOR_COUNT)
        x = interpolate_features(partition_features, centers, points, nearest)
        return x + self.features(self.standardize(features)) if self.features else x

    def compute_logits(
        self, partition_features: Tensor, centers: Tensor, points: Tensor, features: Tensor, part_indices: Tensor
    ) -> Tensor:
        """Return the (B, S, Q) logits of (B, Q, 3) `points` for (B, S) `part_indices`, which are padded with -1."""
        x = self.interpolate(partition_features, centers, points, features).relu()
        x = self.hidden(x).relu_()
        bias = torch.where(part_indices >= 0, self.logits.bias[part_indices], MASKED_LOGIT)
        return torch.baddbmm(bias[:, :, None], self.logits.weight[part_indices], x.mT)
