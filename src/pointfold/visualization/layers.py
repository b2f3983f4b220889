"""A cloud or mesh as the layers of a plot, colored by part, by field or by error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from pointfold.core.cloud import Cloud, find_field_name, format_label
from pointfold.core.errors import PointfoldError
from pointfold.core.scene_classes import ASPRS_NAMES
from pointfold.datasets.labels import PartLabels
from pointfold.inference.results import Parts, resolve_part_name
from pointfold.io.las.header import LasHeader
from pointfold.transforms.features import read_features
from pointfold.transforms.preprocess import PreprocessingConfig, preprocess_clouds
from pointfold.transforms.surface import sample_surface
from pointfold.visualization.figures import GRAY, PALETTE, RED, Box, Layer
from pointfold.visualization.scenes import UNLABELED_COLOR, color_by_class
from pointfold.visualization.surfaces import DisplaySurface, build_surface_layer

MAX_DISPLAY_POINTS = 150_000
_MAX_SURFACE_SAMPLES = 40_000
_MAX_LEGEND_ENTRIES = 24


@dataclass(frozen=True)
class DisplaySample:
    """What a plot shows of a cloud: its usable points without far outliers, in the unit ball with z up.

    Attributes:
        cloud: The source cloud.
        points: (S, 3) uniform sample of its points, or of its surface, in the plot's frame.
        row_indices: (S,) the source row of each sample; on a mesh, the nearest corner's.
        face_indices: (S,) the source triangle of each sample, or None without a surface.
        center: (3,) the point of `cloud.usable_points` that the plot's origin shows.
        transform: (3, 3) scaled rotation. The plot shows a point p at `transform @ (p - center)`.
        surface: The triangles that are drawn in place of `points`, or None.
    """

    cloud: Cloud
    points: np.ndarray
    row_indices: np.ndarray
    face_indices: np.ndarray | None
    center: np.ndarray
    transform: np.ndarray
    surface: DisplaySurface | None = None

    @classmethod
    def from_cloud(
        cls, cloud: Cloud, up: str, max_point_count: int = MAX_DISPLAY_POINTS, max_triangle_count: int = 0
    ) -> "DisplaySample":
        """Sample at most `max_point_count` points of `cloud`, and rotate its axis `up` to +z.

        A mesh with at most `max_triangle_count` triangles is drawn as a shaded surface.
        """
        points = cloud.usable_points
        surface_sample = None
        if cloud.faces is not None:
            surface_sample = sample_surface(
                Cloud(points, faces=cloud.faces), min(max_point_count, _MAX_SURFACE_SAMPLES)
            )
        source = Cloud(surface_sample.interpolate(points) if surface_sample else points)
        result = preprocess_clouds([source], PreprocessingConfig(max_point_count, "aligned", up))
        if result.errors:
            raise PointfoldError(f"{cloud.path or 'the cloud'}: {result.errors[0]}")
        row_indices = result.row_indices
        face_indices = None
        if surface_sample:
            face_indices = surface_sample.faces[row_indices]
            row_indices = surface_sample.find_nearest_vertices()[row_indices]
        batch = result.batch
        center = batch.centers[0]
        sample = cls(cloud, batch.points, row_indices, face_indices, center, batch.transforms[0])
        if surface_sample and cloud.faces is not None and len(cloud.faces) <= max_triangle_count:
            return sample._add_surface(cloud.faces)
        return sample

    def _add_surface(self, faces: np.ndarray) -> "DisplaySample":
        with np.errstate(invalid="ignore", over="ignore"):
            surface = DisplaySurface.from_mesh(self.transform_points(self.cloud.usable_points), faces)
        if surface is None:
            return self
        # Samples miss sharp corners and thin protrusions, so the vertices can lie outside the unit ball.
        radius = np.linalg.norm(surface.points, axis=1).max()
        surface = replace(surface, points=surface.points / radius)
        return replace(self, points=self.points / radius, transform=self.transform / radius, surface=surface)

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Return (..., 3) `points` in the plot's frame, given in the frame of `cloud.usable_points`."""
        return np.asarray((points - self.center) @ self.transform.T)

    def transform_box(self, box: Box) -> Box:
        """Return `box` in the plot's frame, given in the frame of `cloud.usable_points`."""
        scale = np.linalg.norm(self.transform[0])
        return replace(
            box,
            center=self.transform_points(box.center),
            size=scale * np.asarray(box.size),
            rotation=box.rotation @ self.transform.T / scale,
        )

    def color_by_part(self, parts: Parts) -> list[Layer]:
        """Return a layer for each predicted part."""
        on_faces = parts.face_labels is not None and self.face_indices is not None
        return self._color_by_code(self._select_labels(parts, on_faces), on_faces, parts.names)

    def color_by_target(self, targets: PartLabels) -> list[Layer]:
        """Return a layer for each true part in `targets`."""
        codes = self._select_values(targets.codes, targets.on_faces)
        return self._color_by_code(codes, targets.on_faces, dict(enumerate(targets.names)))

    def color_by_error(self, parts: Parts, targets: PartLabels) -> list[Layer]:
        """Return layers for where the predicted `parts` match `targets`, and where they do not."""
        labels_by_name = {name: label for label, name in parts.names.items()}
        target_labels = [labels_by_name.get(resolve_part_name(name, parts.names), -1) for name in targets.names]
        codes = self._select_values(targets.codes, targets.on_faces)
        is_incorrect = np.array([*target_labels, -1])[codes] != self._select_labels(parts, targets.on_faces)
        error_codes = np.where(codes < 0, -1, is_incorrect)
        return self._color_by_code(error_codes, targets.on_faces, {0: "correct", 1: "incorrect"}, [GRAY, RED])

    def color_by_confidence(self, parts: Parts) -> list[Layer]:
        """Return one layer that shows `parts.confidence` on a color scale."""
        return [self._color_by_values(self._select_values(parts.confidence, False), False, "confidence")]

    def color_uniformly(self, color: str = PALETTE[0]) -> list[Layer]:
        """Return one layer of the "#rrggbb" `color`."""
        if self.surface:
            return [Layer(self.surface.points, color, faces=self.surface.faces)]
        return [Layer(self.points, color)]

    def color_by_field(self, name: str | None) -> list[Layer]:
        """Return layers colored by the point or face field `name`, by "rgb" or by "height".

        With None, the cloud's colors are used if they vary, and otherwise the height.
        """
        if name is None:
            try:
                colors = self._read_colors()
            except PointfoldError:
                return self._color_by_height()
            return (
                [self._color_by_values(colors, False, "")] if np.ptp(colors, axis=0).any() else self._color_by_height()
            )
        if name.lower() == "rgb":
            return [self._color_by_values(self._read_colors(), False, "")]
        if name == "height" and not find_field_name(name, self.cloud.fields):
            return self._color_by_height()

        face_field_name = find_field_name(name, self.cloud.face_fields)
        on_faces = face_field_name is not None
        field = self.cloud.field(name) if face_field_name is None else self.cloud.face_fields[face_field_name]
        values = self._select_values(field, on_faces)
        if values.ndim > 1:
            raise PointfoldError(f"cannot color by the field {name!r}: it has several values for each point")
        distinct_values, codes = np.unique(values, return_inverse=True)
        is_numeric = values.dtype.kind in "fiu"
        if is_numeric:
            codes[np.isnan(values)] = -1
            distinct_values = distinct_values[~np.isnan(distinct_values)]
        is_categorical = not is_numeric or np.all(distinct_values == np.rint(distinct_values))
        is_las_class = name.lower() == "classification" and isinstance(self.cloud.header, LasHeader)
        if is_las_class and is_numeric and is_categorical:
            names = {code: ASPRS_NAMES.get(code, str(code)) for code in map(int, distinct_values) if code > 0}
            return color_by_class(self.points, values, names)
        if is_categorical and len(distinct_values) <= _MAX_LEGEND_ENTRIES:
            return self._color_by_code(codes, on_faces, dict(enumerate(map(format_label, distinct_values))))
        return [self._color_by_values((values if is_numeric else codes).astype(np.float64), on_faces, name)]

    def _select_values(self, values: np.ndarray, on_faces: bool) -> np.ndarray:
        """Return the entries of `values`, one for each face or row of the cloud, that the plot shows."""
        geometry = self.surface or self
        if not on_faces:
            return np.asarray(values[geometry.row_indices])
        if geometry.face_indices is None:
            raise PointfoldError("the mesh has values for faces, but no face has an area")
        return np.asarray(values[geometry.face_indices])

    def _select_labels(self, parts: Parts, on_faces: bool) -> np.ndarray:
        if on_faces and parts.face_labels is not None:
            return self._select_values(parts.face_labels, True)
        if on_faces:
            raise PointfoldError("the true labels are for faces, but the prediction has no face labels")
        return self._select_values(parts.labels, False)

    def _read_colors(self) -> np.ndarray:
        fields = {name: self._select_values(values, False) for name, values in self.cloud.fields.items()}
        return read_features(Cloud((self.surface or self).points, fields), ["rgb"])

    def _color_by_height(self) -> list[Layer]:
        return [self._color_by_values((self.surface or self).points[:, 2], False, "height, in radii")]

    def _color_by_values(self, values: np.ndarray, on_faces: bool, name: str) -> Layer:
        return (
            self.surface.color_by_values(values, on_faces, name) if self.surface else Layer(self.points, values, name)
        )

    def _color_by_code(
        self, codes: np.ndarray, on_faces: bool, names: Mapping[int, str], colors: Sequence[str] = PALETTE
    ) -> list[Layer]:
        """Return a layer for each entry of `names` that is among the selected `codes`, and one for negative codes."""
        points = self.points
        faces = None
        if self.surface:
            points, faces, codes = self.surface.assign_codes(codes, on_faces)
        groups = [(codes == code, color, name) for (code, name), color in zip(names.items(), cycle(colors))]
        groups.append((codes < 0, UNLABELED_COLOR, "no label"))
        return [
            Layer(points[mask], color, name) if faces is None else build_surface_layer(points, faces[mask], color, name)
            for mask, color, name in groups
            if mask.any()
        ]
