"""The training step of a scene model. On a CPU, each worker thread draws a shard and computes its gradients."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, distributed

from pointfold.models.recipe import OptimizerConfig
from pointfold.models.voxel_net import compute_loss
from pointfold.networks.scene_net import SceneNet
from pointfold.runtime.distributed import get_world_size
from pointfold.runtime.threads import get_worker_count, run_workers
from pointfold.training.loaders.scenes import SceneBatch
from pointfold.training.optimizer import Optimizer, shard_parameters


class SceneTrainingStep:
    """Updates `network` from batches of `shard_count` shards. It reads nothing back from the device.

    Attributes:
        state: The optimizer's tensors by name, which do not depend on the number of workers.
    """

    dtype = torch.float32  # The matrices are too small for bfloat16 to pay for its conversions.

    def __init__(self, network: SceneNet, class_weights: Tensor, config: OptimizerConfig, shard_count: int) -> None:
        self.device = network.device
        self._network = network
        self._class_weights = class_weights.to(self.device)
        self._parameters = list(network.parameters())
        self._worker_count = get_worker_count(shard_count, 1, shard_count)
        shards = shard_parameters(dict(network.named_parameters()), config, self._worker_count)
        self._optimizers = [Optimizer(shard, config, self.dtype) for shard in shards]
        self._learning_rate_scale = torch.zeros((), dtype=torch.float32, device=self.device)
        self.state = {name: tensor for optimizer in self._optimizers for name, tensor in optimizer.state.items()}

    def run(self, batch: Sequence[Callable[[], SceneBatch]], step: int, learning_rate_scale: float) -> Tensor:
        """Learn from `batch`, which has a function that returns each shard. Return the (2,) loss and accuracy."""
        self._learning_rate_scale.fill_(learning_rate_scale)
        results: dict[int, Tensor] = {}

        def compute_shards(worker: int) -> None:
            for index in range(worker, len(batch), self._worker_count):
                results[index] = self._compute_gradients(batch[index]().to(self.device))

        run_workers(compute_shards, self._worker_count)
        mean = torch.stack([results[index] for index in range(len(batch))]).mean(0)
        if get_world_size() > 1:
            distributed.all_reduce(mean)
            mean /= get_world_size()
        *gradients, metrics = mean.split([*(parameter.numel() for parameter in self._parameters), 2])
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient.view_as(parameter).clone()  # Fused kernels need aligned memory.
        run_workers(
            lambda index: self._optimizers[index].apply_gradients(self._learning_rate_scale), self._worker_count
        )
        return metrics

    def _compute_gradients(self, shard: SceneBatch) -> Tensor:
        """Return the gradients of all parameters, and then the loss and the accuracy, in one vector."""
        logits = self._network(shard.levels, shard.point_voxels, shard.point_inputs)
        loss, accuracy = compute_loss(logits, shard.targets, self._class_weights)
        gradients = torch.autograd.grad(loss, self._parameters)
        return torch.cat([tensor.reshape(-1) for tensor in (*gradients, loss.detach(), accuracy)])
