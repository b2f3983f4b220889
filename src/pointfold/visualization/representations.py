"""Figures of the two representations of a shape: 3DmFV and ellipsoid maps."""

from itertools import cycle

import numpy as np

from pointfold.ellipsoid import ellipsoid_maps
from pointfold.fisher import fisher_vectors
from pointfold.transforms.normalize import normalize
from pointfold.visualization.figures import GRAY, PALETTE, RED, Figure, Heatmap, Layer, ScatterPlot

SAMPLE_POINT_COUNT = 2048  # As in both papers.
_CHANNEL_NAMES = [
    "α max",
    "α sum",
    *(f"{term}{axis} {reduction}" for term in "μσ" for reduction in ("max", "min", "sum") for axis in "xyz"),
]
_ELLIPSE_POINT_COUNT = 33


def build_fisher_figures(points: np.ndarray, grid: int) -> list[Figure]:
    """Return the Gaussians and the 3DmFV matrix of (N, 3) `points`, with `grid` Gaussians along each axis."""
    (points,) = normalize([points])
    matrix = fisher_vectors([points], grid)[0].reshape(len(_CHANNEL_NAMES), -1)
    grid_centers = (2 * np.arange(grid) + 1) / grid - 1
    centers = np.stack(np.meshgrid(grid_centers, grid_centers, grid_centers, indexing="ij"), -1).reshape(-1, 3)
    occupied_centers = centers[matrix[_CHANNEL_NAMES.index("α sum")] > 0]
    outlines = occupied_centers[:, None] + _compute_principal_ellipses(np.eye(3) / grid)
    layers = [
        Layer(points, PALETTE[0], "points"),
        Layer(outlines.reshape(-1, 3), PALETTE[1], "Gaussians with above-average weight", lines=True),
    ]
    return [
        ScatterPlot(f"{len(occupied_centers)} of {grid}³ Gaussians, at one standard deviation", layers),
        Heatmap("The 3DmFV matrix", matrix, _CHANNEL_NAMES, axes=("Gaussian", "")),
    ]


def build_ellipsoid_figures(points: np.ndarray, partitions: int, resolution: int) -> list[Figure]:
    """Return the ellipsoids of (N, 3) `points`, the points that their maps sample, and the maps.

    `partitions` is the number of local ellipsoids, and `resolution` is the side of each map in pixels.
    """
    from scipy.spatial.transform import Rotation

    (points,) = normalize([points])
    maps, point_indices, ellipsoids = (values[0] for values in ellipsoid_maps([points], partitions, resolution))
    rotation_vectors, radii, centers = np.split(ellipsoids, 3, axis=1)
    rotations = Rotation.from_rotvec(rotation_vectors).as_matrix()  # Rows are the axes.
    first_index = 1 if partitions else 0  # Entry 0 is the whole cloud's.
    layers = []
    for index, color in zip(range(first_index, len(maps)), cycle(PALETTE)):
        if point_indices[index, 0, 0] >= 0:
            outline = centers[index] + _compute_principal_ellipses(radii[index, :, None] * rotations[index])
            layers += [Layer(points[np.unique(point_indices[index])], color), Layer(outline, color, lines=True)]
    is_sampled = np.isin(np.arange(len(points)), point_indices)
    coverage_layers = [Layer(points[is_sampled], GRAY, "in a map"), Layer(points[~is_sampled], RED, "missed")]
    return [
        ScatterPlot(f"{partitions} partitions and their ellipsoids", layers),
        ScatterPlot(f"{is_sampled.mean():.0%} of the points are in a map", coverage_layers),
        Heatmap("The maps, the whole cloud's first (x, y, z as red, green, blue)", _tile_maps(maps, radii)),
    ]


def _tile_maps(maps: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return (K, 3, R, R) `maps` as one square RGB image. Each is scaled by its row of the (K, 3) `radii`."""
    tiles_per_side = int(np.ceil(len(maps) ** 0.5))
    tile_size = maps.shape[-1] + 2  # With a white border.
    tiles = np.ones((tiles_per_side**2, tile_size, tile_size, 3), np.float32)
    colors = 0.5 + maps / (2 * radii[:, :, None, None] + 1e-9)
    tiles[: len(maps), 1:-1, 1:-1] = colors.clip(0, 1).transpose(0, 3, 2, 1)
    tile_grid = tiles.reshape(tiles_per_side, tiles_per_side, tile_size, tile_size, 3)
    return tile_grid.swapaxes(1, 2).reshape(tiles_per_side * tile_size, -1, 3)


def _compute_principal_ellipses(semi_axes: np.ndarray) -> np.ndarray:
    """Return three NaN-terminated polylines on the ellipsoid at the origin whose (3, 3) `semi_axes` are rows."""
    angles = np.append(np.linspace(0, 2 * np.pi, _ELLIPSE_POINT_COUNT), np.nan)[:, None]
    return np.concatenate([np.cos(angles) * semi_axes[i] + np.sin(angles) * semi_axes[i - 1] for i in range(3)])
