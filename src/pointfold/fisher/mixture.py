"""The Gaussian mixtures that a Fisher vector is computed against."""

import warnings
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointfold.core.errors import PointfoldError
from pointfold.runtime.tensors import Clouds, collate_clouds

_POINTS_PER_COMPONENT = 200  # The sample size for expectation maximization.


class Mixture(NamedTuple):
    """K Gaussians with diagonal covariances."""

    weights: Tensor  # (K,) positive
    means: Tensor  # (K, 3)
    deviations: Tensor  # (K, 3) positive standard deviations


def build_grid_mixture(grid: int, sigma: float | None = None, device: torch.device | None = None) -> Mixture:
    """Return `grid`³ float64 Gaussians of equal weight that fill [-1, 1]³, on `device`. x varies slowest.

    `sigma` is their standard deviation, 1 / grid by default.
    """
    grid_centers = (2 * torch.arange(grid, dtype=torch.float64, device=device) + 1) / grid - 1
    means = torch.stack(torch.meshgrid(grid_centers, grid_centers, grid_centers, indexing="ij"), 3).flatten(0, 2)
    return Mixture(torch.full_like(means[:, 0], grid**-3), means, torch.full_like(means, sigma or 1 / grid))


def select_mixture(grid: int, sigma: float, parameters: Tensor | None, device: torch.device) -> Mixture:
    """Return the mixture whose weight, mean and deviations are the rows of the (K, 7) `parameters`.

    If `parameters` is None, return `build_grid_mixture(grid, sigma, device)`.
    """
    if parameters is None:
        return build_grid_mixture(grid, sigma, device)
    return Mixture(parameters[:, 0], parameters[:, 1:4], parameters[:, 4:])


def fit_mixture(clouds: Clouds, components: int = 125, seed: int = 0) -> Mixture:
    """Fit `components` diagonal Gaussians to a sample of the points of `clouds`, by expectation maximization.

    `seed` determines the sample and the initialization. The result has float32 tensors on the CPU.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    batch, _ = collate_clouds(clouds)
    points = batch.points.detach().cpu().numpy()
    if not 1 <= components <= len(points) // 2:
        raise PointfoldError(f"{len(points):,} points cannot fit {components} Gaussians: each needs at least 2 points")
    sample_size = min(len(points), _POINTS_PER_COMPONENT * components)
    row_indices = np.random.default_rng(seed).choice(len(points), sample_size, replace=False)
    estimator = GaussianMixture(components, covariance_type="diag", reg_covar=1e-5, random_state=seed % 2**32)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(points[row_indices].astype(np.float64))
    arrays = estimator.weights_, estimator.means_, estimator.covariances_**0.5
    return Mixture(*(torch.from_numpy(array).float() for array in arrays))


def validate_mixture(mixture: Mixture) -> None:
    """Raise PointfoldError unless `mixture` has the types, shapes and ranges that `Mixture` specifies."""
    if isinstance(mixture, Mixture) and all(isinstance(item, Tensor) and item.isfinite().all() for item in mixture):
        weights, means, deviations = mixture
        has_valid_shapes = weights.ndim == 1 and (*weights.shape, 3) == means.shape == deviations.shape
        if has_valid_shapes and len(weights) > 0 and weights.min() > 0 and deviations.min() > 0:
            return
    raise PointfoldError(
        "mixture must be a Mixture of finite tensors: K positive weights, (K, 3) means and (K, 3) positive deviations"
    )
