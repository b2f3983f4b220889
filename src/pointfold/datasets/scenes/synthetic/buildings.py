"""Generated buildings: up to three wings, with flat, gabled, hipped, sloping, vaulted or sawtooth roofs."""

import numpy as np

from pointfold.datasets.scenes.synthetic.scan import BUILDING, GROUND, Scan, get_axes

_ROOFS = "flat", "gable", "hip", "shed", "vault", "sawtooth"
_HOUSE_ROOF_PROBABILITIES = 0.2, 0.35, 0.32, 0.1, 0.03, 0.0
_HALL_ROOF_PROBABILITIES = 0.6, 0.2, 0.03, 0.02, 0.05, 0.1
_MIN_HALL_LENGTH = 30


def add_building(scan: Scan, center: np.ndarray, length: float, angle: float) -> None:
    """Add a building whose main wing has the given `center`, `length` and `angle`."""
    generator = scan.generator
    is_hall = length > _MIN_HALL_LENGTH
    half_sides = length / 2, length / 2 * generator.uniform(0.4, 0.95)
    base = scan.get_ground_height(center)
    if is_hall or generator.random() < 0.6:
        _level_ground(scan, center, half_sides, angle, base)
    height = generator.uniform(2.3, 4) + generator.exponential(3.5 if is_hall else length / 7)
    if length > 16 and generator.random() < 0.1:
        height += generator.uniform(8, 45)
    roof = generator.choice(_ROOFS, p=_HALL_ROOF_PROBABILITIES if is_hall else _HOUSE_ROOF_PROBABILITIES)
    pitch = generator.uniform(0.03, 0.3) if is_hall else generator.uniform(0.2, 1.0)
    _add_wing(scan, center, half_sides, angle, base + height, roof, pitch)
    for _ in range(generator.integers(3)):
        offset = generator.uniform(-0.9, 0.9, 2) * half_sides @ get_axes(angle)
        wing_sides = half_sides[0] * generator.uniform(0.35, 0.8), half_sides[1] * generator.uniform(0.4, 0.8)
        eave = base + max(height * generator.choice([1, generator.uniform(0.4, 1.2)]), 2.2)
        wing_roof = roof if generator.random() < 0.7 else "flat"
        _add_wing(scan, center + offset, wing_sides, angle + np.pi / 2, eave, wing_roof, pitch)


def _level_ground(scan: Scan, center: np.ndarray, half_sides: tuple[float, float], angle: float, height: float) -> None:
    """Cut and fill a level pad around a footprint."""
    margin = scan.generator.uniform(1, 6)
    pulses, _, _ = scan.select_pulses(center, half_sides, angle)
    depth = np.abs(scan.terrain(scan.positions[pulses[::16]]) - height).max(initial=0)
    bank_width = 0.3 + max(depth - 2, 0.3 * depth) * scan.generator.uniform(0.3, 2)
    outer_sides = half_sides[0] + margin + bank_width, half_sides[1] + margin + bank_width
    pulses, u, v = scan.select_pulses(center, outer_sides, angle)
    weights = np.clip(np.minimum(outer_sides[0] - np.abs(u), outer_sides[1] - np.abs(v)) / bank_width, 0, 1)
    scan.heights[pulses] += (height - scan.heights[pulses]) * weights * (scan.classes[pulses] == GROUND)


def _add_wing(
    scan: Scan, center: np.ndarray, half_sides: tuple[float, float], angle: float, eave: float, roof: str, pitch: float
) -> None:
    generator = scan.generator
    pulses, u, v = scan.select_pulses(center, half_sides, angle)
    if not len(pulses):
        return
    to_side = half_sides[1] - np.abs(v)
    to_edge = np.minimum(half_sides[0] - np.abs(u), to_side)
    rises = {
        "flat": (to_edge < 0.4) * generator.choice([0, generator.uniform(0.2, 1.1)]) + 0.01 * to_side,
        "gable": pitch * to_side,
        "hip": pitch * to_edge,
        "shed": 0.4 * pitch * (v + half_sides[1]),
        "vault": pitch * np.sqrt(half_sides[1] ** 2 - v**2),
        "sawtooth": 0.3 * (u % generator.uniform(4, 10)),
    }[roof]
    heights = eave + rises + generator.normal(0, generator.uniform(0, 0.03), len(pulses))
    for _ in range(generator.poisson(0.5 + half_sides[0] * half_sides[1] / 80)):  # Chimneys, dormers and equipment.
        pulse = generator.integers(len(pulses))
        is_inside = (np.abs(u - u[pulse]) < generator.uniform(0.3, 1.8)) & (
            np.abs(v - v[pulse]) < generator.uniform(0.3, 1.5)
        )
        heights[is_inside] = np.maximum(heights[is_inside], eave + rises[pulse] + generator.uniform(0.3, 1.6))

    # A wall point lies below a pulse near the edge. A pulse on the very edge is split between the roof and below.
    clearances = heights - scan.heights[pulses]
    wall_pulses = np.flatnonzero((to_edge < 1) & (clearances > 0.5))
    visibility = np.where(u[wall_pulses] + v[wall_pulses] > 0, *generator.uniform(0, 2, 2))
    walls = np.repeat(
        wall_pulses, generator.poisson(clearances[wall_pulses] * visibility * scan.wall_density / scan.density)
    )
    wall_sides = np.array(half_sides) - generator.uniform(0, 0.6)
    is_end = half_sides[0] - np.abs(u[walls]) < to_side[walls]
    wall_u = np.where(is_end, np.sign(u[walls]) * wall_sides[0], u[walls])
    wall_v = np.where(is_end, v[walls], np.sign(v[walls]) * wall_sides[1])
    wall_z = heights[walls] - generator.random(len(walls)) * (clearances[walls] - 0.3)
    scan.add_side_hits(np.c_[center + np.c_[wall_u, wall_v] @ get_axes(angle), wall_z], BUILDING)
    is_split = to_edge < generator.uniform(0, 0.25)
    scan.add_partial_hits(pulses[is_split], heights[is_split], BUILDING, 0.8)
    scan.add_surface(pulses[~is_split], heights[~is_split], BUILDING)
