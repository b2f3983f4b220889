"""3D modified Fisher vectors (Ben-Shabat, Lindenbaum and Fischer)."""

from typing import TYPE_CHECKING

from pointfold.core.lazy import create_lazy_attributes

if TYPE_CHECKING:
    from pointfold.fisher.interface import CHANNELS, encode_batch, fisher_vectors, point_terms
    from pointfold.fisher.mixture import Mixture, build_grid_mixture, fit_mixture

__all__ = ["CHANNELS", "Mixture", "build_grid_mixture", "encode_batch", "fisher_vectors", "fit_mixture", "point_terms"]
__getattr__, __dir__ = create_lazy_attributes(
    __name__,
    {
        "CHANNELS": "interface",
        "Mixture": "mixture",
        "encode_batch": "interface",
        "fisher_vectors": "interface",
        "fit_mixture": "mixture",
        "build_grid_mixture": "mixture",
        "point_terms": "interface",
    },
)
