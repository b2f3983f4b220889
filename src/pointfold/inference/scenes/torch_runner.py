"""Running a scene network in PyTorch, for devices other than the CPU."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from pointfold.inference.scenes.kernel import list_voxel_points
from pointfold.models.checkpoint import build_model
from pointfold.models.model_file import StoredModel
from pointfold.networks.scene_net import LevelInput, SceneNet
from pointfold.ops.voxel_statistics import compute_point_inputs
from pointfold.runtime.devices import select_device
from pointfold.transforms.scenes.pyramid import VoxelLevel
from pointfold.transforms.scenes.tiles import Tile

if TYPE_CHECKING:
    from pointfold.inference.scenes.tile_classifier import PointClasses


def create_runner(stored: StoredModel, device: Any) -> Callable[..., None]:
    """Return `run_module` with the network of `stored`, on `device`, as its first argument."""
    network: Any = build_model(stored).network
    return partial(run_module, network.to(select_device(device)))


@torch.inference_mode()
def run_module(
    network: SceneNet, tile: Tile, levels: list[VoxelLevel], is_core: np.ndarray, result: "PointClasses"
) -> None:
    """Fill `result` for the voxels where `is_core` is true, on the network's device."""
    level_inputs = [LevelInput.from_level(level) for level in levels]
    rows, voxels = list_voxel_points(levels[0].grid.order, levels[0].grid.offsets, is_core)
    inputs = compute_point_inputs(tile.coordinates, tile.features, rows, voxels, level_inputs[0].descriptors.numpy())
    level_inputs = [level.to(network.device) for level in level_inputs]
    point_tensors = (torch.from_numpy(array).to(network.device) for array in (voxels, inputs))
    confidence, classes = network(level_inputs, *point_tensors).softmax(1).max(1)
    result.classes[rows] = classes.short().cpu().numpy()
    result.confidence[rows] = confidence.cpu().numpy()
