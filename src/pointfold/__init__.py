"""Classify 3D point clouds and label their parts."""

from typing import TYPE_CHECKING

from pointfold.core.errors import ModelFileError, PointfoldError, PointfoldWarning, ReadError
from pointfold.core.lazy import create_lazy_attributes

if TYPE_CHECKING:
    from pointfold.api.check import check_dataset
    from pointfold.api.classifier import Classifier
    from pointfold.api.load import load
    from pointfold.api.objects import find_objects
    from pointfold.api.scene_segmenter import SceneSegmenter
    from pointfold.api.segmenter import Segmenter
    from pointfold.api.similar import find_similar
    from pointfold.api.view import view
    from pointfold.core.cloud import Cloud
    from pointfold.ellipsoid import ellipsoid_maps
    from pointfold.fisher import fisher_vectors
    from pointfold.inference.instances.results import DetectedObject, Objects
    from pointfold.inference.results import Answer, Parts
    from pointfold.io import read
    from pointfold.transforms.normalize import normalize

__version__ = "0.1.0"
__all__ = [
    "Answer",
    "Classifier",
    "Cloud",
    "DetectedObject",
    "ModelFileError",
    "Objects",
    "Parts",
    "PointfoldError",
    "PointfoldWarning",
    "ReadError",
    "SceneSegmenter",
    "Segmenter",
    "check_dataset",
    "ellipsoid_maps",
    "find_objects",
    "find_similar",
    "fisher_vectors",
    "load",
    "normalize",
    "read",
    "view",
]

# Each is imported on first use, so that `pointfold --help` and `read` do not import PyTorch.
_LAZY_MODULES = {
    "Answer": "inference.results",
    "Classifier": "api.classifier",
    "Cloud": "core.cloud",
    "DetectedObject": "inference.instances.results",
    "Objects": "inference.instances.results",
    "Parts": "inference.results",
    "SceneSegmenter": "api.scene_segmenter",
    "Segmenter": "api.segmenter",
    "check_dataset": "api.check",
    "ellipsoid_maps": "ellipsoid",
    "find_objects": "api.objects",
    "find_similar": "api.similar",
    "fisher_vectors": "fisher",
    "load": "api.load",
    "normalize": "transforms.normalize",
    "read": "io",
    "view": "api.view",
}
__getattr__, __dir__ = create_lazy_attributes(__name__, _LAZY_MODULES)
