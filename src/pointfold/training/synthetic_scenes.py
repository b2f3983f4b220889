"""Synthetic streets and rooms, against which the novelty detector learns that many objects are not one."""

from dataclasses import replace

import numpy as np

from pointfold.core.batch import Batch
from pointfold.core.cloud import Cloud
from pointfold.core.settings import UP_AXES
from pointfold.transforms.preprocess import PreprocessingConfig, preprocess_clouds

_OBJECT_POINT_COUNT = 256
_FLOOR_POINT_COUNT = 2000
_WALL_POINT_COUNT = 500
_FLOOR_PROBABILITY = 0.85
_WALL_PROBABILITIES = (0.15, 0.3)  # Of each wall across the long axis, and of each along it.


def make_scene_batch(objects: Batch, scene_count: int, config: PreprocessingConfig, rng: np.random.Generator) -> Batch:
    """Return `scene_count` scenes, composed of the NumPy batch `objects` and preprocessed with `config`.

    Half of them have a random up axis. Their features and radii are drawn from those of `objects`, so that only shape
    distinguishes a scene.
    """
    up_axes = ["+z" if index % 2 else UP_AXES[rng.integers(len(UP_AXES))] for index in range(scene_count)]
    object_points = np.split(objects.points, objects.ptr.tolist()[1:-1])
    clouds = [_make_scene(object_points, rng) for _ in range(scene_count)]
    scenes = preprocess_clouds(clouds, replace(config, features=()), up_axes).batch
    features = objects.features[rng.integers(len(objects.points), size=len(scenes.points))]
    radii = objects.radii[rng.integers(len(objects), size=len(scenes))]
    return replace(scenes, features=features, radii=radii)


def _make_scene(object_points: list[np.ndarray], rng: np.random.Generator) -> Cloud:
    """Return some of the objects at random scales and yaws, usually on a floor and sometimes between walls."""
    object_count = rng.integers(5, 40)
    half_extents = np.array([1, rng.uniform(0.25, 1)]) * object_count**0.5 * rng.uniform(1.5, 5)
    components = []
    for index in rng.integers(len(object_points), size=object_count):
        points = object_points[index][:_OBJECT_POINT_COUNT] * np.exp(rng.uniform(-0.5, 1))
        rotated = (points[:, 0] + 1j * points[:, 1]) * np.exp(2j * np.pi * rng.random())
        x, y = rng.uniform(-half_extents, half_extents)
        components.append(np.column_stack([rotated.real + x, rotated.imag + y, points[:, 2] - points[:, 2].min()]))
    if rng.random() < _FLOOR_PROBABILITY:
        # With the exponent 1, density falls with distance, as it does around a scanner.
        floor = rng.uniform(-1, 1, (_FLOOR_POINT_COUNT, 2)) * rng.random((_FLOOR_POINT_COUNT, 1)) ** rng.choice([0, 1])
        heights = rng.normal(0, 0.1 * rng.random(), _FLOOR_POINT_COUNT)
        components.append(np.column_stack([floor * half_extents, heights]))
    for axis, sign in (0, -1), (0, 1), (1, -1), (1, 1):
        if rng.random() < _WALL_PROBABILITIES[axis]:
            wall = rng.uniform(-1, 1, (_WALL_POINT_COUNT, 2)) * half_extents * rng.uniform(0.3, 1)
            wall[:, axis] = sign * half_extents[axis]
            components.append(np.column_stack([wall, rng.random(_WALL_POINT_COUNT) * rng.uniform(2, 8)]))
    return Cloud(np.concatenate(components))
