"""The size and the constants of `compact`, which its PyTorch and packed implementations share."""

from dataclasses import dataclass

from pointfold.ellipsoid.descriptor_kernel import DESCRIPTOR_WIDTH
from pointfold.ellipsoid.patch_kernel import PIXELS, count_patch_channels

POSITION_SCALE = 4


@dataclass(frozen=True)
class CompactConfig:
    """The size of a `CompactNet`. A width is a number of channels."""

    partitions: int = 96  # At the fine level. The coarse level has a quarter of them.
    grid: int = 3  # The 3DmFV context's Gaussians along each axis, or 0 for none: see `has_maps`.
    fine_width: int = 64
    fine_blocks: int = 1
    coarse_width: int = 128
    coarse_blocks: int = 1
    expansion: float = 2  # A block's hidden width, as a multiple of its width.
    top_width: int = 384
    context_width: int = 128
    head_width: int = 256
    point_width: int = 64
    descriptors: bool = False  # Whether `Descriptors` replace the patches as the input.
    estimated_axes: int = 0  # Of the descriptors' frame: 0 keeps the pose, 2 keeps the z axis, and 3 nothing.

    @property
    def has_maps(self) -> bool:
        """Whether patches have pixels, and the head a 3DmFV context."""
        return self.grid > 0 and not self.descriptors

    @property
    def pixel_count(self) -> int:
        """The number of pixels in a patch."""
        return PIXELS if self.has_maps else 0

    @property
    def input_width(self) -> int:
        """The number of geometric inputs for each partition: two descriptors, or a patch and its center."""
        return 2 * DESCRIPTOR_WIDTH if self.descriptors else count_patch_channels(self.pixel_count) + 3
