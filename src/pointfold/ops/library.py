"""The `torch.ops.pointfold` namespace, which makes kernels opaque to autograd, `torch.compile` and export."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointfold.runtime.simd import LANES

_LIBRARY = torch.library.Library("pointfold", "FRAGMENT")


def define_operator(name: str, implementation: Callable[..., Any], allocate_outputs: Callable[..., Any]) -> Any:
    """Register and return the operator `pointfold::name`, whose schema comes from the annotations of `implementation`.

    `allocate_outputs` takes the same arguments, and returns uninitialized outputs for shape inference.
    For a gradient, define a backward operator too, and join the two in a `torch.autograd.Function`.
    `torch.library.custom_op` and `register_autograd` would add several percent to a training step.
    """
    _LIBRARY.define(name + torch.library.infer_schema(implementation, mutates_args=()))
    _LIBRARY.impl(name, implementation, "CompositeExplicitAutograd")
    operator = getattr(torch.ops.pointfold, name).default
    torch.library.register_fake(operator, allocate_outputs, lib=_LIBRARY)
    return operator


def has_cpu_kernel(values: Tensor, channel_count: int) -> bool:
    """Return whether the SIMD kernels accept the device and dtype of `values`, with `channel_count` channels."""
    return values.is_cpu and values.dtype in (torch.float32, torch.bfloat16) and channel_count % LANES == 0


def to_kernel_array(tensor: Tensor) -> np.ndarray:
    """Return the CPU `tensor` as a contiguous array that shares its memory if it can. bfloat16 is viewed as int16."""
    if tensor.requires_grad:
        tensor = tensor.detach()
    tensor = tensor.contiguous()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
