"""A model's record of the ground that it learned from, as the MinHash of each block's points."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from pointfold.datasets.scenes.training_data import SceneTrainingData
from pointfold.inference.scenes.footprints import Footprint
from pointfold.ops.blocks import Blocks

RECORD_KEY = "trained_blocks"  # In `ModelMetadata.training`.
MAX_BLOCK_COUNT = 2**16  # With more, only each scene's largest block is recorded, and it stands for the whole scene.


def build_training_record(data: SceneTrainingData, pretrained_training: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entry of `ModelMetadata.training` for the training blocks of `data` and of a pretrained model."""
    keys, offsets, coordinates, *_ = data.store.blocks
    hashes = Footprint.from_blocks(Blocks(keys, offsets, np.zeros(0, np.int32), coordinates)).hashes
    label_counts = data.block_class_counts.sum(1) * ~data.split.is_validation
    block_hashes, scene_hashes = _parse_record(pretrained_training)
    if len(block_hashes) + np.count_nonzero(label_counts) <= MAX_BLOCK_COUNT:
        block_hashes = np.union1d(block_hashes, hashes[label_counts > 0])
    else:
        scenes = [slice(*bounds) for bounds in pairwise(data.store.scene_offsets)]
        largest = [scene.start + label_counts[scene].argmax() for scene in scenes if label_counts[scene].any()]
        scene_hashes = np.union1d(scene_hashes, hashes[largest])
    arrays = {"blocks": block_hashes, "scenes": scene_hashes}
    return {RECORD_KEY: {key: base64.b64encode(array.astype("<u8").data).decode() for key, array in arrays.items()}}


def find_trained_blocks(training: Mapping[str, Any], footprint: Footprint) -> np.ndarray:
    """Return (B,) bool: the blocks of `footprint` that a model with the record `training` has learned from."""
    block_hashes, scene_hashes = _parse_record(training)
    return np.asarray(np.isin(footprint.hashes, block_hashes) | np.isin(footprint.hashes, scene_hashes).any())


def _parse_record(training: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    with suppress(KeyError, TypeError, ValueError):
        blocks, scenes = (base64.b64decode(training[RECORD_KEY][key]) for key in ("blocks", "scenes"))
        return np.frombuffer(blocks, "<u8"), np.frombuffer(scenes, "<u8")
    return np.zeros(0, np.uint64), np.zeros(0, np.uint64)
