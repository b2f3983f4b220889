"""The process group that `torchrun` starts. Outside `joined`, the world size is 1 and collectives do nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor, nn

_TIMEOUT = timedelta(hours=12)  # One process may read a large dataset while the others wait.
_distributed: Any = None  # The module `torch.distributed` while there is a group. Without one, PyTorch is not needed.


@contextmanager
def joined(device: str | None = None) -> Iterator[None]:
    """Under `torchrun`, distribute every `fit` and `evaluate` in this block. All processes must make the same calls.

    `device` is the estimators' device. On CUDA, each process takes the GPU of its local rank.
    """
    global _distributed
    if _distributed or int(os.environ.get("WORLD_SIZE", 1)) < 2 or "MASTER_ADDR" not in os.environ:
        yield
        return
    import torch
    from torch import distributed

    from pointfold.runtime.devices import select_device

    uses_cuda = select_device(device).type == "cuda"
    if uses_cuda:
        torch.cuda.set_device(_get_local_rank() % torch.cuda.device_count())
    distributed.init_process_group("cpu:gloo,cuda:nccl" if uses_cuda else "gloo", timeout=_TIMEOUT)
    _distributed = distributed
    try:
        yield
        _wait_at_barrier()  # No process exits while the main process is writing.
    finally:
        _distributed = None
        distributed.destroy_process_group()


def get_world_size() -> int:
    """Return the number of processes in the group."""
    return _distributed.get_world_size() if _distributed else 1


def get_rank() -> int:
    """Return the index of this process in the group."""
    return _distributed.get_rank() if _distributed else 0


def is_main_process() -> bool:
    """Return whether this process has rank 0. Only that process prints and writes files."""
    return get_rank() == 0


def shard_items[Item](items: Sequence[Item]) -> Sequence[Item]:
    """Return this process's shard of `items`. Each item is in exactly one shard."""
    return items[get_rank() :: get_world_size()]


def all_gather_objects[Item](item: Item) -> list[Item]:
    """Return the picklable `item` of every process, in rank order."""
    items = [item] * get_world_size()
    if _distributed:
        _distributed.all_gather_object(items, item)
    return items


def broadcast_tensors(tensors: Iterable[Tensor]) -> None:
    """Overwrite `tensors` with the main process's values."""
    if _distributed:
        for tensor in tensors:
            _distributed.broadcast(tensor, 0)


@contextmanager
def local_main_process_first() -> Iterator[None]:
    """Run the block in one process of each machine before the others, which can then read the cache that it wrote."""
    is_local_main_process = _get_local_rank() == 0
    if not is_local_main_process:
        _wait_at_barrier()
    yield
    if is_local_main_process:
        _wait_at_barrier()


def wrap_ddp(module: nn.Module) -> nn.Module:
    """Return `module`, wrapped so that its gradients are averaged over the process group if there is one."""
    from torch.nn.parallel import DistributedDataParallel

    return DistributedDataParallel(module) if _distributed else module


def _get_local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


def _wait_at_barrier() -> None:
    all_gather_objects(None)
