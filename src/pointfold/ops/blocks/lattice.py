"""The integer lattice of a scene. It is fixed in the file's coordinates, so no tile or file boundary moves it.

A voxel is 256 lattice units wide. A block is a vertical prism of 32 × 32 voxels, and holds 8 × 8 raster cells.
"""

VOXEL_BITS = 8
CELL_BITS = VOXEL_BITS + 2
BLOCK_BITS = VOXEL_BITS + 5
VOXEL_UNITS = 1 << VOXEL_BITS
BLOCK_UNITS = 1 << BLOCK_BITS
BLOCK_VOXELS = BLOCK_UNITS // VOXEL_UNITS
BLOCK_CELLS = BLOCK_UNITS >> CELL_BITS

# Added before rounding down. Files hold multiples of a round step, which would otherwise lie exactly on the lattice,
# where the rounding error of a file's offset would decide their voxel.
LATTICE_PHASE = 0.3819660112501051

# Points at or beyond these coordinates, in lattice units, are not classified.
MAX_HORIZONTAL_UNITS = 2.0**43
MAX_VERTICAL_UNITS = 2.0**29

NO_HEIGHT = 2**30  # The height of a raster cell that holds no point.
MISSING = -32768  # An int16 point feature that has no value.
FEATURE_UNITS = 1024  # Point features are fixed-point numbers with this value for 1, so that their sums are exact.
