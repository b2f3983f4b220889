"""The settings of scan simulation, and the parameters of each view. Lengths are in radii of the complete shape."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pointfold.core.settings import MAX_SAMPLE_POINT_COUNT
from pointfold.transforms.preprocess.config import PreprocessingConfig

_MIN_DENSE_POINT_COUNT = 8192
_DENSE_POINT_FACTOR = 4  # About a third of a surface is visible, which must still fill the network's sample.


@dataclass(frozen=True)
class SimulationConfig:
    """The distribution of views. The defaults span a structured-light camera at about 1 m from household objects."""

    view_probability: float = 1  # The other samples are complete shapes.
    topple_probability: float = 0.25  # Of a view of an "upright" shape that lies on a side or upside down.
    elevations: tuple[float, float] = (5, 70)  # The range of the camera's angle above the support, in degrees.
    distances: tuple[float, float] = (2.5, 15)  # The range of the camera's distance from the shape's center.
    incidence_limits: tuple[float, float] = (65, 83)  # The range of the steepest angle that returns depth, in degrees.
    max_pixel_sizes: tuple[float, float] = (0.03, 0.08)  # The range of the limit on the depth buffer's pixel size.
    max_depth_noise: float = 0.02  # The largest standard deviation along a ray.
    max_depth_step: float = 0.05  # The largest quantization step of depth.
    edge_loss_probability: float = 0.5  # Of a view that loses a random fraction of its silhouette's points.
    max_support_cut: float = 0.15  # The largest height above the support that plane removal takes with it.
    occluder_probability: float = 0.25  # Of another object in front, beside or below the line of sight.
    max_occluded_fraction: float = 0.4  # Of the shape's extent in the image.
    max_up_error: float = 4  # The largest error of the up direction, in degrees.


class ViewParameters(NamedTuple):
    """The parameters of B views, as the kernel and its reference take them. Each is (B,) unless stated."""

    is_view: np.ndarray  # If false, the shape is only moved into the camera's frame.
    rotations: np.ndarray  # (B, 3, 3) into the camera's frame: x is right, y is down and z is forward.
    distances: np.ndarray  # From the camera to the shape's origin.
    up_vectors: np.ndarray  # (B, 3) the support's normal in the camera's frame.
    support_cuts: np.ndarray  # The height that is removed above the lowest point.
    occluders: np.ndarray  # (B, 3) a unit direction in the image, and the hidden fraction of the extent along it.
    max_slopes: np.ndarray  # The tangent of the steepest incidence angle that returns depth.
    max_pixel_sizes: np.ndarray
    edge_losses: np.ndarray  # The probability that a point on the silhouette is lost.
    depth_noises: np.ndarray  # Standard deviations.
    depth_steps: np.ndarray  # Positive quantization steps.
    seeds: np.ndarray  # int64 offsets into the noise tables.


class RenderedViews(NamedTuple):
    """The V visible points of B clouds."""

    points: np.ndarray  # (V, 3) float64, in each camera's frame.
    row_indices: np.ndarray  # (V,) each point's row in the packed input.
    point_counts: np.ndarray  # (B,)


def build_dense_config(config: PreprocessingConfig) -> PreprocessingConfig:
    """Return the preprocessing of the complete shapes from which views for a model with `config` are simulated."""
    point_count = max(_MIN_DENSE_POINT_COUNT, _DENSE_POINT_FACTOR * config.points)
    return replace(config, points=min(point_count, MAX_SAMPLE_POINT_COUNT))
