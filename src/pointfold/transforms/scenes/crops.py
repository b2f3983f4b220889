"""Augmented circular crops of stored scenes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pointfold.ops.blocks.lattice import BLOCK_UNITS, FEATURE_UNITS, VOXEL_UNITS
from pointfold.transforms.scenes.crop_kernel import gather_features, select_crop_points
from pointfold.transforms.scenes.tiles import Tile

_MAX_CROP_POINTS = 1_000_000  # Denser blocks are thinned.


@dataclass(frozen=True)
class CropConfig:
    """How crops are drawn and augmented. Each also has a random yaw, mirror and position on the lattice."""

    radius: float = 24  # In voxels.
    class_exponent: float = 0.3  # A crop is centered on a class with a probability ∝ its point count ** this.
    max_scale: float = 1.2
    thinning_probability: float = 0.5
    min_density: float = 0.25  # The least fraction of its points that a thinned crop keeps.
    feature_dropout: float = 0.2  # The probability that a crop lacks a feature.
    feature_jitter: float = 0.2  # The deviation of a feature's shift, and of the logarithm of its gain.


class Crop(NamedTuple):
    """The M points of a crop."""

    coordinates: np.ndarray  # (M, 3) int32, transformed. x and y are from 0 to 2 radius + `alignment` voxels.
    features: np.ndarray  # (M, F) int16
    rows: np.ndarray  # (M,) each point's row in the source
    cells: np.ndarray  # (M,) each point's raster cell in the source, counted over all blocks
    height_transform: tuple[float, float]  # The gain and the shift that were applied to z.


class Cropper:
    """Cuts crops out of the blocks of `source`, which may hold several scenes."""

    def __init__(
        self, source: Tile, channels: np.ndarray, channel_names: list[str], alignment: int, config: CropConfig
    ) -> None:
        """`channels` are the feature channels to keep, and `channel_names` their features.

        `alignment` is the width of the network's coarsest voxel, in finest voxels.
        """
        self.source = source
        self.channels = channels
        self.alignment = alignment
        self.config = config
        self._channel_features = np.unique(np.array(channel_names, str), return_inverse=True)[1]

    def cut_crop(self, scene: slice, block: int, point: np.ndarray, generator: np.random.Generator) -> Crop:
        """Cut a crop out of the blocks `scene` that holds the (3,) coordinates `point` of the block `block`."""
        source, config = self.source, self.config
        radius = config.radius * VOXEL_UNITS
        scale = config.max_scale ** generator.uniform(-1, 1)
        center = point[:2] + generator.uniform(-0.4, 0.4, 2) * radius / scale

        reach = int(2 * radius / scale) // BLOCK_UNITS + 1
        key = source.keys[block]
        first, stop = scene.start + np.searchsorted(source.keys[scene, 0], [key[0] - reach, key[0] + reach + 1])
        corners = (source.keys[first:stop] - key) * BLOCK_UNITS - center
        is_near = np.hypot(*np.clip(0, corners, corners + BLOCK_UNITS).T) < radius / scale
        blocks = first + np.flatnonzero(is_near)

        angle = generator.uniform(0, 2 * np.pi)
        matrix = scale * np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
        matrix[0] *= generator.choice([-1, 1])
        matrix[2, 2] *= config.max_scale ** generator.uniform(-0.5, 0.5)
        translation = generator.uniform(0, self.alignment * VOXEL_UNITS, 3)
        translation += radius, radius, -matrix[2, 2] * point[2]

        density = config.min_density ** generator.random() if generator.random() < config.thinning_probability else 1.0
        density = min(density, _MAX_CROP_POINTS / (source.offsets[blocks + 1] - source.offsets[blocks]).sum())
        arguments = source.coordinates, source.offsets, blocks, corners[is_near], matrix, translation, radius
        coordinates, rows, cells = select_crop_points(*arguments, density, int(generator.integers(2**62)))
        if not len(rows):  # Thinning removed `point` and all others.
            coordinates, rows, cells = select_crop_points(*arguments, 1.0, 0)
        return Crop(coordinates, self._augment_features(rows, generator), rows, cells, (matrix[2, 2], translation[2]))

    def _augment_features(self, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """A feature's channels share most of their jitter, as the contrast and brightness of a color do."""
        shared = generator.standard_normal((2, len(self.channels)))[:, self._channel_features]
        noise = shared + 0.3 * generator.standard_normal(shared.shape)
        log_gains, shifts = self.config.feature_jitter * noise.clip(-2.5, 2.5)
        is_kept = generator.random(len(self.channels))[self._channel_features] >= self.config.feature_dropout
        gains = np.exp(log_gains) * is_kept
        return gather_features(self.source.features, rows, self.channels, gains, shifts * FEATURE_UNITS)
