"""Ranking shapes by their similarity to a query, whatever the query's pose.

A model's embeddings are comparable only between shapes in one pose, so each candidate is registered to the query.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.transforms.features import find_feature_values
from pointfold.transforms.matching.comparison import is_same_surface
from pointfold.transforms.matching.descriptor import compute_descriptor
from pointfold.transforms.matching.registration import apply_transform, register_coarsely
from pointfold.transforms.matching.shapes import Shape, find_neighbors

_DISTANCE_SCALE = 2.0  # In RMS radii. A Chamfer distance of this size divides the similarity by e.


@dataclass(frozen=True)
class Match:
    """A shape of the library, and how it compares with the query.

    Attributes:
        path: Its file, or "cloud N" for data in memory.
        object: Its id if its file holds several objects, and else None.
        similarity: From 0 to 1. A copy has 1.
        distance: The Chamfer distance to the query after registration, in RMS radii. It includes the sampling noise.
        is_copy: Whether it is the query's shape, in any pose and under any sampling.
    """

    path: str
    object: str | None
    similarity: float
    distance: float
    is_copy: bool


class Alignment(NamedTuple):
    """The registration of the query to a library shape."""

    library_index: int
    rotation: np.ndarray  # (3, 3) from the frame of the query's cloud to that of the library's cloud.
    distance: float
    is_same_surface: bool


def align_candidates(query: Shape, library: Sequence[Shape], candidate_count: int) -> list[Alignment]:
    """Register `query` to the `candidate_count` shapes of `library` with the nearest descriptors, closest first."""
    descriptors = np.array([compute_descriptor(shape.points) for shape in library])
    descriptor_distances = np.linalg.norm(descriptors - compute_descriptor(query.points), axis=1)
    alignments = []
    for index in np.argsort(descriptor_distances, kind="stable")[:candidate_count].tolist():
        shape = library[index]
        registration = register_coarsely(query, shape)
        transform = registration.transforms[0]
        rotation = shape.axes.T @ transform[:, :3] @ query.axes / np.linalg.norm(transform[0, :3])
        distance = _compute_chamfer_distance(apply_transform(transform, query.points), shape.points)
        alignments.append(Alignment(index, rotation, distance, is_same_surface(query, shape, registration)))
    return sorted(alignments, key=lambda alignment: alignment.distance)


def compute_similarity(cosine: float, distance: float) -> float:
    """Return a similarity from 0 to 1, given the `cosine` of two embeddings and the shapes' Chamfer `distance`."""
    return float(np.clip(cosine, 0, 1) * np.exp(-distance / _DISTANCE_SCALE))


def rotate_cloud(cloud: Cloud, rotation: np.ndarray) -> Cloud:
    """Return the usable points and the normals of `cloud` under the (3, 3) `rotation`, with its other fields."""
    normals = find_feature_values(cloud, "normals")
    fields = cloud.fields
    if normals is not None and normals.shape[1] == 3 and normals.dtype.kind in "fi":
        fields = {**fields, **dict(zip(("nx", "ny", "nz"), rotation @ normals.T, strict=True))}
    with np.errstate(invalid="ignore"):
        points = cloud.usable_points @ rotation.T
    return replace(cloud, points=points, fields=fields, up=None, object_field=None, unit_lengths=None)


def _compute_chamfer_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean distance from a point of either (3, N) cloud to the nearest point of the other."""
    distances = [
        np.linalg.norm(points - others[:, find_neighbors(points, others, 1)[:, 0]], axis=0).mean()
        for points, others in ((first, second), (second, first))
    ]
    return float(np.mean(distances))
