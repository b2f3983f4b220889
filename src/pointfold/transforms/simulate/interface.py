"""The entry points of scan simulation."""

from dataclasses import replace

import numpy as np

from pointfold.core.batch import Batch, concatenate_ranges, counts_to_offsets
from pointfold.core.cloud import Cloud
from pointfold.runtime.threads import run_cloud_kernel
from pointfold.transforms.augment.rotations import (
    apply_uniform_rotations,
    build_rotations,
    sample_directions,
    sample_misorientations,
)
from pointfold.transforms.preprocess.config import PreprocessingConfig
from pointfold.transforms.preprocess.frames import transform_batch_normals
from pointfold.transforms.preprocess.interface import preprocess_clouds, preprocess_packed_points
from pointfold.transforms.simulate.config import RenderedViews, SimulationConfig, ViewParameters, build_dense_config
from pointfold.transforms.simulate.kernel import NOISE_PERIOD, render_views

_X_AXIS, _, _Z_AXIS = np.eye(3)
_MIN_DEPTH_STEP = 1e-6


def simulate_batch(
    batch: Batch, uniform_samples: np.ndarray, config: SimulationConfig, preprocessing: PreprocessingConfig
) -> Batch:
    """Return a view of each cloud, preprocessed from the camera's frame as a real view is.

    Its centers and transforms map the points of `batch` to its own, and its radii are those of the views.

    Args:
        batch: B complete shapes on the CPU, preprocessed with `build_dense_config(preprocessing)`.
        uniform_samples: (B, 32) numbers in [0, 1). Each row determines one view.
        config: The distribution of views.
        preprocessing: The model's.
    """
    parameters, up_rotations = sample_view_parameters(uniform_samples, config, preprocessing.orientation)
    rendered = render_packed_points(batch.points.numpy(), batch.ptr.numpy(), parameters)
    features = batch.features.numpy().take(rendered.row_indices, 0)
    ptr = counts_to_offsets(rendered.point_counts)
    views, row_indices, _, _ = preprocess_packed_points(rendered.points, ptr, features, up_rotations, preprocessing)

    camera_centers = views.centers - parameters.distances[:, None] * _Z_AXIS
    views = replace(
        views,
        radii=views.radii * batch.radii.numpy(),
        centers=np.einsum("ba,bac->bc", camera_centers, parameters.rotations),
        transforms=views.transforms @ parameters.rotations,
        labels=batch.labels[rendered.row_indices[row_indices]] if len(batch.labels) else batch.labels,
    )
    return transform_batch_normals(views.to_tensors(), preprocessing)


def simulate_view(
    points: np.ndarray, rng: np.random.Generator, config: SimulationConfig, preprocessing: PreprocessingConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (M, 3) points of one random view with the unit and up axis of `points`, and the (M,) row of each.

    Args:
        points: (N, 3) finite coordinates of a complete shape.
        rng: The source of randomness.
        config: The distribution of views.
        preprocessing: The model's, with the shape's up axis.
    """
    dense = preprocess_clouds([Cloud(points)], replace(build_dense_config(preprocessing), features=()))
    batch = dense.batch
    parameters, up_rotations = sample_view_parameters(rng.random((1, 32)), config, preprocessing.orientation)
    rendered = render_packed_points(batch.points, batch.ptr, parameters)
    normalized_points = (rendered.points - parameters.distances * _Z_AXIS) @ up_rotations[0].T
    view_points = normalized_points @ np.linalg.inv(batch.transforms[0]).T + batch.centers
    return view_points, dense.row_indices[rendered.row_indices]


def sample_view_parameters(
    uniform_samples: np.ndarray, config: SimulationConfig, orientation: str
) -> tuple[ViewParameters, np.ndarray]:
    """Return the parameters of B views, and the (B, 3, 3) rotations that map their measured up directions to +z.

    Each row of the (B, 32) `uniform_samples` determines one view. Shapes rest on -z unless they are toppled, or in any
    pose if `orientation` is "any".
    """
    next_uniform = iter(uniform_samples.T).__next__
    is_view = next_uniform() < config.view_probability
    elevations = np.radians(np.interp(next_uniform(), (0, 1), config.elevations))
    pitches = build_rotations(_X_AXIS, np.pi / 2 + elevations)
    rotations = apply_uniform_rotations(pitches, next_uniform, "any" if orientation == "any" else "upright")
    distances = np.exp(np.interp(next_uniform(), (0, 1), np.log(config.distances)))

    occluder_angles = np.pi * next_uniform()  # From the right, through below, to the left.
    occluded_fractions = config.max_occluded_fraction * next_uniform() * (next_uniform() < config.occluder_probability)
    noise_levels = next_uniform() ** 2  # Depth error grows with the square of the range.
    parameters = ViewParameters(
        is_view=is_view,
        rotations=rotations,
        distances=distances,
        up_vectors=np.ascontiguousarray(pitches[:, :, 2]),
        support_cuts=config.max_support_cut * np.maximum(1.5 * next_uniform() - 0.5, 0),
        occluders=np.column_stack([np.cos(occluder_angles), np.sin(occluder_angles), occluded_fractions]),
        max_slopes=np.tan(np.radians(np.interp(next_uniform(), (0, 1), config.incidence_limits))),
        max_pixel_sizes=np.interp(next_uniform(), (0, 1), config.max_pixel_sizes),
        edge_losses=next_uniform() * (next_uniform() < config.edge_loss_probability),
        depth_noises=config.max_depth_noise * noise_levels * next_uniform(),
        depth_steps=_MIN_DEPTH_STEP + config.max_depth_step * noise_levels * next_uniform(),
        seeds=(next_uniform() * NOISE_PERIOD).astype(np.int64),
    )
    error_angles = np.radians(config.max_up_error) * next_uniform() ** 2 * is_view
    up_rotations = build_rotations(sample_directions(next_uniform), error_angles) @ rotations.transpose(0, 2, 1)
    is_toppled = is_view & (next_uniform() < config.topple_probability) & (orientation == "upright")
    rotations = np.where(is_toppled[:, None, None], rotations @ sample_misorientations(next_uniform), rotations)
    return parameters._replace(rotations=rotations), up_rotations


def render_packed_points(points: np.ndarray, ptr: np.ndarray, parameters: ViewParameters) -> RenderedViews:
    """Return a view of each cloud in the packed (T, 3) float32 `points`, whose (B + 1,) offsets are `ptr`."""
    out = np.empty((len(points), 3))
    row_indices = np.empty(len(points), np.int64)
    point_counts = np.empty(len(ptr) - 1, np.int64)
    run_cloud_kernel(render_views, points, ptr, *parameters, out, row_indices, point_counts)
    written_indices = concatenate_ranges(ptr[:-1], point_counts)
    return RenderedViews(out.take(written_indices, 0), row_indices.take(written_indices), point_counts)
