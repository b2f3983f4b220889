"""Synthetic furniture with labeled parts, for the demo and the tests."""

from typing import NamedTuple

import numpy as np

CATEGORIES = ("chair", "lamp", "stool", "table")


class _Primitive(NamedTuple):
    """An axis-aligned box, or the vertical cylinder that fits in it. Lengths are in meters."""

    part: str
    is_cylinder: bool
    center: tuple[float, float, float]
    size: tuple[float, float, float]


def make_shape(category: str, rng: np.random.Generator, point_count: int = 1024) -> tuple[np.ndarray, np.ndarray]:
    """Return the (point_count, 3) points of a noisy scan of a random `category` shape, and each point's part name.

    The shape is in meters, with +z up and a random yaw.
    """
    primitives = _make_primitives(category, rng)
    parts, is_cylinder, centers, sizes = map(np.array, zip(*primitives, strict=True))
    face_areas = sizes[:, [1, 2, 0]] * sizes[:, [2, 0, 1]]  # Of the faces that are normal to each axis.
    face_indices = rng.choice(face_areas.size, point_count, p=face_areas.ravel() / face_areas.sum())
    primitive_indices, normal_axes = np.divmod(face_indices, 3)

    cube_points = rng.uniform(-0.5, 0.5, (point_count, 3))
    cube_points[np.arange(point_count), normal_axes] = rng.choice([-0.5, 0.5], point_count)
    square_to_disc = np.abs(cube_points[:, :2]).max(1) / np.linalg.norm(cube_points[:, :2], axis=1)
    cube_points[:, :2] *= np.where(is_cylinder[primitive_indices], square_to_disc, 1)[:, None]
    points = cube_points * sizes[primitive_indices] + centers[primitive_indices]

    rotated = (points[:, 0] + 1j * points[:, 1]) * np.exp(2j * np.pi * rng.random())
    points = np.column_stack([rotated.real, rotated.imag, points[:, 2]])
    return points + rng.normal(0, 0.003, (point_count, 3)), parts[primitive_indices]


def _make_primitives(category: str, rng: np.random.Generator) -> list[_Primitive]:
    width, depth, height, back_height, thickness = rng.uniform(0.8, 1.25, 5) * [0.45, 0.45, 0.45, 0.45, 0.045]
    if category == "lamp":
        shade_height = back_height / 2
        return [
            _Primitive("base", True, (0, 0, 0), (0.7 * width, 0.7 * width, thickness)),
            _Primitive("leg", True, (0, 0, height), (thickness, thickness, 2 * height)),
            _Primitive("shade", True, (0, 0, 2 * height + shade_height / 2), (0.8 * depth, 0.8 * depth, shade_height)),
        ]
    if category == "table":
        width *= 3
        depth *= 1.8
        height *= 1.6
    leg_positions = [(x * width, y * depth) for x in (-0.42, 0.42) for y in (-0.42, 0.42)]
    if category == "stool":
        depth = width
        leg_positions = [(0.35 * width * np.cos(angle), 0.35 * width * np.sin(angle)) for angle in (0, 2.1, 4.2)]
    primitives = [_Primitive("top", category == "stool", (0, 0, height), (width, depth, thickness))]
    for x, y in leg_positions:
        primitives.append(_Primitive("leg", False, (x, y, height / 2), (thickness, thickness, height)))
    if category == "chair":
        back_center = (0, depth / 2, height + back_height / 2)
        primitives.append(_Primitive("back", False, back_center, (width, thickness, back_height)))
    return primitives
