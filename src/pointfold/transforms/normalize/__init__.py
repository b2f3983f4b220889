"""The papers' normalization into the unit ball."""

from typing import TYPE_CHECKING

from pointfold.core.lazy import create_lazy_attributes

if TYPE_CHECKING:
    from pointfold.transforms.normalize.interface import normalize

__all__ = ["normalize"]
__getattr__, __dir__ = create_lazy_attributes(__name__, {"normalize": "interface"})
