"""Scoring a trained object model on its validation clouds."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from pointfold.core.errors import PointfoldError, PointfoldWarning
from pointfold.datasets.dataset import Dataset, Example
from pointfold.evaluation.corruption import simulate_examples
from pointfold.evaluation.evaluator import evaluate_predictions
from pointfold.inference.predictor import Predictor
from pointfold.runtime.distributed import shard_items
from pointfold.training.loaders.objects import TrainingSubset
from pointfold.training.loaders.views import count_views_per_cloud


def validate_model(
    predictor: Predictor, dataset: Dataset, subset: TrainingSubset, cloud_indices: np.ndarray, up: str | None
) -> Any:
    """Return the scores of some clouds, read from their files as `evaluate` would, or None if there are none.

    Args:
        predictor: The trained model.
        dataset: The sources of the store.
        subset: The training clouds. If it has a simulator, the scores are of simulated views.
        cloud_indices: The validation clouds, in the store of `subset`.
        up: Their up direction, or None to leave it to each file.
    """
    object_keys = set(subset.store.index[["source", "position"]][cloud_indices].tolist())
    if not object_keys:
        return None
    source_indices = sorted({source_index for source_index, _ in object_keys})
    examples: Iterable[Example | PointfoldError] = (
        example
        for example in dataset.iter_examples(shard_items(source_indices))
        if isinstance(example, PointfoldError) or (example.source_index, example.object_index) in object_keys
    )
    with warnings.catch_warnings():
        if subset.simulator:
            # The warning would name a file, but be about one view of it.
            warnings.filterwarnings("ignore", ".* is unknown: ", PointfoldWarning)
            view_count = count_views_per_cloud(len(object_keys))
            preprocessing = predictor.metadata.preprocessing
            examples = simulate_examples(examples, subset.simulator.config, preprocessing, up, view_count)
        return evaluate_predictions(predictor, dataset, predictor.run(examples, up, given_category=True))
