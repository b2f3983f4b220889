"""The layers that several networks share. Channels are last throughout."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointfold.ops.pooling import max_pool_neighbors

BATCH_NORM_WARMUP_STEPS = 20


class Standardize(nn.Module):
    """Gives each of `channel_count` channels mean 0 and standard deviation `gain`, on the first training batch."""

    def __init__(self, channel_count: int, gain: float = 1) -> None:
        super().__init__()
        self.gain = gain
        self.shift = nn.Buffer(torch.zeros(channel_count))
        self.scale = nn.Buffer(torch.ones(channel_count))
        self.measured = nn.Buffer(torch.tensor(False))
        self._is_checked = False  # Reading `measured` on every step would synchronize with a GPU.

    def forward(self, x: Tensor) -> Tensor:
        """Return (..., channel_count) `x`, standardized."""
        if self.training and not self._is_checked:
            self._is_checked = True
            if x.shape[-1] and not self.measured:
                self._measure(x.detach().flatten(0, -2))
        return torch.addcmul(self.shift, x, self.scale)

    def _measure(self, samples: Tensor) -> None:
        deviation, mean = torch.std_mean(samples, 0, correction=0)
        varies = deviation > 1e-4 * mean.abs() + 1e-12
        self.scale.copy_(self.gain / torch.where(varies, deviation, mean.abs().clamp(min=1)))
        self.shift.copy_(-mean * self.scale)
        self.measured.fill_(True)


class BatchNorm(nn.BatchNorm1d):
    """Batch norm over the last dimension, whose running statistics start as a plain mean and so need no warm-up."""

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor
    _batch_count: int | None = None  # The host's copy of `num_batches_tracked`, which a GPU need not send back.

    def forward(self, x: Tensor) -> Tensor:
        """Return (..., channels) `x`, normalized."""
        if self.training:
            if self._batch_count is None:
                self._batch_count = int(self.num_batches_tracked)
            self._batch_count += 1
            self.momentum = 1 / min(self._batch_count, BATCH_NORM_WARMUP_STEPS)
        return super().forward(x) if x.ndim == 2 else super().forward(x.flatten(0, -2)).view(x.shape)

    def compute_scale_and_shift(self) -> tuple[Tensor, Tensor]:
        """Return the (channels,) scale and shift that the layer applies in evaluation mode."""
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        return scale, self.bias - self.running_mean * scale


class LinearNormReLU(nn.Module):
    """A linear layer, batch norm and ReLU. `linear` replaces the default layer, for example by a convolution."""

    def __init__(self, in_channels: int, out_channels: int, linear: Any = None) -> None:
        super().__init__()
        self.linear = linear or nn.Linear(in_channels, out_channels, bias=False)
        self.norm: BatchNorm | None = BatchNorm(out_channels)

    def forward(self, x: Tensor) -> Tensor:
        """Map (..., in_channels) to (..., out_channels)."""
        x = self.linear(x)
        if not self.norm:
            return functional.relu(x, inplace=True)
        # An in-place operation on a view would make the backward pass copy the gradient twice.
        return functional.relu(self.norm(x.flatten(0, -2)), inplace=True).view(x.shape)

    @torch.no_grad()
    def fuse_layers(self) -> None:
        """Move the batch norm into the linear layer's weight and bias."""
        if self.norm is None:
            return
        scale, shift = self.norm.compute_scale_and_shift()
        self.linear.weight.mul_(scale.view(-1, *[1] * (self.linear.weight.ndim - 1)))
        if self.linear.bias is not None:
            shift = shift + scale * self.linear.bias
        self.linear.bias = nn.Parameter(shift)
        self.norm = None


def build_mlp(in_channels: int, hidden_channels: int, out_channels: int) -> nn.Sequential:
    """Return two linear layers with batch norm and ReLU between them."""
    hidden_layer = LinearNormReLU(in_channels, hidden_channels)
    return nn.Sequential(hidden_layer, nn.Linear(hidden_channels, out_channels, bias=False))


class EdgeConvBlock(nn.Module):
    """A residual max over neighbors, then a residual MLP that is `expansion` times as wide as `channel_count`.

    The edge function is linear in both ends' features and positions, so it is applied to the K nodes and not to
    their edges.
    """

    def __init__(self, channel_count: int, expansion: float) -> None:
        super().__init__()
        self.features = nn.Linear(channel_count, channel_count, bias=False)
        self.position = nn.Linear(3, channel_count, bias=False)
        self.norm = BatchNorm(channel_count)
        self.mlp = build_mlp(channel_count, int(expansion * channel_count), channel_count)
        self.mlp.get_parameter("1.weight").data *= 0.3

    def forward(self, x: Tensor, centers: Tensor, neighbors: Tensor) -> Tensor:
        """Update (B, K, C) `x`, given (B, K, 3) `centers` and (B, K, J) int32 `neighbors`."""
        edge_terms = self.features(x) + self.position(centers)
        x = x + self.norm(max_pool_neighbors(edge_terms, neighbors, relative=True))
        return x + self.mlp(x)


class Downsample(nn.Module):
    """Each of the first M nodes takes the max over its neighbors, from `in_channels` to `out_channels`."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.features = nn.Linear(in_channels, out_channels, bias=False)
        self.position = nn.Linear(3, out_channels, bias=False)
        self.norm = BatchNorm(out_channels)

    def forward(self, x: Tensor, centers: Tensor, neighbors: Tensor) -> Tensor:
        """Return (B, M, out_channels) from (B, K, in_channels) `x`, (B, K, 3) `centers` and (B, M, J) `neighbors`."""
        position_terms = self.position(centers)
        pooled = max_pool_neighbors(self.features(x) + position_terms, neighbors, relative=False)
        return self.norm(pooled - position_terms[:, : neighbors.shape[1]])
