"""The comparison of an exported graph with `predict`, on synthetic shapes."""

import warnings
from itertools import cycle
from typing import Any

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError, PointfoldWarning
from pointfold.datasets.dataset import Example
from pointfold.datasets.synthetic import CATEGORIES, make_shape
from pointfold.inference.predictor import Predictor
from pointfold.models.checkpoint import store_model
from pointfold.models.metadata import ModelMetadata
from pointfold.models.model import Model
from pointfold.runtime.devices import CPU
from pointfold.transforms.features import count_feature_channels, read_features

_PARITY_POINT_COUNTS = 100, 700, 1500, 3000, 5000
_TOLERANCE = 0.01
_MAX_MISMATCH_COUNT = 1  # Rounding can move a point to another partition, which changes one cloud's outputs.


def check_parity(session: Any, model: Model, up: str) -> None:
    """Raise PointfoldError unless the ONNX Runtime `session` reproduces `predict` of `model` with the axis `up`."""
    metadata = model.metadata
    predictor = Predictor(store_model(model), CPU)
    rng = np.random.default_rng(0)
    errors: dict[str, list[float]] = {"probabilities": [], "novelty": []}
    for point_count, category in zip(_PARITY_POINT_COUNTS, cycle(CATEGORIES)):
        cloud = _make_cloud(metadata, category, point_count, rng)
        with warnings.catch_warnings(action="ignore", category=PointfoldWarning):
            (prediction,) = predictor.run([Example(cloud, "a synthetic shape", 0, 0)], up, given_category=False)
        if isinstance(prediction, PointfoldError):
            raise prediction
        expected = prediction.result
        inputs = {"points": cloud.points.astype(np.float32)}
        if metadata.settings.features:
            inputs["features"] = read_features(cloud, metadata.settings.features)
        probabilities, novelty = session.run(["probabilities", "novelty"], inputs)
        errors["probabilities"].append(_compute_probability_error(metadata, probabilities, expected))
        errors["novelty"].append(abs(novelty - expected.novelty) / max(expected.novelty, 1))
    for name, output_errors in errors.items():
        match_count = sum(error <= _TOLERANCE for error in output_errors)  # NaN does not match.
        if match_count < len(output_errors) - _MAX_MISMATCH_COUNT:
            raise PointfoldError(
                f"the graph's output {name!r} differs from predict by {np.median(output_errors):.3f}, "
                "so the file was not written"
            )


def _make_cloud(metadata: ModelMetadata, category: str, point_count: int, rng: np.random.Generator) -> Cloud:
    """Return a shape of about the training clouds' size, with random values for the model's features."""
    points = make_shape(category, rng, point_count)[0]
    points = points * np.mean(metadata.size_range) / np.ptp(points, axis=0).max()
    fields = {name: rng.random((len(points), count_feature_channels([name]))) for name in metadata.settings.features}
    return Cloud(points.astype(np.float32), fields)


def _compute_probability_error(metadata: ModelMetadata, probabilities: np.ndarray, expected: Any) -> float:
    """Return a classifier's maximum error, or a segmenter's mean error, in which a wrong label counts as 1."""
    if not metadata.parts:
        return np.abs(probabilities - list(expected.probabilities.values())).max()
    labels = np.array([part.label for part in metadata.parts])[probabilities.argmax(1)]
    confidence_errors = np.abs(probabilities.max(1) - expected.confidence)
    return np.where(labels == expected.labels, confidence_errors, 1).mean()
