"""The Numba and Triton kernels of the Fisher vectors as one PyTorch operator. It has no gradient.

The operator's `parameters` are those of `select_mixture`. It returns (B, 20, K), or with `squares` (B, 7, K).
"""

import numpy as np
import torch
from torch import Tensor

from pointfold.fisher import reference
from pointfold.fisher.kernel import run_grid_kernel
from pointfold.fisher.mixture import Mixture, select_mixture
from pointfold.fisher.mixture_kernel import build_parameter_table, encode_mixture
from pointfold.ops.library import define_operator, to_kernel_array
from pointfold.runtime.devices import has_triton
from pointfold.runtime.threads import run_cloud_kernel

# The twenty channels, as rows of the mixture kernel's 4 × 7 statistics.
_MIXTURE_ROWS = [0, 14, 1, 2, 3, 8, 9, 10, 15, 16, 17, 4, 5, 6, 11, 12, 13, 18, 19, 20]


def _allocate_vectors(
    points: Tensor, ptr: Tensor, grid: int, sigma: float, parameters: Tensor | None, squares: bool, raw: bool
) -> Tensor:
    gaussian_count = grid**3 if parameters is None else parameters.shape[0]
    return points.new_empty(ptr.shape[0] - 1, 7 if squares else 20, gaussian_count)


def _run_kernel(
    points: Tensor, ptr: Tensor, grid: int, sigma: float, parameters: Tensor | None, squares: bool, raw: bool
) -> Tensor:
    uses_triton = has_triton(points.device.type)
    if parameters is not None or squares:  # The grid kernels compute neither.
        mixture = select_mixture(grid, sigma, parameters, points.device)
        if uses_triton:
            return reference.compute_vectors_reference(points.detach(), ptr, mixture, squares, raw)
        statistics = _run_mixture_kernel(to_kernel_array(points), ptr.numpy(), mixture, squares)
    elif uses_triton:
        from pointfold.fisher.triton_kernel import launch_statistics

        statistics = launch_statistics(points.detach().contiguous(), ptr, grid, sigma)
    else:
        return torch.from_numpy(run_grid_kernel(to_kernel_array(points), ptr.numpy(), grid, sigma, raw))
    return statistics if raw else reference.normalize_statistics(statistics)


def _run_mixture_kernel(points: np.ndarray, ptr: np.ndarray, mixture: Mixture, squares: bool) -> Tensor:
    cloud_count = len(ptr) - 1
    table = build_parameter_table(*(values.cpu().double().numpy() for values in mixture))
    statistics = np.empty((cloud_count, 4, 7, table.shape[1]))
    run_cloud_kernel(encode_mixture, points, ptr, table, statistics)
    channels = statistics[:, 3] if squares else statistics.reshape(cloud_count, 28, -1).take(_MIXTURE_ROWS, 1)
    means = channels[:, :, : len(mixture.weights)] / np.diff(ptr)[:, None, None]
    return torch.from_numpy(np.ascontiguousarray(means, np.float32))


fisher_vectors_operator = define_operator("fisher_vectors", _run_kernel, _allocate_vectors)
