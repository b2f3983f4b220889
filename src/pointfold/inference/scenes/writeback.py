"""Writing a scene's predicted classes: to LAS `classification`, to a `.label` file, or to a field."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointfold import io
from pointfold.core.cloud import Cloud, find_field_name
from pointfold.core.errors import PointfoldError
from pointfold.inference.scenes.receipts import write_receipt
from pointfold.io import las
from pointfold.io.atomic import atomic_write_unnamed
from pointfold.io.las.header import LasHeader
from pointfold.io.las.prediction_mark import PredictionMark
from pointfold.io.predicted import MARKED_LABEL_STEM, choose_field_names, list_field_names

LABEL_SUFFIX = ".label"
_CLASSIFICATION = "classification"
_MAX_LAS_CODE = 255
_MAX_SWEEP_CODE = 0xFFFF  # The high 16 bits of a `.label` entry are an instance id.

# A chunk's point records, its (N,) int32 class codes with -1 for none, and their (N,) float32 confidence.
LasChunk = tuple[np.ndarray, np.ndarray, np.ndarray]


def parse_class_codes(codes: Any) -> tuple[int, ...]:
    """Return `keep_classes`, which is None, a code, a sequence of them or text ("7,9"), as sorted codes."""
    if codes is None:
        return ()
    items = codes.split(",") if isinstance(codes, str) else np.ravel(list(codes) if isinstance(codes, set) else codes)
    texts = [str(item).strip() for item in items]
    if not all(text.isdecimal() for text in texts):
        raise PointfoldError(f"keep_classes must list class codes, as in 7,9, not {codes!r}")
    return tuple(sorted(set(map(int, texts))))


@dataclass(frozen=True)
class ClassWriter:
    """Writes predictions with one model's codes and one set of options. See `SceneSegmenter.predict_file`."""

    max_code: int  # The largest code that the model predicts.
    field: str | None = None
    confidence: bool | None = None
    keep_classes: tuple[int, ...] = ()
    overwrite: bool = False

    def check_path(self, path: Path) -> None:
        """Raise a `PointfoldError` if the format of `path` cannot hold the predictions."""
        if path.suffix.lower() == LABEL_SUFFIX:
            if self.max_code > _MAX_SWEEP_CODE:
                raise PointfoldError(f"a .label file holds codes up to {_MAX_SWEEP_CODE}, not {self.max_code}")
            if self.field or self.confidence:
                raise PointfoldError(f"{path} holds only codes. For a field or confidence, write .ply or .npz.")
            return
        io.check_format(path)
        if io.is_las(path) and self._writes_classification and self.max_code > _MAX_LAS_CODE:
            raise PointfoldError(
                f"LAS classification holds codes up to {_MAX_LAS_CODE}, and the model predicts {self.max_code}. "
                "Write to another field with --field."
            )

    def write_cloud(self, cloud: Cloud, labels: np.ndarray, confidence: np.ndarray, path: Path, digest: str) -> str:
        """Write `cloud` with its (N,) `labels` and their `confidence` to `path`. Returns the label field's name.

        `digest` identifies the prediction. A `.label` file has no field, and the result is then "".
        """
        self.check_path(path)
        old_classes = self._find_old_classes(cloud)
        if io.is_las(path):
            header, record_chunks = las.split_into_records(cloud, {})
            chunks = _slice_chunks(record_chunks, *self._keep_old_classes(labels, confidence, old_classes))
            return self.write_las(header, chunks, path, digest)
        labels, confidence = self._keep_old_classes(labels, confidence, old_classes)
        label_name = ""
        if path.suffix.lower() == LABEL_SUFFIX:
            with atomic_write_unnamed(path) as temporary_path:
                temporary_path.write_bytes(labels.clip(0).astype("<u4").tobytes())
        else:
            has_confidence = self.confidence is not False
            names = list_field_names(cloud)
            stem = "label" if has_confidence else MARKED_LABEL_STEM
            label_name, confidence_name = choose_field_names(names, path, self.field, self.overwrite, stem)
            io.write(cloud, path, {label_name: labels} | ({confidence_name: confidence} if has_confidence else {}), {})
        write_receipt(path, digest)
        return label_name

    def write_las(
        self, header: LasHeader, chunks: Iterable[LasChunk], path: Path, digest: str, verifies_sample: bool = False
    ) -> str:
        """Write the `chunks` of a file with `header` to the LAS or LAZ file `path`. Returns the label field's name."""
        self.check_path(path)
        label_name, confidence_name = self.choose_las_fields(header)
        dtypes = {label_name: np.int32} | ({confidence_name: np.float32} if confidence_name else {})
        earlier_fields = header.prediction_mark.fields if header.prediction_mark else ()
        mark = PredictionMark(tuple(dict.fromkeys([label_name, *earlier_fields])), digest)
        max_code = self.max_code if self._writes_classification else 0
        with las.open_rewriter(header, path, dtypes, max_code, mark=mark, verifies_sample=verifies_sample) as rewriter:
            for records, labels, confidence in chunks:
                old_classes = header.layout.dimensions[_CLASSIFICATION].decode(records)
                labels, confidence = self._keep_old_classes(labels, confidence, old_classes)
                rewriter.write_records(records, {label_name: labels, confidence_name: confidence})
        return label_name

    def choose_las_fields(self, header: LasHeader) -> tuple[str, str]:
        """Return the names of the label field and of the confidence field, or "", for a file with `header`."""
        names = list(header.layout.dimensions)
        field = _CLASSIFICATION if self._writes_classification else self.field
        overwrite = self.overwrite or self._writes_classification
        label_name, confidence_name = choose_field_names(names, Path("scene.las"), field, overwrite)
        for earlier_name, earlier_label_name in header.predicted_fields.items():
            if earlier_label_name == label_name:  # It would otherwise describe an earlier prediction.
                return label_name, earlier_name
        return label_name, confidence_name if self.confidence else ""

    @property
    def _writes_classification(self) -> bool:
        return self.field is None or self.field.lower() == _CLASSIFICATION

    def _find_old_classes(self, cloud: Cloud) -> np.ndarray | None:
        for name in (_CLASSIFICATION, "class", "label") if self.keep_classes else (_CLASSIFICATION,):
            found = find_field_name(name, cloud.fields)
            if found and cloud.fields[found].ndim == 1 and cloud.fields[found].dtype.kind in "fiu":
                return cloud.fields[found]
        if self.keep_classes:
            raise PointfoldError("keep_classes needs a numeric field named classification, class or label")
        return None

    def _keep_old_classes(
        self, labels: np.ndarray, confidence: np.ndarray, old_classes: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Restore the class of the rows that have no prediction or are in `keep_classes`. Their confidence is 0."""
        if old_classes is None:
            return labels, confidence
        is_kept = labels < 0
        for code in self.keep_classes:
            is_kept |= old_classes == code
        rows = np.flatnonzero(is_kept)
        if not len(rows):
            return labels, confidence
        labels = labels.copy()
        confidence = confidence.copy()
        labels[rows] = np.nan_to_num(old_classes[rows], nan=-1)
        confidence[rows] = 0
        return labels, confidence


def _slice_chunks(
    record_chunks: Iterable[np.ndarray], labels: np.ndarray, confidence: np.ndarray
) -> Iterable[LasChunk]:
    start = 0
    for records in record_chunks:
        rows = slice(start, start + len(records))
        yield records, labels[rows], confidence[rows]
        start = rows.stop
