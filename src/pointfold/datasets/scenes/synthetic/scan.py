"""A simulated airborne scan: vertical pulses that end at an opaque surface, and may return from foliage before it."""

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.datasets.scenes.synthetic.terrain import Terrain

OTHER, GROUND, VEGETATION, BUILDING = 1, 2, 5, 6


class Scan:
    """The pulses over a square of side `size`, to which objects are added.

    Attributes:
        positions: (P, 2) pulse positions, sorted by x.
        heights: (P,) the height of the opaque surface that each pulse reaches.
        classes: (P,) the class of that surface.
        penetration: The typical probability that a pulse goes on after a return from foliage.
        wall_density: Points per square meter of wall, which slanted pulses would hit.
    """

    def __init__(self, size: float, density: float, terrain: Terrain, generator: np.random.Generator) -> None:
        self.size = size
        self.density = density
        self.terrain = terrain
        self.generator = generator
        aspect = generator.uniform(0.6, 1)  # Scan lines are farther apart than the pulses along them.
        counts = [max(round(size * density**0.5 * factor), 1) for factor in (aspect, 1 / aspect)]
        lattice = np.indices(counts).reshape(2, -1).T + 0.5
        positions = (lattice + generator.normal(0, generator.uniform(0.1, 0.6), lattice.shape)) * size / counts % size
        self.positions = positions[np.argsort(positions[:, 0])]
        self._x = self.positions[:, 0].copy()
        self.heights = terrain(self.positions)
        self.classes = np.full(len(positions), GROUND, np.uint8)
        self.penetration = generator.uniform(0.35, 0.9)
        self.wall_density = density * generator.uniform(0, 0.4) ** 2
        self._partial_hits: list[tuple[np.ndarray, ...]] = []
        self._side_hits: list[tuple[np.ndarray, int]] = []

    def get_ground_height(self, position: np.ndarray) -> float:
        """Return the terrain's height at a (2,) `position`."""
        return float(self.terrain(position[None])[0])

    def select_pulses(
        self, center: np.ndarray, half_sides: tuple[float, float], angle: float
    ) -> tuple[np.ndarray, ...]:
        """Return the indices of the pulses in a rectangle turned by `angle`, and their u and v along its sides."""
        radius = np.hypot(*half_sides)
        start, stop = np.searchsorted(self._x, [center[0] - radius, center[0] + radius])
        u, v = ((self.positions[start:stop] - center) @ get_axes(angle).T).T
        inside = np.flatnonzero((np.abs(u) < half_sides[0]) & (np.abs(v) < half_sides[1]))
        return start + inside, u[inside], v[inside]

    def add_surface(self, pulses: np.ndarray, heights: np.ndarray, code: int) -> None:
        """Stop `pulses` at `heights`, where those are above their present surface."""
        is_above = heights > self.heights[pulses]
        self.heights[pulses[is_above]] = heights[is_above]
        self.classes[pulses[is_above]] = code

    def add_partial_hits(self, pulses: np.ndarray, heights: np.ndarray, code: int, penetration: float) -> None:
        """Add returns at `heights`, after each of which the pulse goes on with the probability `penetration`."""
        is_last = self.generator.random(len(pulses)) >= penetration
        self._partial_hits.append((pulses, heights, np.full(len(pulses), code, np.uint8), is_last))

    def add_side_hits(self, points: np.ndarray, code: int) -> None:
        """Add (N, 3) `points` on upright surfaces, each as the only return of a pulse."""
        self._side_hits.append((points[((points[:, :2] >= 0) & (points[:, :2] < self.size)).all(1)], code))

    def build_cloud(self) -> Cloud:
        """Return the returns that a scanner with a limited range resolution would record."""
        pulse_count = len(self.positions)
        surface_hits = np.arange(pulse_count), self.heights, self.classes, np.ones(pulse_count, bool)
        pulses, heights, classes, is_last = map(np.concatenate, zip(surface_hits, *self._partial_hits, strict=True))
        order = np.lexsort((-heights, pulses))
        pulses, heights, classes, is_last = pulses[order], heights[order], classes[order], is_last[order]

        first_hits = np.searchsorted(pulses, pulses)
        earlier_stops = np.cumsum(is_last) - is_last
        is_reached = earlier_stops == earlier_stops[first_hits]
        is_resolved = (np.arange(len(pulses)) == first_hits) | (
            np.roll(heights, 1) - heights > self.generator.uniform(0.5, 2)
        )
        kept = np.flatnonzero(is_reached & is_resolved)
        pulses = pulses[kept]
        numbers = np.arange(len(pulses)) - np.searchsorted(pulses, pulses) + 1
        counts = np.bincount(pulses)[pulses]

        points = np.concatenate([np.c_[self.positions[pulses], heights[kept]], *(side for side, _ in self._side_hits)])
        codes = np.concatenate([classes[kept], *(np.full(len(side), code) for side, code in self._side_hits)])
        points += self.generator.normal(0, self.generator.uniform(0.01, 0.06), points.shape)
        single_returns = np.ones(len(points) - len(pulses), int)
        fields = {
            "return_number": np.r_[numbers, single_returns].clip(max=15).astype(np.uint8),
            "number_of_returns": np.r_[counts, single_returns].clip(max=15).astype(np.uint8),
            "classification": codes.astype(np.uint8),
        }
        return Cloud(points, fields)


def get_axes(angle: float) -> np.ndarray:
    """Return the (2, 2) rows u and v of a frame that is turned by `angle`."""
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
