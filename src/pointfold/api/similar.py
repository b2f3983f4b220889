"""Searching a library for the shapes that are most like a query."""

import math
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointfold.api.estimator import Columns, ErrorHandler
from pointfold.api.load import load
from pointfold.api.object_estimator import ObjectEstimator
from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError, PointfoldWarning
from pointfold.core.settings import Settings, parse_up_axis
from pointfold.core.task import Task
from pointfold.core.validation import validate_number
from pointfold.datasets.dataset import Dataset, Example, Source, add_error_source
from pointfold.datasets.discovery import expand_inputs, find_dataset
from pointfold.datasets.manifest import find_manifest_header
from pointfold.datasets.published import find_published_dataset
from pointfold.inference.similarity import Match, align_candidates, compute_similarity, rotate_cloud
from pointfold.transforms.matching.comparison import is_same_in_detail
from pointfold.transforms.matching.shapes import Shape, sample_dense_points, sample_shape
from pointfold.transforms.signature import SignatureIndex, compute_signature

_MIN_CANDIDATE_COUNT = 200
_CANDIDATES_PER_MATCH = 4
_SIZE_TOLERANCE = 0.1


class _Entry(NamedTuple):
    """An object of the library."""

    key: tuple[int, str | None]  # Its source index and its object id.
    shape: Shape
    up: str | None  # The axis that its file declares.
    has_query_points: bool


def find_similar(
    model: Any,
    query: Any,
    data: Any,
    top: int = 10,
    *,
    up: str | None = None,
    columns: Columns = None,
    split_by: str | None = None,
    device: str | None = None,
    on_error: ErrorHandler = None,
) -> list[Match]:
    """Return the `top` shapes of the library `data` that are most like `query` in any pose, the most similar first.

    Args:
        model: A `Classifier` or a `Segmenter`, its file, or the name of a bundled model.
        query: A path, a `Cloud` or an (N, 3) array. If its file is in the library, that file is left out.
        data: A directory, a manifest, a file of several objects, or a list of clouds or paths.
        top: The maximum number of matches.
        up: The library's up axis. The default is that of `predict`.
        columns: As for `predict_many`, for the query and the library.
        split_by: As for `predict_many`, for the library.
        device: Where to run a model that is given by its path or name.
        on_error: Called with the error of each library file that is invalid, and is left out. The default warns.
    """
    top = validate_number("top", top, int, 1, 10**9)
    estimator = load(model, device) if isinstance(model, str | os.PathLike) else model
    if not isinstance(estimator, ObjectEstimator):
        raise PointfoldError("similar needs an object model: a classifier or a part segmenter")
    up = parse_up_axis(up, auto=True)
    on_error = on_error or _warn_about_error
    dataset = _find_library(data, Settings.from_dict(columns=columns, split_by=split_by))
    query_example, query_shape = _read_query(query, dataset, estimator)
    entries = _read_library(dataset, query_example, estimator, on_error)
    candidate_count = max(_MIN_CANDIDATE_COUNT, _CANDIDATES_PER_MATCH * top)
    alignments = align_candidates(query_shape, [entry.shape for entry in entries], candidate_count)

    # Every shape is embedded in the pose of the closest one, which is a pose that the library's up axis describes.
    reference = alignments[0]
    up = up or dataset.up or entries[reference.library_index].up
    try:  # With "auto", the axis that is estimated for the query applies to every candidate.
        query_embedding, up = _embed_rotated(estimator, query_example.cloud, reference.rotation, up)
    except PointfoldError as error:
        raise add_error_source(str(query_example.cloud.path or "the query"), error) from error
    alignments_by_key = {entries[alignment.library_index].key: alignment for alignment in alignments}
    matches = []
    for example in dataset.iter_examples(sorted({index for index, _ in alignments_by_key}), estimator.read):
        if not isinstance(example, Example) or (example.source_index, example.object_id) not in alignments_by_key:
            continue
        alignment = alignments_by_key[example.source_index, example.object_id]
        try:
            embedding, _ = _embed_rotated(estimator, example.cloud, reference.rotation @ alignment.rotation.T, up)
        except PointfoldError as error:
            on_error(add_error_source(example.name, error))
            continue
        entry = entries[alignment.library_index]
        is_copy = entry.has_query_points or alignment.is_same_surface
        if is_copy and not entry.has_query_points and query_shape.is_dense and entry.shape.is_dense:
            query_points = sample_dense_points(query_example.cloud, query_shape)
            points = sample_dense_points(example.cloud, entry.shape)
            is_copy = is_same_in_detail(query_shape, entry.shape, query_points, points)
        if estimator.settings.use_size:
            is_copy &= math.isclose(entry.shape.radius, query_shape.radius, rel_tol=_SIZE_TOLERANCE)
        similarity = 1.0 if is_copy else compute_similarity(float(embedding @ query_embedding), alignment.distance)
        path = example.name.removesuffix(f"#{example.object_id}")
        matches.append(Match(path, example.object_id, similarity, alignment.distance, is_copy))
    return sorted(matches, key=lambda match: (-match.similarity, match.distance))[:top]


def _find_library(data: Any, settings: Settings) -> Dataset:
    """Return the clouds of `data` without their labels, which play no part in the search."""
    if isinstance(data, str | os.PathLike):
        path = Path(data)
        if not path.is_dir() or find_published_dataset(path):
            task = Task.CLASSIFY if path.is_file() and find_manifest_header(path) else Task.SEGMENT
            dataset = find_dataset(path, settings, task, None, None)
            return replace(dataset, task=Task.CLASSIFY, category_field=None)
    sources = [Source(item) for item in expand_inputs(data)]
    return Dataset(sources, columns=settings.columns or None, split_by=settings.split_by)


def _read_query(query: Any, dataset: Dataset, estimator: ObjectEstimator) -> tuple[Example, Shape]:
    source = Source(os.fspath(query) if isinstance(query, os.PathLike) else query)
    example, *others = islice(replace(dataset, sources=[source], split_by=None).iter_examples([0], estimator.read), 2)
    if isinstance(example, PointfoldError):
        raise example
    if others:
        raise PointfoldError("the query holds several objects. Give one.")
    try:
        return example, sample_shape(example.cloud)
    except PointfoldError as error:
        raise add_error_source(str(example.cloud.path or "the query"), error) from error


def _read_library(
    dataset: Dataset, query: Example, estimator: ObjectEstimator, on_error: Callable[[PointfoldError], object]
) -> list[_Entry]:
    """Return an entry for each valid object of `dataset`, apart from the file of `query`."""
    query_signature = SignatureIndex(compute_signature(query.cloud)[None], False)
    query_path = os.path.realpath(query.name) if os.path.isfile(query.name) else None
    entries = []
    for example in dataset.iter_examples(range(len(dataset.sources)), estimator.read):
        if isinstance(example, PointfoldError):
            on_error(example)
            continue
        cloud = example.cloud
        has_query_points = bool(query_signature.find_copies(compute_signature(cloud)[None])[0])
        if os.path.realpath(example.name) == query_path:
            continue
        try:
            entries.append(
                _Entry((example.source_index, example.object_id), sample_shape(cloud), cloud.up, has_query_points)
            )
        except PointfoldError as error:
            on_error(add_error_source(example.name, error))
    if not entries:
        raise PointfoldError("the library holds no valid cloud to compare with the query")
    return entries


def _embed_rotated(estimator: ObjectEstimator, cloud: Cloud, rotation: np.ndarray, up: Any) -> tuple[np.ndarray, Any]:
    """Return the unit embedding of `cloud` under the (3, 3) `rotation`, and the up axis that was used."""
    clouds = [rotate_cloud(cloud, rotation)]
    try:
        with warnings.catch_warnings(action="ignore", category=PointfoldWarning):  # An unknown shape is searchable.
            (prediction,) = estimator._iter_predictions(clouds, up=up, columns=None, split_by=None, with_parts=False)
    except PointfoldError as error:
        raise PointfoldError(str(error).removeprefix("cloud 0: ")) from error
    return prediction.embedding / (np.linalg.norm(prediction.embedding) + 1e-30), prediction.result.up


def _warn_about_error(error: PointfoldError) -> None:
    warnings.warn(f"left out {error}", PointfoldWarning, stacklevel=2)
