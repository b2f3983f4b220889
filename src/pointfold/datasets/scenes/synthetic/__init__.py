"""Generated airborne scans of terrain, houses and trees, with exact labels. Lengths are in meters."""

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.datasets.scenes.synthetic.buildings import add_building
from pointfold.datasets.scenes.synthetic.objects import add_bush, add_car, add_fence, add_power_line, add_tree
from pointfold.datasets.scenes.synthetic.scan import Scan
from pointfold.datasets.scenes.synthetic.terrain import create_terrain


def generate_scene(
    seed: int,
    size: float = 100,
    density: float = 8,
    *,
    slope: float = 0.1,
    buildings: float = 10,
    trees: float = 40,
    building_size: float = 14,
) -> Cloud:
    """Return a simulated scan, with `return_number`, `number_of_returns` and an ASPRS `classification`.

    The classes are ground (2), vegetation (5), building (6) and other (1: cars, fences and power lines).

    Args:
        seed: The same seed and arguments give the same scene.
        size: The side of the square scene.
        density: Pulses per square meter.
        slope: The typical gradient of the terrain: 0 is flat and 0.6 is a mountain.
        buildings: Buildings per hectare to attempt. One that would overlap another is left out.
        trees: Trees per hectare.
        building_size: The median length of a building.
    """
    generator = np.random.default_rng(seed)
    scan = Scan(size, density, create_terrain(generator, slope), generator)
    hectares = size**2 / 10_000
    street_angle = generator.uniform(0, np.pi)
    spacing = generator.choice([0.7, 1.0, 1.2])  # Below 1, buildings may touch.
    footprints: list[tuple[np.ndarray, float]] = []

    def is_free(center: np.ndarray, radius: float) -> bool:
        return all(np.hypot(*(center - other)) > radius + other_radius for other, other_radius in footprints)

    def draw_angle() -> float:
        return street_angle + generator.integers(2) * np.pi / 2 + generator.normal(0, 0.15)

    for length in np.sort(building_size * generator.lognormal(0, 0.4, round(buildings * hectares)))[::-1]:
        center = generator.uniform(0.05, 0.95, 2) * size
        if is_free(center, spacing * length / 2):
            footprints.append((center, spacing * length / 2))
            add_building(scan, center, length, draw_angle())

    tree_height = generator.uniform(6, 22)
    object_count = max(len(footprints), round(buildings * hectares / 2))
    for add_object, count in (add_car, 2 * object_count), (add_fence, object_count), (add_bush, trees * hectares):
        for center in generator.uniform(0, size, (round(count * generator.uniform(0.3, 1.5)), 2)):
            if is_free(center, 1):
                add_object(scan, center, draw_angle())
    for center in generator.uniform(0, size, (round(trees * hectares), 2)):
        if is_free(center, 0):
            add_tree(scan, center, tree_height * generator.lognormal(-0.1, 0.3))
    if footprints and generator.random() < 0.4:
        add_power_line(scan, generator.uniform(0, size, 2), draw_angle())
    return scan.build_cloud()
