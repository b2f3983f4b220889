"""Networks, as PyTorch modules: encoded tensors in, logits out."""

from typing import TYPE_CHECKING

from pointfold.core.lazy import create_lazy_attributes

if TYPE_CHECKING:
    from pointfold.networks.base import Network, Output
    from pointfold.networks.compact import CompactNet
    from pointfold.networks.compact_config import CompactConfig
    from pointfold.networks.ellipsoid_net import EllipsoidNet
    from pointfold.networks.fisher_decoder import FisherDecoder
    from pointfold.networks.fisher_net import FisherNet

__all__ = ["CompactConfig", "CompactNet", "EllipsoidNet", "FisherDecoder", "FisherNet", "Network", "Output"]
__getattr__, __dir__ = create_lazy_attributes(
    __name__,
    {
        "CompactConfig": "compact_config",
        "CompactNet": "compact",
        "EllipsoidNet": "ellipsoid_net",
        "FisherDecoder": "fisher_decoder",
        "FisherNet": "fisher_net",
        "Network": "base",
        "Output": "base",
    },
)
