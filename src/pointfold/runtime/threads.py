"""Two thread pools: one for workers that each run a network on a shard of a batch, and one for Numba kernels.

The operations of `compact` are so small that threads which split one operation mostly wait for each
other, so a worker takes its own clouds through the whole network. Numba's threading layers fail in
forked processes or under concurrent callers, so kernels are serial and are split by cloud here.
"""

import os
import sys
import threading
from collections.abc import Callable, Sized
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

MIN_SHARD_SIZE = 8  # Clouds per worker or process: enough to keep it busy, and for batch norm's statistics.
_MAX_WORKER_COUNT = 4  # More workers contend for the GIL.
_MIN_POINTS_PER_THREAD = 4096  # Below this, waking a thread costs more than it saves.
_CLOUD_OVERHEAD = 256  # The fixed cost of a cloud, in points. Its output size does not depend on its length.
_thread_state = threading.local()


def get_thread_count() -> int:
    """Return the number of threads that the calling thread may use.

    That is `torch.get_num_threads()` if the program has imported PyTorch, and else OMP_NUM_THREADS or the CPU count.
    """
    if hasattr(_thread_state, "thread_count"):
        return _thread_state.thread_count
    if _is_torch_imported():
        return sys.modules["torch"].get_num_threads()
    requested_count = os.environ.get("OMP_NUM_THREADS", "")
    if requested_count.isdecimal():
        return max(int(requested_count), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_worker_count(
    cloud_count: int, min_shard_size: int = MIN_SHARD_SIZE, max_worker_count: int = _MAX_WORKER_COUNT
) -> int:
    """Return how many workers, up to `max_worker_count`, get at least `min_shard_size` of `cloud_count` clouds each.

    Inside a worker the result is 1, because the work is already sharded.
    """
    if hasattr(_thread_state, "thread_count"):
        return 1
    return max(min(get_thread_count(), cloud_count // min_shard_size, max_worker_count), 1)


def get_shard_slice(worker_index: int, worker_count: int, cloud_count: int) -> slice:
    """Return the contiguous shard of `cloud_count` clouds that belongs to worker `worker_index` of `worker_count`."""
    return slice(worker_index * cloud_count // worker_count, (worker_index + 1) * cloud_count // worker_count)


def run_workers[Result](function: Callable[[int], Result], worker_count: int) -> list[Result]:
    """Return `function(worker_index)` for each of `worker_count` workers, which divide the caller's threads.

    `function` must set its own grad mode and autocast, because those are thread-local.
    """
    if worker_count == 1:
        return [function(0)]
    pool = _get_worker_pool(worker_count, get_thread_count(), _is_torch_imported())
    return list(pool.map(function, range(worker_count)))


def run_cloud_kernel(kernel: Callable[..., None], points: Sized, ptr: Sized, *arguments: Any) -> None:
    """Call `kernel(start_cloud, end_cloud, points, ptr, *arguments)` on ranges that cover every cloud once.

    Cloud b is `points[ptr[b] : ptr[b + 1]]`. The calls run on up to `get_thread_count()` threads.
    """
    cloud_count = len(ptr) - 1
    total_cost = len(points) + _CLOUD_OVERHEAD * cloud_count
    thread_count = min(get_thread_count(), cloud_count, total_cost // _MIN_POINTS_PER_THREAD)
    if thread_count <= 1:
        kernel(0, cloud_count, points, ptr, *arguments)
        return
    cloud_ranges = iter(_schedule_ranges(cloud_count, thread_count))

    def process_ranges() -> None:
        for start_cloud, end_cloud in cloud_ranges:
            kernel(start_cloud, end_cloud, points, ptr, *arguments)

    futures = [_get_kernel_pool().submit(process_ranges) for _ in range(thread_count - 1)]
    process_ranges()
    for future in futures:
        if not future.cancel():
            future.result()


def _schedule_ranges(cloud_count: int, thread_count: int) -> list[tuple[int, int]]:
    """Return ranges of decreasing length (guided scheduling), so that the threads finish together after few calls."""
    offsets = [0]
    while offsets[-1] < cloud_count:
        remaining_count = cloud_count - offsets[-1]
        offsets.append(offsets[-1] + max(remaining_count // (2 * thread_count), 1))
    return list(pairwise(offsets))


def _is_torch_imported() -> bool:
    return hasattr(sys.modules.get("torch"), "get_num_threads")


@cache
def _get_worker_pool(worker_count: int, thread_count: int, uses_torch: bool) -> ThreadPoolExecutor:
    pool = ThreadPoolExecutor(worker_count, thread_name_prefix="pointfold")
    barrier = threading.Barrier(worker_count)

    def initialize_worker(_: int) -> None:
        _thread_state.thread_count = max(thread_count // worker_count, 1)
        if uses_torch:
            sys.modules["torch"].get_num_threads()  # Initializes the count, which the first operation would reset.
            sys.modules["torch"].set_num_threads(_thread_state.thread_count)
        barrier.wait()

    list(pool.map(initialize_worker, range(worker_count)))
    if uses_torch:  # The workers' count became the default for new threads.
        sys.modules["torch"].set_num_threads(thread_count)
    return pool


@cache
def _get_kernel_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="pointfold")


if hasattr(os, "register_at_fork"):  # A forked process inherits the pools, but not their threads.
    os.register_at_fork(after_in_child=_get_worker_pool.cache_clear)
    os.register_at_fork(after_in_child=_get_kernel_pool.cache_clear)
