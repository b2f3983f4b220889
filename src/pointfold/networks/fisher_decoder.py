"""The learned inverse of 3DmFV (the paper's section 3.2), and the two distances that it is trained with."""

import torch
from torch import Tensor, nn

from pointfold.networks.inception import build_fully_connected, build_inception_body


class FisherDecoder(nn.Module):
    """The classifier's body and two fully connected layers, from a 3DmFV on `grid`³ Gaussians to `points` points."""

    def __init__(self, grid: int = 8, points: int = 1024) -> None:
        super().__init__()
        self.body, body_width = build_inception_body(20, grid)
        self.head = nn.Sequential(build_fully_connected(body_width, points), nn.Linear(points, 3 * points))

    def forward(self, vectors: Tensor) -> Tensor:
        """Return (B, points, 3) clouds for (B, 20, grid, grid, grid) `vectors`."""
        return self.head(self.body(vectors.movedim(1, -1).contiguous())).unflatten(1, (-1, 3))

    @staticmethod
    def compute_loss(decoded: Tensor, clouds: Tensor) -> Tensor:
        """Return the mean Chamfer plus earth mover's distance between (B, N, 3) `decoded` and `clouds`."""
        return (compute_chamfer_distance(decoded, clouds) + compute_earth_movers_distance(decoded, clouds)).mean()


def compute_chamfer_distance(a: Tensor, b: Tensor) -> Tensor:
    """Return the (B,) mean squared distance from (B, N, 3) `a` to (B, M, 3) `b`, plus that from `b` to `a`."""
    distances = torch.cdist(a.detach().float(), b.detach().float())
    nearest_in_b = b.take_along_dim(distances.argmin(2)[:, :, None], 1)
    nearest_in_a = a.take_along_dim(distances.argmin(1)[:, :, None], 1)
    return (a - nearest_in_b).square().sum(2).mean(1) + (b - nearest_in_a).square().sum(2).mean(1)


def compute_earth_movers_distance(a: Tensor, b: Tensor) -> Tensor:
    """Return the (B,) mean distance between (B, N, 3) `a` and `b` under the optimal one-to-one matching."""
    from scipy.optimize import linear_sum_assignment

    costs = torch.cdist(a.detach().float(), b.detach().float()).cpu().numpy()
    matches = torch.stack([torch.from_numpy(linear_sum_assignment(cost)[1]) for cost in costs])
    return (a - b.take_along_dim(matches.to(b.device)[:, :, None], 1)).norm(dim=2).mean(1)
