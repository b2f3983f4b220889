"""From a dataset of objects to a trained, calibrated and validated model."""

import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pointfold.core.errors import PointfoldError, PointfoldWarning
from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.datasets.cache import compute_digest, get_cache_directory
from pointfold.datasets.dataset import Dataset
from pointfold.datasets.splits import assign_folds, split_validation
from pointfold.datasets.store import ObjectStore, open_store
from pointfold.inference.predictor import Predictor, combine_fingerprints
from pointfold.models.checkpoint import convert_to_arrays, load_model, store_model
from pointfold.models.metadata import ModelMetadata, build_preprocessing_config
from pointfold.models.model import Model
from pointfold.models.recipe import Recipe
from pointfold.models.specs import get_model_spec, resolve_defaults
from pointfold.models.tensor_file import compute_checksum
from pointfold.runtime.devices import CPU
from pointfold.runtime.distributed import (
    all_gather_objects,
    get_world_size,
    is_main_process,
    local_main_process_first,
)
from pointfold.training.calibration import calibrate_model
from pointfold.training.hints import size_separates_classes, suggest_fine_tuning
from pointfold.training.label_map import LabelMap, build_label_map
from pointfold.training.loaders.objects import TrainingLoader, TrainingSubset
from pointfold.training.loaders.views import ViewSimulator, count_views_per_cloud
from pointfold.training.orientation import has_random_poses
from pointfold.training.progress import ProgressReporter
from pointfold.training.resume import ResumeFile
from pointfold.training.run import choose_recipe, enter_training_mode, train_model
from pointfold.training.transfer import describe_dropped_classes, find_dropped_classes, transfer_weights
from pointfold.training.validation import validate_model
from pointfold.transforms.preprocess import PreprocessingConfig
from pointfold.transforms.signature import SignatureIndex
from pointfold.transforms.simulate import SimulationConfig, build_dense_config

_INITIALIZATION_CLOUD_COUNT = 1024
_RANDOM_POSES_MESSAGE = (
    "the shapes do not share the up axis {up}, so training uses --orientation any. "
    "If they share another axis, give --up. To keep {up}, give --orientation upright."
)
# The keys of the augmentation record in a model file, where they differ from the configuration's fields.
_STORED_AUGMENTATION_KEYS = {
    "max_log_scale": "stretch",
    "point_dropout_probability": "sparse",
    "occlusion_probability": "cut",
    "allow_full_occlusion": "hides",
    "outlier_probability": "strays",
    "pose_error_probability": "wrong_pose",
    "misorientation_probability": "tipped",
}


@dataclass(frozen=True)
class TrainingResult:
    """The outcome of one run."""

    model: Model
    validation: Any  # The scores on the validation split, or None.
    resume_file: Path  # For the caller to delete once the model is saved.


class Trainer:
    """Preprocesses the training clouds of `dataset` once, for any number of runs with `settings` on `device`.

    With `has_integer_classes`, the model's classes are integers and not their text.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        reporter: ProgressReporter,
        device: torch.device,
        has_integer_classes: bool,
    ) -> None:
        self.dataset = dataset
        self.reporter = reporter
        self.device = device
        self.pretrained = load_model(settings.init) if settings.init else None
        pretrained_settings = self.pretrained.metadata.settings if self.pretrained else None
        is_orientation_given = settings.orientation is not None
        settings = resolve_defaults(settings, dataset.task, pretrained_settings)
        self._source_indices = dataset.get_split_indices(None, "train", "val")
        if not self._source_indices:
            raise PointfoldError(f"{dataset.root} holds only test data, which is never trained on")

        self.up = settings.up or dataset.up  # None leaves the axis to each file.
        settings = replace(settings, up=self.up or "+z")
        preprocessing = build_preprocessing_config(settings)
        self.store = self._open_store("reading", preprocessing)
        if not len(self.store):
            raise PointfoldError("no cloud has labels to train on")
        if len(self.store.up_axes) == 1:  # An axis that all files declare, as glTF files do, becomes the model's.
            settings = replace(settings, up=self.store.up_axes[0])
        if not (is_orientation_given or preprocessing.paper_protocol) and has_random_poses(self.store):
            reporter.log(_RANDOM_POSES_MESSAGE.format(up=settings.up))
            settings = replace(settings, orientation="any")
            preprocessing = replace(preprocessing, orientation="any")
            self.store = self._open_store("reading", preprocessing)
        self.settings = settings
        self.simulator = None
        if settings.simulate_scans:
            dense_store = self._open_store("sampling surfaces", build_dense_config(preprocessing), True)
            self.simulator = ViewSimulator(dense_store, SimulationConfig(), preprocessing, settings.seed)
        self._log_dataset_summary()
        self.label_map: LabelMap = build_label_map(self.store, dataset, has_integer_classes)

    def fit(self, resume_file: Path | None = None) -> TrainingResult:
        """Train one model. Its state is saved to `resume_file`, or to the cache if that is None."""
        settings = self.settings
        use_size = bool(settings.use_size)
        validation_mask = split_validation(self.dataset, self.store, settings.validation, settings.seed, use_size)
        return self._train_on_split(validation_mask, resume_file, self.reporter.verbose)

    def cross_validate(self, fold_count: int) -> list[Any]:
        """Return the scores of each of `fold_count` folds, from a model that trained on all the other folds."""
        folds = assign_folds(self.dataset, self.store, fold_count, self.settings.seed, bool(self.settings.use_size))
        fold_scores = []
        for fold in range(fold_count):
            self.reporter.log(f"fold {fold + 1} of {fold_count}")
            result = self._train_on_split(folds == fold, None, False)
            result.resume_file.unlink(missing_ok=True)
            if result.validation is None:
                raise PointfoldError(f"fold {fold + 1} holds nothing but copies of training clouds")
            fold_scores.append(result.validation)
        return fold_scores

    def _open_store(self, title: str, config: PreprocessingConfig, with_point_labels: bool = False) -> ObjectStore:
        with local_main_process_first(), self.reporter.progress_bar(title) as report_progress:
            return open_store(self.dataset, self._source_indices, config, self.up, report_progress, with_point_labels)

    def _train_on_split(self, validation_mask: np.ndarray, resume_path: Path | None, logs_hint: bool) -> TrainingResult:
        settings = self.settings
        train_indices = np.flatnonzero(~validation_mask)
        recipe = choose_recipe(settings, self.dataset.task, len(train_indices), self.pretrained)
        with enter_training_mode(self.device, settings.seed):
            model = self._create_model(train_indices, recipe)
            resume_file = self._create_resume_file(model, train_indices, recipe, resume_path)
            validation_indices = np.flatnonzero(validation_mask & ~self._find_training_copies(model))
            self._log_split(len(train_indices), len(validation_indices))
            model.network.to(self.device)
            label_map = self.label_map
            subset = TrainingSubset(
                self.store, train_indices, label_map.class_indices, label_map.local_part_indices, self.simulator
            )
            loader = TrainingLoader(subset, model, recipe)
            record = train_model(model, loader, recipe, resume_file, self.reporter)
        calibrate_model(model, loader, validation_indices)
        model.cpu()
        predictor = Predictor(store_model(model), self.device)
        scores = validate_model(predictor, self.dataset, subset, validation_indices, self.up)
        if logs_hint and scores and self.dataset.task is Task.CLASSIFY and not self.pretrained:
            hint = suggest_fine_tuning(model.metadata, subset, validation_indices, scores.accuracy)
            if hint:
                self.reporter.log(hint)

        augmentation = asdict(recipe.augmentation)
        model.metadata.training = record | {
            "init": settings.init and Path(settings.init).name,
            "augmentation": {_STORED_AUGMENTATION_KEYS.get(name, name): value for name, value in augmentation.items()},
            "validation": scores and {**scores.get_summary(), "count": scores.count},
        }
        return TrainingResult(model, scores, resume_file.path)

    def _create_model(self, train_indices: np.ndarray, recipe: Recipe) -> Model:
        pretrained = self.pretrained
        fingerprints = torch.from_numpy(self._compute_fingerprints()[train_indices])
        if pretrained:
            fingerprints = torch.cat([fingerprints, pretrained.fingerprints])
        signatures = torch.from_numpy(self.store.signatures[train_indices])
        if pretrained and pretrained.signatures is not None:
            signatures = torch.cat([signatures, pretrained.signatures])
        radii = self.store.index["size"][train_indices]
        metadata = ModelMetadata(
            task=self.dataset.task,
            settings=replace(self.settings, init=None),
            architecture=recipe.architecture,
            classes=self.label_map.classes,
            parts=self.label_map.parts,
            train_cloud_count=len(train_indices),
            size_range=[float(radii.min()), float(radii.max())],
            column_layout=self._get_column_layout(),
            inherited_cloud_count=len(fingerprints) - len(train_indices),
            signature_count=len(signatures),
        )
        model = Model(metadata)
        model.fingerprints.copy_(fingerprints)
        model.signatures = signatures
        if pretrained:
            transfer_weights(model, pretrained)
            self._report_dropped_classes(metadata, pretrained.metadata)
        else:
            shuffled_indices = np.random.default_rng(self.settings.seed).permutation(train_indices)
            sample_indices = shuffled_indices[:_INITIALIZATION_CLOUD_COUNT]
            model.network.initialize_from_clouds(lambda: self.store.load_batch(sample_indices), self.settings.seed)
        return model

    def _compute_fingerprints(self) -> np.ndarray:
        return combine_fingerprints(self.store.index["fingerprint"], self.store.index["size"], self.settings.use_size)

    def _find_training_copies(self, model: Model) -> np.ndarray:
        """Return a mask of the store's clouds that `model`, or the model that it started from, trains on."""
        is_exact_copy = np.isin(self._compute_fingerprints(), model.fingerprints.numpy())
        training_signatures = SignatureIndex(model.signatures, bool(self.settings.use_size))
        return is_exact_copy | training_signatures.find_copies(self.store.signatures)

    def _create_resume_file(
        self, model: Model, train_indices: np.ndarray, recipe: Recipe, path: Path | None
    ) -> ResumeFile:
        pretrained_checksum = self.pretrained and compute_checksum(convert_to_arrays(self.pretrained.state_dict()))
        data = self.store.checksum, self.store.categories, train_indices.tobytes()
        run_digest = compute_digest(model.metadata, recipe, data, pretrained_checksum)
        if len(set(all_gather_objects(run_digest))) > 1:
            raise PointfoldError("the processes differ in their data or settings. Give every machine the same.")
        return ResumeFile(path or get_cache_directory("runs") / f"{run_digest}.resume", run_digest)

    def _get_column_layout(self) -> list[Any] | None:
        first_source = self.dataset.sources[self.store.index["source"][0]].data
        if not (self.dataset.columns and isinstance(first_source, str)):
            return None
        return [Path(first_source).suffix.lower(), int(self.store.index["width"][0]), list(self.dataset.columns)]

    def _log_dataset_summary(self) -> None:
        store = self.store
        settings = self.settings
        is_classifier = self.dataset.task is Task.CLASSIFY
        labels = f"{len(store.categories)} classes" if is_classifier else f"{len(store.parts)} parts"
        layout = f" ({self.dataset.published})" if self.dataset.published else ""
        up = settings.up if len(store.up_axes) == 1 else "by file"
        self.reporter.log(f"{len(store):,} clouds{layout}, {labels}; up axis {up}, orientation {settings.orientation}")
        could_use_size = "use_size" in get_model_spec(settings.model).defaults and not settings.use_size
        if is_classifier and could_use_size and size_separates_classes(store.index["size"], store.index["category"]):
            self.reporter.log("size alone separates these classes well. If every scan is in one unit, try --use-size.")

    def _log_split(self, train_count: int, validation_count: int) -> None:
        message = f"training on {train_count:,} and validating on {validation_count:,}"
        if self.simulator:
            message += f" ({validation_count * count_views_per_cloud(validation_count):,} simulated views)"
        if self.device != CPU:
            message += f", on {self.device.type}"
        if get_world_size() > 1:
            message += f", in {get_world_size()} processes"
        self.reporter.log(message)

    def _report_dropped_classes(self, metadata: ModelMetadata, pretrained: ModelMetadata) -> None:
        dropped_classes = find_dropped_classes(metadata, pretrained)
        if dropped_classes and is_main_process():
            message = describe_dropped_classes(dropped_classes, len(pretrained.classes))
            warnings.warn(message, PointfoldWarning, stacklevel=2)
