"""The validation split of scenes: whole squares of ground, chosen by location across all files."""

from typing import NamedTuple

import numpy as np

from pointfold.ops.blocks.lattice import BLOCK_UNITS, VOXEL_UNITS

BUFFER_UNITS = 4 * VOXEL_UNITS  # Labels this close to a validation block are not learned.
_MIN_SQUARES = 100  # With fewer squares of 2 × 2 blocks, a square is one block.
_MAX_VALIDATION_POINTS = 5_000_000
_MAX_CLASS_EXCESS = 2.0  # No class gives up more than this multiple of the validation fraction.


class BlockSplit(NamedTuple):
    """The role of each of the store's B blocks."""

    is_validation: np.ndarray  # (B,) bool
    borders: np.ndarray  # (B, 3, 3) bool: whether the block at each x and y offset from -1 to 1 is for validation

    def find_excluded_points(self, blocks: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """Return (P,) bool: which points, given by block and (P, 3) coordinates in it, must not be learned from."""
        sides = (coordinates[:, :2] >= BUFFER_UNITS).astype(np.int8) + (
            coordinates[:, :2] >= BLOCK_UNITS - BUFFER_UNITS
        )
        x, y = sides.T
        borders = self.borders
        return borders[blocks, 1, 1] | borders[blocks, x, 1] | borders[blocks, 1, y] | borders[blocks, x, y]


def split_blocks(keys: np.ndarray, class_counts: np.ndarray, fraction: float, seed: int) -> BlockSplit:
    """Hold out squares, in random order, until they hold `fraction` of the labeled points.

    `keys` is (B, 2), and `class_counts` is (B, classes). Blocks with the same key, from overlapping files, have the
    same role. A square that holds too much of some class is passed over, so small data may get no validation split.
    """
    squares, square_of_block = np.unique(_pack_keys(keys >> 1), return_inverse=True)
    if len(squares) < _MIN_SQUARES:
        squares, square_of_block = np.unique(_pack_keys(keys), return_inverse=True)
    square_counts = np.zeros((len(squares), class_counts.shape[1]), np.int64)
    np.add.at(square_counts, square_of_block, class_counts)
    totals = square_counts.sum(0)
    target = min(fraction * totals.sum(), _MAX_VALIDATION_POINTS)
    limits = min(_MAX_CLASS_EXCESS * fraction, (1 + fraction) / 2) * totals

    is_held_out = np.zeros(len(squares), bool)
    held_counts = np.zeros_like(totals)
    for square in np.random.default_rng(seed).permutation(np.flatnonzero(square_counts.any(1))):
        if held_counts.sum() >= target:
            break
        counts = held_counts + square_counts[square]
        if np.all(counts <= limits) and counts.sum() <= 1.25 * target:
            is_held_out[square] = True
            held_counts = counts
    is_validation = is_held_out[square_of_block]
    offsets = np.moveaxis(np.mgrid[-1:2, -1:2], 0, -1)
    return BlockSplit(
        is_validation, np.isin(_pack_keys(keys[:, None, None] + offsets), _pack_keys(keys[is_validation]))
    )


def _pack_keys(keys: np.ndarray) -> np.ndarray:
    return (keys[..., 0] << 32) + keys[..., 1]
