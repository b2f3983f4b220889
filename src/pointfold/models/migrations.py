"""Upgrades from each released version of the model file to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pointfold.models.metadata import FORMAT_VERSION


def migrate_model_file(version: int, document: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Upgrade the metadata `document` and the `arrays` of a file of format `version` to the current one, in place."""
    for source_version in range(version, FORMAT_VERSION):
        _MIGRATIONS[source_version](document, arrays)


def _migrate_version_1(document: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Version 2 adds the task, signatures, the up axis's prior, the choice of recipe, and the networks' variants."""
    settings = document["settings"]
    document["task"] = "segment" if document["parts"] else "classify"
    document["signature_count"] = 0
    document["train_layouts"] = None
    document["feature_ranges"] = []
    document["up_axis_prior"] = 0.05
    if settings["model"] == "compact":
        document["architecture"] |= {"descriptors": False, "estimated_axes": 0}
    else:
        settings["recipe"] = "paper"
    if settings["model"].startswith("3dmfv"):
        document["architecture"] = {"global_batch_norm": False}
    if settings["model"] == "ellipsoid":
        settings["frame"] = "parent"
        document["architecture"] = {"batch_norm": False, "cloud_coordinates": False}


_MIGRATIONS: dict[int, Callable[[dict[str, Any], dict[str, np.ndarray]], None]] = {1: _migrate_version_1}
