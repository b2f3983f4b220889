"""Scoring a scene model on labeled scenes, and on the validation blocks of its training data."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from pointfold.core.errors import PointfoldError
from pointfold.core.settings import Settings
from pointfold.datasets.dataset import Source, add_error_source, raise_collected_errors, to_cloud
from pointfold.datasets.scenes.training_data import SceneTrainingData
from pointfold.evaluation.scene_labels import iter_true_classes
from pointfold.evaluation.scene_report import SAMPLE_SIZE, SceneReport, SceneSample
from pointfold.evaluation.scene_scores import SceneScores
from pointfold.inference.scenes.predictor import MAX_TILE_POINTS, ScenePredictor
from pointfold.inference.scenes.stream import OpenProgressBar, ReportProgress, SceneStream, scale_progress
from pointfold.inference.scenes.tile_classifier import TileClassifier
from pointfold.inference.scenes.trained_blocks import find_trained_blocks
from pointfold.runtime.distributed import all_gather_objects
from pointfold.transforms.scenes.coordinates import get_scene_points
from pointfold.transforms.scenes.tiles import find_halo, split_into_tiles
from pointfold.visualization.scenes import RowSampler


def evaluate_scenes(
    predictor: ScenePredictor,
    sources: Sequence[Source],
    settings: Settings,
    allow_predicted: bool,
    open_progress_bar: OpenProgressBar,
    report: SceneReport | None = None,
) -> SceneScores:
    """Return the scores over `sources`, which all processes share, without the blocks that the model trained on.

    Args:
        predictor: The model.
        sources: The labeled scenes. Files are classified as `predict_file` does, with their neighbors as context.
        settings: The model's settings, with the `up`, `columns`, `label_field` and `ignore_label` to apply.
        allow_predicted: Whether `label_field` may hold a model's predictions.
        open_progress_bar: Opens a progress bar with a title.
        report: A report to add the scenes of every process to.
    """
    items = [Path(source.data) if isinstance(source.data, str) else to_cloud(source.data) for source in sources]
    stream = SceneStream(predictor, items, settings.up, settings.columns)
    own_scores = SceneScores.create_empty(predictor.names)
    own_report = SceneReport()

    def score_source(index: int, name: str, report_progress: ReportProgress) -> None:
        training = predictor.metadata.training
        scene, _ = stream.classify_source(
            index, stream.find_neighbors(index), report_progress, lambda blocks: ~find_trained_blocks(training, blocks)
        )
        scores = SceneScores.create_empty(predictor.names)
        sampler = RowSampler(scene.row_count, SAMPLE_SIZE if report else 0)
        samples = []
        chunks = iter_true_classes(scene, sources[index].labels, settings, allow_predicted)
        for (chunk, true_classes), result in zip(chunks, scene.iter_classes(with_confidence=False), strict=True):
            scores.add_points(true_classes, result.classes)
            if report:
                rows = sampler.select_rows(len(chunk))
                points = get_scene_points(chunk, settings.up, settings.classes)[rows]
                samples.append((points, predictor.codes[true_classes[rows]], predictor.codes[result.classes[rows]]))
        scores.left_out = int(scene.footprint.counts[find_trained_blocks(training, scene.footprint)].sum())
        scores.ignored -= scores.left_out
        own_scores.merge(scores)
        if samples:
            own_report.add_file(name, scores, SceneSample(*map(np.concatenate, zip(*samples, strict=True))))

    with open_progress_bar("reading") as report_progress:
        indices = stream.index_sources(report_progress)
    own_errors = []
    with open_progress_bar("scoring") as report_progress:
        for position, index in enumerate(indices):
            name = str(items[index]) if isinstance(items[index], Path) else f"cloud {index}"
            try:
                score_source(index, name, scale_progress(report_progress, position, len(indices)))
            except PointfoldError as error:
                own_errors.append(str(add_error_source(name, error)))
                break

    scores = SceneScores.create_empty(predictor.names)
    for process_scores, process_report, errors in all_gather_objects((own_scores, own_report, own_errors)):
        raise_collected_errors(errors, "read")
        scores.merge(process_scores)
        if report:
            report.merge(process_report)
    if not scores.count and scores.left_out:
        raise PointfoldError("nothing to score: the model trained on all the labeled ground. Give other scenes.")
    if not scores.count:
        raise PointfoldError(f"no point is labeled with one of the model's classes: {','.join(settings.classes or ())}")
    return scores


def evaluate_validation_blocks(
    data: SceneTrainingData, classifier: TileClassifier, halo_blocks: int
) -> SceneScores | None:
    """Return the scores on the validation blocks of `data`, with their scenes as context, or None if it has none."""
    scores = SceneScores.create_empty(data.names)
    point_counts = np.diff(data.store.blocks.offsets)
    for first, stop in pairwise(data.store.scene_offsets):
        keys = data.store.blocks.keys[first:stop]
        core = np.flatnonzero(data.split.is_validation[first:stop])
        # Scattered blocks have a halo several times their own size.
        for group in split_into_tiles(keys[core], point_counts[first + core], MAX_TILE_POINTS // 4):
            indices = find_halo(keys, keys[core[group]], halo_blocks)
            is_core = np.isin(indices, core[group])
            tile, labels = data.store.read_tile(first + indices, data.channels)
            is_scored = np.repeat(is_core, np.diff(tile.offsets))
            classes = classifier.classify_tile(tile, is_core).classes
            scores.add_points(data.label_classes[labels[is_scored]], classes[is_scored])
    return scores if scores.count else None
