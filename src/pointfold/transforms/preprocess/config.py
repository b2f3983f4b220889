"""The settings of preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pointfold.core.up_axis import find_nearest_axis, get_up_vector

# Up axis -> the rotation that maps it to +z.
UP_ROTATIONS = {
    "+z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "-z": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "+y": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "-y": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "+x": ((0, 0, -1), (0, 1, 0), (1, 0, 0)),
    "-x": ((0, 0, 1), (0, 1, 0), (-1, 0, 0)),
}


@dataclass(frozen=True)
class PreprocessingConfig:
    """How clouds are sampled, canonicalized and scaled."""

    points: int  # The maximum point count of a cloud's sample.
    orientation: str  # "aligned" keeps the pose, "upright" canonicalizes the yaw, and "any" the whole rotation.
    up: str  # The default up direction, as `parse_up_axis` returns it.
    features: Sequence[str] = ()  # The names of the per-point input features.
    paper_protocol: bool = False  # Uniform sampling about the centroid, with no outlier removal or canonicalization.


@lru_cache(maxsize=64)
def get_up_rotation(up: str) -> np.ndarray:
    """Return the read-only (3, 3) rotation that maps the direction `up`, as `parse_up_axis` returns it, to +z.

    It is the rotation of the nearest axis and then the smallest tilt, so a small tilt does not change the yaw.
    """
    vector = get_up_vector(up)
    axis_rotation = np.array(UP_ROTATIONS[find_nearest_axis(vector)], np.float64)
    x, y, z = axis_rotation @ vector / np.linalg.norm(vector)
    cross_matrix = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
    rotation = (np.eye(3) + cross_matrix + cross_matrix @ cross_matrix / (1 + z)) @ axis_rotation
    rotation.flags.writeable = False
    return rotation
