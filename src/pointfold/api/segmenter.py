"""The estimator that predicts the part of each point of an object."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, Self

import numpy as np

from pointfold.api.estimator import Columns, ErrorHandler
from pointfold.api.object_estimator import ObjectEstimator, get_only_result
from pointfold.core.task import Task
from pointfold.core.up_axis import Up
from pointfold.evaluation.metrics import PartScores
from pointfold.inference.predictor import Prediction
from pointfold.inference.results import Parts
from pointfold.io import PathLike


class Segmenter(ObjectEstimator):
    """Predicts a part label for each point and face of an object."""

    task = Task.SEGMENT

    @property
    def categories(self) -> list[Any]:
        """The trained model's object categories. The list is empty if it was trained without any."""
        return [category for category in self.metadata.classes if category != ""]

    def fit(
        self,
        data: Any,
        labels: Any = None,
        categories: Any = None,
        *,
        output: PathLike | None = None,
        overwrite: bool = False,
    ) -> Self:
        """Train the model, and return this estimator.

        Args:
            data, output, overwrite: As for `Classifier.fit`.
            labels: For each cloud, a label for each point or face, unless `data` is a path.
            categories: Optionally, the category of each cloud, unless `data` is a path.
        """
        return self._train_and_save(
            lambda resume_path: self._create_trainer(data, categories, labels).fit(resume_path), output, overwrite
        )

    def cross_validate(
        self, data: Any, labels: Any = None, categories: Any = None, *, folds: int = 5
    ) -> list[PartScores]:
        """Return the scores of each of `folds` folds. See `fit` for the other arguments. The model is not changed."""
        return self._create_trainer(data, categories, labels).cross_validate(folds)

    def predict(
        self,
        cloud: Any,
        category: Any = None,
        *,
        up: Up = None,
        columns: Columns = None,
        split_by: str | None = None,
    ) -> Parts:
        """Return a label for every row of `cloud`. See `predict_many` for the other arguments.

        `cloud` is a path, a `Cloud`, an (N, 3) array or tensor, or an organized (H, W, 3) depth frame, whose
        H × W labels are in row-major order.
        """
        results = self.predict_many([cloud], category, up=up, columns=columns, split_by=split_by)
        return get_only_result(results, cloud, "files")

    def predict_many(
        self,
        clouds: Any,
        category: Any = None,
        *,
        up: Up = None,
        columns: Columns = None,
        split_by: str | None = None,
        on_error: ErrorHandler = None,
    ) -> Iterator[Parts]:
        """Yield the labels of each cloud, in input order. The objects of one file are merged into one result.

        Args:
            clouds, up, columns, split_by, on_error: As for `Classifier.predict_many`.
            category: Restricts the labels to this category's parts. By default, the category is predicted.
        """
        predictions = self._iter_predictions(
            clouds, category=category, up=up, columns=columns, split_by=split_by, on_error=on_error
        )
        groups = groupby(predictions, lambda prediction: prediction.example.source_index)
        return (_merge_objects(list(group)) for _, group in groups)

    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        categories: Any = None,
        *,
        infer_category: bool = False,
        up: Up = None,
        report: PathLike | None = None,
        overwrite: bool = False,
        corrupt: Any = None,
        columns: Columns = None,
        split_by: str | None = None,
        label_field: str | None = None,
        ignore_label: Any = None,
    ) -> PartScores:
        """Return the scores on the test split of `data`, or on all of it if it has none. Training clouds are left out.

        The model is given each cloud's true category, unless `infer_category` is true. See `fit` for `data`, `labels`
        and `categories`, and `Classifier.evaluate` for the other arguments.
        """
        return self._evaluate(
            data,
            categories,
            labels,
            is_category_given=not infer_category,
            up=up,
            report_path=report,
            overwrite=overwrite,
            corrupt=corrupt,
            read_options={
                "columns": columns,
                "split_by": split_by,
                "label_field": label_field,
                "ignore_label": ignore_label,
            },
        )


def _merge_objects(predictions: list[Prediction]) -> Parts:
    """Return the labels of a whole file, from the `predictions` for its objects. Other rows get the label -1."""
    results: list[Parts] = [prediction.result for prediction in predictions]
    cloud = predictions[0].example.source_cloud
    if cloud is None:
        return results[0]

    labels = np.full(len(cloud), -1, np.int32)
    confidence = np.zeros(len(cloud), np.float32)
    face_labels = None if cloud.faces is None else np.full(len(cloud.faces), -1, np.int32)
    names_by_label: dict[int, list[str]] = defaultdict(list)
    for prediction, parts in zip(predictions, results, strict=True):
        row_indices = prediction.example.row_indices
        assert row_indices is not None
        labels[row_indices] = parts.labels
        confidence[row_indices] = parts.confidence
        if face_labels is not None and parts.face_labels is not None:
            face_labels[cloud.find_faces_within(row_indices)] = parts.face_labels
        for label, name in parts.names.items():
            names_by_label[label].append(name)

    has_one_category = len({parts.category for parts in results}) == 1
    return replace(
        results[0],
        cloud=cloud,
        labels=labels,
        confidence=confidence,
        names={label: "/".join(dict.fromkeys(names)) for label, names in names_by_label.items()},
        face_labels=face_labels,
        category=results[0].category if has_one_category else None,
        unknown=any(parts.unknown for parts in results),
        unknown_reason=next((parts.unknown_reason for parts in results if parts.unknown), None),
        novelty=max(parts.novelty for parts in results),
    )
