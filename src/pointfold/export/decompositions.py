"""The replacement of Pointfold's operators with their references, which consist of operators that ONNX has.

In an export, a batch holds the poses of one cloud. Its clouds therefore have equal lengths, and that
length stays symbolic, where splitting by the values of `ptr` would fix it.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from pointfold.ellipsoid.descriptor_reference import compute_descriptors_reference
from pointfold.ellipsoid.descriptors import descriptors_operator
from pointfold.ellipsoid.patch_kernel import compute_patch_volumes
from pointfold.ellipsoid.patch_reference import compute_stacked_patches
from pointfold.ellipsoid.patch_registration import occupied_volume_operator, patches_operator
from pointfold.fisher.mixture import select_mixture
from pointfold.fisher.reference import compute_statistics, normalize_statistics
from pointfold.fisher.registration import fisher_vectors_operator
from pointfold.ops.interpolation.reference import interpolate_features_reference
from pointfold.ops.interpolation.registration import interpolate_operator
from pointfold.ops.neighbors.reference import find_neighbors_reference
from pointfold.ops.neighbors.registration import find_neighbors_operator
from pointfold.ops.pooling.reference import max_pool_neighbors_reference
from pointfold.ops.pooling.registration import max_pool_operator


def stack_poses(values: Tensor, ptr: Tensor) -> Tensor:
    """Return the (B N, C) per-point `values` of a batch with the (B + 1,) offsets `ptr` as (B, N, C)."""
    return values.unflatten(0, (ptr.shape[0] - 1, -1))


def _decompose_patches(points: Tensor, ptr: Tensor, partition_count: int, pixel_count: int) -> tuple[Tensor, ...]:
    return compute_stacked_patches(stack_poses(points, ptr), partition_count, pixel_count)


def _decompose_fisher_vectors(
    points: Tensor, ptr: Tensor, grid: int, sigma: float, parameters: Tensor | None, squares: bool, raw: bool
) -> Tensor:
    mixture = select_mixture(grid, sigma, parameters, points.device)
    statistics = compute_statistics(stack_poses(points, ptr), mixture, squares)
    return statistics if raw else normalize_statistics(statistics)


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    descriptors_operator: compute_descriptors_reference,
    find_neighbors_operator: find_neighbors_reference,
    fisher_vectors_operator: _decompose_fisher_vectors,
    interpolate_operator: interpolate_features_reference,
    max_pool_operator: max_pool_neighbors_reference,
    occupied_volume_operator: compute_patch_volumes,
    patches_operator: _decompose_patches,
}


class DecompositionMode(TorchFunctionMode):
    """A context in which each operator in `DECOMPOSITIONS` runs its reference.

    It applies the table while the graph is traced. `ExportedProgram.run_decompositions` would trace it again.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return DECOMPOSITIONS.get(func, func)(*args, **(kwargs or {}))
