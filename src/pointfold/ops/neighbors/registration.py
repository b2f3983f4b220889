"""The nearest-neighbor kernel as a PyTorch operator. Its output is an integer tensor, so it has no gradient."""

import numpy as np
import torch
from torch import Tensor

from pointfold.ops.library import define_operator, to_kernel_array
from pointfold.ops.neighbors.kernel import find_nearest


def _allocate_neighbors(centers: Tensor, queries: Tensor, neighbor_count: int) -> Tensor:
    return queries.new_empty(*queries.shape[:2], neighbor_count, dtype=torch.int32)


def _run_kernel(centers: Tensor, queries: Tensor, neighbor_count: int) -> Tensor:
    neighbors = np.empty((*queries.shape[:2], neighbor_count), np.int32)
    find_nearest(to_kernel_array(centers), to_kernel_array(queries), neighbors)
    return torch.from_numpy(neighbors)


find_neighbors_operator = define_operator("find_neighbors", _run_kernel, _allocate_neighbors)
