"""Max pooling over neighbors."""

from typing import TYPE_CHECKING

from pointfold.core.lazy import create_lazy_attributes

if TYPE_CHECKING:
    from pointfold.ops.pooling.interface import max_pool_neighbors

__all__ = ["max_pool_neighbors"]
__getattr__, __dir__ = create_lazy_attributes(__name__, {"max_pool_neighbors": "interface"})
