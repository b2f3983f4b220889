"""3DmFV-Net's convolutional bodies (the paper's appendix 6.3). Tensors are (B, X, Y, Z, channels)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointfold.networks.layers import LinearNormReLU
from pointfold.networks.spectral_convolution import convolve_spectrally, is_spectral_faster

# By grid size. (k1, k2, N) is an inception module, and a single number is the window of a max-pool with stride 2.
_STACKS: dict[int, list[tuple[int, int, int] | int]] = {
    16: [(4, 8, 64), (4, 8, 128), (4, 8, 256), 2, (3, 5, 256), (3, 5, 512), 2, (2, 3, 512), (2, 3, 512), 2],
    8: [(3, 5, 64), (3, 5, 128), (3, 5, 256), 2, (3, 5, 256), (3, 5, 512), 2],
    5: [(3, 5, 64), (3, 5, 128), (3, 5, 256), 3, (2, 3, 256), (2, 3, 512)],
    3: [(2, 3, 64), (2, 3, 128), (2, 3, 256), (2, 3, 512)],
}


def build_inception_body(channel_count: int, grid: int) -> tuple[nn.Module, int]:
    """Return the paper's stack for the grid size nearest to `grid`, and the number of values that it outputs."""
    nearest_grid = min(_STACKS, key=lambda published_grid: abs(published_grid - grid))
    layers: list[nn.Module] = []
    for layer in _STACKS[nearest_grid]:
        if isinstance(layer, int):
            layers.append(MaxPool(layer))
            grid = math.ceil(grid / 2)
        else:
            layers.append(Inception(channel_count, *layer))
            channel_count = 3 * layer[2]
    return nn.Sequential(*layers, nn.Flatten()), channel_count * grid**3


def build_voxnet_body(channel_count: int, grid: int) -> tuple[nn.Module, int]:
    """Return VoxNet's convolutions for a `grid`³ input, and the number of values that they output."""
    layers = _build_convolution(channel_count, 32, 5, stride=2), _build_convolution(32, 32, 3), MaxPool(2)
    return nn.Sequential(*layers, nn.Flatten()), 32 * math.ceil(grid / 4) ** 3


def build_fully_connected(in_channels: int, out_channels: int) -> LinearNormReLU:
    """Return the paper's fully connected layer, which has a bias as well as batch norm and ReLU."""
    return LinearNormReLU(in_channels, out_channels, nn.Linear(in_channels, out_channels))


def _build_convolution(in_channels: int, out_channels: int, window: int, stride: int = 1) -> LinearNormReLU:
    return LinearNormReLU(in_channels, out_channels, SamePaddedConv3d(in_channels, out_channels, window, stride))


def _compute_same_padding(size: int, window: int, stride: int) -> tuple[int, int]:
    """Return TensorFlow's "same" padding before and after an axis of `size` cells."""
    total = max((size - 1) // stride * stride + window - size, 0)
    return total // 2, total - total // 2


class SamePaddedConv3d(nn.Conv3d):
    """A convolution with TensorFlow's "same" padding."""

    def forward(self, x: Tensor) -> Tensor:
        """Convolve (B, X, Y, Z, channels) `x`."""
        if self.stride[0] == 1 and is_spectral_faster(x, self.weight):
            assert self.bias is not None
            convolved = convolve_spectrally(x, self.weight)
            return convolved.contiguous().add_(self.bias)
        before, after = _compute_same_padding(x.shape[1], self.kernel_size[0], self.stride[0])
        # If oneDNN pads a grid that is smaller than the window, its bfloat16 weight gradients are wrong.
        implicit_padding = before if x.shape[1] >= self.kernel_size[0] else 0
        if after > implicit_padding:
            x = functional.pad(x, (0, 0, *(before - implicit_padding, after - implicit_padding) * 3))
        # PyTorch's operators take the channels second, though they stay last in memory.
        return functional.conv3d(x.movedim(4, 1), self.weight, self.bias, self.stride, implicit_padding).movedim(1, 4)


class MaxPool(nn.Module):
    """A max-pool over `window`³ cells, with stride 2 and "same" padding."""

    def __init__(self, window: int) -> None:
        super().__init__()
        self.window = window

    def forward(self, x: Tensor) -> Tensor:
        """Pool (B, X, Y, Z, channels) `x`."""
        before, _ = _compute_same_padding(x.shape[1], self.window, 2)  # ceil_mode supplies any more padding after.
        return functional.max_pool3d(x.movedim(4, 1), self.window, 2, before, ceil_mode=True).movedim(1, 4)


class PooledLinear(nn.Linear):
    """An average pool over `window`³ cells that does not count its padding, then a 1³ convolution.

    The two commute, so the pool runs second, on a third of the channels, as a matrix product along each axis.
    """

    def __init__(self, in_channels: int, out_channels: int, window: int) -> None:
        super().__init__(in_channels, out_channels)
        self.window = window

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, X, Y, Z, in_channels) to (B, X, Y, Z, out_channels)."""
        x = super().forward(x)
        size = x.shape[1]
        before, after = _compute_same_padding(size, self.window, 1)
        positions = torch.arange(size, device=x.device)
        offsets = positions - positions[:, None]
        in_window = ((offsets >= -before) & (offsets <= after)).to(x.dtype)
        averaging = in_window / in_window.sum(1, keepdim=True)
        for axis in range(3):
            x = (averaging @ x.reshape(-1, size, size ** (2 - axis) * x.shape[4])).view(x.shape)
        return x


class Inception(nn.Module):
    """The paper's inception module with windows k1 = `small_window` and k2 = `large_window`, and N = `width`."""

    def __init__(self, in_channels: int, small_window: int, large_window: int, width: int) -> None:
        super().__init__()
        self.point = build_fully_connected(in_channels, width)
        self.small = _build_convolution(width, width // 2, small_window)
        self.large = _build_convolution(width, width // 2, large_window)
        self.pooled = LinearNormReLU(in_channels, width, PooledLinear(in_channels, width, small_window))

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, X, Y, Z, in_channels) to (B, X, Y, Z, 3 width)."""
        pointwise = self.point(x)
        return torch.cat([pointwise, self.small(pointwise), self.large(pointwise), self.pooled(x)], 4)
