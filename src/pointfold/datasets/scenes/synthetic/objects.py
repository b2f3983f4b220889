"""Generated trees, bushes, cars, fences and power lines."""

import numpy as np

from pointfold.datasets.scenes.synthetic.scan import GROUND, OTHER, VEGETATION, Scan, get_axes


def add_tree(scan: Scan, center: np.ndarray, height: float) -> None:
    """Add a conifer or a broadleaf tree with a lobed crown, `height` meters tall."""
    generator = scan.generator
    is_conifer = generator.random() < 0.3
    radius = height * (generator.uniform(0.12, 0.25) if is_conifer else generator.uniform(0.2, 0.5))
    depth = height * generator.uniform(0.45, 0.9)
    pulses, u, v = scan.select_pulses(center, (1.3 * radius, 1.3 * radius), generator.uniform(0, np.pi))
    lobes = 1 + 0.15 * np.sin(generator.integers(2, 7) * np.arctan2(v, u)) + 0.1 * np.sin(u * 5 / radius)
    distances = np.hypot(u, v) / (radius * lobes)
    inside = np.flatnonzero(distances < 1)
    pulses, u, v, distances = pulses[inside], u[inside], v[inside], distances[inside]
    profile = 1 - distances if is_conifer else 0.4 + 0.6 * np.sqrt(1 - distances**2)
    clumps = np.sin(u * generator.uniform(1, 3)) * np.sin(v * generator.uniform(1, 3)) * generator.uniform(0.2, 1)
    ground = scan.get_ground_height(center)
    bottom = ground + height - depth
    heights = bottom + depth * profile + clumps
    free_path = generator.uniform(0.15, 1.5)
    for layer in range(3):
        heights = heights - generator.exponential(free_path * (1 + layer), len(pulses)) - 1.0 * (layer > 0)
        is_hit = (heights > bottom) & (generator.random(len(pulses)) < 0.95 - 0.4 * distances**3 - 0.15 * layer)
        scan.add_partial_hits(pulses[is_hit], heights[is_hit], VEGETATION, scan.penetration)
    trunk_heights = generator.uniform(ground + 0.3, bottom + 1, generator.poisson(scan.wall_density * height / 3))
    scan.add_side_hits(np.c_[center + generator.normal(0, 0.15, (len(trunk_heights), 2)), trunk_heights], VEGETATION)


def add_bush(scan: Scan, center: np.ndarray, angle: float) -> None:
    """Add a bush, or a hedge along `angle`."""
    generator = scan.generator
    half_width = generator.uniform(0.6, 2.2)
    half_length = half_width * (generator.uniform(3, 8) if generator.random() < 0.2 else generator.uniform(1, 1.5))
    pulses, u, v = scan.select_pulses(center, (half_length, half_width), angle)
    profile = np.sqrt(np.maximum(1 - (u / half_length) ** 4 - (v / half_width) ** 2, 0))
    rises = generator.uniform(0.8, 3) * profile - generator.exponential(generator.uniform(0.1, 0.5), len(pulses))
    is_hit = (rises > 0.25) & (scan.classes[pulses] == GROUND)
    scan.add_partial_hits(pulses[is_hit], (scan.heights[pulses] + rises)[is_hit], VEGETATION, 0.6 * scan.penetration)


def add_car(scan: Scan, center: np.ndarray, angle: float) -> None:
    """Add a car or a van along `angle`, unless the ground is steep or occupied."""
    generator = scan.generator
    is_van = generator.random() < 0.2
    half_length = generator.uniform(2.4, 3.5) if is_van else generator.uniform(1.8, 2.4)
    pulses, u, v = scan.select_pulses(center, (half_length, generator.uniform(0.8, 1.0)), angle)
    if not len(pulses) or np.ptp(scan.heights[pulses]) > 1 or (scan.classes[pulses] != GROUND).any():
        return
    roof_height = generator.uniform(1.9, 2.6) if is_van else generator.uniform(1.35, 1.7)
    cabin = np.clip((0.65 - np.abs(u / half_length + (0.3 if is_van else 0.15))) * 4, is_van * (u < 0), 1)
    rises = 0.85 + (roof_height - 0.85) * cabin - 0.3 * v**4
    scan.add_surface(pulses, scan.heights[pulses] + rises, OTHER)


def add_fence(scan: Scan, center: np.ndarray, angle: float) -> None:
    """Add a fence or a garden wall along `angle`."""
    generator = scan.generator
    pulses, _, _ = scan.select_pulses(center, (generator.uniform(3, 12), generator.uniform(0.08, 0.2)), angle)
    pulses = pulses[scan.classes[pulses] == GROUND]
    rises = generator.uniform(0.9, 2) * np.minimum(generator.uniform(0.3, 2, len(pulses)), 1)
    scan.add_partial_hits(pulses, scan.heights[pulses] + rises, OTHER, 0.5)


def add_power_line(scan: Scan, center: np.ndarray, angle: float) -> None:
    """Add poles and sagging wires across the scene, through `center` along `angle`."""
    generator = scan.generator
    span = generator.uniform(30, 60)
    axes = get_axes(angle)
    pole_offsets = np.arange(-scan.size * 1.5 // span, scan.size * 1.5 // span + 2) * span
    poles = center + pole_offsets[:, None] * axes[0]
    pole_height = generator.uniform(8, 20)
    tops = scan.terrain(poles) + pole_height
    for side in range(generator.integers(1, 4)):
        pulses, u, _ = scan.select_pulses(center + (side - 1) * 0.8 * axes[1], (scan.size * 1.5, 0.08), angle)
        sag = 4 * (u % span / span) * (1 - u % span / span)
        scan.add_partial_hits(pulses, np.interp(u, pole_offsets, tops) - 1.2 * sag, OTHER, 1.0)
    hits = np.repeat(np.arange(len(poles)), generator.poisson(1 + 3 * scan.wall_density, len(poles)))
    scan.add_side_hits(np.c_[poles[hits], tops[hits] - generator.uniform(0, pole_height - 0.5, len(hits))], OTHER)
