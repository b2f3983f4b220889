"""The layers of `PackedNet`: each is one or two kernel calls, on weights that are packed for them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pointfold.networks.packed_kernel import add_pooled, apply_linear
from pointfold.runtime.simd import LANES

_BATCH_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Weights:
    """The arrays of a state dictionary whose names start with `prefix`. The kernels trust the shapes checked here."""

    arrays: Mapping[str, np.ndarray]
    prefix: str = ""

    def __truediv__(self, module_name: str | int) -> "Weights":
        return Weights(self.arrays, f"{self.prefix}{module_name}.")

    def get_array(self, name: str, *shape: int) -> np.ndarray:
        """Return the float32 array `name`. Raise a KeyError if it is missing, or a ValueError if it lacks `shape`."""
        array = self.arrays[self.prefix + name]
        if array.shape != shape:
            raise ValueError(f"{self.prefix}{name} has shape {array.shape}, not {shape}")
        return array.astype(np.float32, copy=False)

    def get_linear(self, input_count: int, output_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight and the bias of an `nn.Linear`."""
        return self.get_array("weight", output_count, input_count), self.get_array("bias", output_count)

    def compute_batch_norm(self, channel_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the scale and the shift of a batch norm in evaluation mode."""
        names = "weight", "bias", "running_mean", "running_var"
        weight, bias, mean, variance = (self.get_array(name, channel_count) for name in names)
        scale = weight / np.sqrt(variance + np.float32(_BATCH_NORM_EPSILON))
        return scale, bias - mean * scale


class PackedLinear:
    """A linear layer with an (O, I) `weight`, and optionally `relu`. Its outputs are zero-padded to whole vectors."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray | None = None, relu: bool = False) -> None:
        output_count, input_count = weight.shape
        padded = np.zeros((-(-output_count // LANES) * LANES, input_count), np.float32)
        padded[:output_count] = weight
        self.panels = np.ascontiguousarray(padded.reshape(len(padded) // LANES, LANES, input_count).mT)
        self.bias = np.zeros((1, len(padded)), np.float32)
        if bias is not None:
            self.bias[0, :output_count] = bias
        self.min_output = 0.0 if relu else -np.inf

    def __call__(self, x: np.ndarray, residual: np.ndarray | None = None) -> np.ndarray:
        """Map (R, I) `x` to (R, O). An (R, O) `residual` replaces the bias."""
        return apply_linear(x, self.panels, self.bias if residual is None else residual, self.min_output)


def pack_linear_norm_relu(weights: Weights, input_count: int, output_count: int) -> PackedLinear:
    """Return a `LinearNormReLU` as one layer."""
    scale, shift = (weights / "norm").compute_batch_norm(output_count)
    return PackedLinear(scale[:, None] * weights.get_array("linear.weight", output_count, input_count), shift, True)


class PackedStandardize:
    """A `Standardize`."""

    def __init__(self, weights: Weights, channel_count: int) -> None:
        self._scale = weights.get_array("scale", channel_count)
        self._shift = weights.get_array("shift", channel_count)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return (..., channel_count) `x`, standardized."""
        return x * self._scale + self._shift


class PackedMlp:
    """The layers of `build_mlp`."""

    def __init__(self, weights: Weights, input_count: int, hidden_count: int, output_count: int) -> None:
        self._hidden_layer = pack_linear_norm_relu(weights / 0, input_count, hidden_count)
        self._output_layer = PackedLinear(weights.get_array("1.weight", output_count, hidden_count))

    def __call__(self, x: np.ndarray, residual: np.ndarray | None = None) -> np.ndarray:
        """Map (R, input_count) `x` to (R, output_count), and add any `residual`."""
        return self._output_layer(self._hidden_layer(x), residual)


class _PackedPooling:
    def __init__(self, weights: Weights, input_count: int, output_count: int) -> None:
        self._position_weight = weights.get_array("position.weight", output_count, 3)
        self._position = PackedLinear(self._position_weight)
        self._features = PackedLinear(weights.get_array("features.weight", output_count, input_count))
        self._scale, self._shift = (weights / "norm").compute_batch_norm(output_count)

    def _add_pooled(
        self, x: np.ndarray, centers: np.ndarray, neighbors: np.ndarray, self_weight: float, out: np.ndarray
    ) -> None:
        edge_terms = self._features(x, self._position(centers.reshape(-1, 3)))
        add_pooled(edge_terms, neighbors, self_weight, self._scale, self._shift, out)


class PackedEdgeConvBlock(_PackedPooling):
    """An `EdgeConvBlock`."""

    def __init__(self, weights: Weights, channel_count: int, expansion: float) -> None:
        super().__init__(weights, channel_count, channel_count)
        self._mlp = PackedMlp(weights / "mlp", channel_count, int(expansion * channel_count), channel_count)

    def __call__(self, x: np.ndarray, centers: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
        """Return the update of (B K, C) `x`, which is overwritten."""
        self._add_pooled(x, centers, neighbors, 1.0, x)
        return self._mlp(x, x)


class PackedDownsample(_PackedPooling):
    """A `Downsample`."""

    def __init__(self, weights: Weights, input_count: int, output_count: int) -> None:
        super().__init__(weights, input_count, output_count)
        self._center_position = PackedLinear(-self._scale[:, None] * self._position_weight)

    def __call__(
        self, x: np.ndarray, centers: np.ndarray, coarse_centers: np.ndarray, neighbors: np.ndarray
    ) -> np.ndarray:
        """Return the (B M, output_count) features at the (B, M, 3) `coarse_centers`."""
        out = self._center_position(coarse_centers.reshape(-1, 3))
        self._add_pooled(x, centers, neighbors, 0.0, out)
        return out
