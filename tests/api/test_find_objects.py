"""`pf.find_objects` on generated frames, sweeps and tiles."""

from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import DEGENERATE_CLOUDS
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_scans import (
    LAYOUTS,
    ROOMS,
    Solid,
    count_matches,
    create_room,
    generate_frame,
    generate_sweep,
    generate_tile,
    render_frame,
)

import pointfold as pf
from pointfold.core.task import Task
from pointfold.inference.scenes.results import ScenePrediction

BOX = Solid("box", (0, 0, 0), (0.2, 0.1, 0.15), 0.4, 1)
CAMERA = (0.1, -0.6, 0.55)


@cache
def get_frame(room="table", layout="stacked"):
    return generate_frame(1, room, layout)


def assert_all_found(objects, target):
    assert count_matches(objects.instance_ids, target).tolist() == [len(np.unique(target[target > 0])), 0, 0]


@pytest.mark.parametrize("room", ROOMS)
def test_objects_stand_on_their_support(room):
    points, target, up = get_frame(room, "separate")
    objects = pf.find_objects(points)
    assert_all_found(objects, target)
    assert all(item.rotation[2] @ up > 0.999 for item in objects)


@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_touching_objects_are_split_and_fragments_joined(layout):
    points, target, _ = get_frame("table", layout)
    assert_all_found(pf.find_objects(points), target)


def test_edge_of_a_table_does_not_turn_it_upside_down():
    points, target, up = generate_frame(3, width=640)
    objects = pf.find_objects(points + np.float64(3))
    assert_all_found(objects, target)
    assert objects[0].rotation[2] @ up > 0.999


def test_split_can_be_disabled():
    assert len(pf.find_objects(get_frame()[0], split=False)) == 3


def test_handle_belongs_to_its_object():
    handle = Solid("box", (0.085, 0, 0.05), (0.05, 0.03, 0.05), 0, 1)
    solids = [*create_room("table"), Solid("cylinder", (0, 0, 0), (0.13, 0.13, 0.16), 0, 1), handle]
    (item,) = pf.find_objects(render_frame(solids, CAMERA)[0])
    assert item.size[0] > 0.16


def test_top_face_joins_across_missing_points():
    points, target, up = render_frame([*create_room("table"), BOX._replace(shape="cylinder", size=(0.15,) * 3)], CAMERA)
    points[np.abs(points @ up + CAMERA[2] - 0.141) < 0.006] = np.nan
    is_top = points @ up + CAMERA[2] > 0.145
    points[is_top & (np.linalg.norm(points - points[is_top].mean(0), axis=2) > 0.055)] = np.nan
    assert_all_found(pf.find_objects(points), target * np.isfinite(points[..., 0]))


def test_box_has_true_size_and_position():
    points, _, up = render_frame([*create_room("table"), BOX], CAMERA)
    (item,) = pf.find_objects(points)
    np.testing.assert_allclose(item.size, BOX.size, atol=0.015)
    assert item.center @ up + CAMERA[2] == pytest.approx(0.075, abs=0.005)
    assert np.linalg.det(item.rotation) == pytest.approx(1)


@settings(max_examples=3)
@given(st.integers(0, 1000), st.sampled_from(["frame", "tile"]))
def test_result_is_independent_of_row_order(seed, scene_type):
    points = get_frame()[0].reshape(-1, 3) if scene_type == "frame" else generate_tile(0, 40)[0]
    order = np.random.default_rng(seed).permutation(len(points))
    expected = pf.find_objects(points)
    actual = pf.find_objects(points[order])
    assert np.array_equal(actual.instance_ids, expected.instance_ids[order])
    assert actual.to_records() == expected.to_records()


@pytest.mark.parametrize(("scale", "offset"), [(1000, 0), (1 / 0.3048, 0), (1, (5e5, 5e6, 30))])
def test_units_and_position_do_not_matter(scale, offset):
    points, target, _ = get_frame()
    assert_all_found(pf.find_objects(points.astype(float) * scale + offset), target)


def test_noise_wider_than_the_spacing_does_not_split_objects():
    points, target, _ = render_frame([*create_room("table"), BOX], CAMERA)
    assert_all_found(pf.find_objects(points + np.random.default_rng(0).normal(0, 0.003, points.shape)), target)


def test_objects_scanned_from_all_sides_are_found():
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(3, 600, 3))
    centers = np.array([(-0.3, 0, 0.05), (0.1, 0.2, 0.05), (0.25, 0.2, 0.05)])
    spheres = 0.05 * directions / np.linalg.norm(directions, axis=2, keepdims=True) + centers[:, None]
    points = np.vstack([rng.uniform(-0.5, 0.5, (10_000, 3)) * (1, 1, 0.001), *spheres])
    assert_all_found(pf.find_objects(points), np.repeat(range(4), [10_000, 600, 600, 600]))


def test_zero_depth_is_no_object():
    points, target, _ = get_frame()
    assert_all_found(pf.find_objects(np.nan_to_num(points)), target)


@pytest.mark.parametrize(
    "points",
    [
        np.zeros((0, 3)),
        np.zeros((48, 64, 3)),
        np.full((48, 64, 3), np.nan),
        render_frame(create_room("wall"), CAMERA)[0],
    ],
    ids=["no rows", "zeros", "nan", "empty table"],
)
def test_empty_frame_has_no_objects(points):
    objects = pf.find_objects(points)
    assert not objects
    assert np.array_equal(objects.instance_ids, np.zeros(points.size // 3))


@pytest.mark.parametrize("support", ["auto", "terrain", "none"])
@pytest.mark.parametrize("name", DEGENERATE_CLOUDS)
def test_degenerate_cloud_gives_finite_boxes(name, support):
    objects = pf.find_objects(DEGENERATE_CLOUDS[name], support=support)
    assert len(objects.instance_ids) == len(DEGENERATE_CLOUDS[name])
    assert all(np.isfinite([item.center, item.size]).all() for item in objects)


@pytest.mark.parametrize("slope", [0.0, 0.6])
def test_terrain_is_removed(slope):
    points, _, target = generate_tile(0, 60, slope=slope)
    assert_all_found(pf.find_objects(points), target)


def test_wide_flat_roof_is_one_object():
    points = np.random.default_rng(0).uniform(0, (170, 170, 0.05), (40_000, 3))
    is_roof = (np.abs(points[:, :2] - 85) < 60).all(1)
    points[is_roof, 2] += 8
    points[(np.abs(np.abs(points[:, :2] - 85) - 30) < 1).all(1), 2] += 4  # chimneys
    objects = pf.find_objects(points, support="terrain")
    assert_all_found(objects, is_roof.astype(int))
    assert objects[0].height == pytest.approx(12, abs=0.2)


def test_touching_crowns_are_split():
    points = np.random.default_rng(0).uniform(0, 30, (9000, 3))
    distances = np.linalg.norm(points[:, None, :2] - [(11.5, 15), (18.5, 15)], axis=2)
    target = np.where(distances.min(1) < 4.5, distances.argmin(1) + 1, 0)
    points[:, 2] = np.where(target, 15 - 2.5 * distances.min(1), 0)
    assert_all_found(
        pf.find_objects(pf.Cloud(points, {"label": target.clip(0, 1)}), classes=1, support="terrain"), target
    )


def test_classes_come_from_classification_and_can_merge():
    points, codes, target = generate_tile(0, 60)
    cloud = pf.Cloud(points, {"classification": codes})
    buildings = pf.find_objects(cloud, classes=[6])
    assert_all_found(buildings, target * (codes == 6))
    assert {(item.label, item.code) for item in buildings} == {("building", 6)}
    assert {item.code for item in pf.find_objects(cloud, classes="5+6")} == {5}
    assert len(pf.find_objects(cloud, classes="building,5")) == 9


def test_sweep_classes_come_from_label_sidecar(tmp_path):
    points, target = generate_sweep()
    for name, values in [
        ("velodyne/0.bin", np.pad(points, ((0, 0), (0, 1))).astype("<f4")),
        ("labels/0.label", np.where(target, 10 + (target << 16), 40).astype("<u4")),
    ]:
        (tmp_path / name).parent.mkdir()
        values.tofile(tmp_path / name)
    objects = pf.find_objects(tmp_path / "velodyne/0.bin", classes="10+252")
    assert_all_found(objects, target)
    assert objects[0].label == "car"


def test_sweep_without_classes_loses_its_ground():
    points, target = generate_sweep()
    assert_all_found(pf.find_objects(points), target)


def test_scene_model_supplies_classes_and_confidence():
    points, codes, target = generate_tile(0, 40)

    def predict(cloud, up):
        names = {2: "ground", 5: "tree", 6: "house"}
        return ScenePrediction(cloud, codes.astype(np.int32), np.full(len(codes), 0.5, np.float32), names, 0.0)

    scene_model = SimpleNamespace(task=Task.SCENE, predict=predict)
    objects = pf.find_objects(points, scene_model=scene_model)
    assert_all_found(objects, target)
    assert {(item.label, item.confidence) for item in objects} == {("tree", 0.5), ("house", 0.5)}
    with pytest.raises(pf.PointfoldError, match="no class 64"):
        pf.find_objects(points, scene_model=scene_model, classes=64)


def test_model_sees_upright_objects_of_true_size():
    model = pf.load("modelnet40")
    objects = pf.find_objects(render_frame([*create_room("table"), BOX], CAMERA, roll=2.0)[0], model)
    (cloud,) = objects.iter_clouds()
    assert cloud.points[:, 2].max() == pytest.approx(BOX.size[2], abs=0.01)
    expected = model.predict(cloud.points, up="+z")
    assert (objects[0].label, objects[0].confidence) == (expected.label, pytest.approx(expected.confidence))


def test_normals_rotate_with_their_object():
    points, _, up = get_frame()
    points = points.reshape(-1, 3)
    fields = {name: np.full(len(points), value) for name, value in zip(("nx", "ny", "nz"), up, strict=True)}
    cloud = next(pf.find_objects(pf.Cloud(points, fields)).iter_clouds())
    np.testing.assert_allclose(cloud.fields["nz"], 1, atol=1e-3)


def test_up_vector_overrides_the_support():
    points, _, up = get_frame()
    tilted = up + np.array([0.6, 0, 0])
    np.testing.assert_allclose(
        pf.find_objects(points, up=tilted)[0].rotation[2], tilted / np.linalg.norm(tilted), atol=1e-5
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"up": (0, 0, 0)}, "up (must|cannot) be"),
        ({"support": "tabel"}, "support cannot be"),
        ({"spacing": -1.0}, "spacing must be"),
        ({"classes": 6}, "needs a class for each point"),
        ({"label_field": "kind"}, "only with classes"),
        ({"scene_model": 3}, "must be a scene model"),
    ],
)
def test_invalid_option_is_named(options, message):
    with pytest.raises(pf.PointfoldError, match=message):
        pf.find_objects(DEGENERATE_CLOUDS["plane"], **options)


def get_hill_elevation(x, y):
    return 2 * np.sin(x / 11) + 2 * np.sin(y / 13)


def get_headland_elevation(x, y):
    is_land = np.hypot((x - 100) / 35, (y - 50) / 30) < 1
    roughness = 0.7 * np.sin(x / 1.3) * np.sin(y / 1.1)
    return is_land * (25 + 0.9 * (x - 65) + roughness)


LAND_ELEVATIONS = {
    "straight cliff": lambda x, y: (x > 60) * (20 + get_hill_elevation(x, y)),
    "diagonal cliff": lambda x, y: (x + y > 125) * (20 + get_hill_elevation(x, y)),
    "rocky headland": get_headland_elevation,
    "retaining wall": lambda x, y: 3.0 * (y > 65),
    "terraces": lambda x, y: 2.5 * (x.clip(45) // 13),
    "quarry": lambda x, y: 8 * (np.hypot(x - 70, y - 70).clip(0, 39) // 13),
}


@pytest.mark.parametrize("name", LAND_ELEVATIONS)
def test_raised_land_is_ground(name):
    points = np.random.default_rng(0).uniform(0, (100, 100, 0.05), (60_000, 3))
    points[:, 2] += LAND_ELEVATIONS[name](*points.T[:2])
    is_house = (np.abs(points[:, :2] - 20) < 6).all(1)
    points[is_house, 2] += 6
    is_object = pf.find_objects(points, support="terrain").instance_ids > 0
    assert is_object[is_house].all()
    assert is_object[~is_house].mean() < 0.02


@pytest.mark.parametrize("pitch", [0.0, 0.4])
@pytest.mark.parametrize("min_y", [0, 40], ids=["side", "corner"])
def test_roof_at_the_border_is_an_object(min_y, pitch):
    points = np.random.default_rng(0).uniform(0, (100, 100, 0.05), (40_000, 3))
    is_roof = (points[:, :2] > (60, min_y)).all(1)
    points[is_roof, 2] += 8 + pitch * (20 - np.abs(points[is_roof, 0] - 80))
    assert_all_found(pf.find_objects(points, support="terrain"), is_roof.astype(int))


def test_classified_ground_of_a_survey_is_no_object():
    points, codes, target = generate_tile(0, 60)
    is_mesa = target == 1
    cloud = pf.Cloud(points, {"classification": np.where(is_mesa, 2, codes)}, path=Path("tile.laz"))
    assert_all_found(pf.find_objects(cloud), target * ~is_mesa)
