"""Scoring a model's predictions, without counting its training data."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pointfold.core.cloud import Cloud, format_label
from pointfold.core.errors import PointfoldError, PointfoldWarning
from pointfold.core.task import Task
from pointfold.datasets.dataset import Dataset, raise_collected_errors
from pointfold.datasets.names import match_name
from pointfold.evaluation.metrics import ClassScores, PartScores
from pointfold.inference.predictor import Prediction, Predictor
from pointfold.inference.results import resolve_part_name
from pointfold.models.metadata import ModelMetadata
from pointfold.runtime.distributed import all_gather_objects, is_main_process
from pointfold.transforms.signature import SignatureIndex, compute_signature

_MAX_OVERLAP_FRACTION = 0.02  # ShapeNetPart's official test list shares 0.9% with its training lists.


def evaluate_predictions(
    predictor: Predictor,
    dataset: Dataset,
    predictions: Iterable[Prediction | PointfoldError],
    keep_overlap: bool = False,
    record_prediction: Callable[[Prediction, float], None] | None = None,
) -> Any:
    """Return the `ClassScores` or `PartScores` of the clouds that are not copies of the model's training clouds.

    Args:
        predictor: The model that made the predictions.
        dataset: The source of their examples.
        predictions: In a process group, this rank's shard. Every rank gets the scores of all shards.
        keep_overlap: Whether copies are scored too, as long as they are at most 2% of the other clouds.
        record_prediction: Called with each prediction that is not of a copy, and its error score from 0 to 1.
    """
    scorer = _SCORERS[dataset.task](predictor.metadata, dataset)
    training_signatures = SignatureIndex(predictor.signatures, bool(predictor.metadata.settings.use_size))
    scores = scorer.create_scores()
    copy_scores = scorer.create_scores()
    errors = []
    for prediction in predictions:
        if isinstance(prediction, PointfoldError):
            errors.append(str(prediction))
            continue
        is_copy = _is_training_copy(prediction, training_signatures)
        error_score = scorer.add_prediction(copy_scores if is_copy else scores, prediction)
        if record_prediction and not is_copy:
            record_prediction(prediction, error_score)

    shards = all_gather_objects((scores, copy_scores, errors))
    scores, copy_scores, errors = shards[0]
    for shard_scores, shard_copy_scores, shard_errors in shards[1:]:
        scores.merge(shard_scores)
        copy_scores.merge(shard_copy_scores)
        errors += shard_errors
    raise_collected_errors(errors, "evaluate")
    if keep_overlap and copy_scores.count <= _MAX_OVERLAP_FRACTION * scores.count:
        scores.merge(copy_scores)
        scores.overlap = copy_scores.count
    else:
        scores.left_out = copy_scores.count
    if not scores.count:
        reason = f"the model trained on all {copy_scores.count} clouds" if copy_scores.count else "no cloud has labels"
        raise PointfoldError(f"nothing to score: {reason}")

    unseen_labels = sorted(scorer.find_unseen_labels(scores))
    if unseen_labels and is_main_process():
        message = f"the model never saw these labels, so they count as errors: {', '.join(unseen_labels[:10])}"
        warnings.warn(message, PointfoldWarning, stacklevel=2)
    return scores


def _is_training_copy(prediction: Prediction, training_signatures: SignatureIndex) -> bool:
    if prediction.seen or not len(training_signatures):
        return prediction.seen
    example = prediction.example
    signature = compute_signature(example.cloud if example.original is None else example.original)
    return bool(training_signatures.find_copies(signature[None])[0])


class _Scorer:
    """Compares predictions with their examples' labels, in the spellings of the model."""

    def __init__(self, metadata: ModelMetadata, dataset: Dataset) -> None:
        self.metadata = metadata
        self.dataset = dataset
        self.class_names = [format_label(name) for name in metadata.classes]

    def match_class(self, name: str) -> str:
        if self.class_names == [""]:  # A segmenter that was trained without categories.
            return ""
        return match_name(name, self.class_names) or name


class _ClassScorer(_Scorer):
    def create_scores(self) -> ClassScores:
        return ClassScores()

    def add_prediction(self, scores: ClassScores, prediction: Prediction) -> float:
        """Add `prediction` to `scores`, and return its confidence if it is wrong, or else 0."""
        result = prediction.result
        target = self.match_class(prediction.example.category or "")
        predicted_class = format_label(result.label)
        scores.add(target, predicted_class, result.unknown)
        return float(result.confidence) * (target != predicted_class)

    def find_unseen_labels(self, scores: ClassScores) -> set[str]:
        return {target for target, _ in scores.confusion} - set(self.class_names)


class _PartScorer(_Scorer):
    def create_scores(self) -> PartScores:
        return PartScores()

    def add_prediction(self, scores: PartScores, prediction: Prediction) -> float:
        """Add `prediction` to `scores`, and return its mean confidence times one minus its mean IoU."""
        example = prediction.example
        result = prediction.result
        targets = example.parts
        assert targets is not None
        predicted_ids = result.face_labels if targets.on_faces else result.labels
        if predicted_ids is None:
            return 0
        is_scored = (targets.codes >= 0) & (predicted_ids >= 0)
        if not is_scored.any():
            return 0
        part_ids = sorted(result.names)
        predicted_codes = np.searchsorted(part_ids, predicted_ids[is_scored])
        pair_codes = targets.codes[is_scored].astype(np.int64) * len(part_ids) + predicted_codes
        weights = _compute_area_weights(example.cloud, targets.on_faces)
        pair_count = len(targets.names) * len(part_ids)
        confusion = np.bincount(pair_codes, None if weights is None else weights[is_scored], pair_count)

        predicted_category = "" if result.category is None else format_label(result.category)
        category = self.match_class(example.category) if example.category else predicted_category
        parts = {part.label: part.name for part in self.metadata.parts if self.class_names[part.category] == category}
        target_names = [self.dataset.get_part_name(example.category, name) for name in targets.names]
        miou = scores.add(
            category,
            list(parts.values()),
            [resolve_part_name(name, parts) for name in target_names],
            [(predicted_category, result.names[part_id]) for part_id in part_ids],
            confusion.reshape(-1, len(part_ids)),
            result.unknown,
        )
        return (1 - miou) * float(result.confidence.mean())

    def find_unseen_labels(self, scores: PartScores) -> set[str]:
        return {part for (_, part), _ in scores.confusion} - {part.name for part in self.metadata.parts}


_SCORERS: dict[Task, Any] = {Task.CLASSIFY: _ClassScorer, Task.SEGMENT: _PartScorer}


def _compute_area_weights(cloud: Cloud, on_faces: bool) -> np.ndarray | None:
    """Return the area of each triangle or vertex of a mesh, scaled to a mean of 1; None if there is no surface."""
    areas = cloud.compute_face_areas()
    if cloud.faces is None or not areas.sum() > 0:
        return None
    weights = areas if on_faces else np.bincount(cloud.faces.ravel(), np.repeat(areas, 3), len(cloud))
    # With this scale, the unit of a mesh does not change its weight in the pooled scores.
    return np.asarray(weights * len(weights) / weights.sum())
