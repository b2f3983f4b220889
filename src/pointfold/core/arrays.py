"""Code that runs on NumPy arrays in prediction, and on PyTorch tensors in training and export."""

import sys
from typing import Any

import numpy as np

type Array = Any  # A NumPy array or a PyTorch tensor.


def get_array_module(array: Array) -> Any:
    """Return `numpy` or `torch`, whichever `array` belongs to. PyTorch accepts NumPy's `axis` and `keepdims`."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def convert_to_float32(array: Array) -> Array:
    """Return `array` as float32, which is `array` itself if it has that type."""
    return array.astype(np.float32, copy=False) if isinstance(array, np.ndarray) else array.float()


def normalize_vectors(vectors: Array) -> Array:
    """Return `vectors` with unit length along the last axis. A zero vector stays zero."""
    return vectors / (vectors * vectors).sum(-1)[..., None].clip(1e-24) ** 0.5
