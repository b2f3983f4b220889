"""The points that remain above the supports, as a graph of voxels with oriented normals."""

from typing import NamedTuple

import numpy as np

from pointfold.inference.instances.sample import compute_lengths, compute_quantile
from pointfold.inference.instances.sensor import Sensor
from pointfold.ops.graphs import label_components
from pointfold.ops.kd_tree import find_nearest_neighbors
from pointfold.ops.planes import fit_local_planes
from pointfold.ops.sparse_voxels import voxelize_points

MAX_EDGE_LENGTH = 3.5  # in voxel widths
_NEIGHBOR_COUNT = 12  # including the voxel itself
_MAX_WIDTH_GROWTH = 3.0  # in the sparse parts of a cloud that has no single sensor
_MIN_VIEW_COSINE = 0.15  # Flying pixels form surfaces along the rays.


class SurfaceGraph(NamedTuple):
    """V voxels. Lengths are in the cloud's units."""

    voxel_indices: np.ndarray  # (M,) int32: the voxel of each point
    points: np.ndarray  # (V, 3): centroids
    widths: np.ndarray  # (V,)
    neighbors: np.ndarray  # (V, k) int32, padded with -1
    normals: np.ndarray  # (V, 3), pointing out of the surface
    residuals: np.ndarray  # (V,): the neighbors' RMS distance from the tangent plane, in widths
    is_surface: np.ndarray  # (V,) bool: whether the neighborhood is dense enough, and faces the sensor

    @property
    def roughness(self) -> float:
        """The residual of the flatter surfaces, in widths, or 0 if there is no surface."""
        return compute_quantile(self.residuals[self.is_surface], 0.3) if self.is_surface.any() else 0.0


def build_surface_graph(
    points: np.ndarray,
    rows: np.ndarray,
    origin: np.ndarray,
    width: float,
    reference_range: float,
    sensor: Sensor | None,
    up: np.ndarray,
) -> SurfaceGraph:
    """Return the graph of `points[rows]`.

    `width` is that of a voxel at `reference_range` from `origin`, or of every voxel if that range is 0.
    Normals point to `sensor`. Without one, they point along `up` and away from the middle of their component.
    """
    voxels = voxelize_points(points, rows, origin, np.eye(3) / width, reference_range)
    centroids = voxels.centroids * width + origin
    widths = voxels.widths * width
    max_distances = MAX_EDGE_LENGTH * widths * (1 if sensor else _MAX_WIDTH_GROWTH)
    neighbors, distances = find_nearest_neighbors(centroids, centroids, _NEIGHBOR_COUNT, max_distances)
    if sensor is None:
        widths = np.clip(distances[:, 3] / 1.5, widths, _MAX_WIDTH_GROWTH * widths)
        for column in range(1, _NEIGHBOR_COUNT):
            is_long = distances[:, column] > MAX_EDGE_LENGTH * np.minimum(widths, widths[neighbors[:, column]])
            neighbors[is_long, column:] = -1
    planes, residuals = fit_local_planes(centroids, neighbors)
    normals = np.ascontiguousarray(planes[:, :3])
    is_surface = neighbors[:, 7] >= 0
    if sensor is None:
        components = label_components(neighbors, np.zeros(len(neighbors), np.int32))
        outward = centroids - compute_group_means(centroids, components)[components]
        outward -= np.outer(outward @ up, up)
        outward = outward / compute_lengths(outward).clip(1e-30)[:, None] + 1.5 * up
    else:
        outward = sensor.position - centroids
    cosines = np.einsum("ij,ij->i", normals, outward) / compute_lengths(outward).clip(1e-30)
    normals *= np.where(cosines < 0, -1.0, 1.0)[:, None]
    if sensor is not None:
        is_surface &= np.abs(cosines) > _MIN_VIEW_COSINE
    return SurfaceGraph(voxels.indices, centroids, widths, neighbors, normals, residuals / widths, is_surface)


def compute_group_means(values: np.ndarray, labels: np.ndarray, label_count: int = 0) -> np.ndarray:
    """Return the mean of the rows of (N, D) `values` for each of the non-negative `labels`, or 0 if it has none."""
    counts = np.bincount(labels, minlength=label_count).clip(1)
    return np.stack([np.bincount(labels, column, label_count) / counts for column in values.T], axis=1)
