"""Finding the copies in a dataset, with a fixed number of comparisons for each shape."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
from scipy.spatial import KDTree

from pointfold.runtime.threads import get_worker_count, run_workers
from pointfold.transforms.matching.comparison import MIN_POINT_COUNT, is_same_surface
from pointfold.transforms.matching.descriptor import compute_descriptor
from pointfold.transforms.matching.shapes import Shape
from pointfold.transforms.signature import SignatureIndex

CANDIDATE_COUNT = 8
_SEARCH_DIMENSION_COUNT = 16
_SEARCH_TOLERANCE = 0.5  # The k-d tree may return a neighbor that is this fraction farther than the true one.
_MAX_NOISE_SAMPLE_COUNT = 512
_NOISE_REGULARIZATION = 0.1  # Relative to the mean noise variance.

Pair = tuple[int, int]  # Indices of two shapes, in ascending order.


def find_signature_pairs(signatures: np.ndarray) -> set[Pair]:
    """Return pairs of the (M, SIGNATURE_LENGTH) `signatures` whose clouds have the same points, in any pose."""
    pairs: set[Pair] = set()
    for left, right in islice(SignatureIndex(signatures, False).iter_matching_pairs(), CANDIDATE_COUNT):
        pairs.update(zip(np.minimum(left, right).tolist(), np.maximum(left, right).tolist(), strict=True))
    return pairs


def find_surface_pairs(
    shapes: Sequence[Shape], known_pairs: set[Pair], report_progress: Callable[[float], None]
) -> set[Pair]:
    """Return the pairs of `shapes` that are samples of one surface, apart from `known_pairs`.

    `report_progress` is called with the fraction of the candidate pairs that has been compared.
    """
    candidates = sorted(_find_candidates(shapes) - known_pairs)
    worker_count = get_worker_count(len(candidates))

    def compare_shard(worker_index: int) -> set[Pair]:
        pairs = set()
        for position in range(worker_index, len(candidates), worker_count):
            first, second = candidates[position]
            sparser, denser = sorted((shapes[first], shapes[second]), key=len)
            if is_same_surface(sparser, denser):
                pairs.add((first, second))
            if worker_index == 0:
                report_progress(position / len(candidates))
        return pairs

    return set().union(*run_workers(compare_shard, worker_count))


def _find_candidates(shapes: Sequence[Shape]) -> set[Pair]:
    """Return the pairs of each shape with the `CANDIDATE_COUNT` shapes whose descriptors are nearest."""
    indices = [index for index, shape in enumerate(shapes) if len(shape) >= MIN_POINT_COUNT]
    if len(indices) < 2:
        return set()
    vectors = _embed_shapes([shapes[index] for index in indices])
    _, neighbors = KDTree(vectors).query(vectors, min(CANDIDATE_COUNT + 1, len(indices)), eps=_SEARCH_TOLERANCE)
    return {
        (min(index, other), max(index, other))
        for index, others in zip(indices, np.array(indices)[neighbors].tolist(), strict=True)
        for other in others
        if other != index
    }


def _embed_shapes(shapes: Sequence[Shape]) -> np.ndarray:
    """Return the descriptors of `shapes`, projected on the 16 directions with the most variance per sampling noise."""
    descriptors = np.array([compute_descriptor(shape.points) for shape in shapes], np.float64)
    # The two halves of a sample are independent samples of one surface.
    noise = np.array(
        [
            compute_descriptor(shape.points[:, ::2]) - compute_descriptor(shape.points[:, 1::2])
            for shape in shapes[:: len(shapes) // _MAX_NOISE_SAMPLE_COUNT + 1]
        ],
        np.float64,
    )
    noise_variances, directions = np.linalg.eigh(noise.T @ noise)
    whitened = descriptors @ directions / np.sqrt(noise_variances + _NOISE_REGULARIZATION * noise_variances.mean())
    _, principal_axes = np.linalg.eigh(np.cov(whitened.T))
    return np.asarray(whitened @ principal_axes[:, -_SEARCH_DIMENSION_COUNT:])
