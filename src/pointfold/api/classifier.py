"""The estimator that predicts an object's class."""

from collections.abc import Iterator
from typing import Any, Self

from pointfold.api.estimator import Columns, ErrorHandler
from pointfold.api.object_estimator import ObjectEstimator, get_only_result
from pointfold.core.task import Task
from pointfold.core.up_axis import Up
from pointfold.evaluation.metrics import ClassScores
from pointfold.inference.results import Answer
from pointfold.io import PathLike


class Classifier(ObjectEstimator):
    """Predicts one class for each object."""

    task = Task.CLASSIFY

    @property
    def classes(self) -> list[Any]:
        """The trained model's classes, in the order of `Answer.probabilities`."""
        return list(self.metadata.classes)

    def fit(self, data: Any, labels: Any = None, *, output: PathLike | None = None, overwrite: bool = False) -> Self:
        """Train the model, and return this estimator. An interrupted run resumes when it is started again.

        Args:
            data: A directory, manifest or published dataset; or a list of clouds, or a (B, N, 3) array.
            labels: The class of each cloud, unless `data` is a path.
            output: The model file to write. It is checked before training, whose state is kept in `OUTPUT.resume`.
            overwrite: Whether to replace files at those two paths that Pointfold did not write.
        """
        return self._train_and_save(
            lambda resume_path: self._create_trainer(data, labels, None).fit(resume_path), output, overwrite
        )

    def cross_validate(self, data: Any, labels: Any = None, *, folds: int = 5) -> list[ClassScores]:
        """Return the scores of each of `folds` folds of `data` and `labels` (see `fit`). The model is not changed."""
        return self._create_trainer(data, labels, None).cross_validate(folds)

    def predict(self, cloud: Any, *, up: Up = None, columns: Columns = None) -> Answer:
        """Return the prediction for one object. See `predict_many` for `up` and `columns`.

        `cloud` is a path, a `Cloud`, an (N, 3) array or tensor, or an organized (H, W, 3) depth frame.
        """
        return get_only_result(self.predict_many([cloud], up=up, columns=columns), cloud, "objects")

    def predict_many(
        self,
        clouds: Any,
        *,
        up: Up = None,
        columns: Columns = None,
        split_by: str | None = None,
        on_error: ErrorHandler = None,
    ) -> Iterator[Answer]:
        """Yield a prediction for each object, in input order.

        Args:
            clouds: A directory, a file, a CSV manifest, a (B, N, 3) array, or an iterable of what `predict` takes.
            up: The clouds' up direction: an axis such as "+y", a vector such as (0, -0.8, -0.6), or "auto" to
                estimate an axis. A list or a (B, 3) array gives one for each cloud or file. The default is the
                manifest's or the file format's, or else the model's.
            columns: The columns of a text file or plain array, as for `read`.
            split_by: The field whose ids separate a file into objects.
            on_error: Receives the `PointfoldError` of each invalid cloud, which is skipped. By default it is raised.
        """
        predictions = self._iter_predictions(clouds, up=up, columns=columns, split_by=split_by, on_error=on_error)
        return (prediction.result for prediction in predictions)

    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        *,
        up: Up = None,
        report: PathLike | None = None,
        overwrite: bool = False,
        corrupt: Any = None,
        columns: Columns = None,
        split_by: str | None = None,
        label_field: str | None = None,
        ignore_label: Any = None,
    ) -> ClassScores:
        """Return the scores on the test split of `data`, or on all of it if it has none. Training clouds are left out.

        Args:
            data, labels: As for `fit`.
            up: As for `predict_many`.
            report: An HTML report to write.
            overwrite: Whether `report` may replace a file that is not an earlier report.
            corrupt: The corruptions to apply to each cloud first, such as "jitter:0.02,occlude".
            columns, split_by, label_field, ignore_label: These settings, where they differ from training's.
        """
        return self._evaluate(
            data,
            labels,
            None,
            is_category_given=False,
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
