"""The maximum over a voxel's edges in plain PyTorch: the kernels' test oracle, and the path on a GPU."""

import torch
from torch import Tensor

from pointfold.ops.voxelization.kernel import DIRECTION_BITS, DIRECTION_MASK

_CHUNK_SIZE = 65_536  # Target voxels whose edges are gathered at once.


def pool_voxels_reference(
    values: Tensor, biases: Tensor, edges: Tensor, counts: Tensor, addend: Tensor, is_relative: bool
) -> Tensor:
    """See `pool_voxels`."""
    is_defined = torch.arange(edges.shape[1], device=edges.device) < counts[:, None]
    edges = torch.where(is_defined, edges, edges[:, :1])
    with torch.no_grad():  # Autograd then keeps one edge for each output, and not all 27.
        best_edges = torch.cat([_find_best_edges(values, biases, chunk.long()) for chunk in edges.split(_CHUNK_SIZE)])
    pooled = values.gather(0, best_edges >> DIRECTION_BITS) + biases.gather(0, best_edges & DIRECTION_MASK)
    return addend + (pooled - values if is_relative else pooled)


def _find_best_edges(values: Tensor, biases: Tensor, edges: Tensor) -> Tensor:
    candidates = values[edges >> DIRECTION_BITS] + biases[edges & DIRECTION_MASK]
    return edges.gather(1, candidates.argmax(1))
