"""The description of a cloud or model file that `pointfold info` prints."""

from pathlib import Path
from typing import Any

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.io import FORMATS, read


def describe_file(path: str, columns: str | None) -> dict[str, Any]:
    """Return the description of the cloud file, model file or bundled model `path`, ready for JSON."""
    if Path(path).suffix.lower() in FORMATS:
        return describe_cloud(read(path, columns))
    from pointfold.api.load import load  # This imports PyTorch.

    return load(path, "cpu").info()


def describe_cloud(cloud: Cloud) -> dict[str, Any]:
    """Return the counts, fields and declarations of `cloud`. Its bounds and area are in the file's units."""
    is_finite = np.isfinite(cloud.points @ np.ones(3))
    coordinates = [cloud.points[:, axis][is_finite] for axis in range(3)] if is_finite.any() else []
    description = {
        "points": len(cloud),
        "finite_points": int(is_finite.sum()),
        "withheld_points": 0 if cloud.withheld is None else int(cloud.withheld.sum()),
        "noise_points": 0 if cloud.noise is None else int(cloud.noise.sum()),
        "fields": list(cloud.fields),
        "min": [float(values.min()) for values in coordinates],
        "max": [float(values.max()) for values in coordinates],
        "meters_per_unit": cloud.unit_lengths,
        "geographic": cloud.is_geographic,
        "up": cloud.up,
    }
    if cloud.faces is not None:
        description["faces"] = len(cloud.faces)
        description["area"] = float(cloud.compute_face_areas().sum())
        description["face_fields"] = list(cloud.face_fields)
    return description
