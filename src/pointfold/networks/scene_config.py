"""The size and the constants of the scene network, which its PyTorch and packed implementations share."""

from dataclasses import dataclass

import numpy as np

from pointfold.ops.blocks.lattice import BLOCK_VOXELS
from pointfold.ops.voxel_statistics.descriptor_kernel import POINT_GEOMETRY_WIDTH

_POINT_OFFSET_GAIN = 4.0  # Brings a point's offsets, which are fractions of a voxel, to a deviation near 1.


@dataclass(frozen=True)
class SceneNetConfig:
    """The size of a `SceneNet`. Each tuple has one entry for each level, finest first."""

    widths: tuple[int, ...] = (32, 48, 64, 96)  # Multiples of 16.
    encoder_blocks: tuple[int, ...] = (1, 1, 1, 2)  # At least 1.
    decoder_blocks: tuple[int, ...] = (1, 1, 1, 0)
    expansion: int = 2
    point_width: int = 32

    @property
    def receptive_radius(self) -> int:
        """How far, in voxels along x or y, a point outside a set of whole blocks can change a label inside it."""
        reach = 0  # Of the levels so far: how many voxels past a boundary of the coarsest grid their outputs read.
        for level, block_count in enumerate(self.encoder_blocks):
            reach = max(reach, 2**level) + block_count * 2**level
        spread = 0  # How far past the boundary the decoder reads the encoder's outputs.
        for level, block_count in enumerate(self.decoder_blocks):
            spread = (-(-spread // 2**level) + block_count) * 2**level
        return reach + spread

    @property
    def halo_blocks(self) -> int:
        """The receptive radius in whole blocks."""
        return -(-self.receptive_radius // BLOCK_VOXELS)


def build_point_gains(channel_count: int) -> np.ndarray:
    """Return the factor of each input of the point head, for points with `channel_count` feature channels."""
    return np.array([_POINT_OFFSET_GAIN] * POINT_GEOMETRY_WIDTH + [1.0] * channel_count, np.float32)
