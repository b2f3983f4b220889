"""Numba kernels for small clouds: local plane fits, and iterative closest point (ICP) registration.

Clouds are (3, N) float32 arrays of at most `MAX_POINT_COUNT` points. At that size a vectorized exhaustive search is
faster than a tree. A search key is a squared distance's bit pattern, with the point's index in its lowest bits.
"""

import numpy as np

from pointfold.runtime.jit import jit_helper, jit_kernel

MAX_POINT_COUNT = 1024
PLANE_POINT_COUNT = 5
_INDEX_MASK = MAX_POINT_COUNT - 1
_MAX_KEY = np.iinfo(np.int32).max
_POINT_TO_POINT_WEIGHT = 0.02  # Relative to the point-to-plane term. It keeps a flat shape from sliding.
_PARAMETER_COUNT = 7  # A rotation vector, a translation and a log scale.


@jit_helper
def _compute_key(points: np.ndarray, index: int, x: np.float32, y: np.float32, z: np.float32) -> np.int32:
    dx = points[0, index] - x
    dy = points[1, index] - y
    dz = points[2, index] - z
    bits = np.float32(dx * dx + dy * dy + dz * dz).view(np.int32)
    return np.int32((bits & ~_INDEX_MASK) | index)


@jit_kernel
def find_neighbors(queries: np.ndarray, points: np.ndarray, neighbor_indices: np.ndarray) -> None:
    """Write to (Q, K) `neighbor_indices` the K `points` that are nearest to each of the `queries`, nearest first."""
    keys = np.empty(points.shape[1], np.int32)
    for query_index in range(queries.shape[1]):
        x, y, z = queries[0, query_index], queries[1, query_index], queries[2, query_index]
        for index in range(len(keys)):
            keys[index] = _compute_key(points, index, x, y, z)
        for rank in range(neighbor_indices.shape[1]):
            min_key = np.int32(_MAX_KEY)
            for index in range(len(keys)):
                min_key = min(min_key, keys[index])
            neighbor_indices[query_index, rank] = min_key & _INDEX_MASK
            keys[min_key & _INDEX_MASK] = _MAX_KEY


@jit_kernel
def fit_planes(points: np.ndarray, neighbor_indices: np.ndarray, centers: np.ndarray, normals: np.ndarray) -> None:
    """Write the (3, Q) `centers` and unit `normals` of the planes through the first five of each row of neighbors."""
    covariance = np.empty((3, 3))
    adjugate = np.empty((3, 3))
    for row in range(len(neighbor_indices)):
        for axis in range(3):
            total = 0.0
            for rank in range(PLANE_POINT_COUNT):
                total += points[axis, neighbor_indices[row, rank]]
            centers[axis, row] = total / PLANE_POINT_COUNT
        for i in range(3):
            for j in range(3):
                total = 1e-9 if i == j else 0.0  # Collinear points get one of their normals.
                for rank in range(PLANE_POINT_COUNT):
                    index = neighbor_indices[row, rank]
                    total += (points[i, index] - centers[i, row]) * (points[j, index] - centers[j, row])
                covariance[i, j] = total
        for i in range(3):
            for j in range(3):
                a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
                adjugate[i, j] = covariance[a, c] * covariance[b, d] - covariance[a, d] * covariance[b, c]
        # Power iteration: the adjugate's dominant eigenvector is the covariance's smallest.
        x, y, z = 0.53, 0.61, 0.59
        for _ in range(5):
            x, y, z = (
                adjugate[0, 0] * x + adjugate[0, 1] * y + adjugate[0, 2] * z,
                adjugate[1, 0] * x + adjugate[1, 1] * y + adjugate[1, 2] * z,
                adjugate[2, 0] * x + adjugate[2, 1] * y + adjugate[2, 2] * z,
            )
        length = np.sqrt(x * x + y * y + z * z) + 1e-300
        normals[0, row] = x / length
        normals[1, row] = y / length
        normals[2, row] = z / length


@jit_helper
def _add_residual(system: np.ndarray, point: tuple, direction: tuple, residual: float, weight: float) -> None:
    """Add a `residual` of `point` along `direction` to the (7, 8) normal equations `system`."""
    x, y, z = point
    u, v, w = direction
    row = (y * w - z * v, z * u - x * w, x * v - y * u, u, v, w, x * u + y * v + z * w, residual)
    for i in range(_PARAMETER_COUNT):
        factor = weight * row[i]
        for j in range(_PARAMETER_COUNT + 1):
            system[i, j] += factor * row[j]


@jit_helper
def _apply_step(system: np.ndarray, transform: np.ndarray) -> None:
    """Solve the (7, 8) `system` by Gauss-Jordan elimination, and compose the solution with the (3, 4) `transform`."""
    for pivot in range(_PARAMETER_COUNT):
        system[pivot, pivot] += 1e-4
        for i in range(_PARAMETER_COUNT):
            if i != pivot:
                factor = system[i, pivot] / system[pivot, pivot]
                for j in range(_PARAMETER_COUNT + 1):
                    system[i, j] -= factor * system[pivot, j]
    for i in range(_PARAMETER_COUNT):
        system[i, -1] /= system[i, i]
    # Both clouds have unit RMS radius. The limit keeps a source that fits badly from shrinking to a point.
    scale = np.sqrt(transform[0, 0] ** 2 + transform[0, 1] ** 2 + transform[0, 2] ** 2)
    scale_step = min(max(scale * (1 + system[6, -1]), 0.93), 1.07) / scale
    a, b, c = system[0, -1] / 2, system[1, -1] / 2, system[2, -1] / 2
    gain = 2 / (1 + a * a + b * b + c * c)  # The Cayley transform gives an exact rotation.
    for column in range(4):
        x, y, z = transform[0, column], transform[1, column], transform[2, column]
        u, v, w = b * z - c * y, c * x - a * z, a * y - b * x
        transform[0, column] = scale_step * (x + gain * (u + b * w - c * v))
        transform[1, column] = scale_step * (y + gain * (v + c * u - a * w))
        transform[2, column] = scale_step * (z + gain * (w + a * v - b * u))
    for axis in range(3):
        transform[axis, 3] += system[3 + axis, -1]


@jit_kernel
def refine_transforms(
    source: np.ndarray,
    target: np.ndarray,
    normals: np.ndarray,
    step_count: int,
    residual_scale: float,
    transforms: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Improve each of the (R, 3, 4) similarity `transforms` from `source` to `target` by `step_count` steps of ICP.

    `normals` are the target's. Point-to-plane residuals above `residual_scale` are weighted down. (R,) `costs` gets
    the mean distance to the nearest target point plus the mean distance to that point's plane, after the last step.
    """
    system = np.empty((_PARAMETER_COUNT, _PARAMETER_COUNT + 1))
    for transform_index in range(len(transforms)):
        matrix = transforms[transform_index]
        for step in range(step_count + 1):
            system.fill(0.0)
            cost = 0.0
            for source_index in range(source.shape[1]):
                a, b, c = source[0, source_index], source[1, source_index], source[2, source_index]
                x = matrix[0, 0] * a + matrix[0, 1] * b + matrix[0, 2] * c + matrix[0, 3]
                y = matrix[1, 0] * a + matrix[1, 1] * b + matrix[1, 2] * c + matrix[1, 3]
                z = matrix[2, 0] * a + matrix[2, 1] * b + matrix[2, 2] * c + matrix[2, 3]
                min_key = np.int32(_MAX_KEY)
                for index in range(target.shape[1]):
                    min_key = min(min_key, _compute_key(target, index, np.float32(x), np.float32(y), np.float32(z)))
                nearest = min_key & _INDEX_MASK
                dx, dy, dz = target[0, nearest] - x, target[1, nearest] - y, target[2, nearest] - z
                u = np.float64(normals[0, nearest])
                v = np.float64(normals[1, nearest])
                w = np.float64(normals[2, nearest])
                residual = u * dx + v * dy + w * dz
                cost += np.sqrt(dx * dx + dy * dy + dz * dz) + abs(residual)
                if step < step_count:
                    point = (x, y, z)
                    weight = 1 / (1 + (residual / residual_scale) ** 2)
                    _add_residual(system, point, (u, v, w), residual, weight)
                    _add_residual(system, point, (1.0, 0.0, 0.0), dx, weight * _POINT_TO_POINT_WEIGHT)
                    _add_residual(system, point, (0.0, 1.0, 0.0), dy, weight * _POINT_TO_POINT_WEIGHT)
                    _add_residual(system, point, (0.0, 0.0, 1.0), dz, weight * _POINT_TO_POINT_WEIGHT)
            costs[transform_index] = cost / source.shape[1]
            if step < step_count:
                _apply_step(system, matrix)
