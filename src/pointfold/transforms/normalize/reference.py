"""The reference implementation of `normalize`, which has gradients and runs on any device."""

from torch import Tensor


def normalize_reference(points: Tensor) -> Tensor:
    """Return (..., N, 3) `points` in float32, with each cloud's centroid at the origin and its radius 1."""
    shifted = points.double() - points[..., :1, :].double()  # Identical points give exact zeros.
    centered = shifted - shifted.mean(-2, keepdim=True)
    squared_radii = centered.square().sum(-1, keepdim=True).amax(-2, keepdim=True)
    return (centered / squared_radii.clamp(min=1e-300).sqrt()).float()
