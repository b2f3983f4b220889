"""Choosing the engine for a model and a device. PyTorch is imported only if that engine needs it."""

from importlib import import_module
from typing import Any

from pointfold.models.model_file import StoredModel
from pointfold.networks.engine import Engine
from pointfold.networks.packed_layers import Weights


def allows_cpu(device: Any) -> bool:
    """Return whether the `device` argument is the CPU or leaves the choice open."""
    return device is None or str(device).strip().lower() in ("auto", "cpu")


def create_engine(stored: StoredModel, device: Any) -> Engine:
    """Return the fastest engine for the object model `stored` on `device`, a name, a `torch.device` or None.

    Where the choice is open, a packed engine is preferred to an accelerator, whose start takes seconds.
    """
    packed_module = stored.metadata.spec.packed_module
    if packed_module and allows_cpu(device):
        try:
            engine = import_module(packed_module).build_engine(stored.metadata, Weights(stored.arrays, "network."))
        except (KeyError, ValueError) as error:
            raise stored.create_mismatch_error(error) from error
        if engine:
            return engine

    from pointfold.models.checkpoint import build_model
    from pointfold.networks.torch_engine import TorchEngine
    from pointfold.runtime.devices import select_device

    return TorchEngine(build_model(stored).network, select_device(device))
