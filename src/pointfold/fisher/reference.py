"""The PyTorch reference implementation of 3DmFV: the paper's equations, and the path for gradients and export."""

import torch
from torch import Tensor

from pointfold.fisher.mixture import Mixture
from pointfold.ops.gather import split_points


def compute_point_terms(points: Tensor, mixture: Mixture) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of the (..., N, 3) `points` with respect to the K Gaussians of `mixture`.

    They are (..., N, 1, K) for the weights, and (..., N, 3, K) each for the means and the deviations.
    """
    weights, means, deviations = (values.to(points) for values in mixture)
    u = (points[..., None] - means.T) / deviations.T
    log_priors = weights.log() - deviations.log().sum(1)
    posteriors = torch.softmax(log_priors - log_priors.amax(0) - 0.5 * u.square().sum(-2, keepdim=True), dim=-1)
    scaled = posteriors / weights.sqrt()
    return scaled - weights.sqrt(), scaled * u, scaled * 0.5**0.5 * (u.square() - 1)


def compute_statistics(points: Tensor, mixture: Mixture, squares: bool = False) -> Tensor:
    """Return the raw (..., 20, K) channels of the (..., N, 3) `points`, or with `squares` the 7 sums of squares."""
    terms = compute_point_terms(points, mixture)
    if squares:
        channels = [term.square().sum(-3) for term in terms]
    else:
        channels = [terms[0].amax(-3), terms[0].sum(-3)]
        for term in terms[1:]:
            channels += [term.amax(-3), term.amin(-3), term.sum(-3)]
    return torch.cat(channels, -2) / points.shape[-2]


def normalize_statistics(statistics: Tensor) -> Tensor:
    """Return the signed square root of the (..., C, K) `statistics`, with unit L2 norm across the K Gaussians."""
    # The lower bound keeps the gradient of the square root finite at zero.
    roots = statistics.sign() * statistics.abs().clamp(min=1e-30).sqrt()
    return roots / roots.square().sum(-1, keepdim=True).clamp(min=1e-12).sqrt()


def compute_vectors_reference(points: Tensor, ptr: Tensor, mixture: Mixture, squares: bool, raw: bool) -> Tensor:
    """Return the (B, 20 or 7, K) vectors of the clouds `points[ptr[b] : ptr[b + 1]]`, normalized unless `raw`."""
    statistics = torch.stack([compute_statistics(cloud, mixture, squares) for cloud in split_points(points, ptr)])
    return statistics if raw else normalize_statistics(statistics)
