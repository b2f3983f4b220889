"""What is measured on a sample of the training scenes before they are stored: the voxel size and feature scales."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise

import numpy as np

from pointfold.core.errors import PointfoldError, format_suggestion
from pointfold.core.settings import Settings
from pointfold.datasets.dataset import add_error_source
from pointfold.datasets.scenes.sources import LabeledScene
from pointfold.ops.blocks import Blocks, sort_into_blocks
from pointfold.ops.blocks.lattice import BLOCK_VOXELS, VOXEL_BITS
from pointfold.ops.voxelization import voxelize
from pointfold.transforms.scenes.coordinates import get_scene_points
from pointfold.transforms.scenes.features import STANDARD_FEATURES, SceneFeatures, read_scalar_field

# The least point count of a typical point's voxel. A geometric mean over points, and not a mean over voxels, gives the
# dense parts of a ground-based scan their due weight.
POINTS_PER_VOXEL = 7.0
_SAMPLE_POINT_COUNT = 300_000  # From each scene.
_PREFERRED_NUMBERS = 1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.4, 8  # The voxel size is one of these times a power of ten.
# However dense a scene is, a voxel is at least the smaller of these, or the receptive field would be too small.
_MIN_EXTENT_FRACTION = 1 / 200
_MIN_OUTDOOR_SIZE = 0.125


def measure_scenes(scenes: Iterable[LabeledScene], settings: Settings) -> tuple[float, SceneFeatures]:
    """Return the voxel size and the candidate features, from `settings` or else from the sample `scenes`."""
    names = _normalize_feature_names(settings.features)
    values: dict[str, list[np.ndarray]] = {name: [] for name in names if name not in STANDARD_FEATURES}
    field_names: set[str] = set()
    samples = []
    for scene in scenes:
        try:
            points = get_scene_points(scene.cloud, settings.up, settings.classes)
            for name, parts in values.items():
                if (field := read_scalar_field(scene.cloud, name)) is not None:
                    parts.append(field[np.isfinite(field)][:: len(field) // _SAMPLE_POINT_COUNT + 1])
        except PointfoldError as error:
            raise add_error_source(scene.name, error) from error
        field_names.update(scene.cloud.fields)
        if settings.voxel_size is None:
            samples.append(_sample_points(points))
    scales = {}
    for name, parts in values.items():
        if not sum(map(len, parts)):
            choices = [*STANDARD_FEATURES, *sorted(field_names)]
            raise PointfoldError(f"the scenes have no feature {name!r}. {format_suggestion(name, choices)}")
        joined = np.concatenate(parts)
        scales[name] = [float(joined.mean()), float(joined.std()) or 1.0]
    return settings.voxel_size or choose_voxel_size(samples), SceneFeatures(names, scales)


def choose_voxel_size(samples: Sequence[np.ndarray]) -> float:
    """Return the smallest round voxel size at which the (N, 3) finite `samples` have POINTS_PER_VOXEL in a voxel."""
    extent = max(map(_measure_extent, samples))
    if extent == 0:
        return 1.0
    min_size = min(_MIN_EXTENT_FRACTION * extent, _MIN_OUTDOOR_SIZE)
    point_count = sum(map(len, samples))

    def is_large_enough(size: float) -> bool:
        blocks = (sort_into_blocks(points, size) for points in samples)
        log_sum = sum(counts @ np.log(counts) for each in blocks for counts in count_voxel_points(each))
        return size >= min_size and log_sum >= np.log(POINTS_PER_VOXEL) * point_count

    # Descend from voxels of which one block covers the scene, first by factors of two.
    rank = round(10 * np.log10(extent / BLOCK_VOXELS))
    for stride in 3, 1:
        rank = next(lower for lower in count(rank, -stride) if not is_large_enough(_get_round_size(lower - stride)))
    return _get_round_size(rank)


def count_voxel_points(blocks: Blocks) -> Iterator[np.ndarray]:
    """Yield, for each block, the point count of each of its occupied voxels."""
    for start, stop in pairwise(blocks.offsets):
        yield np.diff(voxelize(blocks.coordinates[start:stop], VOXEL_BITS).offsets)


def _normalize_feature_names(names: Sequence[str]) -> tuple[str, ...]:
    names = tuple(name.lower() if name.lower() in (*STANDARD_FEATURES, "none") else name for name in names)
    if "none" in names and len(names) > 1:
        raise PointfoldError(f"features must be 'none' or a list of features, not {','.join(names)}")
    return () if names == ("none",) else tuple(dict.fromkeys(names or STANDARD_FEATURES))


def _get_round_size(rank: int) -> float:
    return float(f"{_PREFERRED_NUMBERS[rank % 10]}e{rank // 10}")


def _measure_extent(points: np.ndarray) -> float:
    """Return the longer horizontal side of the box around the central 98% of `points`."""
    if not len(points):
        return 0.0
    low, high = np.quantile(points[:: len(points) // 10_000 + 1, :2], [0.01, 0.99], axis=0)
    return float((high - low).max())


def _sample_points(points: np.ndarray) -> np.ndarray:
    """Return the finite points of random squares, which keep the scene's density."""
    points = points[np.isfinite(points.sum(1))]
    extent = _measure_extent(points)
    if len(points) <= _SAMPLE_POINT_COUNT or extent == 0:
        return points
    fraction = _SAMPLE_POINT_COUNT / len(points)
    side = extent * max(fraction / 16, 1 / 64**2) ** 0.5  # The sample is about 16 squares.
    is_chosen = np.random.default_rng(0).random((64, 64)) < fraction
    sample = points[is_chosen[tuple((points[:, axis] // side % 64).astype(np.uint8) for axis in (0, 1))]]
    return sample if len(sample) else points
