"""Simulated depth-camera views of complete shapes."""

from typing import TYPE_CHECKING

from pointfold.core.lazy import create_lazy_attributes

if TYPE_CHECKING:
    from pointfold.transforms.simulate.config import SimulationConfig, build_dense_config
    from pointfold.transforms.simulate.interface import simulate_batch, simulate_view

__all__ = ["SimulationConfig", "build_dense_config", "simulate_batch", "simulate_view"]
__getattr__, __dir__ = create_lazy_attributes(
    __name__,
    {
        "SimulationConfig": "config",
        "build_dense_config": "config",
        "simulate_batch": "interface",
        "simulate_view": "interface",
    },
)
