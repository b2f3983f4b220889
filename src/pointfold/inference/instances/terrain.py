"""A ground filter for hilly terrain under buildings and vegetation.

The lowest point of each column is a node of a graph, in which gentle slopes connect. A connected part that stands
above its neighbors is a roof or a crown, whatever its width. Such parts are removed until the ground remains.
`raised_land` exempts land above cliffs and walls.
"""

from typing import NamedTuple

import numpy as np

from pointfold.inference.instances.raised_land import find_rock, is_plateau
from pointfold.inference.instances.sample import compute_quantile
from pointfold.ops.graphs import label_components
from pointfold.ops.kd_tree import find_nearest_neighbors
from pointfold.ops.planes import fit_local_planes
from pointfold.ops.sparse_voxels import find_lowest_rows, voxelize_points

_COLUMN_WIDTH = 5.0  # in point spacings
_NEIGHBOR_COUNT = 9
_MAX_RESIDUAL = 0.1  # of a smooth slope, in column widths
_MIN_SLOPE_COSINE = 0.6
_STRICT_FRACTION = 0.4
_MAX_LOCAL_SLOPE = 0.25  # over up to `_LOCAL_DISTANCE`
_LOCAL_DISTANCE = 1.5  # in column widths
_MAX_DISTANT_SLOPE = 0.15
_MIN_RAISED_FRACTION = 0.62
_MAX_PIT_SIZE = 3
_MIN_PLATEAU_FRACTION = 0.02  # of the columns
_MAX_ROUND_COUNT = 6
_MIN_TOLERANCE = 0.25  # in column widths
_CLIFF_DISTANCE = 2.0  # in column widths
_MIN_CLIFF_SLOPE = 1.2
_MIN_WALL_SLOPE = 0.7  # where the residual exceeds `_MIN_WALL_RESIDUAL`
_MIN_WALL_RESIDUAL = 0.15  # in column widths
_CHUNK_SIZE = 1 << 20


class Lattice(NamedTuple):
    """The upright frame of a scene, and its point spacing."""

    origin: np.ndarray  # (3,)
    frame: np.ndarray  # (3, 3): the rows are two horizontal axes and up
    spacing: float
    reference_range: float  # If positive, `spacing` holds at this distance from `origin`, and grows in proportion.

    def compute_transform(self, width: float, vertical_scale: float) -> np.ndarray:
        """Return the matrix for voxels `width` spacings wide, and 1 / `vertical_scale` times as high."""
        return np.asarray(self.frame * [[1], [1], [vertical_scale]] / (width * self.spacing))


def find_ground(
    points: np.ndarray,
    rows: np.ndarray,
    lattice: Lattice,
    is_classified: bool = False,
    is_known_ground: np.ndarray | None = None,
) -> np.ndarray:
    """Return (G, 3) points on the ground, in the lattice's frame.

    If `is_classified`, all of `rows` are ground. Otherwise, the (N,) mask `is_known_ground` adds to the estimate.
    """
    _, lowest_rows, lowest, widths = _find_columns(points, rows, lattice)
    if is_classified:
        return lowest
    is_ground = np.zeros(len(lowest), bool)
    is_ground[_filter_columns(lowest, widths)] = True
    is_ground[find_rock(lowest, widths, is_ground)] = True
    if is_known_ground is not None:
        is_ground |= is_known_ground[lowest_rows]
    return np.asarray(lowest[is_ground])


def _find_columns(points: np.ndarray, rows: np.ndarray, lattice: Lattice) -> tuple[np.ndarray, ...]:
    """Return the column of each of `rows`, and each column's lowest row, that point in the frame, and width."""
    transform = lattice.compute_transform(_COLUMN_WIDTH, 0.0)
    columns = voxelize_points(points, rows, lattice.origin, transform, lattice.reference_range)
    lowest_rows = find_lowest_rows(points, rows, columns.indices, len(columns.counts), lattice.frame[2])
    lowest = (points[lowest_rows] - lattice.origin) @ lattice.frame.T
    return columns.indices, lowest_rows, lowest, columns.widths * _COLUMN_WIDTH * lattice.spacing


def measure_heights(
    points: np.ndarray, rows: np.ndarray, lattice: Lattice, ground: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (M,) float32 heights of `points[rows]` above `ground`, and the (M,) mask of the points on it."""
    columns, _, lowest, widths = _find_columns(points, rows, lattice)
    neighbors, distances = find_nearest_neighbors(ground * (1, 1, 0), lowest * (1, 1, 0), _NEIGHBOR_COUNT)
    planes, residuals = fit_local_planes(ground, neighbors)
    gradients = _compute_gradients(planes)
    gradients[distances[:, 0] > 2 * widths] = 0  # A slope is not extrapolated under a wide roof.
    nearest = ground[neighbors[:, 0]]
    intercepts = nearest[:, 2] - np.einsum("ij,ij->i", gradients, nearest[:, :2])
    surfaces = np.column_stack([-gradients, np.ones(len(lowest)), -intercepts])
    tolerances = np.maximum(_MIN_TOLERANCE * widths, 2 * np.minimum(residuals, compute_quantile(residuals, 0.9)))
    # The face of a cliff or a wall is ground up to the level of the ground beside it.
    rises = ground[neighbors, 2] - nearest[:, 2:]
    is_cliff = (neighbors >= 0) & (distances < _CLIFF_DISTANCE * widths[:, None])
    min_slopes = np.where(residuals > _MIN_WALL_RESIDUAL * widths, _MIN_WALL_SLOPE, _MIN_CLIFF_SLOPE)
    is_cliff &= np.abs(rises) > min_slopes[:, None] * np.maximum(distances, widths[:, None])
    cliff_columns = np.flatnonzero(is_cliff.any(1))
    surfaces[cliff_columns, :2] = 0
    surfaces[cliff_columns, 3] = -nearest[cliff_columns, 2]
    tolerances[cliff_columns] += (np.abs(rises[cliff_columns]) * is_cliff[cliff_columns]).max(1)

    heights = np.empty(len(rows), np.float32)
    is_ground = np.empty(len(rows), bool)
    for start in range(0, len(rows), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        coordinates = (points.take(rows[chunk], axis=0) - lattice.origin) @ lattice.frame.T
        chunk_surfaces = surfaces.take(columns[chunk], axis=0)
        heights[chunk] = np.einsum("ij,ij->i", coordinates, chunk_surfaces[:, :3]) + chunk_surfaces[:, 3]
        is_ground[chunk] = heights[chunk] < tolerances[columns[chunk]]
    return heights, is_ground


def _compute_gradients(planes: np.ndarray) -> np.ndarray:
    """Return the (N, 2) height gradients of `planes`, or 0 for a plane that is steeper than 60 degrees."""
    is_defined = np.abs(planes[:, 2:3]) > 0.5
    return np.asarray(-planes[:, :2] / np.where(is_defined, planes[:, 2:3], np.inf))


def _filter_columns(lowest: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Return the indices of the (V, 3) `lowest` points of the columns that are on the ground. There is at least one."""
    indices = np.arange(len(lowest))
    for _ in range(_MAX_ROUND_COUNT):
        nodes = lowest[indices]
        positions = nodes * (1, 1, 0)
        neighbors, distances = find_nearest_neighbors(positions, positions, _NEIGHBOR_COUNT)
        neighbors = np.where(neighbors >= 0, neighbors, neighbors[:, :1])
        steps = nodes[:, 2:] - nodes[neighbors, 2]
        node_widths = widths[indices, None]
        limits = (
            _MAX_LOCAL_SLOPE * np.minimum(distances, _LOCAL_DISTANCE * node_widths) + _MAX_DISTANT_SLOPE * distances
        )
        is_step = np.abs(steps) > limits
        planes, residuals = fit_local_planes(nodes, neighbors)
        is_smooth = (residuals < _MAX_RESIDUAL * node_widths[:, 0]) & (np.abs(planes[:, 2]) > _MIN_SLOPE_COSINE)
        is_link = is_smooth[:, None] & is_smooth[neighbors] & (distances < 2 * node_widths)
        # A column beside a step links only to its level, so that a shrub is no ramp to a roof.
        is_link |= np.abs(steps) < np.where(is_step.any(1, keepdims=True), _STRICT_FRACTION, 1.0) * limits
        parts = label_components(np.where(is_link, neighbors, -1), np.zeros(len(nodes), np.int32))
        starts, slots = np.nonzero(is_step & (parts[neighbors] != parts[:, None]))
        ends = neighbors[starts, slots]
        is_descent = steps[starts, slots] > 0
        upper = parts[np.where(is_descent, starts, ends)]
        lower = parts[np.where(is_descent, ends, starts)]
        sizes = np.bincount(parts)
        is_pit = (sizes <= _MAX_PIT_SIZE) & (np.bincount(upper, minlength=len(sizes)) == 0)
        is_pit &= np.bincount(lower, sizes[upper] > 20 * _MAX_PIT_SIZE, len(sizes)) >= 1.5 * (_NEIGHBOR_COUNT - 1)
        raised_counts = np.bincount(upper, ~is_pit[lower], len(sizes))
        is_removed = raised_counts > _MIN_RAISED_FRACTION * (raised_counts + np.bincount(lower, minlength=len(sizes)))
        is_removed |= is_pit
        for part in np.flatnonzero(is_removed & ~is_pit & (sizes > _MIN_PLATEAU_FRACTION * len(nodes))):
            wall_height = np.abs(steps[starts, slots][upper == part]).mean()
            is_member = parts == part
            is_removed[part] = not is_plateau(nodes, is_member, planes[is_member & is_smooth, :3], wall_height)
        if not is_removed.any() or is_removed.all():
            break
        indices = indices[~is_removed[parts]]
    return indices
