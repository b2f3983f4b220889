"""The hierarchy of entries and the grid of anchors, which every implementation of the ellipsoid maps shares.

Entry 0 is the whole cloud. Each level follows, with the children of one parent adjacent.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from operator import mul

import numpy as np

from pointfold.runtime.simd import LANES

KMEANS_STEPS = 10  # A fixed count, which ends within a few percent of converged k-means.


def compute_level_sizes(counts: Sequence[int]) -> list[int]:
    """Return the entry count of each level, from level 0. `counts` holds the children per parent of the later ones."""
    return [1, *accumulate(counts, mul)]


@lru_cache(maxsize=8)
def compute_anchor_angles(resolution: int) -> np.ndarray:
    """Return (4, padded resolution) float32: the azimuths' cosines and sines, and then the polar angles'."""
    indices = np.arange(-(-resolution // LANES) * LANES)
    azimuths = 2 * np.pi * indices / resolution
    polar_angles = np.pi * (indices + 0.5) / resolution
    return np.array([np.cos(azimuths), np.sin(azimuths), np.cos(polar_angles), np.sin(polar_angles)], np.float32)


@lru_cache(maxsize=8)
def compute_anchor_directions(resolution: int) -> np.ndarray:
    """Return the pixels' (3, resolution²) float32 unit vectors. The azimuth varies slowest."""
    azimuth_cosines, azimuth_sines, polar_cosines, polar_sines = compute_anchor_angles(resolution)[:, :resolution]
    x = np.outer(azimuth_cosines, polar_sines)
    y = np.outer(azimuth_sines, polar_sines)
    z = np.tile(polar_cosines, (resolution, 1))
    return np.array([x, y, z]).reshape(3, -1)
