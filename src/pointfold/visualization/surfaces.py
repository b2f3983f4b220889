"""A mesh as shaded layers, colored by the values of its vertices or faces."""

from dataclasses import dataclass

import numpy as np

from pointfold.visualization.figures import Layer

MAX_DISPLAY_TRIANGLES = 100_000  # About 11 MB of HTML where no vertex is shared, as in STL.
_MAX_RADIUS = 3  # In radii of the display sample. Triangles that reach farther are outliers.
_MAX_AREA = 400  # In square radii, about 30 spheres. Drawing time grows with the area.

# Barycentric coordinates of a triangle's corners, edge midpoints and centroid, and the six triangles between them.
# Triangles 2i and 2i + 1 cover the region in which corner i has the largest weight.
_SUBDIVISION_WEIGHTS = np.array([[6, 0, 0], [0, 6, 0], [0, 0, 6], [3, 3, 0], [0, 3, 3], [3, 0, 3], [2, 2, 2]]) / 6
_SUBDIVISION_FACES = np.array([[0, 3, 6], [0, 6, 5], [1, 4, 6], [1, 6, 3], [2, 5, 6], [2, 6, 4]])


@dataclass(frozen=True)
class DisplaySurface:
    """The triangles of a mesh that are drawn.

    Attributes:
        points: (V, 3) vertices in the plot's frame.
        faces: (T, 3) row indices into `points`.
        row_indices: (V,) the row of each vertex in the source cloud.
        face_indices: (T,) the index of each triangle in the source cloud's faces.
    """

    points: np.ndarray
    faces: np.ndarray
    row_indices: np.ndarray
    face_indices: np.ndarray

    @classmethod
    def from_mesh(cls, points: np.ndarray, faces: np.ndarray) -> "DisplaySurface | None":
        """Select the (F, 3) `faces` that have an area and are no outliers, given (N, 3) `points` in the plot's frame.

        Returns None if there are none, or if their area is too large to draw quickly.
        """
        is_inlier = np.linalg.norm(points, axis=1) <= _MAX_RADIUS
        face_indices = np.flatnonzero(is_inlier[faces].all(axis=1))
        a, b, c = points[faces[face_indices].T]
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
        if not 0 < areas.sum() <= _MAX_AREA:
            return None
        face_indices = face_indices[areas > 0]
        row_indices, compact_faces = np.unique(faces[face_indices], return_inverse=True)
        return cls(points[row_indices], compact_faces, row_indices, face_indices)

    def color_by_values(self, values: np.ndarray, on_faces: bool, name: str) -> Layer:
        """Return a layer whose color scale, titled `name`, shows `values`: (T,) if `on_faces`, else (V,)."""
        if not on_faces:
            return Layer(self.points, values, name, faces=self.faces)
        corners = self.points[self.faces.ravel()]
        corner_values = np.repeat(values, 3)
        return Layer(corners, corner_values, name, faces=np.arange(len(corners)).reshape(-1, 3))

    def assign_codes(self, codes: np.ndarray, on_faces: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return points, faces and one code per face, given integer `codes`: (T,) if `on_faces`, else (V,).

        A triangle whose corners differ is subdivided, so that each vertex colors the region nearest to it. Where
        that would add over `MAX_DISPLAY_TRIANGLES`, the triangles are small, and each takes its majority code.
        """
        if on_faces:
            return self.points, self.faces, codes
        corner_codes = codes[self.faces]
        first, second, third = corner_codes.T
        is_mixed = (first != second) | (second != third)
        mixed_count = np.count_nonzero(is_mixed)
        if mixed_count * len(_SUBDIVISION_FACES) > MAX_DISPLAY_TRIANGLES:
            return self.points, self.faces, np.where(second == third, second, first)
        new_points = (_SUBDIVISION_WEIGHTS @ self.points[self.faces[is_mixed]]).reshape(-1, 3)
        offsets = len(self.points) + len(_SUBDIVISION_WEIGHTS) * np.arange(mixed_count)
        new_faces = (offsets[:, None, None] + _SUBDIVISION_FACES).reshape(-1, 3)
        new_codes = np.repeat(corner_codes[is_mixed].ravel(), 2)
        return (
            np.concatenate([self.points, new_points]),
            np.concatenate([self.faces[~is_mixed], new_faces]),
            np.concatenate([first[~is_mixed], new_codes]),
        )


def build_surface_layer(points: np.ndarray, faces: np.ndarray, color: str, name: str) -> Layer:
    """Return a layer of one `color` that holds only those of `points` that `faces` use."""
    row_indices, compact_faces = np.unique(faces, return_inverse=True)
    return Layer(points[row_indices], color, name, faces=compact_faces)
