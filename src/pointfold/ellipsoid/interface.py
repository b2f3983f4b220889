"""The entry points of the ellipsoid maps."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

from pointfold.core.batch import Batch
from pointfold.core.errors import PointfoldError
from pointfold.core.settings import FRAMES, parse_partition_counts
from pointfold.core.validation import validate_choice
from pointfold.ellipsoid.reference import compute_maps_reference
from pointfold.ellipsoid.registration import ellipsoid_maps_operator
from pointfold.runtime.devices import needs_gradient
from pointfold.runtime.tensors import Clouds, collate_clouds, convert_to_input_type

MAX_RESOLUTION = 256


class EllipsoidMaps(NamedTuple):
    """E maps of M × M pixels for each of B clouds. Entry 0 is the whole cloud, and each level follows.

    An empty partition has index -1, and zeros elsewhere.
    """

    maps: Any  # (B, E, 3 or 12, M, M) float32: each pixel's point, in its ellipsoid's frame
    index: Any  # (B, E, M, M) int64: the row of that point in its cloud
    ellipsoids: Any  # (B, E, 9) float32: the rotation vector, radii and center, in the requested `frame`


def ellipsoid_maps(
    clouds: Clouds,
    partitions: int | Sequence[int] = 36,
    resolution: int = 32,
    spherical: bool = False,
    channels: int = 3,
    frame: str = "cloud",
) -> EllipsoidMaps:
    """Project each cloud, and each of its k-means partitions, onto an ellipsoid.

    Args:
        clouds: A (B, N, 3) array or tensor, or a list of (N, 3) clouds of any lengths.
        partitions: The partition count. 0 gives only the whole cloud's map, and `(16, 4)` splits each of
            16 partitions into four.
        resolution: The side M of a map, up to 256. Pixel [u, v] has azimuth 2πu/M and polar angle π(v + ½)/M.
        spherical: Use the circumsphere about the centroid instead of the ellipsoid.
        channels: 3 for the point in the ellipsoid's frame. 12 for the point in the cloud's frame and in
            the ellipsoid's, and then the pixel's anchor in both.
        frame: "cloud" gives each rotation and center in the cloud's own axes, with the largest component of
            the first and third principal axes positive. "parent" gives them in the parent ellipsoid's frame,
            with signs from the skewness, so that a partition's values do not change when the cloud is rotated.

    Returns:
        `maps`, `index` and `ellipsoids`: tensors on the clouds' device if the clouds are tensors, and else arrays.
    """
    counts = parse_partition_counts(partitions)
    if not isinstance(resolution, Integral) or not 1 <= resolution <= MAX_RESOLUTION:
        raise PointfoldError(f"resolution must be an integer from 1 to {MAX_RESOLUTION}, not {resolution!r}")
    if channels not in (3, 12):
        raise PointfoldError(f"channels must be 3 or 12, not {channels!r}")
    frame = validate_choice("frame", frame, FRAMES)
    batch, _ = collate_clouds(clouds)
    encoded = encode_batch(batch, counts, int(resolution), bool(spherical), int(channels), frame)
    return EllipsoidMaps(*(convert_to_input_type(clouds, values) for values in encoded))


def encode_batch(
    batch: Batch, counts: Sequence[int], resolution: int, spherical: bool, channels: int, frame: str = "parent"
) -> EllipsoidMaps:
    """Return `ellipsoid_maps` of `batch` as tensors, without validation. `counts` is `partitions`, parsed."""
    compute_maps = compute_maps_reference if needs_gradient(batch.points) else ellipsoid_maps_operator
    maps, index, ellipsoids = compute_maps(batch.points, batch.ptr, counts, resolution, spherical, channels, frame)
    map_shape = resolution, resolution
    return EllipsoidMaps(maps.unflatten(-1, map_shape), index.unflatten(-1, map_shape), ellipsoids)
