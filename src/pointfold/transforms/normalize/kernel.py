"""The Numba kernel of `normalize`."""

import numpy as np

from pointfold.runtime.jit import jit_kernel


@jit_kernel
def normalize_clouds(first: int, last: int, points: np.ndarray, ptr: np.ndarray, out: np.ndarray) -> None:
    """Normalize the clouds from `first` to `last` of the (T, 3) float64 `points` into the (T, 3) float32 `out`."""
    for cloud in range(first, last):
        source = points[ptr[cloud] : ptr[cloud + 1]]
        normalized = out[ptr[cloud] : ptr[cloud + 1]]
        x0, y0, z0 = source[0, 0], source[0, 1], source[0, 2]  # Sums relative to one point keep their precision.
        x = y = z = 0.0
        for i in range(len(source)):
            x += source[i, 0] - x0
            y += source[i, 1] - y0
            z += source[i, 2] - z0
        x, y, z = x / len(source), y / len(source), z / len(source)
        squared_radius = 0.0
        for i in range(len(source)):
            dx, dy, dz = source[i, 0] - x0 - x, source[i, 1] - y0 - y, source[i, 2] - z0 - z
            squared_radius = max(squared_radius, dx**2 + dy**2 + dz**2)
        scale = 1 / np.sqrt(max(squared_radius, 1e-300))
        for i in range(len(source)):
            normalized[i, 0] = (source[i, 0] - x0 - x) * scale
            normalized[i, 1] = (source[i, 1] - y0 - y) * scale
            normalized[i, 2] = (source[i, 2] - z0 - z) * scale
