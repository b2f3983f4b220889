"""Labeling every point and face of a cloud, from the decoder features of its sample."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pointfold.core.batch import Batch
from pointfold.core.cloud import Cloud
from pointfold.inference.forward import compute_sample_logits
from pointfold.inference.postprocessing import compute_part_probabilities, compute_small_part_mask, select_labels
from pointfold.models.metadata import ModelMetadata
from pointfold.networks.engine import BatchOutput, Engine
from pointfold.runtime.threads import run_workers
from pointfold.transforms.features import read_features
from pointfold.transforms.preprocess import transform_to_batch_frame
from pointfold.transforms.surface import compute_polygon_centers

_QUERY_CHUNK_SIZE = 4096  # Points whose activations fit a CPU's cache.
_INTERRUPT_INTERVAL = 256 * _QUERY_CHUNK_SIZE  # Ctrl-C waits for the workers to finish this many points.


@dataclass(frozen=True)
class CloudContext:
    """One cloud's position in a batch that the network has processed."""

    batch: Batch
    output: BatchOutput
    cloud_index: int
    sample_rows: np.ndarray  # The rows of the cloud that the batch holds.
    class_index: int


class PartPrediction(NamedTuple):
    """The attributes of `Parts` with the same names."""

    labels: np.ndarray
    confidence: np.ndarray
    names: dict[int, str]
    face_labels: np.ndarray | None


class PartPredictor:
    """Predicts the parts in `metadata` with the segmenter `engine`."""

    def __init__(self, engine: Engine, metadata: ModelMetadata) -> None:
        self._engine = engine
        self._metadata = metadata
        part_labels = np.array([part.label for part in metadata.parts], np.int32)
        min_fractions = np.array(metadata.min_part_fractions or [0.0] * len(metadata.parts), np.float32)
        # Each of these is by category.
        self._part_indices = [row[row >= 0] for row in metadata.build_part_table()]
        self._part_labels = [part_labels[indices] for indices in self._part_indices]
        self._min_fractions = [
            min_fractions[indices] if min_fractions[indices].any() else None for indices in self._part_indices
        ]

    def predict_parts(self, cloud: Cloud, context: CloudContext) -> PartPrediction:
        """Return the labels of the rows and faces of `cloud`. A row outside its `usable_points` has the label -1."""
        points = cloud.usable_points
        features = read_features(cloud, self._metadata.settings.features)
        names = {part.label: part.name for part in self._metadata.parts if part.category == context.class_index}
        if cloud.faces is None and len(cloud) <= _QUERY_CHUNK_SIZE:
            logits, is_valid = self._compute_logits(points, features, context)
            mask = self._compute_mask(context, logits)
            return PartPrediction(*self._select_labels(logits, is_valid, mask, context), names, None)

        mask = self._compute_mask(context, None)
        labels, confidence = self._label_points(points, features, mask, context)
        face_labels = None
        if cloud.faces is not None:
            face_points = compute_polygon_centers(cloud, points)
            face_labels, _ = self._label_points(face_points, compute_polygon_centers(cloud, features), mask, context)
        return PartPrediction(labels, confidence, names, face_labels)

    def _compute_mask(self, context: CloudContext, cloud_logits: np.ndarray | None) -> np.ndarray | None:
        """Return the small-part mask. The (S, N) `cloud_logits` of all rows, if known, include the sample's."""
        min_fractions = self._min_fractions[context.class_index]
        if min_fractions is None:
            return None
        if cloud_logits is not None:
            sample_logits = cloud_logits.take(context.sample_rows, 1)
        else:
            part_indices = self._part_indices[context.class_index]
            sample_logits = compute_sample_logits(
                self._engine, context.output, context.batch, context.cloud_index, context.class_index, part_indices
            )
        return compute_small_part_mask(sample_logits, min_fractions)

    def _label_points(
        self, points: np.ndarray, features: np.ndarray, mask: np.ndarray | None, context: CloudContext
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (Q,) labels and confidence of any number of `points`, in chunks on worker threads."""
        labels = np.empty(len(points), np.int32)
        confidence = np.empty(len(points), np.float32)

        def label_chunks(chunk_starts: range, worker_count: int, worker_index: int) -> None:
            for start in chunk_starts[worker_index::worker_count]:
                rows = slice(start, start + _QUERY_CHUNK_SIZE)
                logits, is_valid = self._compute_logits(points[rows], features[rows], context)
                labels[rows], confidence[rows] = self._select_labels(logits, is_valid, mask, context)

        for first_row in range(0, len(points), _INTERRUPT_INTERVAL):
            chunk_starts = range(first_row, min(first_row + _INTERRUPT_INTERVAL, len(points)), _QUERY_CHUNK_SIZE)
            worker_count = self._engine.get_worker_count(len(chunk_starts))
            run_workers(partial(label_chunks, chunk_starts, worker_count), worker_count)
        return labels, confidence

    @np.errstate(over="ignore", invalid="ignore")  # A huge coordinate is clipped, or else is not valid.
    def _compute_logits(
        self, points: np.ndarray, features: np.ndarray, context: CloudContext
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (S, Q) logits of `points` in source coordinates, and the (Q,) mask of the finite points."""
        is_valid = np.isfinite(points @ np.ones(3))
        if not is_valid.all():
            points = np.where(is_valid[:, None], points, 0)
            features = np.where(is_valid[:, None], features, 0)
        points, features = transform_to_batch_frame(
            context.batch,
            slice(context.cloud_index, context.cloud_index + 1),
            points[None],
            features[None],
            self._metadata.preprocessing,
        )
        decoder_features = context.output.decoder_features[context.cloud_index]
        part_indices = self._part_indices[context.class_index]
        logits = self._engine.compute_point_logits(
            decoder_features, points[0], features[0], context.class_index, part_indices
        )
        return logits, is_valid

    def _select_labels(
        self, logits: np.ndarray, is_valid: np.ndarray, mask: np.ndarray | None, context: CloudContext
    ) -> tuple[np.ndarray, np.ndarray]:
        probabilities = compute_part_probabilities(logits, mask, self._metadata.part_temperature, is_valid)
        return select_labels(probabilities, self._part_labels[context.class_index])
