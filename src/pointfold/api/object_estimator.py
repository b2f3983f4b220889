"""What `Classifier` and `Segmenter` share: both take one object at a time."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pointfold.api.estimator import Columns, ErrorHandler, Estimator
from pointfold.core.cloud import Cloud, find_field_name
from pointfold.core.errors import PointfoldError, ReadError
from pointfold.core.settings import Settings, parse_corruptions
from pointfold.core.up_axis import Up, parse_up_axes, parse_up_axis
from pointfold.datasets.dataset import Example, add_error_source, is_single_cloud, iter_objects, to_cloud
from pointfold.datasets.discovery import find_dataset, iter_inputs
from pointfold.inference.predictor import Prediction, Predictor
from pointfold.io import PathLike, read
from pointfold.io.atomic import check_writable
from pointfold.models.model_file import StoredModel
from pointfold.runtime.distributed import is_main_process, shard_items

if TYPE_CHECKING:
    from pointfold.training.trainer import Trainer


class ObjectEstimator(Estimator):
    """An estimator whose input is a single object, which it centers and scales."""

    count_unit = "clouds"
    _predictor: Predictor

    def embed(self, clouds: Any, *, up: Up = None, columns: Columns = None, split_by: str | None = None) -> np.ndarray:
        """Return float32 unit vectors for search and clustering: (D,) for one object, and (B, D) for several.

        `clouds` is one cloud or file, or several. See `predict_many` for `up`, `columns` and `split_by`.
        """
        is_file = isinstance(clouds, str | os.PathLike) and not os.path.isdir(clouds)
        is_single = is_file or is_single_cloud(clouds)
        inputs = [clouds] if is_single else clouds
        predictions = self._iter_predictions(inputs, up=up, columns=columns, split_by=split_by, with_parts=False)
        embeddings = np.array([prediction.embedding for prediction in predictions], np.float32)
        embeddings = embeddings.reshape(-1, self._predictor.engine.embedding_width)
        embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True) + 1e-30
        return embeddings[0] if is_single and len(embeddings) == 1 else embeddings

    def export(self, path: PathLike, *, up: Up = None, overwrite: bool = False) -> None:
        """Write one ONNX graph from raw points to probabilities and novelty, after checking it against `predict`.

        Args:
            path: The `.onnx` file.
            up: The up axis or vector that the graph assumes, or "auto". The default is that of `predict`.
            overwrite: Whether to replace a file that is not an earlier export.
        """
        from pointfold.export.onnx_file import export_onnx

        export_onnx(self.model, Path(path), parse_up_axis(up, auto=True), overwrite)

    def read(self, path: str, columns: Columns = None) -> Cloud:
        """Return `pf.read(path, columns)`. A file with the training files' suffix and column count has their layout."""
        layout = self.metadata.column_layout
        if columns is None and layout:
            suffix, column_count, training_columns = layout
            if path.lower().endswith(suffix):
                with suppress(ReadError):  # The file has fewer columns.
                    cloud = read(path, training_columns)
                    if 3 + len(cloud.fields) == column_count:
                        return cloud
        return read(path, columns)

    def _set_model(self, stored: StoredModel) -> None:
        super()._set_model(stored)
        self._predictor = Predictor(stored, self._requested_device)

    def _create_trainer(self, data: Any, categories: Any, part_labels: Any) -> "Trainer":
        from pointfold.training.progress import ProgressReporter
        from pointfold.training.trainer import Trainer

        has_integer_classes = False
        if categories is not None:
            categories = list(categories.tolist() if hasattr(categories, "tolist") else categories)
            has_integer_classes = all(isinstance(item, Integral) and not isinstance(item, bool) for item in categories)
        dataset = find_dataset(data, self.settings, self.task, categories, part_labels)
        return Trainer(dataset, self.settings, ProgressReporter(self.verbose), self.device, has_integer_classes)

    def _evaluate(
        self,
        data: Any,
        categories: Any,
        part_labels: Any,
        *,
        is_category_given: bool,
        up: Up,
        report_path: PathLike | None,
        overwrite: bool,
        corrupt: Any,
        read_options: dict[str, Any],
    ) -> Any:
        from pointfold.evaluation.evaluator import evaluate_predictions
        from pointfold.evaluation.report import Report
        from pointfold.visualization.figures import check_view_path

        self._check_trained()
        if report_path is not None and is_main_process():
            check_writable(check_view_path(report_path, overwrite))
        overrides = {name: value for name, value in read_options.items() if value is not None}
        # `read` applies the training files' columns, and only to files of their layout.
        settings = Settings.from_dict(**asdict(self.settings) | {"columns": None} | overrides)
        # A `label_field` that the model remembers does not select predicted labels.
        dataset = find_dataset(data, settings, self.task, categories, part_labels, "label_field" in overrides)
        up, up_axes = _parse_up_argument(up)
        if up_axes is not None:
            sources = _pair_with_up_axes(dataset.sources, up_axes)
            new_sources = [replace(source, up=axis or source.up or dataset.up) for source, axis in sources]
            dataset = replace(dataset, sources=new_sources, up=None)
        test_indices = dataset.get_split_indices("test")
        examples = dataset.iter_examples(shard_items(test_indices or range(len(dataset.sources))), self.read)
        corruptions = parse_corruptions(corrupt)
        if corruptions:
            from pointfold.evaluation.corruption import corrupt_examples  # This imports PyTorch.

            examples = corrupt_examples(examples, corruptions)
        predictions = self._predictor.run(examples, up or dataset.up, is_category_given)
        keep_overlap = bool(test_indices and dataset.published)
        if report_path is None:
            return evaluate_predictions(self._predictor, dataset, predictions, keep_overlap)

        report = Report(dataset)
        scores = evaluate_predictions(self._predictor, dataset, predictions, keep_overlap, report.record_prediction)
        report.gather_errors()
        if is_main_process():
            report.build_view(scores, self.metadata).save(report_path, overwrite)
        return scores

    def _iter_predictions(
        self,
        inputs: Any,
        *,
        category: Any = None,
        up: Up,
        columns: Columns,
        split_by: str | None,
        on_error: ErrorHandler = None,
        with_parts: bool = True,
    ) -> Iterator[Prediction]:
        classes = self.metadata.classes
        up, up_axes = _parse_up_argument(up)
        if category is not None:
            category = str(classes[self._predictor.get_class_index(category)])
        examples = self._iter_examples(inputs, up_axes, category, columns, split_by)
        for prediction in self._predictor.run(examples, up, True, with_parts):
            if isinstance(prediction, Prediction):
                yield prediction
            elif on_error is None:
                raise prediction
            else:
                on_error(prediction)

    def _iter_examples(
        self,
        inputs: Any,
        up_axes: list[str | None] | None,
        category: str | None,
        columns: Columns,
        split_by: str | None,
    ) -> Iterator[Example | PointfoldError]:
        items: Iterable[tuple[Any, str | None]] = iter_inputs(inputs)
        if up_axes is not None:
            items = ((item, up or manifest_up) for (item, manifest_up), up in _pair_with_up_axes(items, up_axes))
        for source_index, (item, up) in enumerate(items):
            name = item if isinstance(item, str) else f"cloud {source_index}"
            try:
                cloud = self.read(item, columns) if isinstance(item, str) else to_cloud(item)
                if up:
                    cloud = replace(cloud, up=up)
                training_split_by = self.settings.split_by and find_field_name(self.settings.split_by, cloud.fields)
                yield from iter_objects(cloud, name, source_index, split_by or training_split_by, category)
            except PointfoldError as error:
                yield add_error_source(name, error)


def _parse_up_argument(up: Any) -> tuple[str | None, list[str | None] | None]:
    """Return the direction of all clouds and None, or None and a direction for each cloud."""
    up_axes = parse_up_axes(up)
    return parse_up_axis(up, auto=True) if up_axes is None else None, up_axes


def _pair_with_up_axes[Item](items: Iterable[Item], up_axes: list[str | None]) -> Iterator[tuple[Item, str | None]]:
    """Yield each of `items` with its direction. Raise a PointfoldError when their counts turn out to differ."""
    item_count = 0
    for item_count, item in enumerate(items, 1):
        if item_count > len(up_axes):
            raise PointfoldError(f"up has {len(up_axes)} directions, but there are more clouds")
        yield item, up_axes[item_count - 1]
    if item_count < len(up_axes):
        raise PointfoldError(f"up has {len(up_axes)} directions, but there are {item_count} clouds")


def get_only_result[Result](results: Iterator[Result], cloud: Any, plural_noun: str) -> Result:
    """Return the one item of `results` for the input `cloud`. Raise if it holds several `plural_noun`."""
    first, *others = islice(results, 2)
    if others:
        name = cloud if isinstance(cloud, str | os.PathLike) else "the cloud"
        raise PointfoldError(f"{name} holds several {plural_noun}. Call predict_many.")
    return first
