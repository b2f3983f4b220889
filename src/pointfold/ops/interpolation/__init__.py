"""Interpolation of features from partitions to points."""

from typing import TYPE_CHECKING

from pointfold.core.lazy import create_lazy_attributes

if TYPE_CHECKING:
    from pointfold.ops.interpolation.interface import interpolate_features

__all__ = ["interpolate_features"]
__getattr__, __dir__ = create_lazy_attributes(__name__, {"interpolate_features": "interface"})
