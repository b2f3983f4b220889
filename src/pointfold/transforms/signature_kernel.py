"""Numba kernels that compute signatures and match them. `signature` describes the method."""

import numba
import numpy as np

from pointfold.runtime.jit import jit_helper, jit_kernel

RADIAL_COUNT = 20  # Chebyshev polynomials of degree 1 to 20.
ANGULAR_COUNT = 10  # Spherical harmonics of degree 2 to 11.
MOMENT_COUNT = RADIAL_COUNT + ANGULAR_COUNT
# The columns of a signature that follow its moments, and the number of codes per factor of two in both.
POINT_COUNT_COLUMN = MOMENT_COUNT
SIZE_COLUMN = MOMENT_COUNT + 1
CODES_PER_OCTAVE = 256
CODES_PER_UNIT = 32_000  # Of a moment, whose magnitude is at most 1.

_MAX_DEGREE = ANGULAR_COUNT + 1
_BLOCK_SIZE = 1024  # A block's work arrays fit in the L1 cache.
_OUTLIER_DISTANCE = 5.0  # In mean distances from the center. Weights fall from 1 to 0 over the last one.
_MAX_REWEIGHTING_COUNT = 4
_MAX_JITTER = 0.03  # The RMS difference of matching moments, times the square root of the point count.
_MIN_TOLERANCE = 3e-4  # Rounding shifts a whole plane of points one way, which does not average out.
_MAX_TOLERANCE = 2e-3  # Meshes with few faces are not random samples: distinct ones may differ by a few percent.
_TYPICAL_SPREAD = 0.3  # The standard deviation of the first polynomial in an ordinary object.
_MIN_SPREAD = 0.06
_WINDOW_FACTOR = 4.0  # The largest difference in the first moment, in tolerances.


@jit_kernel
def compute_moments(points: np.ndarray, moments: np.ndarray) -> tuple[int, float]:
    """Fill (MOMENT_COUNT,) `moments` for (N, 3) `points`. Return their finite row count and mean radius."""
    weights = np.empty(len(points), np.float32)
    point_count = 0
    for i in range(len(points)):
        is_finite = np.isfinite(points[i, 0] + points[i, 1] + points[i, 2])
        weights[i] = is_finite
        point_count += is_finite
    center = np.zeros(3)
    radius, total_weight = _fit_center(points, weights, center)
    if not 0 < radius < np.inf:
        return point_count, 0.0

    radial_sums = np.zeros(RADIAL_COUNT)
    angular_sums = np.zeros((_MAX_DEGREE + 1, _MAX_DEGREE + 1, 2))
    for start in range(0, len(points), _BLOCK_SIZE):
        end = start + _BLOCK_SIZE
        _accumulate_block(points[start:end], weights[start:end], center, radius, radial_sums, angular_sums)
    # Each moment is divided by its frequency, so that jitter changes them all about equally.
    for index in range(RADIAL_COUNT):
        moments[index] = radial_sums[index] / total_weight / (index + 1)
    for degree in range(2, _MAX_DEGREE + 1):
        power = 0.0
        for order in range(degree + 1):
            multiplicity = 2 if order else 1
            power += multiplicity * (angular_sums[degree, order, 0] ** 2 + angular_sums[degree, order, 1] ** 2)
        moments[RADIAL_COUNT + degree - 2] = np.sqrt(power) / total_weight / (degree + 1)
    return point_count, radius


@jit_helper
def _fit_center(points: np.ndarray, weights: np.ndarray, center: np.ndarray) -> tuple[float, float]:
    """Fill `center`, and lower the `weights` of far outliers. Return the mean radius and the total weight."""
    distances = np.zeros(len(points))
    radius = total_weight = 0.0
    for iteration in range(_MAX_REWEIGHTING_COUNT + 1):
        x = y = z = total_weight = 0.0
        for i in range(len(points)):
            if weights[i] > 0:
                x += weights[i] * points[i, 0]
                y += weights[i] * points[i, 1]
                z += weights[i] * points[i, 2]
                total_weight += weights[i]
        x, y, z = x / total_weight, y / total_weight, z / total_weight
        center[0], center[1], center[2] = x, y, z
        radius = max_distance = 0.0
        for i in range(len(points)):
            if weights[i] > 0:
                distances[i] = np.sqrt((points[i, 0] - x) ** 2 + (points[i, 1] - y) ** 2 + (points[i, 2] - z) ** 2)
                radius += weights[i] * distances[i]
                max_distance = max(max_distance, distances[i])
        radius /= total_weight
        if iteration == _MAX_REWEIGHTING_COUNT or not max_distance > (_OUTLIER_DISTANCE - 1) * radius:
            break
        for i in range(len(points)):
            weights[i] = max(min(weights[i], _OUTLIER_DISTANCE - distances[i] / radius), 0.0)
    return radius, total_weight


@jit_helper
def _accumulate_block(
    points: np.ndarray,
    weights: np.ndarray,
    center: np.ndarray,
    radius: float,
    radial_sums: np.ndarray,
    angular_sums: np.ndarray,
) -> None:
    """Add the polynomials of `points` to `radial_sums`, and their harmonics to (degree, order, 2) `angular_sums`."""
    point_count = len(points)
    work = np.zeros((8, point_count), np.float32)
    x, y, z = work[0], work[1], work[2]
    real, imaginary = work[3], work[4]
    current, previous = work[5], work[6]
    radial_argument = work[7]
    inverse_radius = 1 / radius
    for i in range(point_count):
        if weights[i] > 0:
            x[i] = (points[i, 0] - center[0]) * inverse_radius
            y[i] = (points[i, 1] - center[1]) * inverse_radius
            z[i] = (points[i, 2] - center[2]) * inverse_radius
    one = np.float32(1)
    for i in range(point_count):
        squared_distance = x[i] * x[i] + y[i] * y[i] + z[i] * z[i] + np.float32(1e-20)
        distance = np.sqrt(squared_distance)
        x[i] /= distance
        y[i] /= distance
        z[i] /= distance
        real[i] = weights[i] * distance
        radial_argument[i] = (one - squared_distance) / (one + squared_distance)
        current[i] = one
        previous[i] = radial_argument[i]  # The polynomial of degree -1 equals that of degree 1.
    for index in range(RADIAL_COUNT):
        radial_sums[index] += _advance_recurrence(current, previous, radial_argument, 2.0, 1.0, weights, weights)[0]

    sectoral_value = 1.0
    for order in range(_MAX_DEGREE + 1):
        # `real` and `imaginary` hold distance * (x + iy) ** order. The first step yields the degree `order`.
        for i in range(point_count):
            current[i] = 0
            previous[i] = -sectoral_value
        factor = np.inf
        for degree in range(order, _MAX_DEGREE + 1):
            next_factor = np.sqrt((4 * degree**2 - 1) / (degree**2 - order**2)) if degree > order else 1.0
            previous_factor = next_factor / factor if degree > order else 1.0
            sums = _advance_recurrence(current, previous, z, next_factor, previous_factor, real, imaginary)
            angular_sums[degree, order, 0] += sums[0]
            angular_sums[degree, order, 1] += sums[1]
            factor = next_factor
        sectoral_value *= np.sqrt((2 * order + 3) / (2 * order + 2))
        for i in range(point_count):
            real[i], imaginary[i] = real[i] * x[i] - imaginary[i] * y[i], real[i] * y[i] + imaginary[i] * x[i]


@numba.njit(fastmath={"reassoc", "contract"}, no_cpython_wrapper=True)  # Reassociation vectorizes the sums.
def _advance_recurrence(
    current: np.ndarray,
    previous: np.ndarray,
    argument: np.ndarray,
    current_factor: float,
    previous_factor: float,
    first_weights: np.ndarray,
    second_weights: np.ndarray,
) -> tuple[np.float32, np.float32]:
    """Advance a three-term recurrence in place, and return the new term's dot products with both weights."""
    first_sum = second_sum = np.float32(0)
    for i in range(len(current)):
        value = np.float32(current_factor) * argument[i] * current[i] - np.float32(previous_factor) * previous[i]
        previous[i] = current[i]
        current[i] = value
        first_sum += value * first_weights[i]
        second_sum += value * second_weights[i]
    return first_sum, second_sum


@jit_kernel
def find_next_matches(
    queries: np.ndarray, references: np.ndarray, max_size_difference: int, positions: np.ndarray
) -> None:
    """Advance each of (Q,) `positions` to its query's next match in `references`, or to -1 if there is none.

    `references` are sorted by point count and then by first moment. A search starts at its position, or at the first
    reference that can match if that is later.
    """
    for query_index in range(len(queries)):
        query = queries[query_index]
        count_code = query[POINT_COUNT_COLUMN]
        tolerance = _compute_tolerance(query)
        start = _bisect(references, count_code, query[0] - _WINDOW_FACTOR * tolerance)
        end = _bisect(references, count_code, query[0] + _WINDOW_FACTOR * tolerance) if count_code > 0 else 0
        max_squared_distance = int(MOMENT_COUNT * tolerance**2)
        start = max(start, positions[query_index])
        positions[query_index] = -1
        for index in range(start, end):
            squared_distance = 0
            for column in range(MOMENT_COUNT):
                squared_distance += (query[column] - references[index, column]) ** 2
                if squared_distance > max_squared_distance:
                    break
            size_difference = abs(query[SIZE_COLUMN] - references[index, SIZE_COLUMN])
            if squared_distance <= max_squared_distance and size_difference <= max_size_difference:
                positions[query_index] = index
                break


@jit_helper
def _compute_tolerance(signature: np.ndarray) -> float:
    """Return the largest RMS difference, in codes, between the moments of `signature` and those of a copy."""
    point_count = 2.0 ** (signature[POINT_COUNT_COLUMN] / CODES_PER_OCTAVE)
    # Distinct samples of a sphere or a ring differ less, because all their points are equally far from the center.
    variance = signature[1] / CODES_PER_UNIT + 0.5 - (signature[0] / CODES_PER_UNIT) ** 2
    spread = min(np.sqrt(max(variance, _MIN_SPREAD**2)) / _TYPICAL_SPREAD, 1.0)
    tolerance = min(max(_MAX_JITTER / np.sqrt(point_count), _MIN_TOLERANCE), _MAX_TOLERANCE)
    return float(CODES_PER_UNIT * spread * tolerance)


@jit_helper
def _bisect(references: np.ndarray, count_code: int, first_moment: float) -> int:
    """Return the index of the first of the sorted `references` that is not below (`count_code`, `first_moment`)."""
    low, high = 0, len(references)
    while low < high:
        middle = (low + high) // 2
        code = references[middle, POINT_COUNT_COLUMN]
        if code < count_code or (code == count_code and references[middle, 0] < first_moment):
            low = middle + 1
        else:
            high = middle
    return low
