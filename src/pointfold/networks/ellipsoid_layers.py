"""The layers of EllipsoidNet. `batch_norm` adds batch norm before each ReLU, which the paper does not name."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointfold.networks.layers import BatchNorm
from pointfold.ops.pooled_convolution import convolve_and_pool

_BACKBONE_WIDTHS = 64, 128, 1024
_PIXEL_HEAD_WIDTH = 128


def build_activation(channel_count: int, batch_norm: bool) -> nn.Module:
    """Return a ReLU on (..., channel_count) inputs, with `batch_norm` before it if set."""
    relu = nn.ReLU(inplace=batch_norm)
    return nn.Sequential(BatchNorm(channel_count), relu) if batch_norm else relu


def build_pointwise_layers(widths: tuple[int, ...], batch_norm: bool) -> nn.Sequential:
    """Return the paper's 1 × 1 convolutions through `widths` channels, on features that are constant across a map."""
    layers = nn.Sequential()
    for in_channels, out_channels in pairwise(widths):
        layers.append(nn.Linear(in_channels, out_channels))
        layers.append(build_activation(out_channels, batch_norm))
    return layers


class ResBlock(nn.Module):
    """conv3×3(x) + conv1×1(x), computed as one convolution. The caller applies the ReLU."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.wide = nn.Conv2d(in_channels, out_channels, 3)
        self.narrow = nn.Conv2d(in_channels, out_channels, 1)
        self._fused_parameters: dict[int, tuple[Tensor, Tensor]] | None = None  # By map size, for inference.

    def forward(self, x: Tensor) -> Tensor:
        """Return the 4 × 4 max-pool of the block's output for (N, M, M, in_channels) `x`, with channels last."""
        size = x.shape[1]
        weight, bias = self.get_merged_parameters(size)
        if size > 2:
            return convolve_and_pool(x, weight) + bias
        out = functional.linear(x.flatten(1), weight, bias).unflatten(1, (size * size, -1))
        return (out.max(1, keepdim=True).values if size > 1 else out)[:, None]

    def fuse_layers(self) -> None:
        """Merge the two convolutions' parameters once, and not on every call."""
        self._fused_parameters = {}

    def get_merged_parameters(self, size: int = 3) -> tuple[Tensor, Tensor]:
        """Return one 3 × 3 convolution's weight and bias, or a linear layer's for maps of `size` 1 or 2."""
        if self._fused_parameters is None:
            return self._merge_parameters(size)
        if size not in self._fused_parameters:
            self._fused_parameters[size] = self._merge_parameters(size)
        return self._fused_parameters[size]

    def _merge_parameters(self, size: int) -> tuple[Tensor, Tensor]:
        """On a map of at most 2 × 2 pixels, most taps read padding, so the layer is a smaller dense matrix."""
        assert self.wide.bias is not None and self.narrow.bias is not None
        bias = self.wide.bias + self.narrow.bias
        if size == 1:
            return self.wide.weight[:, :, 1, 1] + self.narrow.weight[:, :, 0, 0], bias
        weight = self.wide.weight + functional.pad(self.narrow.weight, (1, 1, 1, 1))
        if size > 2:
            return weight, bias
        taps = [weight[:, :, 1 - row : 3 - row, 1 - column : 3 - column] for row in range(2) for column in range(2)]
        return torch.cat(taps).movedim(1, 3).flatten(1), bias.repeat(len(taps))


class PointBackbone(nn.Module):
    """Three ResBlocks, each with a max-pool, on maps with `channel_count` channels. The last pool is global."""

    def __init__(self, channel_count: int, batch_norm: bool) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(ResBlock(*pair) for pair in pairwise((channel_count, *_BACKBONE_WIDTHS)))
        self.activations = nn.ModuleList(build_activation(width, batch_norm) for width in _BACKBONE_WIDTHS)

    def forward(self, maps: Tensor) -> Tensor:
        """Return the (B, n, 1024) features of (B, n, C, M, M) `maps`."""
        x = maps.flatten(0, 1).movedim(1, 3)
        for block, activation in zip(self.blocks, self.activations, strict=True):
            x = block(x)
            if block is self.blocks[-1] and x.shape[1] > 1:
                x = x.amax((1, 2))
            x = activation(x)  # A ReLU after the max-pool equals one before it, on a sixteenth of the values.
        return x.flatten(1).unflatten(0, maps.shape[:2])


class PixelHead(nn.Module):
    """A 3 × 3 convolution of a map's skip features plus its decoded features, then logits for `part_count` parts."""

    def __init__(self, part_count: int, batch_norm: bool) -> None:
        super().__init__()
        self.skip = nn.Conv2d(_BACKBONE_WIDTHS[0], _PIXEL_HEAD_WIDTH, 3)
        self.decoded = nn.Linear(256, _PIXEL_HEAD_WIDTH)  # Constant across a map, so applied once per map.
        self.activation = build_activation(_PIXEL_HEAD_WIDTH, batch_norm)
        self.logits = nn.Linear(_PIXEL_HEAD_WIDTH, part_count)

    def forward(self, maps: Tensor, first_block: ResBlock, decoded: Tensor, pixel_indices: Tensor | None) -> Tensor:
        """Return (B, n, parts, P, P) logits from (B, n, C, M, M) `maps` and (B, n, 256) `decoded` features.

        The skip features are the output of the backbone's `first_block` before its pool. `pixel_indices` is (2, P):
        the rows and the columns to compute. None means all M.
        """
        weight, bias = first_block.get_merged_parameters()
        x = maps.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        if pixel_indices is None:
            skip = functional.conv2d(x, weight, bias, padding=1).relu_()
            x = functional.conv2d(skip, self.skip.weight, self.skip.bias, padding=1).movedim(1, 3)
        else:
            skip = _convolve_windows(
                x.movedim(1, 3), torch.cat([_flatten_taps(weight), bias[:, None]], 1), pixel_indices
            )
            x = functional.linear(skip.relu_().flatten(3), _flatten_taps(self.skip.weight), self.skip.bias)
        x = x + self.decoded(decoded).flatten(0, 1)[:, None, None]
        return self.logits(self.activation(x)).unflatten(0, maps.shape[:2]).movedim(4, 2)


def _flatten_taps(weight: Tensor) -> Tensor:
    return weight.movedim(1, 3).flatten(1)


def _convolve_windows(maps: Tensor, weight: Tensor, pixel_indices: Tensor) -> Tensor:
    """Return a 3 × 3 convolution of (N, M, M, C) `maps` in the 3 × 3 window around each of (2, P) `pixel_indices`.

    `weight` is (O, 9 C + 1), with the bias last. The result is (N, P, P, 9, O), and is zero outside the map.
    """
    size = maps.shape[1]
    offsets = torch.arange(-1, 2, device=maps.device)
    rows, columns = pixel_indices[:, :, None] + offsets
    rows, columns = rows[:, None, :, None], columns[None, :, None, :]  # Broadcast to (P, P, 3, 3).
    is_inside = (rows >= 0) & (rows < size) & (columns >= 0) & (columns < size)
    padded_size = size + 4
    taps = (offsets[:, None] * padded_size + offsets).flatten()
    indices = ((rows + 2) * padded_size + columns + 2).flatten(2)[..., None] + taps
    padded = functional.pad(maps, (0, 0, 2, 2, 2, 2)).flatten(1, 2)
    patches = padded.index_select(1, indices.flatten()).view(len(maps), *indices.shape[:3], -1)
    return functional.linear(functional.pad(patches, (0, 1), value=1) * is_inside.flatten(2)[..., None], weight)
