"""The entry point of patches: the small partitions of a cloud from which `compact` starts.

They differ from the paper's in three ways. An ellipsoid keeps the cloud's axes, because a partition's principal axes
are unstable and discard the up direction. A map has sixteen pixels, or none.
Partitions come from farthest-point sampling alone, because k-means steps do not improve accuracy.
"""

from typing import NamedTuple

from torch import Tensor

from pointfold.core.batch import Batch
from pointfold.ellipsoid.patch_kernel import COARSENING_FACTOR
from pointfold.ellipsoid.patch_reference import compute_patches_reference
from pointfold.ellipsoid.patch_registration import occupied_volume_operator, patches_operator
from pointfold.runtime.devices import needs_gradient


class Patches(NamedTuple):
    """K partitions of each of B clouds, which have T points in total."""

    # (B, K, channels): any pixels' offsets from their anchors (3 × 16), the radii (3), their
    # logarithms (3), the correlations xy, yz and zx (3), and the square root of the relative point count (1)
    maps: Tensor
    centers: Tensor  # (B, K, 3)
    neighbors: Tensor  # (B, K, NEIGHBOR_COUNT) int32, nearest first
    coarse_neighbors: Tensor  # (B, K / COARSENING_FACTOR, NEIGHBOR_COUNT) int32, within the coarse level
    assignments: Tensor  # (T,) int64: b K + k for a point in partition k of cloud b


def compute_patches(batch: Batch, partition_count: int, pixel_count: int = 0) -> Patches:
    """Split each cloud of `batch` into `partition_count` patches, whose `pixel_count` is 0 or `PIXELS`.

    A tie goes to the earlier row, so the points should be in the order that preprocessing gives them.
    """
    if partition_count < COARSENING_FACTOR:
        raise ValueError(f"partition_count must be at least {COARSENING_FACTOR}, not {partition_count}")
    compute = compute_patches_reference if needs_gradient(batch.points) else patches_operator
    return Patches(*compute(batch.points, batch.ptr, partition_count, pixel_count))


def compute_occupied_volume(maps: Tensor) -> Tensor:
    """Return the (B,) total volume of the patches `maps`, on the CPU. It is near 0 on a surface, and large in noise."""
    return occupied_volume_operator(maps.cpu())
