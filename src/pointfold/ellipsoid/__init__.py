"""EllipsoidNet's representation (Lyu et al.), and the patches of `compact`."""

from typing import TYPE_CHECKING

from pointfold.core.lazy import create_lazy_attributes

if TYPE_CHECKING:
    from pointfold.ellipsoid.interface import EllipsoidMaps, ellipsoid_maps, encode_batch
    from pointfold.ellipsoid.layout import KMEANS_STEPS, compute_anchor_directions

__all__ = ["KMEANS_STEPS", "EllipsoidMaps", "compute_anchor_directions", "ellipsoid_maps", "encode_batch"]
__getattr__, __dir__ = create_lazy_attributes(
    __name__,
    {
        "KMEANS_STEPS": "layout",
        "EllipsoidMaps": "interface",
        "compute_anchor_directions": "layout",
        "ellipsoid_maps": "interface",
        "encode_batch": "interface",
    },
)
