"""From clouds as they were read to a batch that a model can encode."""

from typing import TYPE_CHECKING

from pointfold.core.lazy import create_lazy_attributes

if TYPE_CHECKING:
    from pointfold.transforms.preprocess.config import UP_ROTATIONS, PreprocessingConfig, get_up_rotation
    from pointfold.transforms.preprocess.frames import transform_to_batch_frame
    from pointfold.transforms.preprocess.interface import PreprocessingResult, preprocess_clouds

__all__ = [
    "UP_ROTATIONS",
    "PreprocessingConfig",
    "PreprocessingResult",
    "get_up_rotation",
    "preprocess_clouds",
    "transform_to_batch_frame",
]
__getattr__, __dir__ = create_lazy_attributes(
    __name__,
    {
        "PreprocessingConfig": "config",
        "PreprocessingResult": "interface",
        "UP_ROTATIONS": "config",
        "get_up_rotation": "config",
        "preprocess_clouds": "interface",
        "transform_to_batch_frame": "frames",
    },
)
