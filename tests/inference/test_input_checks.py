import numpy as np
import pytest
from helpers import SHARED_DIRECTORY, make_furniture, make_random_cloud, needs_shared
from hypothesis import given
from hypothesis import strategies as st

import pointfold as pf

pytestmark = pytest.mark.filterwarnings("error::pointfold.PointfoldWarning")

CHAIR = make_furniture(1, seed=0, points=5000, kinds=["chair"])[0][0].astype(float)


def make_floor(seed, point_count=2000, size=(6, 5), noise=0.01):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.random((point_count, 2)) * size, rng.normal(0, noise, point_count)])


def make_tile(seed):
    """Return an airborne scan of 100 m by 100 m, with roofs and trees on a slope."""
    rng = np.random.default_rng(seed)
    points = make_floor(seed, 20_000, (100, 100), 0.03)
    for index, center in enumerate(rng.uniform(0, 100, (40, 2))):
        offsets = points[:, :2] - center
        if index % 2:
            points[np.abs(offsets).max(1) < rng.uniform(3, 7), 2] = rng.uniform(3, 12)
        else:
            is_tree = np.linalg.norm(offsets, axis=1) < rng.uniform(2, 5)
            points[is_tree, 2] = rng.uniform(0, 10, is_tree.sum())
    points[:, 2] += 0.05 * points[:, 0]
    return points


def make_slab(size):
    """Return points on the two large faces of a box."""
    points = make_random_cloud(0, 5000) / [0.8, 0.5, 0.3]
    points[:, np.argmin(size)] = np.sign(points[:, np.argmin(size)])
    return points * size


def assert_unknown(model, cloud, cause, **options):
    with pytest.warns(pf.PointfoldWarning, match=cause):
        prediction = model.predict(cloud, **options)
    assert prediction.unknown
    assert cause in prediction.unknown_reason


@given(
    seed=st.integers(0, 999),
    point_count=st.sampled_from([1000, 20_000]),
    size=st.sampled_from([(1, 1), (6, 4), (20, 4)]),
    noise=st.sampled_from([0, 0.005, 0.03]),
)
def test_bare_floor_is_unknown(modelnet40, seed, point_count, size, noise):
    assert_unknown(modelnet40, make_floor(seed, point_count, size, noise), "bare plane")


@pytest.mark.parametrize("name", ["modelnet40", "shapenetpart"])
def test_floor_with_y_up_is_unknown(request, name):
    assert_unknown(request.getfixturevalue(name), make_floor(0)[:, [1, 2, 0]], "bare plane")


@pytest.mark.parametrize("name", ["modelnet40", "shapenetpart"])
def test_tile_without_units_is_unknown(request, name):
    assert_unknown(request.getfixturevalue(name), make_tile(0), "whole scene")


def test_sparse_tile_in_declared_meters_is_unknown(modelnet40):
    assert_unknown(modelnet40, pf.Cloud(make_tile(0)[:1000], unit_lengths=(1, 1, 1)), "m across")


@needs_shared
@pytest.mark.parametrize("name", ["oakland/train/oakland_part2_aj.laz", "airborne/ahn_2397_9705.laz"])
def test_real_tile_is_unknown(modelnet40, name):
    assert_unknown(modelnet40, SHARED_DIRECTORY / "data/scenes" / name, "whole scene")


@pytest.mark.parametrize(
    "points",
    [
        CHAIR,
        CHAIR * 1000 + [5e5, 5.4e6, 300],
        CHAIR + np.array([0, 0, 3]),
        make_slab((0.9, 0.04, 2)),
        make_slab((450, 150, 20)),
        make_floor(0, size=(1, 2), noise=0)[:, [0, 2, 1]],
    ],
    ids=["chair", "georeferenced millimeters", "camera frame", "door", "keyboard", "curtain"],
)
def test_object_is_unknown_only_by_novelty(modelnet40, points):
    prediction = modelnet40.predict(points)
    assert prediction.unknown == (prediction.novelty > 1)


def test_flying_pixels_that_set_the_extent_are_unknown(modelnet40):
    chair = CHAIR / np.ptp(CHAIR, axis=0).max() + [0, 0, 2]
    flying_pixels = chair[:50] * np.random.default_rng(1).uniform(2, 3.5, (50, 1)) / chair[:50, 2:]
    assert_unknown(modelnet40, np.vstack([chair[:1000], flying_pixels]), "flying pixels")


@needs_shared
def test_flying_pixels_that_change_the_class_are_unknown(modelnet40):
    assert_unknown(modelnet40, SHARED_DIRECTORY / "regressions/depth_flying_pixels.ply", "flying pixels")


def test_novel_shape_has_a_reason_and_no_warning(modelnet40):
    assert "unlike the training data" in modelnet40.predict(make_random_cloud(0, 1000)).unknown_reason


@pytest.fixture(scope="module")
def terrain_model(tmp_path_factory):
    points = [make_tile(seed) for seed in range(3)] + [make_floor(seed) for seed in range(3)]
    clouds = [add_intensity(cloud, 255) for cloud in points]
    path = tmp_path_factory.mktemp("model") / "terrain.safetensors"
    model = pf.Classifier(epochs=1, features=["intensity"], validation=0, verbose=False)
    model.fit(clouds, ["town"] * 3 + ["floor"] * 3).save(path)
    return pf.load(path)


def add_intensity(points, scale):
    return pf.Cloud(points, {"intensity": scale * np.random.default_rng(0).random(len(points))}, unit_lengths=(1, 1, 1))


@pytest.mark.parametrize("points", [make_tile(9), make_floor(9)], ids=["tile", "floor"])
def test_model_accepts_the_layouts_of_its_training_data(terrain_model, points):
    prediction = terrain_model.predict(add_intensity(points, 200))
    assert prediction.unknown == (prediction.novelty > 1)


@pytest.mark.parametrize("scale", [1, 65535])
def test_intensity_on_another_scale_is_unknown(terrain_model, scale):
    assert_unknown(terrain_model, add_intensity(make_floor(9), scale), "another scale")
