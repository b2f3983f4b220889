"""The path from clouds to predictions, for classifiers and part segmenters."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from pointfold.core.cloud import Cloud, format_label
from pointfold.core.errors import PointfoldError, PointfoldWarning, format_suggestion
from pointfold.datasets.dataset import Example, add_error_source, iter_chunks
from pointfold.datasets.names import match_name
from pointfold.inference.forward import forward_batch
from pointfold.inference.input_checks import InputChecker
from pointfold.inference.parts import CloudContext, PartPredictor
from pointfold.inference.postprocessing import compute_probabilities
from pointfold.inference.results import Answer, Parts
from pointfold.inference.up_axis import estimate_up_axis
from pointfold.models.engines import create_engine
from pointfold.models.metadata import ModelMetadata
from pointfold.models.model_file import StoredModel
from pointfold.networks.engine import Engine
from pointfold.networks.novelty_scores import NoveltyScorer
from pointfold.networks.packed_layers import Weights
from pointfold.runtime.threads import get_shard_slice, run_workers
from pointfold.transforms.preprocess import PreprocessingResult, preprocess_clouds

_LAS_NOISE_CLASSES = (7, 18)
_NOVEL_SHAPE_REASON = "its shape is unlike the training data"


@dataclass(frozen=True)
class Prediction:
    """A result with its input."""

    example: Example
    result: Any  # An `Answer` or `Parts`.
    embedding: np.ndarray  # (D,)
    seen: bool  # Whether the model was trained on an exact copy of the cloud.


class Predictor:
    """Runs the object `model` on `device`, as `create_engine` takes it. It is thread-safe.

    Attributes:
        metadata: The model's.
        engine: Its network, optimized for inference.
        fingerprints: The set of its training clouds' fingerprints.
        signatures: Its (training clouds, SIGNATURE_LENGTH) near-duplicate signatures, or None.
    """

    def __init__(self, model: StoredModel, device: Any) -> None:
        self.metadata = model.metadata
        self.engine = create_engine(model, device)
        try:
            self._novelty_scorer = _load_novelty_scorer(Weights(model.arrays, "novelty."), self.engine)
            self.fingerprints = set(model.arrays["fingerprints"].ravel().tolist())
        except (KeyError, ValueError) as error:
            raise model.create_mismatch_error(error) from error
        self.signatures = model.arrays.get("signatures")
        self._preprocessing = self.metadata.preprocessing
        self._part_predictor = PartPredictor(self.engine, self.metadata)
        self._input_checker = InputChecker(self.metadata)
        self._has_noise_class_parts = any(part.label in _LAS_NOISE_CLASSES for part in self.metadata.parts)

    def run(
        self, examples: Iterable[Example | PointfoldError], up: str | None, given_category: bool, parts: bool = True
    ) -> Iterator[Prediction | PointfoldError]:
        """Yield a prediction or an error for each of `examples`, in order.

        Args:
            examples: The inputs. An error among them is yielded unchanged.
            up: The up axis, "auto", or None for the file's or else the model's default.
            given_category: Whether a segmenter uses an example's category, if it has one, and not its own prediction.
            parts: If false, a segmenter only classifies.
        """
        check_up_axis(self.metadata, up)
        for chunk in iter_chunks(examples):
            readable = [item for item in chunk if isinstance(item, Example)]
            predictions = self._predict_in_workers(readable, up, given_category, parts and bool(self.metadata.parts))
            for item in chunk:
                prediction = next(predictions) if isinstance(item, Example) else item
                if isinstance(prediction, Prediction):
                    _warn_of_unsuitable_input(prediction)
                yield prediction

    def get_class_index(self, name: Any) -> int:
        """Return the index of the class `name`, in any letter case or Unicode form. Raise if the model lacks it."""
        class_names = [format_label(label) for label in self.metadata.classes]
        if class_names == [""]:  # A segmenter without categories.
            return 0
        name = format_label(name)
        class_name = match_name(name, class_names)
        if class_name is None:
            raise PointfoldError(f"the model does not know {name!r}. {format_suggestion(name, class_names)}")
        return class_names.index(class_name)

    def _predict_in_workers(self, examples: list[Example], *options: Any) -> Iterator[Prediction | PointfoldError]:
        worker_count = self.engine.get_worker_count(len(examples))

        def predict_shard(worker_index: int) -> list[Prediction | PointfoldError]:
            return self._predict_chunk(examples[get_shard_slice(worker_index, worker_count, len(examples))], *options)

        return chain.from_iterable(run_workers(predict_shard, worker_count))

    def _predict_chunk(
        self, examples: list[Example], up: str | None, given_category: bool, with_parts: bool
    ) -> list[Prediction | PointfoldError]:
        clouds = [self._adapt_declarations(example.cloud) for example in examples]
        up_axes = self._resolve_up_axes(clouds, up)
        preprocessed = preprocess_clouds(clouds, self._preprocessing, up_axes)
        results: dict[int, Prediction | PointfoldError] = {
            index: add_error_source(examples[index].name, error) for index, error in preprocessed.errors.items()
        }
        valid_indices = [index for index in range(len(examples)) if index not in results]
        if not valid_indices:
            return [results[index] for index in range(len(examples))]

        batch = preprocessed.batch
        output = forward_batch(self.engine, batch)
        probabilities = compute_probabilities(output.logits, self.metadata.temperature).tolist()
        class_indices = output.logits.argmax(1).tolist()
        novelties = self._novelty_scorer.compute_novelty(output.novelty_features).tolist()
        embeddings = output.novelty_features.embeddings
        reasons = self._input_checker.find_reasons([clouds[index] for index in valid_indices], batch, up)
        fingerprints = self._compute_fingerprints([examples[index] for index in valid_indices], preprocessed)
        ptr = batch.ptr.tolist()

        for row, index in enumerate(valid_indices):
            example = examples[index]
            reason = reasons[row] or (_NOVEL_SHAPE_REASON if novelties[row] > 1 else None)
            common_fields: dict[str, Any] = {
                "unknown": reason is not None,
                "unknown_reason": reason,
                "novelty": novelties[row],
                "up": up_axes[index],
            }
            class_index = class_indices[row]
            result: Answer | Parts
            if with_parts:
                try:
                    if given_category and example.category:
                        class_index = self.get_class_index(example.category)
                except PointfoldError as error:
                    results[index] = add_error_source(example.name, error)
                    continue
                sample_rows = preprocessed.row_indices[ptr[row] : ptr[row + 1]]
                context = CloudContext(batch, output, row, sample_rows, class_index)
                labels = self._part_predictor.predict_parts(clouds[index], context)
                category = self.metadata.classes[class_index]
                result = Parts(example.cloud, *labels, None if category == "" else category, **common_fields)
            else:
                result = Answer(
                    label=self.metadata.classes[class_index],
                    confidence=probabilities[row][class_index],
                    probabilities=dict(zip(self.metadata.classes, probabilities[row], strict=True)),
                    path=example.cloud.path,
                    object=example.object_id,
                    **common_fields,
                )
            results[index] = Prediction(example, result, embeddings[row], fingerprints[row] in self.fingerprints)
        return [results[index] for index in range(len(examples))]

    def _adapt_declarations(self, cloud: Cloud) -> Cloud:
        """Return `cloud` without the declarations that the model's training ignored."""
        if cloud.noise is not None and self._has_noise_class_parts:  # Its `classification` may hold part ids.
            cloud = replace(cloud, noise=None)
        if cloud.unit_lengths and self.metadata.settings.use_size and self.metadata.format_version == 1:
            x_length, y_length, z_length = cloud.unit_lengths  # Version 1 measures size in the file's own unit.
            cloud = replace(cloud, unit_lengths=(1.0, y_length / x_length, z_length / x_length))
        return cloud

    def _resolve_up_axes(self, clouds: list[Cloud], up: str | None) -> list[str]:
        up_axes = [self.metadata.resolve_up_axis(up or cloud.up) for cloud in clouds]
        auto_indices = [index for index, axis in enumerate(up_axes) if axis == "auto"]
        estimates = estimate_up_axis(self.engine, [clouds[index] for index in auto_indices], self.metadata)
        for index, axis in zip(auto_indices, estimates, strict=True):
            up_axes[index] = axis
        return up_axes

    def _compute_fingerprints(self, examples: list[Example], preprocessed: PreprocessingResult) -> list[int]:
        """Return the fingerprints of `examples`. Those of corrupted examples are of their original clouds."""
        originals = [self._adapt_declarations(item.original) for item in examples if item.original is not None]
        if originals:
            preprocessed = preprocess_clouds(originals, self._preprocessing)
            for index, error in preprocessed.errors.items():
                raise add_error_source(examples[index].name, error)
        radii = preprocessed.batch.radii
        return combine_fingerprints(preprocessed.fingerprints, radii, self.metadata.settings.use_size).tolist()


def check_up_axis(metadata: ModelMetadata, up: str | None) -> None:
    """Raise a PointfoldError if `up` is "auto" and the model of `metadata` cannot estimate the axis."""
    if up == "auto" and metadata.settings.orientation == "aligned":
        raise PointfoldError("--up auto needs a model trained upright, and this one is aligned. Give the axis.")


def combine_fingerprints(shape_fingerprints: np.ndarray, radii: np.ndarray, use_size: bool) -> np.ndarray:
    """Return (B,) fingerprints that, with `use_size`, also distinguish the clouds' (B,) `radii` to 0.1%."""
    if not use_size:
        return shape_fingerprints
    return shape_fingerprints + np.rint(1000 * np.log(radii)).astype(np.int64)


def _load_novelty_scorer(weights: Weights, engine: Engine) -> NoveltyScorer:
    width = engine.embedding_width
    return NoveltyScorer(
        whitening=weights.get_array("whitening", width, width),
        means=weights.get_array("means", engine.classes, width),
        to_scenes=weights.get_array("to_scenes", width + engine.pooled_width + 1),
        limits=weights.get_array("limits", 3),
    )


def _warn_of_unsuitable_input(prediction: Prediction) -> None:
    """A novel shape is an ordinary result. Any other reason means that the input does not suit the model."""
    reason = prediction.result.unknown_reason
    if reason not in (None, _NOVEL_SHAPE_REASON):
        warnings.warn(f"{prediction.example.name} is unknown: {reason}", PointfoldWarning, stacklevel=3)
