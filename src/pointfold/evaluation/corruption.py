"""Corrupting labeled examples, or simulating views of them, to measure robustness."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError
from pointfold.datasets.dataset import Example
from pointfold.datasets.encoding import MESH_POINT_COUNT
from pointfold.transforms.corrupt import corrupt_points
from pointfold.transforms.preprocess import PreprocessingConfig
from pointfold.transforms.simulate import SimulationConfig, build_dense_config, simulate_view
from pointfold.transforms.surface import sample_surface


def corrupt_examples(
    examples: Iterable[Example | PointfoldError], severities: Mapping[str, float]
) -> Iterator[Example | PointfoldError]:
    """Yield `examples` with the corruptions that `severities` names. Errors pass through.

    An example's source and object indices seed its corruption, so that every model is scored on the same clouds.
    """
    for item in examples:
        if isinstance(item, PointfoldError):
            yield item
            continue
        rng = np.random.default_rng((item.source_index, item.object_index))
        yield _transform_example(item, MESH_POINT_COUNT, partial(corrupt_points, severities=severities, rng=rng))


def simulate_examples(
    examples: Iterable[Example | PointfoldError],
    config: SimulationConfig,
    preprocessing: PreprocessingConfig,
    up: str | None,
    view_count: int,
) -> Iterator[Example | PointfoldError]:
    """Yield `view_count` simulated views of each of `examples`, drawn from `config`, for a model with `preprocessing`.

    `up` is the examples' up axis. None means the axis that a file declares, or else that of `preprocessing`.
    """
    mesh_point_count = build_dense_config(preprocessing).points
    for item in examples:
        if isinstance(item, PointfoldError):
            yield item
            continue
        rng = np.random.default_rng((item.source_index, item.object_index))
        item_preprocessing = replace(preprocessing, up=up or item.cloud.up or preprocessing.up)
        simulate = partial(simulate_view, rng=rng, config=config, preprocessing=item_preprocessing)
        for _ in range(view_count):
            yield _transform_example(item, mesh_point_count, simulate)


def _transform_example(
    example: Example, mesh_point_count: int, transform: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
) -> Example:
    """`transform` maps (N, 3) finite points to new points and the row that each came from, or -1 for an outlier."""
    cloud = example.cloud
    surface = sample_surface(cloud, mesh_point_count)
    points = surface.interpolate(cloud.usable_points) if surface else cloud.usable_points
    finite_indices = np.flatnonzero(np.isfinite(points).all(1))
    if not len(finite_indices):
        return example  # The predictor rejects it.
    points, origins = transform(points[finite_indices])
    point_indices = finite_indices[origins]
    row_indices = surface.find_nearest_vertices()[point_indices] if surface else point_indices
    fields = {name: values[row_indices] for name, values in cloud.fields.items()}
    parts = example.parts
    if parts:
        codes = np.where(origins < 0, -1, example.get_part_indices(surface)[point_indices])
        parts = replace(parts, codes=codes, on_faces=False)
    corrupted_cloud = Cloud(points, fields, path=cloud.path, up=cloud.up, is_geographic=cloud.is_geographic)
    return replace(example, cloud=corrupted_cloud, parts=parts, original=cloud)
