"""The reasons, other than a novel shape, for which a prediction is `unknown`: size, feature scale and layout."""

import math
from collections.abc import Sequence

import numpy as np

from pointfold.core.batch import Batch
from pointfold.core.cloud import Cloud
from pointfold.inference.layout import (
    MAX_PLANE_THICKNESS,
    MIN_POINT_COUNT,
    MIN_SCENE_SIDE,
    Layout,
    compute_footprint,
    has_flying_pixels,
    is_bare_plane,
    is_scene,
)
from pointfold.inference.layout_kernel import find_plane_candidates
from pointfold.models.metadata import ModelMetadata
from pointfold.transforms.features import count_feature_channels, order_feature_names
from pointfold.transforms.preprocess import get_up_rotation

_SIZE_MARGIN = 2.0  # The closest units, meters and feet or inches and centimeters, differ by more.
_FEATURE_MARGIN = 8.0  # The usual scales, 1, 255 and 65535, differ by far more.
_MIN_SCAN_POINT_COUNT = 4096  # A scan of a scene has more points.
_MIN_MAP_COORDINATE = 1e4  # Such offsets come from a map projection, whose unit is the meter or the foot.
_MAX_TILE_THICKNESS = 0.15  # Such offsets are trusted only in a dense cloud that is this flat.

_SCENE_HINT = "Extract its objects first, or use a scene model"
_LAYOUT_REASONS = {
    Layout.SCENE: f"it is a whole scene, with many structures on a ground surface, and not one object. {_SCENE_HINT}",
    Layout.PLANE: "it is a bare plane, such as a floor, and not an object",
    Layout.FLYING_PIXELS: "scattered points, such as a depth camera's flying pixels, distort its shape. Remove them",
}


class InputChecker:
    """Compares clouds with what `metadata` records about a model's training data."""

    def __init__(self, metadata: ModelMetadata) -> None:
        self._metadata = metadata
        feature_names = order_feature_names(metadata.settings.features) if metadata.feature_ranges else []
        self._channel_names = [name for name in feature_names for _ in range(count_feature_channels([name]))]

    def find_reasons(self, clouds: Sequence[Cloud], batch: Batch, up: str | None) -> list[str | None]:
        """Return why each of `clouds` does not suit the model, or None if it does.

        Args:
            clouds: B valid clouds.
            batch: Their preprocessed samples.
            up: The up axis that the caller gave, "auto" or None.
        """
        is_plane_candidate = find_plane_candidates(batch.points, batch.ptr, MAX_PLANE_THICKNESS)
        radii = batch.radii.tolist()
        centers = batch.centers.tolist()
        reasons = []
        for index, cloud in enumerate(clouds):
            reason = None
            is_dense = cloud.faces is None and len(cloud) >= _MIN_SCAN_POINT_COUNT
            has_map_units = _has_map_units(cloud, centers[index], is_dense)
            is_depth_view = _is_in_camera_frame(cloud, centers[index], radii[index])
            # Most objects need no further measurement.
            if is_plane_candidate[index] or is_dense or has_map_units or is_depth_view:
                sample = batch.slice_clouds(slice(index, index + 1))
                reason = self._check_layout(cloud, sample, up, is_dense, has_map_units, is_depth_view)
            reasons.append(reason or self._check_size(radii[index]) or self._check_features(batch, index))
        return reasons

    def _check_layout(
        self, cloud: Cloud, sample: Batch, up: str | None, is_dense: bool, has_map_units: bool, is_depth_view: bool
    ) -> str | None:
        points = sample.points
        if len(points) < MIN_POINT_COUNT:
            return None
        if up in (None, "auto"):
            up = cloud.up
        declares_units = has_map_units and cloud.unit_lengths is not None
        radius = sample.radii.item()
        layouts = self._get_rejected_layouts(radius)
        to_source = sample.transforms[0].T * radius
        # Without a given axis, a scan has +z up or is like the training data. A floor may also have +y up.
        likely_axes = [up] if up else ["+z", str(self._metadata.settings.up)]
        vertical_axis = up or ("+z" if self._metadata.auto_up_axis else self._metadata.settings.up)
        for axis in dict.fromkeys([*likely_axes, up or "+y"]):
            footprint = compute_footprint(points, get_up_rotation(axis) @ to_source)
            if Layout.PLANE in layouts and is_bare_plane(footprint, may_be_vertical=axis != vertical_axis):
                return _LAYOUT_REASONS[Layout.PLANE]
            if Layout.SCENE not in layouts or axis not in likely_axes:
                continue
            exceeds_training_size = radius > _SIZE_MARGIN * self._metadata.size_range[1]
            is_metric = declares_units or (has_map_units and footprint.thickness < _MAX_TILE_THICKNESS)
            if is_metric and exceeds_training_size and footprint.side * radius >= MIN_SCENE_SIDE:
                return f"it is a whole scene, {2 * radius:.0f} m across, and not one object. {_SCENE_HINT}"
            if is_dense and is_scene(footprint, radius):
                return _LAYOUT_REASONS[Layout.SCENE]
        if Layout.FLYING_PIXELS in layouts and is_depth_view and has_flying_pixels(points):
            return _LAYOUT_REASONS[Layout.FLYING_PIXELS]
        return None

    def _get_rejected_layouts(self, radius: float) -> list[Layout]:
        """Return the layouts that the model was not trained on, for a cloud of `radius`."""
        metadata = self._metadata
        if metadata.train_layouts is not None:
            return [layout for layout in Layout if layout not in metadata.train_layouts]
        # Without a record, the cloud may be like the training data if its size is. A model that estimates the up
        # axis by default is a general one, for single objects in any unit.
        min_radius, max_radius = metadata.size_range
        has_training_size = min_radius / _SIZE_MARGIN <= radius <= max_radius * _SIZE_MARGIN
        return [] if has_training_size and not metadata.auto_up_axis else list(Layout)

    def _check_size(self, radius: float) -> str | None:
        min_radius, max_radius = self._metadata.size_range
        if not self._metadata.settings.use_size or min_radius / _SIZE_MARGIN <= radius <= max_radius * _SIZE_MARGIN:
            return None
        return (
            f"it has radius {radius:.3g}, but the training clouds had {min_radius:.3g} to {max_radius:.3g}. "
            "Is it in another unit?"
        )

    def _check_features(self, batch: Batch, cloud_index: int) -> str | None:
        if not self._channel_names:
            return None
        magnitudes = compute_feature_magnitudes(batch.slice_clouds(slice(cloud_index, cloud_index + 1)))[0]
        channels = zip(self._channel_names, magnitudes.tolist(), self._metadata.feature_ranges, strict=False)
        for name, magnitude, (low, high) in channels:
            is_normalized = name.lower() in ("normals", "rgb")
            if not is_normalized and not low / _FEATURE_MARGIN <= magnitude <= high * _FEATURE_MARGIN:
                return (
                    f"its {name!r} reaches {magnitude:.3g}, but that of the training clouds reached {low:.3g} to "
                    f"{high:.3g}. Is it on another scale?"
                )
        return None


def compute_feature_magnitudes(batch: Batch) -> np.ndarray:
    """Return the (B, F) largest absolute value of each feature channel in each cloud of `batch`."""
    return np.maximum.reduceat(np.abs(batch.features), batch.ptr[:-1], axis=0)


def _has_map_units(cloud: Cloud, center: list[float], is_dense: bool) -> bool:
    """Return whether `cloud` is a scan whose `usable_points` are in meters, or at worst in feet."""
    if cloud.faces is not None:  # A mesh format's nominal unit is often not its author's.
        return False
    if cloud.unit_lengths is not None:
        return True
    return is_dense and min(abs(center[0]), abs(center[1])) > _MIN_MAP_COORDINATE


def _is_in_camera_frame(cloud: Cloud, center: list[float], radius: float) -> bool:
    """Return whether `cloud` lies in front of the origin, within 45 degrees of the z axis."""
    x, y, z = center
    return cloud.faces is None and abs(z) > max(math.hypot(x, y), radius)
