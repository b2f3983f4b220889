"""Classifying many files, and writing those whose outputs are not up to date."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pointfold.core.errors import PointfoldError
from pointfold.datasets.cache import compute_digest, get_package_digest
from pointfold.datasets.dataset import add_error_source
from pointfold.inference.scenes import receipts
from pointfold.inference.scenes.predictor import ScenePredictor
from pointfold.inference.scenes.spilled_scene import SpilledScene
from pointfold.inference.scenes.stream import OpenProgressBar, SceneStream, scale_progress
from pointfold.inference.scenes.writeback import ClassWriter
from pointfold.io import is_las
from pointfold.io.atomic import check_writable, remove_stale_temporary_files

_WRITING_FRACTION = 0.25  # Of the time that a file takes.


@dataclass(frozen=True)
class FileResult:
    """What `SceneSegmenter.predict_file` did for one file.

    Attributes:
        path: The input file.
        output: The output file, or None if none was requested.
        neighbors: The input files that gave it context.
        skipped: Whether the output was up to date. The remaining attributes then have their defaults.
        counts: The number of points predicted for each class, by name.
        novelty: How unlike the training data the file is.
        field: The name of the label field in the output, or "" if it has none.
    """

    path: Path
    output: Path | None
    neighbors: list[Path]
    skipped: bool = False
    counts: dict[str, int] = field(default_factory=dict)
    novelty: float = 0.0
    field: str = ""

    @property
    def unknown(self) -> bool:
        """Whether the file is unlike the training data: whether `novelty` is above 1."""
        return self.novelty > 1


class FileClassifier:
    """Classifies the files `paths`, and writes each to its entry of `outputs`, unless that is None.

    `model_digest` identifies the model. `up` and `columns` say how to read the files.
    """

    def __init__(
        self,
        predictor: ScenePredictor,
        model_digest: str,
        paths: Sequence[Path],
        outputs: Sequence[Path | None],
        writer: ClassWriter,
        up: str | None,
        columns: Any,
    ) -> None:
        self._predictor = predictor
        self._paths = paths
        self._outputs = outputs
        self._writer = writer
        self._stream = SceneStream(predictor, paths, up, columns)
        options = replace(writer, overwrite=False), up, columns
        self._run_digest = compute_digest(get_package_digest(), model_digest, options)

    def iter_results(self, open_progress_bar: OpenProgressBar) -> Iterator[FileResult | PointfoldError]:
        """Yield the result or the error of each file in this process's shard."""
        for directory in {output.resolve().parent for output in self._outputs if output}:
            remove_stale_temporary_files(directory)
        with open_progress_bar("reading") as report_progress:
            indices = self._stream.index_sources(report_progress, uses_cache=any(self._outputs))
        with open_progress_bar("classifying") as report_progress:
            for position, index in enumerate(indices):
                try:
                    result = self._classify_file(index, scale_progress(report_progress, position, len(indices)))
                except PointfoldError as error:
                    yield add_error_source(str(self._paths[index]), error)
                else:
                    yield result

    def _classify_file(self, index: int, report_progress: Callable[[float], None]) -> FileResult:
        output = self._outputs[index]
        neighbors = self._stream.find_neighbors(index)
        result = FileResult(self._paths[index], output, [self._paths[neighbor] for neighbor in neighbors])
        digest = ""
        if output:
            digest = compute_digest(self._run_digest, *map(self._stream.get_content_digest, [index, *neighbors]))
            if not self._writer.overwrite and receipts.is_finished(output, digest):
                return replace(result, skipped=True)
            receipts.check_output_replaceable(output, self._writer.overwrite)
            check_writable(output)
        scene, novelty = self._stream.classify_source(
            index, neighbors, lambda fraction: report_progress((1 - _WRITING_FRACTION) * fraction)
        )
        class_counts = np.zeros(len(self._predictor.codes), np.int64)

        def iter_labels(with_confidence: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for chunk in scene.iter_classes(with_confidence):
                classes = chunk.classes.astype(np.intp)
                yield self._predictor.codes[classes], chunk.confidence
                classes += 1
                class_counts[:] += np.bincount(classes, minlength=len(class_counts))
                report_progress(1 - _WRITING_FRACTION * (1 - class_counts.sum() / max(scene.row_count, 1)))

        if output:
            result = replace(result, field=self._write_scene(scene, iter_labels, output, digest))
        else:
            for _ in iter_labels(False):
                pass
        counts = dict(zip(self._predictor.names.values(), class_counts[1:].tolist(), strict=True))
        return replace(result, counts=counts, novelty=novelty)

    def _write_scene(
        self,
        scene: SpilledScene,
        iter_labels: Callable[[bool], Iterator[tuple[np.ndarray, np.ndarray]]],
        output: Path,
        digest: str,
    ) -> str:
        if scene.header and is_las(output):
            _, confidence_name = self._writer.choose_las_fields(scene.header)
            pairs = zip(iter_labels(bool(confidence_name)), scene.iter_records(), strict=True)
            chunks = ((records, *predictions) for predictions, records in pairs)
            # An output that replaces its input is verified in full.
            is_in_place = output.exists() and output.samefile(str(scene.source))
            return self._writer.write_las(scene.header, chunks, output, digest, verifies_sample=not is_in_place)
        no_rows = np.zeros(0, np.int32), np.zeros(0, np.float32)
        labels, confidence = map(np.concatenate, zip(no_rows, *iter_labels(True), strict=True))
        return self._writer.write_cloud(scene.read_cloud(), labels, confidence, output, digest)
