"""Validation and collation of the clouds that a user passes to an encoder, and conversion of its result."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointfold.core.batch import Batch, counts_to_offsets
from pointfold.core.cloud import Cloud, check_element_count, to_numeric_array
from pointfold.core.errors import PointfoldError
from pointfold.runtime.devices import get_encoding_device

Clouds = np.ndarray | Tensor | Sequence[Any]

_MAX_COORDINATE = 1e12  # Products of larger coordinates overflow float32.


def validate_clouds(clouds: Clouds) -> list[Tensor]:
    """Return `clouds`, a (B, N, 3) array or a list of clouds, as (N, 3) floating-point tensors with N > 0."""
    if isinstance(clouds, np.ndarray | Tensor) and clouds.ndim != 3:
        hint = " For one cloud, pass [cloud]." if clouds.ndim == 2 else ""
        raise PointfoldError(f"clouds must have shape (B, N, 3), not {tuple(clouds.shape)}.{hint}")
    if not isinstance(clouds, np.ndarray | Tensor | Sequence) or isinstance(clouds, str):
        raise PointfoldError(f"clouds must be a (B, N, 3) array or a list of clouds, not {type(clouds).__name__}")
    if len(clouds) == 0:
        raise PointfoldError("there are no clouds")
    tensors = [_convert_to_tensor(cloud) for cloud in clouds]
    for index, cloud in enumerate(tensors):
        if cloud.ndim != 2 or cloud.shape[1] != 3:
            raise PointfoldError(f"cloud {index} must have shape (N, 3), not {tuple(cloud.shape)}")
        if cloud.shape[0] == 0:
            raise PointfoldError(f"cloud {index} is empty")
        check_element_count(cloud.shape[0])
    return tensors


def concatenate_clouds(clouds: list[Tensor]) -> Tensor:
    """Return the (N, 3) tensors `clouds` as one (T, 3) tensor."""
    if all(map(_can_use_numpy, clouds)):
        return torch.from_numpy(np.concatenate([cloud.numpy() for cloud in clouds]))
    return torch.cat(clouds)


def compute_max_abs_coordinate(points: Tensor) -> float:
    """Return the largest absolute value in `points`. Raise PointfoldError if any is NaN or infinite."""
    values = points.numpy() if _can_use_numpy(points) else points.detach()
    max_abs_coordinate = max(float(values.max()), -float(values.min()))
    if not math.isfinite(max_abs_coordinate):
        raise PointfoldError("a cloud has coordinates that are NaN or infinite. Drop those rows first.")
    return max_abs_coordinate


def collate_clouds(clouds: Clouds) -> tuple[Batch, float]:
    """Validate `clouds`. Return them as a float32 batch on their encoding device, and their largest absolute value."""
    if isinstance(clouds, np.ndarray | Tensor) and clouds.ndim == 3:
        validate_clouds(clouds[:1])
        points = _convert_to_tensor(clouds).flatten(0, 1)
        point_counts = [clouds.shape[1]] * len(clouds)
    else:
        tensors = validate_clouds(clouds)
        points = concatenate_clouds(tensors)
        point_counts = [cloud.shape[0] for cloud in tensors]
    max_abs_coordinate = compute_max_abs_coordinate(points)
    if max_abs_coordinate > _MAX_COORDINATE:
        raise PointfoldError("a point has a coordinate beyond 1e12. Drop it, or call pf.normalize first.")
    if _can_use_numpy(points):
        points = torch.from_numpy(np.ascontiguousarray(points.numpy(), np.float32))
    else:
        points = points.float().contiguous()
    return Batch(points, torch.from_numpy(counts_to_offsets(point_counts))), max_abs_coordinate


def convert_to_input_type(clouds: Clouds, result: Tensor) -> Any:
    """Return `result` as a tensor on the device of `clouds` if they are tensors, and else as an array."""
    return result.to(clouds[0].device) if isinstance(clouds[0], Tensor) else result.numpy()


def _convert_to_tensor(cloud: Any) -> Tensor:
    if not isinstance(cloud, Tensor):
        array = cloud.points if isinstance(cloud, Cloud) else to_numeric_array(cloud)
        dtype = np.float32 if array.dtype == np.float32 else np.float64
        return torch.from_numpy(np.require(array, dtype, ["C", "W"]))
    cloud = cloud.to(get_encoding_device(cloud.device))
    return cloud if cloud.is_floating_point() else cloud.double()


def _can_use_numpy(points: Tensor) -> bool:
    """NumPy leaves PyTorch's threads idle. After an operation they would spin on the cores that a kernel needs."""
    return points.is_cpu and not points.requires_grad and points.element_size() > 2
