"""Classifying every point of a whole scene."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, Self

from pointfold.api.estimator import Columns, ErrorHandler, Estimator
from pointfold.api.scene_files import plan_scene_files
from pointfold.core.errors import PointfoldError
from pointfold.core.settings import parse_up_axis
from pointfold.core.task import Task
from pointfold.datasets.cache import compute_digest
from pointfold.datasets.dataset import add_error_source, raise_collected_errors, to_cloud
from pointfold.datasets.scenes.sources import find_scene_sources, read_scene
from pointfold.evaluation.scene_evaluator import evaluate_scenes
from pointfold.evaluation.scene_report import SceneReport
from pointfold.evaluation.scene_scores import SceneScores
from pointfold.inference.scenes.files import FileClassifier, FileResult
from pointfold.inference.scenes.predictor import ScenePredictor
from pointfold.inference.scenes.results import ScenePrediction
from pointfold.inference.scenes.trained_blocks import RECORD_KEY
from pointfold.inference.scenes.writeback import ClassWriter, parse_class_codes
from pointfold.io import PathLike
from pointfold.models.model_file import StoredModel
from pointfold.models.tensor_file import compute_checksum
from pointfold.runtime.distributed import all_gather_objects, is_main_process
from pointfold.training.progress import ProgressReporter
from pointfold.visualization.figures import check_view_path


class SceneSegmenter(Estimator):
    """Gives a class to every point of a tile, a street or a sweep.

    Attributes:
        validation: The `SceneScores` on the validation blocks after `fit`, or None if none were held out.
    """

    task = Task.SCENE
    count_unit = "points"
    _predictor: ScenePredictor

    @property
    def predictor(self) -> ScenePredictor:
        """The trained model, prepared for prediction."""
        self._check_trained()
        return self._predictor

    @property
    def classes(self) -> list[int]:
        """The class codes that the model predicts."""
        return list(self.predictor.names)

    def fit(self, data: Any, labels: Any = None, *, output: PathLike | None = None, overwrite: bool = False) -> Self:
        """Train on labeled scenes, and return this model.

        Args:
            data: A file, a directory, a cloud, or a list of files or clouds. Test scenes are left out.
            labels: For clouds, each point's label, or a list with an array for each cloud. By default, the labels
                come from a field or a sidecar file. 0 and negative values mean unlabeled.
            output: A model file to write. An interrupted run resumes from `output` + ".resume".
            overwrite: Whether to replace files at those two paths that Pointfold did not write.
        """
        from pointfold.training.scene_trainer import train_scene_model

        def train(resume_path: Path | None) -> Any:
            sources = find_scene_sources(data, labels)
            return train_scene_model(sources, self.settings, self.device, ProgressReporter(self.verbose), resume_path)

        return self._train_and_save(train, output, overwrite)

    def cross_validate(self, data: Any, labels: Any = None, *, folds: int = 5) -> list[SceneScores]:
        """Raise a PointfoldError, as scenes are validated on spatial blocks."""
        raise PointfoldError("folds is for objects. A scene model validates on spatial blocks: see validation.")

    def predict(self, cloud: Any, *, up: str | None = None, columns: Columns = None) -> ScenePrediction:
        """Classify every row of a path, a `Cloud` or an (N, 3) array, in memory.

        `up` is the up axis, by default that of the training data. `columns` is as in `pf.read`.
        """
        predictor = self.predictor
        if not isinstance(cloud, str | os.PathLike):
            return predictor.predict(to_cloud(cloud), parse_up_axis(up))
        try:
            return predictor.predict(read_scene(cloud, columns), parse_up_axis(up))
        except PointfoldError as error:
            raise add_error_source(os.fspath(cloud), error) from error

    def predict_file(
        self,
        inputs: PathLike | Iterable[PathLike],
        output: PathLike | None = None,
        *,
        keep_classes: Any = None,
        confidence: bool | None = None,
        field: str | None = None,
        overwrite: bool = False,
        up: str | None = None,
        columns: Columns = None,
        on_result: Callable[[FileResult], object] | None = None,
        on_error: ErrorHandler = None,
    ) -> list[FileResult]:
        """Classify files, with their neighbors as context, and write classified copies. LAS and LAZ are streamed.

        An output that the same model, options and inputs have finished is skipped.

        Args:
            inputs: A file, a directory, or a list of them.
            output: A file, for one input; or a directory, where each file keeps its relative path.
            keep_classes: Codes, such as [7, 9] or "7,9", whose points keep the class that the input gives them.
            confidence: Whether to add a `confidence` field. By default, every format but LAS and `.label` gets one.
            field: The name of the label field. The default is `classification` in LAS, and otherwise `label`.
            overwrite: Whether to write every output anew, and to allow replacing a field or any existing file.
            up: The up axis, by default that of the training data.
            columns: As in `pf.read`.
            on_result: Is called with each result of this process as it is ready.
            on_error: Is called with the error of each file that fails. By default, they are raised at the end.

        Returns:
            A `FileResult` for each file that succeeded, in the order of the inputs.
        """
        writer = ClassWriter(max(self.classes), field, confidence, parse_class_codes(keep_classes), overwrite)
        paths, outputs = plan_scene_files(inputs, output, writer)
        checksum = compute_checksum(self._get_stored_model().arrays)
        model_digest = compute_digest(checksum, self.metadata.settings, self.metadata.scene, self.classes)
        classifier = FileClassifier(self.predictor, model_digest, paths, outputs, writer, parse_up_axis(up), columns)
        own_results = []
        own_errors = []
        for result in classifier.iter_results(ProgressReporter(self.verbose).progress_bar):
            if isinstance(result, FileResult):
                own_results.append(result)
                if on_result:
                    on_result(result)
            elif on_error:
                on_error(result)
            else:
                own_errors.append(str(result))
        gathered = all_gather_objects((own_results, own_errors))
        raise_collected_errors([error for _, errors in gathered for error in errors], "classify")
        results_by_path = {result.path: result for results, _ in gathered for result in results}
        return [results_by_path[path] for path in paths if path in results_by_path]

    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        *,
        report: PathLike | None = None,
        overwrite: bool = False,
        up: str | None = None,
        columns: Columns = None,
        label_field: str | None = None,
        ignore_label: Any = None,
    ) -> SceneScores:
        """Score the model on labeled scenes, without the ground that it trained on.

        Args:
            data: Scenes, as in `fit`. If some are test scenes, only those are scored.
            labels: As in `fit`.
            report: An HTML file to write, with maps of the errors.
            overwrite: Whether `report` may replace a file that is not an earlier report.
            up: The up axis, by default that of the training data.
            columns: As in `pf.read`.
            label_field: The field of true labels, by default the training's. It may hold predictions only if given.
            ignore_label: The labels that mean unlabeled, by default the training's.
        """
        predictor = self.predictor
        if report is not None:
            check_view_path(report, overwrite)
        given = {"up": parse_up_axis(up), "label_field": label_field, "ignore_label": ignore_label}
        overrides = {name: value for name, value in given.items() if value is not None}
        settings = replace(predictor.metadata.settings, columns=columns, **overrides)
        sources = find_scene_sources(data, labels)
        sources = [source for source in sources if source.split == "test"] or sources
        scene_report = None if report is None else SceneReport()
        progress_bar = ProgressReporter(self.verbose).progress_bar
        scores = evaluate_scenes(predictor, sources, settings, label_field is not None, progress_bar, scene_report)
        if report is not None and scene_report and is_main_process():
            name = Path(data).resolve().name if isinstance(data, str | os.PathLike) else "scenes"
            scene_report.build_view(f"Evaluation on {name}", scores, predictor.metadata.training).save(
                report, overwrite
            )
        return scores

    def embed(self, *arguments: Any, **options: Any) -> NoReturn:
        """Raise a PointfoldError, as only the models of objects have embeddings."""
        raise PointfoldError("a scene model has no embedding. embed is for a classifier or a part segmenter.")

    def export(self, *arguments: Any, **options: Any) -> NoReturn:
        """Raise a PointfoldError, as a scene model's voxelization and tiling have no ONNX form."""
        raise PointfoldError(
            "a scene model cannot be exported to ONNX, which has no operators for its voxels and tiles. "
            "Run it with `pointfold predict` or predict_file."
        )

    def info(self) -> dict[str, Any]:
        """As `Estimator.info`, without the hashes of the training blocks."""
        description = super().info()
        description["training"].pop(RECORD_KEY, None)
        return description

    def _set_model(self, stored: StoredModel) -> None:
        super()._set_model(stored)
        self._predictor = ScenePredictor(stored, self._requested_device)
