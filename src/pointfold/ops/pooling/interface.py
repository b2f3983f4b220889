"""The entry point of max pooling over neighbors."""

from torch import Tensor

from pointfold.ops.library import has_cpu_kernel
from pointfold.ops.pooling.reference import max_pool_neighbors_reference
from pointfold.ops.pooling.registration import MaxPoolFunction, max_pool_operator
from pointfold.runtime.devices import needs_gradient


def max_pool_neighbors(values: Tensor, neighbors: Tensor, relative: bool) -> Tensor:
    """Return (B, M, C): the maximum of the (B, K, C) `values` over each row of the (B, M, J) int32 `neighbors`.

    With `relative`, row m of `values` is subtracted from row m of the result. The result has a gradient
    with respect to `values`.
    """
    if values.ndim != 3 or neighbors.ndim != 3 or values.shape[0] != neighbors.shape[0]:
        shapes = f"{tuple(values.shape)} and {tuple(neighbors.shape)}"
        raise ValueError(f"values and neighbors must have shapes (B, K, C) and (B, M, J), not {shapes}")
    if not has_cpu_kernel(values, values.shape[2]):
        return max_pool_neighbors_reference(values, neighbors, relative)
    if needs_gradient(values):
        return MaxPoolFunction.apply(values, neighbors, relative)
    return max_pool_operator(values, neighbors, relative)
