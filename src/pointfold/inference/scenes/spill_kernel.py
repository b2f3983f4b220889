"""Numba kernels for points that are stored by block."""

import numpy as np

from pointfold.ops.blocks.lattice import VOXEL_BITS
from pointfold.runtime.jit import jit_helper, jit_kernel

SKETCH_BITS = 9  # A block's voxel sketch samples one voxel in 2**SKETCH_BITS.


@jit_kernel
def scatter_segments(source: np.ndarray, counts: np.ndarray, target_starts: np.ndarray, target: np.ndarray) -> None:
    """Copy consecutive segments of `counts` elements from the flat `source` to `target_starts` in the flat `target`."""
    position = np.uint64(0)
    for segment in range(len(counts)):
        start = np.uint64(target_starts[segment])
        for index in range(np.uint64(counts[segment])):
            target[start + index] = source[position + index]
        position += np.uint64(counts[segment])


@jit_helper
def _hash_position(seed: np.uint64, x: int, y: int, z: int) -> np.uint64:
    value = (seed ^ np.uint64(np.int64(z) << 32 | np.int64(x) << 16 | np.int64(y))) * np.uint64(0xBF58476D1CE4E5B9)
    return (value ^ (value >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)


@jit_kernel
def fill_block_footprints(
    keys: np.ndarray,
    offsets: np.ndarray,
    coordinates: np.ndarray,
    bounds: np.ndarray,
    hashes: np.ndarray,
    sketches: np.ndarray,
) -> None:
    """Fill the `bounds`, `hashes` and `sketches` of a `Footprint`, for the blocks in the first three arguments."""
    for block in range(len(keys)):
        seed = np.uint64(keys[block, 0] * 0x9E3779B97F4A7C1 + keys[block, 1] * 0x2545F4914F6CDD1D)
        min_x = min_y = np.int32(2**31 - 1)
        max_x = max_y = np.int32(0)
        min_hash = np.uint64(2**64 - 1)
        sketch = np.uint64(0)
        for index in range(np.uint64(offsets[block]), np.uint64(offsets[block + 1])):
            x = coordinates[index, 0]
            y = coordinates[index, 1]
            z = coordinates[index, 2]
            min_x = min(min_x, x)
            min_y = min(min_y, y)
            max_x = max(max_x, x)
            max_y = max(max_y, y)
            min_hash = min(min_hash, _hash_position(seed, x, y, z))
            voxel_hash = _hash_position(seed, x >> VOXEL_BITS, y >> VOXEL_BITS, z >> VOXEL_BITS)
            bit = voxel_hash >> np.uint64(64 - 6 - SKETCH_BITS)
            if bit < 64:
                sketch |= np.uint64(1) << bit
        bounds[block, 0, 0] = min_x
        bounds[block, 0, 1] = min_y
        bounds[block, 1, 0] = max_x
        bounds[block, 1, 1] = max_y
        hashes[block] = min_hash
        sketches[block] = sketch
