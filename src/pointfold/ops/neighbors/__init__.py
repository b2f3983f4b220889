"""Exhaustive nearest-neighbor search within each cloud of a batch."""

from typing import TYPE_CHECKING

from pointfold.core.lazy import create_lazy_attributes

if TYPE_CHECKING:
    from pointfold.ops.neighbors.interface import find_neighbors

__all__ = ["find_neighbors"]
__getattr__, __dir__ = create_lazy_attributes(__name__, {"find_neighbors": "interface"})
