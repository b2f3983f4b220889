"""Saving and loading a `Model`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pointfold.core.errors import PointfoldError
from pointfold.io import PathLike
from pointfold.models.file_schema import serialize_metadata
from pointfold.models.model import Model
from pointfold.models.model_file import StoredModel, find_model_file, read_model_file
from pointfold.models.tensor_file import write_tensor_file


def convert_to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    """Return the named `tensors`, from any device, as NumPy arrays."""
    return {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in tensors.items()}


def save_model(model: Model, path: Path) -> None:
    """Write `model` to `path` in the current format, atomically."""
    write_tensor_file(path, convert_to_arrays(model.state_dict()), serialize_metadata(model.metadata))


def load_model(name: PathLike) -> Model:
    """Return the model in the file `name`, or the bundled model of that name, on the CPU and in evaluation mode."""
    return build_model(read_model_file(find_model_file(name)))


def store_model(model: Model) -> StoredModel:
    """Return what `save_model` would write. Arrays share the memory of the model's CPU tensors."""
    return StoredModel(model.metadata, convert_to_arrays(model.state_dict()))


def build_model(stored: StoredModel) -> Model:
    """Return `stored` as a module on the CPU, in evaluation mode."""
    tensors = {key: torch.tensor(array) for key, array in stored.arrays.items()}
    try:
        with torch.device("meta"):  # Initializing weights that are replaced would take time and random numbers.
            model = Model(stored.metadata)
        model.load_state_dict(tensors, assign=True)
    except (KeyError, TypeError, ValueError, RuntimeError, PointfoldError) as error:
        raise stored.create_mismatch_error(error) from error
    return model.float().eval()
