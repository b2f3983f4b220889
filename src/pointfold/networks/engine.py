"""The interface between prediction and a trained network. It is in NumPy arrays, and does not import PyTorch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from pointfold.core.batch import Batch
from pointfold.networks.novelty_scores import NoveltyFeatures

MASKED_LOGIT = -1e4  # Never wins a softmax, and stays finite in bfloat16.


@dataclass(frozen=True)
class BatchOutput:
    """What an engine computes for B clouds."""

    logits: np.ndarray  # (B, classes)
    misoriented_logits: np.ndarray  # (B, classes) for each class with a wrong up axis, or (B, 0)
    novelty_features: NoveltyFeatures
    decoder_features: list[Any]  # By cloud, in the engine's own form. Empty for a classifier.

    @classmethod
    def concatenate(cls, outputs: Sequence[Self]) -> Self:
        """Return the output for all the clouds in `outputs`."""
        if len(outputs) == 1:
            return outputs[0]
        return cls(
            logits=np.concatenate([output.logits for output in outputs]),
            misoriented_logits=np.concatenate([output.misoriented_logits for output in outputs]),
            novelty_features=NoveltyFeatures.concatenate([output.novelty_features for output in outputs]),
            decoder_features=[features for output in outputs for features in output.decoder_features],
        )


class Engine(Protocol):
    """A trained object network that is optimized for inference. It is thread-safe.

    Its attributes are those of `Network`.
    """

    classes: int
    embedding_width: int
    pooled_width: int

    def get_worker_count(self, cloud_count: int) -> int:
        """Return the number of worker threads among which to shard `cloud_count` clouds."""

    def iter_outputs(self, batch: Batch) -> Iterator[BatchOutput]:
        """Encode the clouds of `batch`, and yield the outputs for consecutive slices of them."""

    def compute_point_logits(
        self,
        decoder_features: Any,
        points: np.ndarray,
        features: np.ndarray,
        class_index: int,
        part_indices: np.ndarray,
    ) -> np.ndarray:
        """Return the (S, Q) logits of one cloud's query points.

        Args:
            decoder_features: The cloud's entry in `BatchOutput.decoder_features`.
            points: (Q, 3) float32 points in the cloud's normalized frame.
            features: (Q, F) their features.
            class_index: The cloud's category.
            part_indices: (S,) the parts of that category. -1 gives `MASKED_LOGIT`.
        """
