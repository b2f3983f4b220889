"""SciPy reference for one group of `fit_footprints`."""

import numpy as np
from scipy.spatial import ConvexHull


def fit_footprint(xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the hull vertices of (N, 2) `xy`, and the length and width of its rectangle of least perimeter."""
    hull = xy[ConvexHull(xy).vertices]
    vertices = hull @ (1, 1j)
    rotated = vertices * np.exp(-1j * np.angle(vertices - np.roll(vertices, 1)))[:, None]
    sizes = np.stack([np.ptp(rotated.real, axis=1), np.ptp(rotated.imag, axis=1)], axis=1)
    return hull, np.sort(sizes[sizes.sum(1).argmin()])[::-1]
