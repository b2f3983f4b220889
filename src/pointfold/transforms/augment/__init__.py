"""Random training samples of preprocessed clouds. A sample depends only on the seed and its index in the run."""

from typing import TYPE_CHECKING

from pointfold.core.lazy import create_lazy_attributes

if TYPE_CHECKING:
    from pointfold.transforms.augment.config import (
        AugmentationConfig,
        PaperAugmentationConfig,
        draw_uniform_samples,
        is_misoriented,
    )
    from pointfold.transforms.augment.interface import augment_batch, augment_batch_as_papers
    from pointfold.transforms.augment.rotations import build_rotations

__all__ = [
    "AugmentationConfig",
    "PaperAugmentationConfig",
    "augment_batch",
    "augment_batch_as_papers",
    "build_rotations",
    "draw_uniform_samples",
    "is_misoriented",
]
__getattr__, __dir__ = create_lazy_attributes(
    __name__,
    {
        "AugmentationConfig": "config",
        "PaperAugmentationConfig": "config",
        "augment_batch": "interface",
        "augment_batch_as_papers": "interface",
        "build_rotations": "rotations",
        "draw_uniform_samples": "config",
        "is_misoriented": "config",
    },
)
