"""The entry points of the Fisher vectors."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointfold.core.batch import Batch
from pointfold.core.errors import PointfoldError
from pointfold.core.settings import VARIANTS
from pointfold.core.validation import validate_choice
from pointfold.fisher import reference
from pointfold.fisher.mixture import Mixture, build_grid_mixture, validate_mixture
from pointfold.fisher.registration import fisher_vectors_operator
from pointfold.ops.gather import split_points
from pointfold.runtime.devices import needs_gradient
from pointfold.runtime.tensors import Clouds, collate_clouds, convert_to_input_type

MAX_GRID = 64
_GRID_BOUND = 1.001  # The grid spans -1 to 1. The margin allows for rounding.
# The indices of each variant's channels among the full twenty. The minimum of α is constant, and is omitted.
CHANNELS = {
    "full": list(range(20)),
    "fv": [1, 8, 9, 10, 17, 18, 19],
    "ss": list(range(7)),  # These index the seven sums of squares instead.
    "min": [5, 6, 7, 14, 15, 16],
    "max": [0, 2, 3, 4, 11, 12, 13],
}


def fisher_vectors(
    clouds: Clouds,
    grid: int = 8,
    sigma: float | None = None,
    variant: str = "full",
    raw: bool = False,
    mixture: Mixture | None = None,
) -> Any:
    """Compute the 3DmFV of each cloud on a grid of Gaussians that fills [-1, 1]³.

    Args:
        clouds: A (B, N, 3) array or tensor, or a list of (N, 3) clouds of any lengths. See `normalize`.
        grid: The number of Gaussians along each axis, up to 64.
        sigma: The Gaussians' standard deviation, in the clouds' unit. The default is 1 / grid.
        variant: "full" gives 20 channels. "fv" gives the 7 sums, "ss" the 7 sums of squares, "max" the
            7 maxima and "min" the 6 minima.
        raw: Omit the signed square root and the L2 normalization.
        mixture: K Gaussians to use instead of the grid, as `fit_mixture` returns them.

    Returns:
        float32 (B, channels, grid, grid, grid), or (B, channels, K) with a `mixture`. It is a tensor on the
        clouds' device if the clouds are tensors, and else an array.
    """
    variant = validate_choice("variant", variant, VARIANTS)
    batch = _validate_and_collate(clouds, grid, sigma, mixture)
    return convert_to_input_type(clouds, encode_batch(batch, int(grid), sigma, variant, bool(raw), mixture))


def point_terms(clouds: Clouds, grid: int = 8, sigma: float | None = None, mixture: Mixture | None = None) -> Any:
    """Return each point's gradients with respect to α, μ and σ of the K Gaussians, before any reduction.

    The result is (B, N, 7, K), or a list of (N, 7, K) if `clouds` is a list. The arguments are those of
    `fisher_vectors`.
    """
    batch = _validate_and_collate(clouds, grid, sigma, mixture)
    terms = torch.cat(reference.compute_point_terms(batch.points, mixture or build_grid_mixture(grid, sigma)), 1)
    if hasattr(clouds, "shape"):
        return convert_to_input_type(clouds, terms.unflatten(0, (len(batch), -1)))
    return [convert_to_input_type(clouds, cloud_terms) for cloud_terms in split_points(terms, batch.ptr)]


def encode_batch(
    batch: Batch,
    grid: int,
    sigma: float | None = None,
    variant: str = "full",
    raw: bool = False,
    mixture: Mixture | None = None,
) -> Tensor:
    """Return `fisher_vectors` of `batch` as a tensor, without validation."""
    sigma = 1 / grid if sigma is None else float(sigma)
    squares = variant == "ss"
    if needs_gradient(batch.points):
        gaussians = mixture or build_grid_mixture(grid, sigma)
        vectors = reference.compute_vectors_reference(batch.points, batch.ptr, gaussians, squares, raw)
    else:
        parameters = torch.column_stack(mixture).detach() if mixture else None
        vectors = fisher_vectors_operator(batch.points, batch.ptr, grid, sigma, parameters, squares, raw)
    if variant not in ("full", "ss"):  # Indexing with a list would copy that list to the device.
        vectors = torch.stack([vectors[:, channel] for channel in CHANNELS[variant]], 1)
    return vectors if mixture else vectors.view(-1, vectors.shape[1], grid, grid, grid)


def _validate_and_collate(clouds: Clouds, grid: int, sigma: float | None, mixture: Mixture | None) -> Batch:
    if not isinstance(grid, Integral) or not 1 <= grid <= MAX_GRID:
        raise PointfoldError(f"grid must be an integer from 1 to {MAX_GRID}, not {grid!r}")
    if sigma is not None and not (isinstance(sigma, Real) and 1e-4 <= sigma <= 1e4):
        raise PointfoldError(f"sigma must be a number from 0.0001 to 10,000, not {sigma!r}")
    if mixture is not None:
        validate_mixture(mixture)
    batch, max_abs_coordinate = collate_clouds(clouds)
    if max_abs_coordinate > _GRID_BOUND and mixture is None:
        _check_inside_grid(batch)
    return batch


def _check_inside_grid(batch: Batch) -> None:
    if batch.points.is_cpu:
        x, y, z = np.abs(batch.points.detach().numpy()).T
        is_outside = np.maximum(np.maximum(x, y), z) > _GRID_BOUND
    else:
        is_outside = (batch.points.abs().amax(1) > _GRID_BOUND).cpu().numpy()
    ptr = batch.ptr.numpy()
    outside_fractions = np.add.reduceat(is_outside, ptr[:-1], dtype=np.int64) / np.diff(ptr)
    if outside_fractions.max() > 0.5:
        cloud_index = outside_fractions.argmax()
        raise PointfoldError(
            f"cloud {cloud_index} lies mostly outside the grid, which spans -1 to 1. Call pf.normalize first."
        )
