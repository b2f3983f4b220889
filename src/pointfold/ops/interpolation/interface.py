"""The entry point of feature interpolation."""

from torch import Tensor

from pointfold.ops.interpolation.kernel import INTERPOLATION_NEIGHBOR_COUNT
from pointfold.ops.interpolation.reference import interpolate_features_reference
from pointfold.ops.interpolation.registration import InterpolateFunction, interpolate_operator
from pointfold.ops.library import has_cpu_kernel
from pointfold.runtime.devices import needs_gradient


def interpolate_features(coefficients: Tensor, centers: Tensor, points: Tensor, neighbors: Tensor) -> Tensor:
    """Return (B, Q, C) features at the (B, Q, 3) `points`.

    Each of K partitions defines a linear function of the offset from its row of the (B, K, 3) `centers`.
    `coefficients` is (B, K, 4 C): the C values at the center, and then their slopes along x, y and z.
    A point averages the functions of its (B, Q, 3) int32 `neighbors`, weighted by inverse squared distance.
    """
    if coefficients.shape[:2] != centers.shape[:2] or coefficients.shape[2] % 4:
        shapes = f"{tuple(coefficients.shape)} and {tuple(centers.shape)}"
        raise ValueError(f"coefficients and centers must have shapes (B, K, 4 C) and (B, K, 3), not {shapes}")
    if neighbors.shape != (*points.shape[:2], INTERPOLATION_NEIGHBOR_COUNT) or points.shape[0] != centers.shape[0]:
        shapes = f"{tuple(points.shape)} and {tuple(neighbors.shape)}"
        raise ValueError(f"points and neighbors must have shapes (B, Q, 3) and (B, Q, 3), not {shapes}")
    needs_position_gradient = needs_gradient(points) or needs_gradient(centers)  # Only the reference computes it.
    if needs_position_gradient or not has_cpu_kernel(coefficients, coefficients.shape[2] // 4):
        return interpolate_features_reference(coefficients, centers, points, neighbors)
    if needs_gradient(coefficients):
        return InterpolateFunction.apply(coefficients, centers, points, neighbors)
    return interpolate_operator(coefficients, centers, points, neighbors)
