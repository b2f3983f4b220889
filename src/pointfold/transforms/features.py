"""A cloud's fields as per-point model inputs. Normals, if a model uses them, are the first three channels."""

from collections.abc import Sequence

import numpy as np

from pointfold.core.cloud import Cloud, find_field_name
from pointfold.core.errors import PointfoldError
from pointfold.io.columns import unpack_rgb

# Feature name -> the groups of field names that may hold it, in order of preference.
FEATURE_FIELD_NAMES = {
    "normals": ("nx ny nz", "normal_x normal_y normal_z", "normalx normaly normalz", "normals", "normal"),
    "rgb": (
        "red green blue",
        "r g b",
        "diffuse_red diffuse_green diffuse_blue",
        "rf gf bf",
        "rgb",
        "rgba",
        "colors",
        "color",
    ),
    "intensity": ("intensity", "reflectance", "reflectivity", "i"),
}


def count_feature_channels(names: Sequence[str]) -> int:
    """Return the total channel count of the features in `names`: 3 for "normals" and "rgb", and else 1."""
    return sum(3 if name.lower() in ("normals", "rgb") else 1 for name in names)


def order_feature_names(names: Sequence[str]) -> list[str]:
    """Return `names` in the order of their channels."""
    return sorted(names, key=lambda name: name.lower() != "normals")


def has_normals(names: Sequence[str]) -> bool:
    """Return whether the features in `names` include normals."""
    return "normals" in map(str.lower, names)


def read_features(cloud: Cloud, names: Sequence[str]) -> np.ndarray:
    """Return the (N, F) float32 features of `cloud` in `names`. A missing value becomes its channel's median."""
    if not names:
        return np.empty((len(cloud), 0), np.float32)
    columns = [_read_feature(cloud, name) for name in order_feature_names(names)]
    features = np.concatenate(columns, 1, dtype=np.float32)
    for channel in features.T:
        is_finite = np.isfinite(channel)
        if not is_finite.all():
            channel[~is_finite] = np.median(channel[is_finite]) if is_finite.any() else 0
    return features


def find_feature_values(cloud: Cloud, name: str) -> np.ndarray | None:
    """Return the (N, k) unscaled values of "normals", "rgb" or "intensity" under any usual field names, or None."""
    for group in FEATURE_FIELD_NAMES[name]:
        field_names = [find_field_name(candidate, cloud.fields) for candidate in group.split()]
        if None not in field_names:
            return np.column_stack([cloud.fields[str(field_name)] for field_name in field_names])
    return None


def _read_feature(cloud: Cloud, name: str) -> np.ndarray:
    standard_name = name.lower()
    if standard_name in FEATURE_FIELD_NAMES:
        values = find_feature_values(cloud, standard_name)
    else:
        values = cloud.field(name).reshape(len(cloud), -1)
    if values is None and standard_name == "normals" and cloud.faces is not None:
        values = _compute_vertex_normals(cloud.usable_points, cloud.faces)
    if values is None:
        raise PointfoldError(
            f"the model needs {name}, but the fields are: {', '.join(cloud.fields) or 'none'}. "
            "Name a file's columns with --columns, or pass pf.Cloud(points, fields)."
        )
    is_numeric = values.dtype.kind in "fiub"
    if standard_name == "rgb" and is_numeric:
        values = _scale_colors(values)
    channel_count = count_feature_channels([name])
    if values.shape[1] != channel_count or not is_numeric:
        raise PointfoldError(f"the field {name!r} must hold {channel_count} number(s) for each point")
    return values


def _compute_vertex_normals(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return each vertex's (N, 3) unit normal: the area-weighted mean of the normals of its triangles."""
    a, b, c = points[faces.T]
    corner_normals = np.repeat(np.cross(b - a, c - a), 3, axis=0)
    normals = np.stack([np.bincount(faces.ravel(), component, len(points)) for component in corner_normals.T], 1)
    return normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)


def _scale_colors(values: np.ndarray) -> np.ndarray:
    """Return colors from 0 to 1, whether `values` are in that range, 8-bit, 16-bit, or packed as PCL does."""
    if values.shape[1] == 1:
        return unpack_rgb(values) / np.float32(255)
    values = values[:, :3]
    max_value = np.fmax.reduce(values, axis=None)
    if max_value > 255:
        return values / np.float32(65535)
    if max_value > 1 or values.dtype.kind != "f":
        return values / np.float32(255)
    return values
