"""Numba helpers that separate a few distant outliers from an object.

The core is found by repeatedly trimming the points that are far from the mean. Beyond the core, a point is an inlier
if it has close neighbors and more such points lie between it and the core, as on a pole, a wire or a sparsely scanned
side. Scattered points and detached clusters are outliers.
"""

import numpy as np

from pointfold.ops.geometry.kernel import argsort_hashes, hash_cell
from pointfold.runtime.jit import jit_helper

Sphere = tuple[float, float, float, float]  # The center's x, y and z, and the squared radius.

FINITE_SPHERE = (0.0, 0.0, 0.0, 1e300)  # Excludes only NaN, infinity and overflowing coordinates.
CORE_RADIUS_FACTOR = 2.5  # The core's radius, in mean distances from its center.
TRIM_ITERATION_COUNT = 8  # Each reduces the scale by a large factor, so outliers may be at any distance.
MAX_TRIMMED_FRACTION = 0.1  # If more points than this are distant, they are part of the object.
MAX_NODE_COUNT = 256  # The size of the sample of trimmed points that is examined.
NODE_RESOLUTION = 256  # Cells per core radius.
NEIGHBOR_RADIUS = 0.25  # As a fraction of a node's distance from the center.


@jit_helper
def fit_inlier_sphere(points: np.ndarray) -> Sphere:
    """Return a sphere that contains the inliers among the (N, 3) `points`, and no NaN or infinity."""
    sphere = FINITE_SPHERE
    finite_count, x, y, z = _compute_mean(points, sphere)
    core_count = finite_count
    for _ in range(TRIM_ITERATION_COUNT if finite_count >= 10 else 0):
        distance_sum = 0.0
        max_squared_distance = 0.0
        for row in range(len(points)):
            if is_inside(points, row, sphere):
                squared_distance = (points[row, 0] - x) ** 2 + (points[row, 1] - y) ** 2 + (points[row, 2] - z) ** 2
                distance_sum += np.sqrt(squared_distance)
                max_squared_distance = max(max_squared_distance, squared_distance)
        core = (x, y, z, (CORE_RADIUS_FACTOR * distance_sum / core_count) ** 2)
        if max_squared_distance <= core[3]:
            break
        inside_count, x, y, z = _compute_mean(points, core)
        if finite_count - inside_count > MAX_TRIMMED_FRACTION * finite_count:
            break
        sphere = core
        core_count = inside_count
    if core_count == finite_count:
        return sphere
    nodes, distances = _sample_trimmed_points(points, sphere, finite_count - core_count)
    return sphere[0], sphere[1], sphere[2], _compute_inlier_radius(nodes, distances) ** 2 * sphere[3]


@jit_helper
def is_inside(points: np.ndarray, row: int, sphere: Sphere) -> bool:
    """Return whether `points[row]` is inside `sphere`."""
    x, y, z = points[row, 0] - sphere[0], points[row, 1] - sphere[1], points[row, 2] - sphere[2]
    return x**2 + y**2 + z**2 <= sphere[3]


@jit_helper
def _compute_mean(points: np.ndarray, sphere: Sphere) -> tuple[int, float, float, float]:
    """Return the count and the mean x, y and z of the `points` inside `sphere`."""
    point_count = 0
    x = y = z = 0.0
    for row in range(len(points)):
        if is_inside(points, row, sphere):
            point_count += 1
            x, y, z = x + points[row, 0], y + points[row, 1], z + points[row, 2]
    return point_count, x / point_count, y / point_count, z / point_count


@jit_helper
def _sample_trimmed_points(points: np.ndarray, core: Sphere, trimmed_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (K, 3) nodes for the points outside `core`, and their (K,) distances from its center, in core radii."""
    offsets = np.empty((trimmed_count, 3))
    keys = np.empty(trimmed_count, np.int64)
    key_count = 0
    for row in range(len(points)):
        if key_count < trimmed_count and is_inside(points, row, FINITE_SPHERE) and not is_inside(points, row, core):
            code = 0
            for axis in range(3):
                offsets[key_count, axis] = (points[row, axis] - core[axis]) / np.sqrt(core[3])
                cell = np.floor(min(max(offsets[key_count, axis] * NODE_RESOLUTION, -1e15), 1e15))
                code = code * 4096 + np.int64(cell) % 4096
            keys[key_count] = hash_cell(code)
            key_count += 1

    # A node is the center of an occupied cell, so that the nodes do not depend on row order.
    nodes = np.empty((MAX_NODE_COUNT, 3))
    distances = np.empty(MAX_NODE_COUNT)
    node_count = 0
    previous_key = -1
    for i in argsort_hashes(keys[:key_count]):
        if keys[i] != previous_key and node_count < MAX_NODE_COUNT:
            node = nodes[node_count]
            for axis in range(3):
                node[axis] = (np.floor(offsets[i, axis] * NODE_RESOLUTION) + 0.5) / NODE_RESOLUTION
            distances[node_count] = np.sqrt(node[0] ** 2 + node[1] ** 2 + node[2] ** 2)
            node_count += 1
            previous_key = keys[i]
    return nodes[:node_count], distances[:node_count]


@jit_helper
def _compute_inlier_radius(nodes: np.ndarray, distances: np.ndarray) -> float:
    """Return the radius that contains the `nodes` that are connected to the core, in core radii."""
    node_count = len(nodes)
    pair_distances = np.empty((node_count, node_count))
    has_neighbors = np.empty(node_count, np.bool_)
    for i in range(node_count):
        neighbor_count = -1  # The node itself does not count.
        x, y, z = nodes[i, 0], nodes[i, 1], nodes[i, 2]
        neighbor_radius = NEIGHBOR_RADIUS * distances[i]
        for j in range(node_count):
            distance = np.sqrt((x - nodes[j, 0]) ** 2 + (y - nodes[j, 1]) ** 2 + (z - nodes[j, 2]) ** 2)
            pair_distances[i, j] = distance
            neighbor_count += distance <= neighbor_radius
        has_neighbors[i] = neighbor_count >= max(2, node_count // 40)
    inlier_radius = 1.0
    for i in range(node_count):
        inward_count = 0
        for j in range(node_count):
            is_inward = distances[j] <= (1 - NEIGHBOR_RADIUS) * distances[i]
            inward_count += has_neighbors[j] & is_inward & (pair_distances[i, j] <= 0.7 * distances[i])
        if has_neighbors[i] and (distances[i] <= 2 or inward_count >= 3):
            inlier_radius = max(inlier_radius, distances[i] * (1 + NEIGHBOR_RADIUS))
    return inlier_radius
