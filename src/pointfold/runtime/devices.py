"""Selection of a device, and of the backend and precision that serve it."""

import os
import shutil
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from pointfold.core.errors import PointfoldError

CPU = torch.device("cpu")


def select_device(name: str | torch.device | None) -> torch.device:
    """Return the device `name`, such as "cpu" or "cuda:1". None and "auto" give the accelerator, if there is one."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    requested_name = "auto" if name is None else str(name).strip().lower()
    if requested_name == "auto":
        return accelerator or CPU
    if requested_name.partition(":")[0] == "cpu":
        return CPU
    available_names = ["cpu"]
    if accelerator:
        available_names += [f"{accelerator.type}:{index}" for index in range(torch.accelerator.device_count())]
        if requested_name == accelerator.type or requested_name in available_names:
            return torch.device(requested_name)
    raise PointfoldError(f"there is no device {requested_name!r} here. This machine has: {', '.join(available_names)}.")


@cache
def has_triton(device_type: str) -> bool:
    """Return whether Triton kernels can run on devices of `device_type`."""
    is_interpreted = os.environ.get("TRITON_INTERPRET") == "1"  # The interpreter runs GPU kernels on the CPU.
    compilers = os.environ.get("CC", "gcc"), "clang"  # Triton compiles a launcher in C.
    can_launch = device_type == "cuda" and any(map(shutil.which, compilers))
    return (can_launch or is_interpreted) and find_spec("triton") is not None


def get_encoding_device(device: torch.device) -> torch.device:
    """Return `device` if it has Triton, and else the CPU, whose kernels are faster than the dense references."""
    return device if device.type == "cpu" or has_triton(device.type) else CPU


def needs_gradient(tensor: Tensor) -> bool:
    """Return whether autograd records operations on `tensor`."""
    return tensor.requires_grad and torch.is_grad_enabled()


def select_backend(points: Tensor) -> Literal["reference", "triton", "numba"]:
    """Return the implementation for `points`, which are on their encoding device. Only the reference has gradients."""
    if needs_gradient(points):
        return "reference"
    return "triton" if has_triton(points.device.type) else "numba"


def load_constant(compute_array: Callable[..., np.ndarray], device: torch.device, *arguments: Hashable) -> Tensor:
    """Return `compute_array(*arguments)` as a tensor on `device`. The caller must not modify it.

    A GPU keeps its copy, because a transfer synchronizes with the host and a CUDA graph keeps the address.
    """
    if device.type == "cpu":
        return torch.from_numpy(compute_array(*arguments))
    return _upload_constant(compute_array, device, arguments)


@cache
def _upload_constant(compute_array: Callable[..., np.ndarray], device: torch.device, arguments: tuple) -> Tensor:
    return torch.from_numpy(compute_array(*arguments)).to(device)


@contextmanager
def device_guard(device: torch.device) -> Iterator[None]:
    """Make `device` the current GPU. Triton launches on the current one, whichever holds its tensors."""
    with torch.cuda.device(device if device.type == "cuda" else -1):
        yield


def select_training_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` multiplies it natively and POINTFOLD_FLOAT32 is not 1, and else float32."""
    if os.environ.get("POINTFOLD_FLOAT32") == "1":
        return torch.float32
    if device.type == "cpu":
        is_native = _has_cpu_bfloat16()
    else:
        is_native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if is_native else torch.float32


def _has_cpu_bfloat16() -> bool:
    """Return whether oneDNN can use AVX-512 BF16. Emulated bfloat16 is many times slower than float32."""
    from llvmlite.binding import get_host_cpu_features

    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return bool(has_onednn and has_avx512 and get_host_cpu_features().get("avx512bf16"))


def seed_generators(device: torch.device, seed: int) -> None:
    """Seed PyTorch's CPU generator with `seed`, and the accelerators' generators too unless `device` is the CPU."""
    set_seed = torch.default_generator.manual_seed if device.type == "cpu" else torch.manual_seed
    set_seed(seed % 2**63)


@contextmanager
def fork_rng(device: torch.device) -> Iterator[None]:
    """Restore the state of PyTorch's generators for the CPU and for `device` on exit."""
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        yield
