"""Generated depth frames and airborne tiles whose objects are known."""

from typing import NamedTuple

import numpy as np

ROOMS = ("table", "floor_and_table", "wall", "shelf", "floor")
LAYOUTS = ("separate", "touching", "stacked", "occluded")


class Solid(NamedTuple):
    """An upright box, cylinder, mug or bowl. `position` is the center of its base. Supports have `instance` 0."""

    shape: str
    position: tuple
    size: tuple
    yaw: float = 0.0
    instance: int = 0


def rotate_about_z(yaw):
    return np.array([[np.cos(yaw), -np.sin(yaw), 0], [np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])


def intersect_solid(solid, camera, rays):
    """Return the ray parameter of the first intersection of each ray with `solid`, or infinity."""
    rotation = rotate_about_z(solid.yaw)
    scale = np.array(solid.size) * (0.5, 0.5, 1)
    start = (camera - solid.position) @ rotation / scale
    rays = rays @ rotation / scale
    if solid.shape == "box":
        lower = ((-1, -1, 0) - start) / rays
        upper = (1 - start) / rays
        near = np.minimum(lower, upper).max(1)
        return np.where((near > 0) & (near < np.maximum(lower, upper).min(1)), near, np.inf)
    slope = 0.45 if solid.shape == "bowl" else 0.0
    start_radius = 1 - slope + slope * start[2]
    a = np.square(rays[:, :2]).sum(1) - (slope * rays[:, 2]) ** 2
    b = rays[:, :2] @ start[:2] - start_radius * slope * rays[:, 2]
    root = np.sqrt(b * b - a * (start[:2] @ start[:2] - start_radius**2))
    hits = [
        np.where(np.abs(start[2] + t * rays[:, 2] - 0.5) < 0.5, t, np.inf) for t in ((-b - root) / a, (root - b) / a)
    ]
    cap_height = 1.0 if solid.shape == "cylinder" else 0.15
    t = (cap_height - start[2]) / rays[:, 2]
    is_on_cap = np.linalg.norm(start[:2] + t[:, None] * rays[:, :2], axis=1) < 1 - slope + slope * cap_height
    return np.min([*hits, np.where(is_on_cap, t, np.inf)], axis=0)


def render_frame(solids, camera, target=(0, 0, 0.05), roll=0.0, width=320, flying_fraction=0.3, seed=0):
    """Return the (H, W, 3) points in camera coordinates, (H, W) instance ids, and the world's up vector."""
    rng = np.random.default_rng(seed)
    camera = np.array(camera, float)
    forward = (target - camera) / np.linalg.norm(target - camera)
    right = np.cross(forward, (0, 0, 1)) / np.hypot(*forward[:2])
    rotation = rotate_about_z(roll) @ np.stack([right, np.cross(forward, right), forward])
    height = width * 3 // 4
    v, u = np.mgrid[:height, :width]
    rays = np.stack([u - width / 2, v - height / 2, np.full(u.shape, 0.82 * width)], axis=2) / (0.82 * width)
    world_rays = rays.reshape(-1, 3) @ rotation
    with np.errstate(all="ignore"):
        depths = np.stack([intersect_solid(solid, camera, world_rays) for solid in solids])
    instances = np.array([solid.instance for solid in solids])[depths.argmin(0)].reshape(height, width)
    depth = depths.min(0).reshape(height, width)
    depth[(depth > 4.5) | (depth < 0.3)] = np.nan
    for axis in 0, 1:
        step = np.roll(depth, 1, axis) - depth
        is_flying = (np.abs(step) > 0.04 * depth) & (rng.random(depth.shape) < flying_fraction)
        depth = np.where(is_flying, depth + rng.random(depth.shape) * step, depth)
        instances[is_flying] = 0
    block_noise = np.kron(rng.normal(size=(height // 3 + 1, width // 3 + 1)), np.ones((3, 3)))[:height, :width]
    depth = depth + 0.0012 * depth**2 * (block_noise + rng.normal(size=depth.shape))
    depth = 350 / np.rint(350 / depth)  # A structured-light sensor quantizes disparity.
    instances[np.isnan(depth)] = 0
    return (rays * depth[..., None]).astype(np.float32), instances, rotation[:, 2]


def create_room(room):
    """Return the supports of `room`. Objects stand at height 0, around the origin."""
    table = Solid("box", (0, 0, -0.03), (1.2, 0.8, 0.03))
    floor = Solid("box", (0, 0, -0.85), (12, 12, 0.1))
    wall = Solid("box", (0, 0.45, -1), (8, 0.1, 4))
    legs = [Solid("box", (x, y, -0.75), (0.05, 0.05, 0.72)) for x in (-0.55, 0.55) for y in (-0.35, 0.35)]
    boards = [Solid("box", (0, 0.1, z), (1.2, 0.6, 0.02)) for z in (-0.47, -0.02, 0.5)]
    return {
        "table": [table],
        "floor_and_table": [table, floor, *legs],
        "wall": [table, floor, wall],
        "shelf": [*boards, floor, wall],
        "floor": [Solid("box", (0, 0, -0.1), (12, 12, 0.1))],
    }[room]


def create_objects(layout, rng):
    """Return three to six solids that stand at height 0."""
    solids = []
    for x in -0.27, 0.0, 0.27:
        shape = rng.choice(["box", "box", "cylinder", "mug", "bowl"])
        size = {
            "box": rng.uniform((0.08, 0.04, 0.04), (0.18, 0.12, 0.22)),
            "cylinder": rng.uniform((0.06, 0.06), (0.12, 0.2))[[0, 0, 1]],
            "mug": rng.uniform((0.08, 0.08), (0.12, 0.13))[[0, 0, 1]],
            "bowl": rng.uniform((0.12, 0.05), (0.18, 0.08))[[0, 0, 1]],
        }[shape]
        y = rng.uniform(-0.08, 0.15)
        yaw = rng.uniform(0, np.pi)
        if layout == "stacked" and x:
            base_size = rng.uniform((0.2, 0.16, 0.04), (0.25, 0.2, 0.1))
            solids.append(Solid("box", (x, y, 0), base_size, yaw))
            solids.append(Solid(shape, (x, y, base_size[2]), size * 0.8, rng.uniform(0, np.pi)))
        elif layout == "occluded" and not x:
            solids.append(Solid("box", (0, 0.06, 0), (0.26, 0.06, rng.uniform(0.06, 0.1)), rng.uniform(-0.3, 0.3)))
            solids.append(Solid("cylinder", (0, -0.06, 0), (0.07, 0.07, 0.26)))
        else:
            solids.append(Solid(shape, (x, y, 0), size, yaw))
        if layout == "touching" and x:
            diameter, height = rng.uniform((0.06, 0.08), (0.08, 0.2))
            offset = rotate_about_z(yaw)[:, 1] * (size[1] + diameter) / 2 * (-1 if np.cos(yaw) > 0 else 1)
            solids.append(Solid("cylinder", offset + np.array([x, y, 0]), (diameter, diameter, height)))
    return [solid._replace(instance=index + 1) for index, solid in enumerate(solids)]


def generate_frame(seed, room="table", layout="separate", width=320):
    """Return `render_frame` of a random scene, from a random tilted camera."""
    rng = np.random.default_rng(seed)
    elevation = np.radians(rng.uniform(15, 25) if room == "shelf" else rng.uniform(25, 70))
    distance = rng.uniform(0.75, 1.0) if room in ("table", "floor") else rng.uniform(0.9, 1.5)
    camera = distance * rotate_about_z(rng.uniform(-0.4, 0.4)) @ (0, -np.cos(elevation), np.sin(elevation))
    solids = create_room(room) + create_objects(layout, rng)
    return render_frame(solids, camera, roll=rng.uniform(-np.pi, np.pi), width=width, seed=seed)


def generate_sweep():
    """Return the (N, 3) points and (N,) instance ids of a spinning LiDAR's view of five cars on a road."""
    positions = [(6, 4, -1.7), (11.5, 4, -1.7), (-9, -4, -1.7), (20, -5, -1.7), (-25, 6, -1.7)]
    solids = [Solid("box", (0, 0, -2.7), (100, 100, 1))]
    solids += [Solid("box", position, (4.2, 1.8, 1.4), 0.05, index + 1) for index, position in enumerate(positions)]
    azimuths, elevations = np.meshgrid(np.linspace(0, 2 * np.pi, 1000, endpoint=False), np.linspace(-0.42, 0.03, 64))
    rays = np.stack([np.cos(azimuths), np.sin(azimuths), np.tan(elevations)], axis=2).reshape(-1, 3)
    with np.errstate(all="ignore"):
        depths = np.stack([intersect_solid(solid, np.zeros(3), rays) for solid in solids])
    is_hit = np.isfinite(depths.min(0))
    noise = np.random.default_rng(0).normal(0, 0.01, is_hit.sum())
    return rays[is_hit] * (depths.min(0)[is_hit] + noise)[:, None], depths.argmin(0)[is_hit]


def generate_tile(seed, size=80.0, density=4.0, slope=0.15):
    """Return the (N, 3) points, class codes and instance ids of hilly terrain with a house or tree every 20 m."""
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, size, (int(size * size * density), 2))
    side_count = int(np.ceil(size / 20))
    cells = (xy[:, 0] // 20).astype(int) * side_count + (xy[:, 1] // 20).astype(int)
    offsets = xy % 20 - 10

    def get_elevation(positions):
        return slope * positions[:, 0] + 2 * np.sin(positions[:, 1] / 15)

    radii = rng.uniform(3.5, 6, side_count**2)[cells]
    is_house = (cells % 2 == 0) & (np.abs(offsets) < radii[:, None] * (1, 0.7)).all(1)
    distances = np.hypot(*offsets.T) / radii
    is_tree = (cells % 2 == 1) & (distances < 1) & (rng.random(len(xy)) < 0.8)
    z = get_elevation(xy) + rng.normal(0, 0.03, len(xy))
    z[is_house] = get_elevation((xy - offsets)[is_house]) + 9 + 6 * slope - 0.5 * np.abs(offsets[is_house, 1])
    z[is_tree] += 12 - 6 * distances[is_tree] ** 2 - rng.exponential(0.5, is_tree.sum()).clip(0, 2)
    codes = np.select([is_house, is_tree], [6, 5], 2).astype(np.uint8)
    return np.column_stack([xy, z]), codes, np.where(codes != 2, cells + 1, 0)


def count_matches(predicted, target, min_point_count=1):
    """Return the true positives, false positives and false negatives among instance ids, at an IoU above 0.5.

    Id 0 is no instance. Targets under `min_point_count` are ignored, as are unmatched predictions under it.
    """
    predicted_ids, predicted = np.unique(predicted, return_inverse=True)
    target_ids, target = np.unique(target, return_inverse=True)
    overlaps = np.zeros((len(predicted_ids), len(target_ids)))
    np.add.at(overlaps, (predicted.ravel(), target.ravel()), 1)
    predicted_sizes = overlaps.sum(1)
    target_sizes = overlaps.sum(0)
    is_match = overlaps > 0.5 * (predicted_sizes[:, None] + target_sizes - overlaps)
    is_match &= (predicted_ids[:, None] != 0) & (target_ids != 0)
    is_target = (target_ids != 0) & (target_sizes >= min_point_count)
    is_false = (predicted_ids != 0) & (predicted_sizes >= min_point_count) & ~is_match.any(1)
    match_count = is_match[:, is_target].sum()
    return np.array([match_count, is_false.sum(), is_target.sum() - match_count])
