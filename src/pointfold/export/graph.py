"""`predict` for one cloud, as a module that traces to standard ONNX operators."""

import copy

import torch
from torch import Tensor, nn

from pointfold.core.batch import Batch
from pointfold.core.settings import UP_AXES
from pointfold.export.decompositions import DecompositionMode, stack_poses
from pointfold.inference.postprocessing import (
    compute_part_probabilities,
    compute_probabilities,
    compute_small_part_mask,
    select_up_axis,
)
from pointfold.models.model import Model
from pointfold.networks.base import Output
from pointfold.networks.novelty_scores import NoveltyFeatures
from pointfold.transforms.preprocess import transform_to_batch_frame
from pointfold.transforms.preprocess.reference import preprocess_reference


class ExportGraph(nn.Module):
    """Preprocessing, encoding, the network and postprocessing of `model`, for clouds with the axis `up`.

    If `up` is "auto", the graph runs the cloud's six poses as one batch and selects one of them.
    """

    def __init__(self, model: Model, up: str) -> None:
        super().__init__()
        self.metadata = model.metadata
        self.network = copy.deepcopy(model.network).fuse_layers()
        self.novelty = copy.deepcopy(model.novelty)
        self.part_table = nn.Buffer(torch.from_numpy(model.metadata.build_part_table()))
        self.up_axes = UP_AXES if up == "auto" else (up,)

    def forward(self, points: Tensor, features: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the probabilities and the scalar novelty of the (N, 3) `points` with (N, F) `features`.

        The probabilities are (classes,) for a classifier, and (N, parts) for a segmenter.
        """
        if features is None:
            features = points[:, :0]
        with DecompositionMode():
            batch = preprocess_reference(points, features, self.metadata.preprocessing, self.up_axes)
            encoded = self.network.encode(batch)
            output = self.network.outputs(encoded)
            pose_index = torch.zeros(1, dtype=torch.int64)
            if len(self.up_axes) > 1:
                pose_index = select_up_axis(
                    output.logits[None], output.misoriented_logits[None], self.metadata.up_axis_prior
                )
            if self.metadata.parts:
                probabilities = self._segment_points(points, features, batch, output, pose_index)
            else:
                probabilities = compute_probabilities(output.logits[pose_index][0], self.metadata.temperature)
            return probabilities, self._compute_novelty(batch, encoded, output)[pose_index][0]

    def _compute_novelty(self, batch: Batch, encoded: object, output: Output) -> Tensor:
        occupied_volumes = self.network.compute_occupied_volumes(encoded, batch)
        return self.novelty.scorer.compute_novelty(NoveltyFeatures(output.embedding, output.pooled, occupied_volumes))

    def _segment_points(
        self, points: Tensor, features: Tensor, batch: Batch, output: Output, pose_index: Tensor
    ) -> Tensor:
        """Return (N, parts) probabilities, which are 0 for an invalid row and outside the predicted category."""
        metadata = self.metadata
        category = output.logits[pose_index].argmax(1)
        part_indices = self.part_table[category]  # (1, S), padded with -1
        decoder_features = tuple(values[pose_index] for values in output.fields)

        def compute_logits(query_points: Tensor, query_features: Tensor) -> Tensor:
            arguments = decoder_features, query_points, category, part_indices, query_features
            return self.network.compute_part_logits(*arguments)[0]

        small_part_mask = None
        if metadata.min_part_fractions:
            sample_points = stack_poses(batch.points, batch.ptr)
            sample_features = batch.features.unflatten(0, sample_points.shape[:2])
            sample_logits = compute_logits(sample_points[pose_index], sample_features[pose_index])
            min_fractions = torch.tensor(metadata.min_part_fractions)[part_indices[0]]
            small_part_mask = compute_small_part_mask(sample_logits, min_fractions)

        is_valid = points.isfinite().all(1)
        points = torch.where(is_valid[:, None], points, 0)[None]
        features = torch.where(is_valid[:, None], features, 0)[None]
        logits = compute_logits(*transform_to_batch_frame(batch, pose_index, points, features, metadata.preprocessing))
        probabilities = compute_part_probabilities(logits, small_part_mask, metadata.part_temperature, is_valid)
        one_hot_parts = (torch.arange(len(metadata.parts)) == part_indices.T).float()  # (S, parts)
        return probabilities.T @ one_hot_parts
