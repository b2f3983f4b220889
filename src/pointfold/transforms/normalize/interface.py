"""The entry point of `normalize`."""

from typing import Any

import torch

from pointfold.runtime.devices import needs_gradient
from pointfold.runtime.tensors import (
    Clouds,
    compute_max_abs_coordinate,
    concatenate_clouds,
    convert_to_input_type,
    validate_clouds,
)
from pointfold.transforms.normalize.reference import normalize_reference
from pointfold.transforms.normalize.registration import normalize_operator


def normalize(clouds: Clouds) -> Any:
    """Move each cloud's centroid to the origin, and scale its farthest point to radius 1.

    Centering is done in float64, so georeferenced coordinates lose no precision.

    Args:
        clouds: A (B, N, 3) array or tensor, or a list of (N, 3) ones, with finite coordinates.

    Returns:
        The float32 clouds: a (B, N, 3) array or tensor if `clouds` is one, and else a list.
    """
    tensors = validate_clouds(clouds)
    point_counts = [cloud.shape[0] for cloud in tensors]
    points = concatenate_clouds(tensors)
    compute_max_abs_coordinate(points)  # Rejects NaN and infinity.
    if points.is_cpu and not needs_gradient(points):
        normalized = normalize_operator(points.detach(), point_counts)
    elif len(set(point_counts)) == 1:
        normalized = normalize_reference(points.view(len(point_counts), -1, 3)).flatten(0, 1)
    else:
        normalized = torch.cat([normalize_reference(cloud) for cloud in tensors])
    if hasattr(clouds, "shape"):
        return convert_to_input_type(clouds, normalized.view(len(point_counts), -1, 3))
    return [convert_to_input_type(clouds, cloud) for cloud in normalized.split(point_counts)]
