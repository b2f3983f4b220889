"""The maximum over the neighbors or the children of each voxel."""

from typing import TYPE_CHECKING

from pointfold.core.lazy import create_lazy_attributes

if TYPE_CHECKING:
    from pointfold.ops.voxel_pooling.interface import pool_voxels

__all__ = ["pool_voxels"]
__getattr__, __dir__ = create_lazy_attributes(__name__, {"pool_voxels": "interface"})
