"""The scene network: a U-Net on the voxel pyramid, and a small head on each point.

It has no normalization layers, so a voxel's output depends on no other crop of a batch and no other part of a tile.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointfold.networks.scene_config import SceneNetConfig, build_point_gains
from pointfold.ops.voxel_pooling import pool_voxels
from pointfold.ops.voxel_statistics.descriptor_kernel import DIRECTIONS, POINT_GEOMETRY_WIDTH
from pointfold.ops.voxelization.kernel import CHILD_SLOTS, NEIGHBOR_SLOTS
from pointfold.transforms.scenes.pyramid import FIXED_WIDTH, VoxelLevel


class LevelInput(NamedTuple):
    """A `VoxelLevel` as tensors. The last three are empty in the finest level."""

    descriptors: Tensor  # (V, D) float32
    neighbor_edges: Tensor
    neighbor_counts: Tensor
    child_edges: Tensor
    child_counts: Tensor
    child_parents: Tensor

    @classmethod
    def from_level(cls, level: VoxelLevel) -> "LevelInput":
        """Describe the voxels of `level`, and share its other arrays."""
        arrays: list[Any] = [level.describe(0, len(level.grid.cells)), *level.neighbors]
        arrays += [[], [], []] if level.children is None else [*level.children, level.child_parents]
        return cls(*map(torch.as_tensor, arrays))

    def to(self, device: torch.device) -> "LevelInput":
        """Return the same tensors on `device`."""
        return LevelInput(*(tensor.to(device, non_blocking=True) for tensor in self))


class ResidualMlp(nn.Module):
    """x + output(relu(hidden(x)))."""

    def __init__(self, width: int, expansion: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, expansion * width)
        self.output = nn.Linear(expansion * width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(x, self.hidden(x).relu_(), self.output.weight.T)


class NeighborBlock(nn.Module):
    """A residual maximum over each voxel's neighbors, then a residual MLP.

    The edge function is linear in both ends' features and centroids, so it is applied to voxels and not to edges.
    """

    def __init__(self, width: int, expansion: int) -> None:
        super().__init__()
        self.features = nn.Linear(width, width, bias=False)
        self.position = nn.Linear(3, width, bias=False)
        self.direction_biases = nn.Parameter(torch.zeros(NEIGHBOR_SLOTS * width))
        self.directions = nn.Buffer(torch.from_numpy(DIRECTIONS).clone(), persistent=False)
        self.mlp = ResidualMlp(width, expansion)

    def compute_biases(self) -> Tensor:
        """Return the (27, width) term of the edge function that depends only on the direction."""
        return torch.addmm(self.direction_biases.view(NEIGHBOR_SLOTS, -1), self.directions, self.position.weight.T)

    def forward(self, x: Tensor, level: LevelInput) -> Tensor:
        values = self.features(x).addmm_(level.descriptors[:, :3], self.position.weight.T)
        return self.mlp(
            pool_voxels(values, self.compute_biases(), level.neighbor_edges, level.neighbor_counts, x, True)
        )


class SceneStage(nn.Module):
    """The layers of one level."""

    def __init__(self, config: SceneNetConfig, level: int, descriptor_width: int) -> None:
        super().__init__()
        width = config.widths[level]
        self.descriptor_mean = nn.Buffer(torch.zeros(descriptor_width))
        self.descriptor_scale = nn.Buffer(torch.ones(descriptor_width))
        self.embed = nn.Linear(descriptor_width, width)
        if level > 0:
            self.from_children = nn.Linear(config.widths[level - 1], width, bias=False)
            self.octant_biases = nn.Parameter(torch.zeros(CHILD_SLOTS * width))
        self.encoder = nn.ModuleList(
            NeighborBlock(width, config.expansion) for _ in range(config.encoder_blocks[level])
        )
        if level + 1 < len(config.widths):
            self.from_parent = nn.Linear(config.widths[level + 1], width, bias=False)
            self.merge = ResidualMlp(width, config.expansion)
        self.decoder = nn.ModuleList(
            NeighborBlock(width, config.expansion) for _ in range(config.decoder_blocks[level])
        )

    def compute_embedding_weights(self) -> tuple[Tensor, Tensor]:
        """Return the weight and bias of `embed`, with the standardization of the descriptors folded in."""
        weight = self.embed.weight * self.descriptor_scale
        return weight, torch.addmv(self.embed.bias, weight, self.descriptor_mean, alpha=-1)


class SceneNet(nn.Module):
    """Gives logits to points, from the descriptors of a voxel pyramid."""

    def __init__(self, class_count: int, channel_count: int, config: SceneNetConfig) -> None:
        """`channel_count` is the number of point feature channels."""
        super().__init__()
        self.config = config
        descriptor_width = FIXED_WIDTH + 2 * channel_count
        self.stages: Any = nn.ModuleList(
            SceneStage(config, level, descriptor_width) for level in range(len(config.widths))
        )
        self.to_points = nn.Linear(config.widths[0], config.point_width)
        self.point_inputs = nn.Linear(POINT_GEOMETRY_WIDTH + channel_count, config.point_width, bias=False)
        self.point_gains = nn.Buffer(torch.from_numpy(build_point_gains(channel_count)), persistent=False)
        self.logits = nn.Linear(config.point_width, class_count)
        self.novelty = nn.Module()  # The fields of a `SceneNovelty`.
        self.novelty.mean = nn.Buffer(torch.zeros(FIXED_WIDTH))
        self.novelty.whitening = nn.Buffer(torch.zeros(FIXED_WIDTH, FIXED_WIDTH))

    @property
    def device(self) -> torch.device:
        """The device of the weights."""
        return self.logits.weight.device

    @torch.no_grad()
    def fit_standardization(self, batches: list[list[LevelInput]]) -> None:
        """Measure the mean and deviation of the geometric descriptor columns on sample `batches`."""
        for stage, levels in zip(self.stages, zip(*batches, strict=True), strict=True):
            deviation, mean = torch.std_mean(torch.cat([level.descriptors for level in levels]), 0, correction=0)
            stage.descriptor_mean[:FIXED_WIDTH] = mean[:FIXED_WIDTH]
            stage.descriptor_scale[:FIXED_WIDTH] = 1 / deviation[:FIXED_WIDTH].clamp(min=0.05)

    def compute_voxel_features(self, levels: list[LevelInput]) -> Tensor:
        """Return the decoder's (V, width) output for the finest of `levels`."""
        outputs: list[Tensor] = []
        for stage, level in zip(self.stages, levels, strict=True):
            x = functional.linear(level.descriptors, *stage.compute_embedding_weights())
            if outputs:
                values = stage.from_children(outputs[-1])
                biases = stage.octant_biases.view(CHILD_SLOTS, -1)
                x = pool_voxels(values, biases, level.child_edges, level.child_counts, x, False)
            for block in stage.encoder:
                x = block(x, level)
            outputs.append(x)
        for index, stage in reversed(list(enumerate(self.stages))):
            x = outputs[index]
            if index + 1 < len(levels):
                from_parent = stage.from_parent(outputs[index + 1]).index_select(0, levels[index + 1].child_parents)
                x = stage.merge(from_parent.add_(x))
            for block in stage.decoder:
                x = block(x, levels[index])
            outputs[index] = x
        return outputs[0]

    def forward(self, levels: list[LevelInput], point_voxels: Tensor, point_inputs: Tensor) -> Tensor:
        """Return (P, classes) logits. See `compute_point_inputs` for `point_voxels` and `point_inputs`."""
        hidden = self.to_points(self.compute_voxel_features(levels)).index_select(0, point_voxels)
        return self.logits(hidden.addmm_(point_inputs, (self.point_inputs.weight * self.point_gains).T).relu_())
