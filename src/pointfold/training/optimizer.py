"""Muon for the hidden matrices and AdamW for the rest, with no host synchronization.

All state is allocated at the start, so that a run can resume and a CUDA graph can capture a step. This uses the
functional form of `torch.optim`'s Adam, because its classes import the compiler, which takes longer than a small run.
PyTorch's own Muon always works in bfloat16, which is hundreds of times slower on a CPU that lacks it.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from pointfold.models.recipe import OptimizerConfig

# Each row is an odd quintic. Applied in turn, they take singular values of 0.003 or more to about 1.
_NEWTON_SCHULZ_COEFFICIENTS = (
    (8.205, -22.903, 16.461),
    (4.066, -2.861, 0.518),
    (3.910, -2.823, 0.525),
    (3.285, -2.415, 0.485),
)
_MOMENTUM = 0.9
_MIN_MUON_FAN_IN = 16
_MIN_LOW_PRECISION_SIZE = 2**17  # Smaller matrices are orthogonalized as fast in float32.


class Optimizer:
    """Updates the named `parameters` as `config` says. `dtype` is the fastest type for large matrix products.

    Attributes:
        state: The momenta, variances and step counts, by name.
    """

    def __init__(self, parameters: Mapping[str, Any], config: OptimizerConfig, dtype: torch.dtype) -> None:
        self._parameters = parameters
        self._config = config
        self._dtype = dtype
        self._muon_names = [name for name in parameters if _uses_muon(name, parameters[name], config)]
        adam_names = [name for name in parameters if name not in self._muon_names]
        self._adam_groups = [
            ([name for name in adam_names if parameters[name].ndim > 1], config.adam_weight_decay),
            ([name for name in adam_names if parameters[name].ndim <= 1], 0.0),
        ]
        self.state = {f"momentum.{name}": torch.zeros_like(parameter) for name, parameter in parameters.items()}
        self.state |= {f"variance.{name}": torch.zeros_like(parameters[name]) for name in adam_names}
        self.state |= {f"step.{name}": parameters[name].new_zeros(()) for name in adam_names}

    @torch.no_grad()
    def apply_gradients(self, learning_rate_scale: Tensor) -> None:
        """Apply and clear the gradients. `learning_rate_scale` is a scalar tensor on the parameters' device."""
        for name in self._muon_names:
            self._apply_muon(self._parameters[name], self.state[f"momentum.{name}"], learning_rate_scale)
        learning_rate = learning_rate_scale * self._config.adam_learning_rate
        for names, weight_decay in self._adam_groups:
            self._apply_adam(names, learning_rate, weight_decay)
        for parameter in self._parameters.values():
            parameter.grad = None

    def _apply_muon(self, parameter: Any, momentum: Tensor, learning_rate_scale: Tensor) -> None:
        momentum.lerp_(parameter.grad, 1 - _MOMENTUM)
        direction = parameter.grad.lerp_(momentum, _MOMENTUM).flatten(1)
        if direction.numel() >= _MIN_LOW_PRECISION_SIZE:
            direction = direction.to(self._dtype)
        aspect_scale = max(1, direction.shape[0] / direction.shape[1]) ** 0.5
        update = _orthogonalize(direction).reshape(parameter.shape)
        update = torch.add(update, parameter, alpha=self._config.muon_weight_decay / aspect_scale)
        parameter.addcmul_(update, learning_rate_scale, value=-self._config.muon_learning_rate * aspect_scale)

    def _apply_adam(self, names: list[str], learning_rate: Tensor, weight_decay: float) -> None:
        adam(
            params=[self._parameters[name] for name in names],
            grads=[self._parameters[name].grad for name in names],
            exp_avgs=[self.state[f"momentum.{name}"] for name in names],
            exp_avg_sqs=[self.state[f"variance.{name}"] for name in names],
            max_exp_avg_sqs=[],
            state_steps=[self.state[f"step.{name}"] for name in names],
            fused=True,
            decoupled_weight_decay=True,
            amsgrad=False,
            beta1=_MOMENTUM,
            beta2=self._config.adam_beta2,
            lr=learning_rate,
            weight_decay=weight_decay,
            eps=1e-8,
            maximize=False,
        )


def shard_parameters(parameters: Mapping[str, Any], config: OptimizerConfig, shard_count: int) -> list[dict[str, Any]]:
    """Split the named `parameters` into `shard_count` shards that take about equally long to update."""
    costs = {name: _estimate_update_cost(name, parameter, config) for name, parameter in parameters.items()}
    shards: list[dict[str, Any]] = [{} for _ in range(shard_count)]
    for name in sorted(parameters, key=costs.__getitem__, reverse=True):
        cheapest_shard = min(shards, key=lambda shard: sum(costs[member] for member in shard))
        cheapest_shard[name] = parameters[name]
    return shards


def _estimate_update_cost(name: str, parameter: Tensor, config: OptimizerConfig) -> int:
    """Return the time of one update, roughly, in multiply-adds of a matrix product."""
    if not _uses_muon(name, parameter, config):
        return 100_000 + 20 * parameter.numel()
    call_overhead = 2_000_000
    return call_overhead + 10 * min(parameter.flatten(1).shape) * parameter.numel()


def _uses_muon(name: str, parameter: Tensor, config: OptimizerConfig) -> bool:
    """The layers on a cloud's global features are excluded: they would be most of Muon's cost, and gain nothing."""
    is_global_layer = name.startswith(("head.", "context.", "segmenter.whole.")) or "logits" in name
    is_matrix = parameter.ndim >= 2 and parameter.shape[1:].numel() >= _MIN_MUON_FAN_IN
    return config.muon_learning_rate > 0 and name.startswith(config.muon_prefix) and is_matrix and not is_global_layer


def _orthogonalize(matrix: Tensor) -> Tensor:
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if is_tall else matrix) / (matrix.norm() + 1e-12)
    for a, b, c in _NEWTON_SCHULZ_COEFFICIENTS:
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if is_tall else x
