"""PyTorch reference implementations of the principal axes, in operators that ONNX has."""

import torch
from torch import Tensor

from pointfold.ops.geometry.kernel import AXIS_PAIRS, JACOBI_SWEEPS, SIGN_TOLERANCE


def compute_principal_axes(points: Tensor, members: Tensor) -> Tensor:
    """Return (K, 3, 3) float64 rotations whose rows are the principal axes of K subsets, longest first.

    `points` is (N, 3), and `members` holds the subsets' (K, N) masks. The first two axes have the sign
    that makes the skewness positive, and the third is their cross product.
    """
    points = points.double()
    weights = members.double()[:, :, None]
    means = (weights * points).sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=1)
    centered = weights * (points - means)
    axes = _compute_eigenvectors(centered.mT @ centered)[:, :2]
    third_moments = ((centered @ axes.mT) ** 3).sum(1)
    margins = 1e-9 * centered.square().sum((1, 2))[:, None] ** 1.5
    first, second = torch.where((third_moments < -margins)[:, :, None], -axes, axes).unbind(1)
    return torch.stack([first, second, torch.linalg.cross(first, second)], 1)


def orient_by_largest_component(axes: Tensor) -> Tensor:
    """Return the (..., 3, 3) rotations `axes` with the largest component of rows 0 and 2 positive, and det = +1."""
    magnitudes = axes.abs()
    is_largest = magnitudes >= magnitudes.amax(-1, keepdim=True) - SIGN_TOLERANCE
    largest_components = axes.gather(-1, is_largest.int().argmax(-1, keepdim=True))
    first_sign, _, third_sign = largest_components.sign().unbind(-2)
    return axes * torch.stack([first_sign, first_sign * third_sign, third_sign], -2)


def _compute_eigenvectors(matrices: Tensor) -> Tensor:
    """Return the eigenvectors of symmetric (K, 3, 3) `matrices` as rows, largest eigenvalue first (Jacobi method)."""
    eye = torch.eye(3, dtype=matrices.dtype, device=matrices.device)
    vectors = eye.expand_as(matrices)
    tolerance = 1e-12 * (matrices * eye).sum((1, 2))
    for p, q in AXIS_PAIRS * JACOBI_SWEEPS:
        off_diagonal = 2 * matrices[:, p, q]
        difference = matrices[:, p, p] - matrices[:, q, q]
        hypotenuse = (difference * difference + off_diagonal * off_diagonal).sqrt()
        tangent = torch.where(difference >= 0, off_diagonal, -off_diagonal) / (difference.abs() + hypotenuse)
        tangent = torch.where(off_diagonal.abs() > tolerance, tangent, 0)[:, None, None]
        cosine = (1 + tangent * tangent).rsqrt()
        generator = eye[p, :, None] * eye[q] - eye[q, :, None] * eye[p]
        rotation = eye + (cosine - 1) * (eye[p] + eye[q]) * eye + tangent * cosine * generator
        matrices = rotation @ matrices @ rotation.mT
        vectors = rotation @ vectors
    for p, q in AXIS_PAIRS:
        rows = [0, 1, 2]
        rows[p], rows[q] = q, p
        is_unordered = matrices[:, q, q] > matrices[:, p, p] + tolerance
        permutation = torch.where(is_unordered[:, None, None], eye[rows], eye)
        matrices = permutation @ matrices @ permutation.mT
        vectors = permutation @ vectors
    return vectors
