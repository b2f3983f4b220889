"""How a model is trained: its optimizer, schedule and augmentation."""

from dataclasses import dataclass
from typing import Any

_WARMUP_FRACTION = 0.05
_STEP_DECAY_FACTOR = 0.7
_MIN_STEP_DECAY_LEARNING_RATE = 1e-5


@dataclass(frozen=True)
class OptimizerConfig:
    """Peak learning rates and decoupled weight decays. Adam updates the parameters that Muon does not."""

    adam_learning_rate: float = 0.002
    adam_weight_decay: float = 0.05  # On matrices only.
    adam_beta2: float = 0.99
    muon_learning_rate: float = 0.01  # For the hidden matrices. 0 leaves them to Adam.
    muon_weight_decay: float = 0.15
    muon_prefix: str = ""  # Muon updates only the parameters whose names start with this.


@dataclass(frozen=True)
class Recipe:
    """A training run's hyperparameters."""

    architecture: dict[str, Any] | None  # Stored in the model file: see `ModelSpec.architecture_schema`.
    augmentation: Any  # The configuration that the task's loader takes.
    batch_size: int
    sample_count: float  # The run's length, unless the user gives `epochs` or `minutes`.
    optimizer: OptimizerConfig = OptimizerConfig()
    peak_learning_rate_scale: float = 1
    lr_decay_count: float | None = None  # Learning-rate decay steps over the run. None gives warm-up and linear decay.
    label_smoothing: float = 0.2
    class_sampling_exponent: float = 0.5  # A class is sampled in proportion to its cloud count to this power.
    low_resolution_fraction: float = 0  # The initial fraction of the run that uses the cheaper encoding.
    augmentation_decay_fraction: float = 0  # The final fraction of the run, over which augmentation falls to none.
    target_point_count: int | None = 256  # Labeled points per sample in a part loss. None uses the input's own points.
    pixel_stride: int = 4  # A loss on maps covers every this many rows and columns. A point has about 18 pixels at 32².

    def compute_learning_rate_scale(self, progress: float) -> float:
        """Return the factor of the optimizer's learning rates when the fraction `progress` of the run is done."""
        if self.lr_decay_count is None:
            warmup = _WARMUP_FRACTION + progress / _WARMUP_FRACTION
            decay = (1 - progress) / (1 - _WARMUP_FRACTION)
            return self.peak_learning_rate_scale * max(min(warmup, decay, 1), 0)
        scale = self.peak_learning_rate_scale * _STEP_DECAY_FACTOR ** int(self.lr_decay_count * progress)
        return max(scale, _MIN_STEP_DECAY_LEARNING_RATE / self.optimizer.adam_learning_rate)

    def compute_augmentation(self, progress: float) -> Any:
        """Return the augmentation to apply when the fraction `progress` of the run is done."""
        if 1 - progress >= self.augmentation_decay_fraction:
            return self.augmentation
        return self.augmentation.scale_strength((1 - progress) / self.augmentation_decay_fraction)


def build_published_recipe(learning_rate: float, **hyperparameters: Any) -> Recipe:
    """Return a recipe with Adam at `learning_rate`, no label smoothing and uniform sampling, as in both papers."""
    optimizer = OptimizerConfig(learning_rate, adam_weight_decay=0, adam_beta2=0.999, muon_learning_rate=0)
    return Recipe(optimizer=optimizer, label_smoothing=0, class_sampling_exponent=1, **hyperparameters)
