"""`SceneNet` for prediction on a CPU: Numba kernels on chunks of voxels that stay in the cache, on all cores.

A row's result does not depend on its position or on the row count, which a BLAS library does not guarantee. A tile
with its halo therefore gives the same bits as the whole scene.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pointfold.networks.packed_layers import PackedLinear, Weights
from pointfold.networks.scene_config import SceneNetConfig, build_point_gains
from pointfold.ops.voxel_pooling.kernel import add_pooled
from pointfold.ops.voxel_statistics.descriptor_kernel import DIRECTIONS, FRAME_WIDTH
from pointfold.ops.voxelization.kernel import CHILD_SLOTS, NEIGHBOR_SLOTS
from pointfold.runtime.row_chunks import run_row_chunks
from pointfold.transforms.scenes.pyramid import FIXED_WIDTH, VoxelLevel

CHUNK_SIZE = 512  # Voxels.
_PADDING_BIAS = -1e30  # The logit of a column that only fills a vector.


class _Mlp:
    def __init__(self, weights: Weights, width: int, expansion: int) -> None:
        self.hidden = PackedLinear(*(weights / "hidden").get_linear(width, expansion * width), relu=True)
        self.output = PackedLinear(weights.get_array("output.weight", width, expansion * width))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.output(self.hidden(x), x)


class _Block:
    def __init__(self, weights: Weights, width: int, expansion: int) -> None:
        position_weight = weights.get_array("position.weight", width, 3)
        direction_biases = weights.get_array("direction_biases", NEIGHBOR_SLOTS * width).reshape(-1, width)
        self.features = PackedLinear(weights.get_array("features.weight", width, width))
        self.position = PackedLinear(position_weight)
        self.biases = direction_biases + DIRECTIONS @ position_weight.T
        self.mlp = _Mlp(weights / "mlp", width, expansion)


class _Stage:
    def __init__(self, weights: Weights, config: SceneNetConfig, level: int, descriptor_width: int) -> None:
        width = config.widths[level]
        weight, bias = (weights / "embed").get_linear(descriptor_width, width)
        weight = weight * weights.get_array("descriptor_scale", descriptor_width)
        self.embed = PackedLinear(weight, bias - weight @ weights.get_array("descriptor_mean", descriptor_width))
        self.encoder, self.decoder = (
            [_Block(weights / name / index, width, config.expansion) for index in range(block_counts[level])]
            for name, block_counts in (("encoder", config.encoder_blocks), ("decoder", config.decoder_blocks))
        )
        if level > 0:
            self.from_children = PackedLinear(
                weights.get_array("from_children.weight", width, config.widths[level - 1])
            )
            self.octant_biases = weights.get_array("octant_biases", CHILD_SLOTS * width).reshape(-1, width)
        if level + 1 < len(config.widths):
            self.from_parent = PackedLinear(weights.get_array("from_parent.weight", width, config.widths[level + 1]))
            self.merge = _Mlp(weights / "merge", width, config.expansion)


type _ChunkFunction = Callable[[int, int], np.ndarray]  # Computes the features of a range of a level's voxels.


class PackedSceneNet:
    """The `weights` of a `SceneNet` with the same other arguments, in the layout of the kernels."""

    def __init__(self, weights: Weights, class_count: int, channel_count: int, config: SceneNetConfig) -> None:
        descriptor_width = FIXED_WIDTH + 2 * channel_count
        levels = range(len(config.widths))
        self._stages = [_Stage(weights / "stages" / level, config, level, descriptor_width) for level in levels]
        self._to_points = PackedLinear(*(weights / "to_points").get_linear(config.widths[0], config.point_width))
        gains = build_point_gains(channel_count)
        point_weight = weights.get_array("point_inputs.weight", config.point_width, len(gains))
        self._point_inputs = PackedLinear(point_weight * gains, relu=True)
        self._logits = PackedLinear(*(weights / "logits").get_linear(config.point_width, class_count))
        self._logits.bias[0, class_count:] = _PADDING_BIAS

    def compute_voxel_outputs(self, levels: list[VoxelLevel]) -> tuple[_ChunkFunction, np.ndarray]:
        """Run the U-Net on a pyramid.

        Returns a function from a range of the finest voxels to their input of the point head, and their
        (V, FRAME_WIDTH) frames.
        """
        frames = [np.empty((len(level.grid.cells), FRAME_WIDTH), np.float32) for level in levels]
        encoded: list[np.ndarray] = []
        passed = np.empty((0, 0), np.float32)  # What the last level's linear map gives to the next.
        for index, (stage, level) in enumerate(zip(self._stages, levels, strict=True)):
            compute = _embed(stage, level, frames[index], passed)
            compute = _apply_blocks(stage.encoder, level, frames[index], compute)
            if index + 1 < len(levels):
                features, passed = _evaluate(compute, level, None, self._stages[index + 1].from_children)
                encoded.append(features)

        for index in reversed(range(len(levels))):
            stage, level = self._stages[index], levels[index]
            if index + 1 < len(levels):
                compute = _merge(stage, encoded.pop(), passed, levels[index + 1].child_parents)
            compute = _apply_blocks(stage.decoder, level, frames[index], compute)
            if index > 0:
                (passed,) = _evaluate(compute, level, self._stages[index - 1].from_parent)
        return lambda start, stop: self._to_points(compute(start, stop)), frames[0]

    def compute_point_logits(self, voxel_outputs: np.ndarray, point_inputs: np.ndarray) -> np.ndarray:
        """Return (P, classes padded to a multiple of 16) logits, from a row of each argument for each point."""
        return self._logits(self._point_inputs(point_inputs, voxel_outputs))


def _embed(stage: _Stage, level: VoxelLevel, frames: np.ndarray, child_values: np.ndarray) -> _ChunkFunction:
    def compute(start: int, stop: int) -> np.ndarray:
        descriptors = level.describe(start, stop)
        frames[start:stop] = descriptors[:, :FRAME_WIDTH]
        x = stage.embed(descriptors)
        if level.children is not None:
            add_pooled(start, child_values, stage.octant_biases, *level.children, x)
        return x

    return compute


def _merge(stage: _Stage, skip: np.ndarray, parent_values: np.ndarray, parents: Any) -> _ChunkFunction:
    return lambda start, stop: stage.merge(parent_values.take(parents[start:stop], 0) + skip[start:stop])


def _apply_blocks(
    blocks: list[_Block], level: VoxelLevel, frames: np.ndarray, compute: _ChunkFunction
) -> _ChunkFunction:
    for block in blocks:
        compute = _apply_block(block, level, frames, compute)
    return compute


def _apply_block(block: _Block, level: VoxelLevel, frames: np.ndarray, compute_input: _ChunkFunction) -> _ChunkFunction:
    """Compute the values that a block pools, for all voxels. Returns the function that completes the block."""
    values, residuals = np.empty((2, len(frames), block.biases.shape[1]), np.float32)

    def compute_values(start: int, stop: int) -> None:
        x = compute_input(start, stop)
        values[start:stop] = block.features(x, block.position(np.ascontiguousarray(frames[start:stop, :3])))
        np.subtract(x, values[start:stop], residuals[start:stop])

    def compute_output(start: int, stop: int) -> np.ndarray:
        add_pooled(start, values, block.biases, *level.neighbors, residuals[start:stop])
        return block.mlp(residuals[start:stop])

    run_row_chunks(compute_values, len(frames), CHUNK_SIZE)
    return compute_output


def _evaluate(compute: _ChunkFunction, level: VoxelLevel, *maps: Callable[..., np.ndarray] | None) -> list[np.ndarray]:
    """Return each of `maps` applied to the features of all the level's voxels. None is the identity."""
    functions = [function or np.asarray for function in maps]
    voxel_count = len(level.grid.cells)
    empty = compute(0, 0)
    outputs = [np.empty((voxel_count, *function(empty).shape[1:]), np.float32) for function in functions]

    def fill(start: int, stop: int) -> None:
        x = compute(start, stop)
        for output, function in zip(outputs, functions, strict=True):
            output[start:stop] = function(x)

    run_row_chunks(fill, voxel_count, CHUNK_SIZE)
    return outputs
