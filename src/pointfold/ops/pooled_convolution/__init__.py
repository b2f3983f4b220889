"""A 3 × 3 convolution and a 4 × 4 max-pool in one operation."""

from typing import TYPE_CHECKING

from pointfold.core.lazy import create_lazy_attributes

if TYPE_CHECKING:
    from pointfold.ops.pooled_convolution.interface import convolve_and_pool

__all__ = ["convolve_and_pool"]
__getattr__, __dir__ = create_lazy_attributes(__name__, {"convolve_and_pool": "interface"})
