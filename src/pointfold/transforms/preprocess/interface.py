"""The entry point of preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointfold.core.batch import Batch, compact_ranges, counts_to_offsets
from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError
from pointfold.runtime.threads import run_cloud_kernel
from pointfold.transforms.features import read_features
from pointfold.transforms.preprocess.config import PreprocessingConfig, get_up_rotation
from pointfold.transforms.preprocess.frames import transform_batch_normals
from pointfold.transforms.preprocess.kernel import ALIGNED, ANY, PAPER_PROTOCOL, UPRIGHT, sample_and_normalize
from pointfold.transforms.surface import sample_surface

_KERNEL_MODES = {"aligned": ALIGNED, "upright": UPRIGHT, "any": ANY}
_PROJECTION_HINT = "Project the cloud to a coordinate system with linear units, such as UTM."


@dataclass(frozen=True)
class PreprocessingResult:
    """The B valid clouds among the inputs of `preprocess_clouds`, and the errors of the others."""

    batch: Batch
    fingerprints: np.ndarray  # (B,) int64 hashes of the samples. Only copies of one shape share one.
    row_indices: np.ndarray  # (T,) each point's row in its cloud, or in the surface sample of its mesh.
    errors: dict[int, str]  # By index among the inputs.


def preprocess_clouds(
    clouds: Sequence[Cloud], config: PreprocessingConfig, up_axes: Sequence[str] = ()
) -> PreprocessingResult:
    """Sample, canonicalize and scale the `usable_points` of `clouds`, as `config` says.

    `up_axes` gives each cloud's up axis. If it is empty, all have `config.up`.
    """
    errors: dict[int, str] = {}
    sources = {}
    for index, cloud in enumerate(clouds):
        try:
            sources[index] = _read_points_and_features(cloud, config)
        except PointfoldError as error:
            errors[index] = str(error)
    if not sources:
        empty_batch = Batch(np.empty((0, 3), np.float32), np.zeros(1, np.int64))
        return PreprocessingResult(empty_batch, np.empty(0, np.int64), np.empty(0, np.int64), errors)

    points, features = map(_concatenate_arrays, zip(*sources.values(), strict=True))
    source_ptr = counts_to_offsets([len(cloud_points) for cloud_points, _ in sources.values()])
    rotations = np.array([get_up_rotation(up_axes[index] if up_axes else config.up) for index in sources])
    batch, row_indices, fingerprints, extents = preprocess_packed_points(
        points, source_ptr, features, rotations, config
    )

    point_counts = np.diff(batch.ptr)
    row_indices -= np.repeat(source_ptr[:-1], point_counts)
    summaries = zip(sources, point_counts.tolist(), batch.centers.tolist(), extents.tolist(), strict=True)
    for index, point_count, center, extent in summaries:
        if point_count == 0:
            errors[index] = _describe_missing_points(clouds[index])
        elif _appears_geographic(center, extent):
            errors[index] = f"x and y look like longitude and latitude in degrees, and z does not. {_PROJECTION_HINT}"
    if errors:
        is_valid = np.array([index not in errors for index in sources])
        is_valid_point = np.repeat(is_valid, point_counts)
        batch = Batch(
            points=batch.points[is_valid_point],
            ptr=counts_to_offsets(point_counts[is_valid]),
            features=batch.features[is_valid_point],
            radii=batch.radii[is_valid],
            centers=batch.centers[is_valid],
            transforms=batch.transforms[is_valid],
        )
        fingerprints = fingerprints[is_valid]
        row_indices = row_indices[is_valid_point]
    return PreprocessingResult(transform_batch_normals(batch, config), fingerprints, row_indices, errors)


def preprocess_packed_points(
    points: np.ndarray, ptr: np.ndarray, features: np.ndarray, up_rotations: np.ndarray, config: PreprocessingConfig
) -> tuple[Batch, np.ndarray, np.ndarray, np.ndarray]:
    """Sample, canonicalize and scale B packed clouds. A cloud without finite points gets an empty sample.

    Args:
        points: (T, 3) float64 coordinates.
        ptr: (B + 1,) the offsets of the clouds, none of which is empty.
        features: (T, F) float32 values. Normals are not rotated.
        up_rotations: (B, 3, 3) rotations that map each cloud's up direction to +z.
        config: The point count and the orientation.

    Returns:
        The samples, the row in `points` of each of their points, their (B,) fingerprints, and the (B, 3) sizes of the
        bounding boxes of the clouds' inliers.
    """
    cloud_count = len(ptr) - 1
    out_ptr = counts_to_offsets(np.minimum(np.diff(ptr), config.points))
    out = np.empty((out_ptr[-1], 3), np.float32)
    row_indices = np.empty(out_ptr[-1], np.int64)
    point_counts = np.empty(cloud_count, np.int64)
    transforms = np.array(up_rotations, np.float64, order="C")
    centers = np.zeros((cloud_count, 3))
    radii = np.empty(cloud_count)
    extents = np.empty((cloud_count, 3))
    fingerprints = np.empty(cloud_count, np.int64)
    mode = PAPER_PROTOCOL if config.paper_protocol else _KERNEL_MODES[config.orientation]
    run_cloud_kernel(
        sample_and_normalize, points, ptr, features, mode,
        out_ptr, out, row_indices, point_counts, transforms, centers, radii, extents, fingerprints,
    )  # fmt: skip

    sample_ptr = counts_to_offsets(point_counts)
    if sample_ptr[-1] < len(out):
        out, row_indices = (compact_ranges(rows, out_ptr[:-1], point_counts) for rows in (out, row_indices))
    batch = Batch(
        points=out,
        ptr=sample_ptr,
        features=features.take(row_indices, 0) if features.shape[1] else out[:, :0],
        radii=radii,
        centers=centers,
        transforms=transforms,
    )
    return batch, row_indices, fingerprints, extents


def _read_points_and_features(cloud: Cloud, config: PreprocessingConfig) -> tuple[np.ndarray, np.ndarray]:
    if not len(cloud):
        raise PointfoldError("the cloud is empty")
    if cloud.is_geographic:
        raise PointfoldError(f"the file declares x and y as longitude and latitude in degrees. {_PROJECTION_HINT}")
    features = read_features(cloud, config.features)
    surface = sample_surface(cloud, config.points)
    if surface:
        return surface.interpolate(cloud.usable_points), surface.interpolate(features)
    return cloud.usable_points, features


def _concatenate_arrays(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """A single cloud may be large, so it is copied only if it is read-only, for which Numba would recompile."""
    return np.require(arrays[0], requirements=["C", "W"]) if len(arrays) == 1 else np.concatenate(arrays)


def _describe_missing_points(cloud: Cloud) -> str:
    if cloud.withheld is None and cloud.noise is None:
        return "the cloud has no points with finite coordinates"
    return "the cloud has no usable points: the file marks them as withheld or as noise"


def _appears_geographic(center: list[float], extent: list[float]) -> bool:
    """A degree is about 100 km, so such a cloud is 1000 times taller than wide, and far from the origin."""
    width = max(extent[:2])
    min_offset, max_offset = sorted(map(abs, center[:2]))
    return 0 < 1000 * width < extent[2] and min_offset <= 90 and 100 * width < max_offset <= 360
