"""How unlike the training data a scene is. Above 1, a prediction is flagged `unknown`."""

from typing import NamedTuple

import numpy as np

from pointfold.ops.blocks.lattice import BLOCK_VOXELS
from pointfold.ops.voxelization import voxelize
from pointfold.transforms.scenes.pyramid import FIXED_WIDTH, VoxelLevel

NOVELTY_LEVEL = 2  # The pyramid level whose descriptors are compared. Finer ones depend too much on the scan pattern.
_SHRINKAGE = 0.01
_LIMIT_QUANTILE = 0.9
_LIMIT_MARGIN = 2.0


def compute_block_means(levels: list[VoxelLevel]) -> tuple[np.ndarray, np.ndarray]:
    """Average the geometric descriptors of NOVELTY_LEVEL in each of the B blocks of a pyramid.

    Returns the (B, FIXED_WIDTH) means and the (B,) voxel counts, in the order of the blocks' keys.
    """
    level = levels[NOVELTY_LEVEL]
    cells = level.grid.cells
    blocks = voxelize(cells * np.array([1, 1, 0], np.int32), (BLOCK_VOXELS >> NOVELTY_LEVEL).bit_length() - 1)
    descriptors = level.describe(0, len(cells))[blocks.order, :FIXED_WIDTH]
    counts = np.diff(blocks.offsets).astype(np.int64)
    sums = np.add.reduceat(descriptors, blocks.offsets[:-1], dtype=np.float64)
    return sums / counts[:, None], counts


class SceneNovelty(NamedTuple):
    """The Mahalanobis distance of a block's mean descriptor from those of the training data's blocks.

    A scene's novelty is the geometric mean of its blocks' squared distances, weighted by their voxel counts and divided
    by the limit. Logarithms add up over tiles, and no small part of a scene can dominate them.
    """

    mean: np.ndarray  # (FIXED_WIDTH,)
    whitening: np.ndarray  # (FIXED_WIDTH, FIXED_WIDTH). It includes the limit.

    def compute_log_distances(self, block_means: np.ndarray) -> np.ndarray:
        """Return the (B,) logarithms of the squared distances of `block_means`, as fractions of the limit."""
        whitened = np.einsum("bi,ji->bj", block_means - self.mean, self.whitening)
        return np.log(np.square(whitened).sum(1) + 1e-12)


def fit_scene_novelty(samples: list[tuple[np.ndarray, np.ndarray]]) -> SceneNovelty:
    """Fit to the block means and voxel counts of training `samples`, which also set the limit."""
    means, counts = map(np.concatenate, zip(*samples, strict=True))
    covariance = np.cov(means.T, aweights=counts, bias=True)
    covariance += np.diag(_SHRINKAGE * covariance.diagonal() + 1e-6)
    novelty = SceneNovelty(np.average(means, 0, counts), np.linalg.inv(np.linalg.cholesky(covariance)))
    scores = [np.average(novelty.compute_log_distances(means), weights=weights) for means, weights in samples]
    limit = _LIMIT_MARGIN * max(np.exp(np.quantile(scores, _LIMIT_QUANTILE)), 1)
    return novelty._replace(whitening=novelty.whitening / limit**0.5)
