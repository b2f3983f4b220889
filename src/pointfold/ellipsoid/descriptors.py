"""The entry point of descriptors: the ellipsoids of patches and of their neighborhoods, as `compact` takes them."""

from typing import NamedTuple

import torch
from torch import Tensor

from pointfold.ellipsoid.descriptor_kernel import compute_descriptor_shapes, run_descriptor_kernel
from pointfold.ellipsoid.descriptor_reference import compute_descriptors_reference
from pointfold.ellipsoid.patches import Patches
from pointfold.ops.library import define_operator, to_kernel_array
from pointfold.runtime.devices import needs_gradient


class Descriptors(NamedTuple):
    """Ellipsoids at three scales, for B clouds with K patches each.

    A neighborhood is the union of a patch's neighbors. A region is the union of a coarse patch's coarse neighbors'
    neighborhoods. The descriptor of each has these `DESCRIPTOR_WIDTH` channels, with no eigendecomposition:

    - 6: the covariance, divided by its trace.
    - 6: its adjugate, divided by its trace. That is n nᵀ for a surface with the normal n.
    - 5: the length, width and thickness, and the two ratios of consecutive ones.
    - 2: those two matrices' extents along the line from the origin, which no rotation changes.
    - 4: the mean's offset from the patch's center, or a patch's from the origin, and the length of that offset.
    - 1: the square root of the relative point count.

    Estimated axes jointly diagonalize the patches' adjugates and the cloud's covariance, so they follow an object's
    faces. They are sorted by variance. Each has positive skewness, except that the least skewed one, which is normal to
    any plane of symmetry, makes the frame right-handed. Their origin is the center of the patches' bounding box.
    """

    fine: Tensor  # (B, K, 2 DESCRIPTOR_WIDTH) each patch, and then its neighborhood
    coarse: Tensor  # (B, K / COARSENING_FACTOR, DESCRIPTOR_WIDTH) each region
    centers: Tensor  # (B, K, 3) the patches' centers, in the frame
    frames: Tensor  # (B, 4, 3): a point p is at p @ frames[:3] + frames[3]


def compute_descriptors(patches: Patches, axis_count: int) -> Descriptors:
    """Describe `patches` without pixels, in a frame with `axis_count` estimated axes: 0, 2 (x and y) or 3."""
    has_kernel = patches.maps.is_cpu and not needs_gradient(patches.maps)
    compute = descriptors_operator if has_kernel else compute_descriptors_reference
    with torch.autocast(patches.maps.device.type, enabled=False):
        return Descriptors(*compute(*patches[:4], axis_count))


def _allocate_descriptors(
    maps: Tensor, means: Tensor, neighbors: Tensor, coarse_neighbors: Tensor, axis_count: int
) -> tuple[Tensor, ...]:
    shapes = compute_descriptor_shapes(maps.shape[0], neighbors.shape[1], coarse_neighbors.shape[1])
    return tuple(map(maps.new_empty, shapes))


def _run_kernel(
    maps: Tensor, means: Tensor, neighbors: Tensor, coarse_neighbors: Tensor, axis_count: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    inputs = (
        to_kernel_array(maps),
        to_kernel_array(means),
        to_kernel_array(neighbors),
        to_kernel_array(coarse_neighbors),
    )
    fine, coarse, centers, frames = map(torch.from_numpy, run_descriptor_kernel(*inputs, axis_count))
    return fine, coarse, centers, frames


descriptors_operator = define_operator("compute_descriptors", _run_kernel, _allocate_descriptors)
