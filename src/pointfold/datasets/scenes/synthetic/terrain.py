"""Random terrain."""

from collections.abc import Callable

import numpy as np

type Terrain = Callable[[np.ndarray], np.ndarray]  # From (N, 2) positions to (N,) heights.


def create_terrain(generator: np.random.Generator, slope: float, is_smooth: bool = False) -> Terrain:
    """Return hills with the typical gradient `slope`, and with bumps, ridges, gullies and banks unless `is_smooth`."""
    wavelengths = np.geomspace(60 if is_smooth else 6, 500, 12) * generator.uniform(0.8, 1.25, 12)
    angles = generator.uniform(0, 2 * np.pi, 12)
    frequencies = 2 * np.pi / wavelengths * np.stack([np.cos(angles), np.sin(angles)])
    phases = generator.uniform(0, 2 * np.pi, 12)
    gradients = (wavelengths / 500) ** generator.uniform(0.2, 0.6) * generator.uniform(0.3, 1, 12)
    amplitudes = 1.4 * slope * gradients / np.linalg.norm(gradients) * wavelengths / (2 * np.pi)
    sharpness = generator.choice([0, 1, -1], 12, p=[0.7, 0.15, 0.15]) * (not is_smooth)  # A wave, gully or ridge.
    bank_waves = generator.integers(7, 11, 2)
    bank_heights = generator.uniform(0, 1, 2) ** 2 * (1.5 + 10 * slope) * (slope > 0 and not is_smooth)
    bank_steepness = wavelengths[bank_waves] / (2 * np.pi) / (bank_heights + 0.5) * generator.uniform(1, 5, 2)

    def compute_heights(positions: np.ndarray) -> np.ndarray:
        waves = np.sin((positions @ frequencies + phases).astype(np.float32))
        hills = np.where(sharpness == 0, waves, sharpness * np.abs(waves)) @ amplitudes
        return (
            hills + np.tanh((waves[:, bank_waves] + 0.3 * waves[:, bank_waves - 1]) * bank_steepness) @ bank_heights / 2
        )

    return compute_heights
