"""The PyTorch reference implementation of `interpolate_features`."""

import torch
from torch import Tensor

from pointfold.ops.gather import gather_rows
from pointfold.ops.interpolation.kernel import DISTANCE_EPSILON, OFFSET_SCALE


def interpolate_features_reference(coefficients: Tensor, centers: Tensor, points: Tensor, neighbors: Tensor) -> Tensor:
    """Return the result of `interpolate_features`, on any device."""
    offsets = (points[:, :, None] - gather_rows(centers, neighbors)) * OFFSET_SCALE  # (B, Q, J, 3)
    weights = 1 / (offsets.square().sum(3, keepdim=True) + DISTANCE_EPSILON)
    stencils = torch.cat([weights, weights * offsets], 3) / weights.sum(2, keepdim=True)  # (B, Q, J, 4)
    return (gather_rows(coefficients, neighbors).unflatten(3, (4, -1)) * stencils[..., None]).sum((2, 3))
