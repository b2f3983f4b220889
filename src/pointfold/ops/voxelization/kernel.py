"""Numba kernels that group points into voxels and find each voxel's neighbors.

Voxels are sorted by x, y and z. A dense table gives the first voxel of each (x, y) column, so it is a perfect hash of
the columns. It has an empty border one column wide, so that no lookup needs a bounds check.
"""

import numpy as np

from pointfold.runtime.jit import jit_kernel

NEIGHBOR_SLOTS = 27
CHILD_SLOTS = 8
DIRECTION_BITS = 5  # An edge is (source voxel << DIRECTION_BITS) | direction.
DIRECTION_MASK = (1 << DIRECTION_BITS) - 1
CENTER_DIRECTION = 13  # A neighbor's direction is 9 (dx + 1) + 3 (dy + 1) + (dz + 1).


@jit_kernel
def group_by_voxel(coordinates: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """Group N > 0 rows of int32 `coordinates` by `coordinates >> bits`, with a stable radix sort.

    Returns the fields of a `VoxelGrid`.
    """
    count = np.uint64(len(coordinates))
    high_x = high_y = np.int32(0)
    low_z = high_z = coordinates[0, 2]
    for row in range(count):
        high_x = max(high_x, coordinates[row, 0])
        high_y = max(high_y, coordinates[row, 1])
        low_z = min(low_z, coordinates[row, 2])
        high_z = max(high_z, coordinates[row, 2])
    low_z >>= bits
    stride = (high_y >> bits) + 3
    column_count = ((high_x >> bits) + 3) * stride

    layer_ends = np.zeros((high_z >> bits) - low_z + 2, np.uint32)
    column_ends = np.zeros(column_count + 1, np.uint32)
    columns = np.empty(count, np.uint32)
    for row in range(count):
        columns[row] = ((coordinates[row, 0] >> bits) + 1) * stride + (coordinates[row, 1] >> bits) + 1
        column_ends[np.uint64(columns[row] + 1)] += 1
        layer_ends[np.uint64((coordinates[row, 2] >> bits) - low_z + 1)] += 1
    for ends in layer_ends, column_ends:
        for index in range(1, len(ends)):
            ends[index] += ends[index - 1]

    by_layer = np.empty(count, np.uint32)
    for row in range(count):
        layer = np.uint64((coordinates[row, 2] >> bits) - low_z)
        by_layer[layer_ends[layer]] = row
        layer_ends[layer] += 1

    # Within a column, rows arrive in the order of z, so a row starts a voxel if the column last saw another layer.
    order = np.empty(count, np.uint32)
    starts_voxel = np.empty(count, np.bool_)
    last_layers = np.full(column_count, -1, np.int32)
    column_starts = np.zeros(column_count + 1, np.int32)
    first = np.uint32(0)
    for layer_index in range(len(layer_ends) - 1):
        for index in range(first, layer_ends[layer_index]):
            column = columns[by_layer[index]]
            is_new = last_layers[column] != layer_index
            last_layers[column] = layer_index
            column_starts[np.uint64(column + 1)] += is_new
            order[column_ends[column]] = by_layer[index]
            starts_voxel[column_ends[column]] = is_new
            column_ends[column] += 1
        first = layer_ends[layer_index]
    for index in range(column_count):
        column_starts[index + 1] += column_starts[index]

    offsets = np.empty(column_starts[-1] + 1, np.uint32)
    voxel_count = np.uint64(0)
    for index in range(count):
        offsets[voxel_count] = index
        voxel_count += np.uint64(starts_voxel[index])
    offsets[voxel_count] = count
    cells = np.empty((voxel_count, 3), np.int32)
    for voxel in range(voxel_count):
        for axis in range(3):
            cells[voxel, axis] = coordinates[order[offsets[voxel]], axis] >> bits
    return order, offsets, cells, column_starts, stride


@jit_kernel
def fill_neighbors(
    start: int,
    stop: int,
    cells: np.ndarray,
    column_starts: np.ndarray,
    stride: int,
    edges: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Fill rows `start` to `stop` of `edges` and `counts` with the occupied voxels of each 3 × 3 × 3 neighborhood."""
    cursors = np.empty(9, np.uint32)
    ends = np.empty(9, np.uint32)
    last_column = -1
    for voxel in range(np.uint64(start), np.uint64(stop)):
        column = (cells[voxel, 0] + 1) * stride + cells[voxel, 1] + 1
        if column != last_column:
            last_column = column
            for side in range(9):
                other = np.uint64(column + (side // 3 - 1) * stride + side % 3 - 1)
                cursors[side] = column_starts[other]
                ends[side] = column_starts[other + np.uint64(1)]
        below = cells[voxel, 2] - 1
        count = np.uint64(0)
        for side in range(9):
            source, end = np.uint64(cursors[side]), np.uint64(ends[side])
            while source < end and cells[source, 2] < below:
                source += np.uint64(1)
            cursors[side] = source
            while source < end and cells[source, 2] <= below + 2:
                edges[voxel, count] = (np.int64(source) << DIRECTION_BITS) + 3 * side + cells[source, 2] - below
                count += np.uint64(1)
                source += np.uint64(1)
        counts[voxel] = count


@jit_kernel
def fill_children(
    child_cells: np.ndarray,
    order: np.ndarray,
    offsets: np.ndarray,
    edges: np.ndarray,
    counts: np.ndarray,
    parents: np.ndarray,
) -> None:
    """Fill `edges` and `counts` with each voxel's children, and `parents` with each child's voxel."""
    for voxel in range(len(counts)):
        counts[voxel] = offsets[voxel + 1] - offsets[voxel]
        for slot in range(counts[voxel]):
            child = order[offsets[voxel] + slot]
            octant = 4 * (child_cells[child, 0] & 1) + 2 * (child_cells[child, 1] & 1) + (child_cells[child, 2] & 1)
            edges[voxel, slot] = (np.int64(child) << DIRECTION_BITS) + octant
            parents[child] = voxel
