"""Short descriptors that identify copies of a cloud after rounding, jitter, rotation or a change of format.

A signature holds 30 moments of the centered and scaled cloud: means of polynomials of each point's distance from the
center, and the norms of the spherical harmonics of the points' directions. None depends on row order or rotation.
Two independent samples of N points from one surface differ by about 1 / sqrt(N) in each, whereas jitter of relative
size s changes them by s / sqrt(N). So a copy is far closer than even the most similar distinct cloud.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from pointfold.core.cloud import Cloud
from pointfold.transforms import signature_kernel as kernel

SIGNATURE_LENGTH = kernel.MOMENT_COUNT + 2
_MIN_POINT_COUNT = 12  # Fewer points have too few degrees of freedom to tell distinct clouds apart.
_MAX_SIZE_RATIO = 1.1
_MAX_CODE = np.iinfo(np.int16).max


def compute_signature(cloud: Cloud) -> np.ndarray:
    """Return the (SIGNATURE_LENGTH,) int16 signature of `cloud`: its moments, log point count and log size.

    A mesh is described by its triangles' centroids, since formats differ in which vertices they share. A cloud of
    under 12 usable points, or with no extent, gets all zeros, which match nothing.
    """
    points = cloud.usable_points
    if cloud.faces is not None:
        with np.errstate(invalid="ignore", over="ignore"):
            first, second, third = cloud.faces.T
            points = (points[first] + points[second] + points[third]) / 3
    values = np.zeros(SIGNATURE_LENGTH)
    # The kernel would be compiled again for a read-only array.
    point_count, radius = kernel.compute_moments(points if points.flags.writeable else points.copy(), values)
    if point_count < _MIN_POINT_COUNT or not radius:
        return np.zeros(SIGNATURE_LENGTH, np.int16)
    # Six triangles share a vertex, so their centroids' errors are not independent.
    independent_count = point_count if cloud.faces is None else point_count / 6
    values *= kernel.CODES_PER_UNIT
    values[kernel.POINT_COUNT_COLUMN] = kernel.CODES_PER_OCTAVE * math.log2(independent_count)
    values[kernel.SIZE_COLUMN] = min(max(kernel.CODES_PER_OCTAVE * math.log2(radius), -_MAX_CODE), _MAX_CODE)
    return np.rint(values).astype(np.int16)


class SignatureIndex:
    """A searchable set of signatures.

    Args:
        signatures: (M, SIGNATURE_LENGTH) int16 signatures, or None for an empty set.
        use_size: Whether one shape at sizes more than 10% apart is two clouds.
    """

    def __init__(self, signatures: ArrayLike | None, use_size: bool) -> None:
        signatures = np.empty((0, SIGNATURE_LENGTH), np.int16) if signatures is None else np.asarray(signatures)
        self._order = np.lexsort((signatures[:, 0], signatures[:, kernel.POINT_COUNT_COLUMN]))
        self._signatures = signatures[self._order]
        size_tolerance = round(kernel.CODES_PER_OCTAVE * math.log2(_MAX_SIZE_RATIO))
        self._max_size_difference = size_tolerance if use_size else 2**16

    def __len__(self) -> int:
        return len(self._signatures)

    def find_copies(self, queries: np.ndarray) -> np.ndarray:
        """Return the (Q,) bool mask of the (Q, SIGNATURE_LENGTH) `queries` that match a signature in the set."""
        positions = np.zeros(len(queries), np.int64)
        kernel.find_next_matches(np.array(queries), self._signatures, self._max_size_difference, positions)
        return positions >= 0

    def iter_matching_pairs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield two arrays of indices into `signatures` at a time, which together list each matching pair once."""
        rows = np.arange(len(self))
        positions = rows + 1
        while len(rows):
            kernel.find_next_matches(self._signatures[rows], self._signatures, self._max_size_difference, positions)
            rows, positions = rows[positions >= 0], positions[positions >= 0]
            yield self._order[rows], self._order[positions]
            positions += 1
