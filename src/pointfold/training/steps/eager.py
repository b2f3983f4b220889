"""The training step. On a CPU, worker threads may each take a shard of the batch through the network."""

from collections.abc import Callable
from copy import deepcopy
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn

from pointfold.models.recipe import Recipe
from pointfold.networks import Network
from pointfold.networks.base import map_tensors
from pointfold.runtime.devices import seed_generators, select_training_dtype
from pointfold.runtime.distributed import get_rank, get_world_size, wrap_ddp
from pointfold.runtime.threads import get_shard_slice, run_workers
from pointfold.training.optimizer import Optimizer, shard_parameters

type LossFunction = Callable[[Any, Any, Recipe, torch.Generator | None], tuple[Tensor, Tensor]]


class LossModule(nn.Module):
    """A `network` and its model's `compute_loss`, as a module that DistributedDataParallel can wrap."""

    def __init__(self, network: Network, compute_loss: LossFunction, recipe: Recipe) -> None:
        super().__init__()
        self.network = network
        self.compute_loss = compute_loss
        self.recipe = recipe

    def forward(self, batch: Any, generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
        """Return the scalar loss and accuracy on `batch`."""
        return self.compute_loss(self.network, batch, self.recipe, generator)


class TrainingStep:
    """Minimizes `loss_module`, with random numbers that depend on `seed` and the step alone.

    A batch is a named tuple of tensors, which may be nested, with the network's input in `encoded`. After the first
    step, nothing is read back from the device.

    Attributes:
        dtype: The type of the matrix products.
        state: The optimizer's tensors by name, which do not depend on the number of workers.
    """

    def __init__(self, loss_module: LossModule, seed: int) -> None:
        network = loss_module.network
        recipe = loss_module.recipe
        self.device = network.device
        self.dtype = select_training_dtype(self.device)
        self._loss_module = loss_module
        self._seed = seed
        self._worker_count = network.get_worker_count(recipe.batch_size) if get_world_size() == 1 else 1
        self._shards = shard_parameters(dict(network.named_parameters()), recipe.optimizer, self._worker_count)
        self._optimizers = [Optimizer(shard, recipe.optimizer, self.dtype) for shard in self._shards]
        self._learning_rate_scale = torch.zeros((), dtype=torch.float32, device=self.device)
        self._replicas: list[nn.Module] = []
        self._replica_parameters: list[dict[str, Any]] = []
        self.state = {name: tensor for optimizer in self._optimizers for name, tensor in optimizer.state.items()}

    def run(self, batch: Any, step: int, learning_rate_scale: float) -> Tensor:
        """Learn from `batch` at `step`, which counts from 1. Return its (2,) loss and accuracy, on the device."""
        seed_generators(self.device, self._derive_seed(step, 0))
        self._learning_rate_scale.fill_(learning_rate_scale)
        return self._optimize(batch, step)

    def _optimize(self, batch: Any, step: int) -> Tensor:
        if not self._replicas:
            self._create_replicas(batch)
        metrics = run_workers(lambda index: self._compute_gradients(index, batch, step), self._worker_count)
        run_workers(self._apply_gradients, self._worker_count)
        return torch.stack(metrics).mean(0)

    def _derive_seed(self, step: int, worker_index: int) -> int:
        return (self._seed + 1_000_003 * step + 2**20 * worker_index + 2**40 * get_rank()) % 2**63

    def _create_replicas(self, batch: Any) -> None:
        """Replicas share the weights and have their own gradients. The first one's batch norm statistics are kept."""
        network = self._loss_module.network
        network.measure_inputs(batch.encoded)  # On the whole batch, so that every replica scales its inputs alike.
        self._replicas = [wrap_ddp(self._loss_module)]
        for _ in range(1, self._worker_count):
            shared_weights = {id(parameter): nn.Parameter(parameter.data) for parameter in network.parameters()}
            replica = deepcopy(self._loss_module, shared_weights)
            self._replicas.append(replica)
            self._replica_parameters.append(dict(replica.network.named_parameters()))

    def _compute_gradients(self, worker_index: int, batch: Any, step: int) -> Tensor:
        generator = None
        if self._worker_count > 1:  # Threads would draw from the default generator in any order.
            generator = torch.Generator(self.device).manual_seed(self._derive_seed(step, worker_index))
            shard_slice = get_shard_slice(worker_index, self._worker_count, self._loss_module.recipe.batch_size)
            batch = map_tensors(itemgetter(shard_slice), batch)
        with torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16, cache_enabled=False):
            loss, accuracy = self._replicas[worker_index](batch, generator)
        (loss / self._worker_count).backward()
        return torch.stack([loss.detach(), accuracy])

    def _apply_gradients(self, worker_index: int) -> None:
        for replica_parameters in self._replica_parameters:
            for name, parameter in self._shards[worker_index].items():
                parameter.grad += replica_parameters[name].grad
                replica_parameters[name].grad = None
        self._optimizers[worker_index].apply_gradients(self._learning_rate_scale)
