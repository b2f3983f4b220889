import numpy as np
import pytest

import pointfold as pf
from pointfold.ops.blocks import sort_into_blocks
from pointfold.ops.blocks.lattice import MISSING, VOXEL_UNITS
from pointfold.transforms.scenes.context import ContextRaster
from pointfold.transforms.scenes.coordinates import get_scene_points
from pointfold.transforms.scenes.features import SceneFeatures
from pointfold.transforms.scenes.tiles import MAX_TILE_BLOCKS, build_tile, split_into_tiles

POSITIONS = np.indices((120, 120)).reshape(2, -1).T * 2.0 + 0.5


def build_whole_tile(heights, fields=None, names=()):
    """Return the tile of a 240 m square with voxels of 1 m, and each of its points' rows."""
    cloud = pf.Cloud(np.c_[POSITIONS, heights], fields or {})
    features = SceneFeatures(names)
    blocks = sort_into_blocks(cloud.points, 1.0)
    values = features.read(cloud)[blocks.rows]
    raster = ContextRaster(features.is_standardized)
    raster.add_points(blocks, values)
    return build_tile(blocks, values, np.arange(len(blocks.keys)), raster), blocks.rows


def get_central_terrain(heights):
    tile, _ = build_whole_tile(heights)
    return tile.terrain[tile.keys.tolist().index([3, 3]), 6, 6] / VOXEL_UNITS  # The cell from 120 to 124 m.


def test_the_widest_opening_passes_under_a_wide_roof():
    is_roof = (np.abs(POSITIONS - 120) < 60).all(1)
    assert get_central_terrain(8.0 * is_roof)[[1, 5]].tolist() == [8, 0]


def test_the_openings_follow_a_steep_slope():
    assert get_central_terrain(0.8 * POSITIONS[:, 0])[1::2] == pytest.approx(0.8 * 120.5, abs=0.01)


def test_a_low_noise_point_does_not_lower_the_terrain():
    heights = np.where((POSITIONS == 110.5).all(1), -40.0, 0)
    assert not get_central_terrain(heights).any()


def read_channels(fields, *names):
    return build_whole_tile(np.zeros(len(POSITIONS)), fields, names)[0].features


@pytest.mark.parametrize("scale", [np.uint16(256), np.uint16(257), 1 / 255, 1.0])
def test_color_does_not_depend_on_its_bit_depth(scale):
    colors = np.random.default_rng(0).integers(2, 256, (len(POSITIONS), 3)).astype(np.uint8)
    np.testing.assert_array_equal(read_channels({"rgb": colors * scale}, "rgb"), read_channels({"rgb": colors}, "rgb"))


def test_intensity_does_not_depend_on_the_sensor_gain():
    intensity = np.random.default_rng(0).uniform(0.01, 1, len(POSITIONS))
    expected = read_channels({"intensity": intensity}, "intensity")
    np.testing.assert_allclose(read_channels({"intensity": 60_000 * intensity}, "intensity"), expected, atol=3)
    assert expected.std() == pytest.approx(1024, rel=0.05)


@pytest.mark.parametrize("value", [0, 1, 255])
def test_constant_fields_count_as_missing(value):
    names = "red", "green", "blue", "intensity", "return_number", "number_of_returns"
    fields = {name: np.full(len(POSITIONS), value, np.uint16) for name in names}
    assert (read_channels(fields, "rgb", "intensity", "returns") == MISSING).all()


def test_tiles_cover_each_block_once_within_their_limits():
    generator = np.random.default_rng(0)
    keys = np.unique(np.r_[generator.integers(-70, 70, (500, 2)), [[10**6, -(10**6)]]], axis=0)
    point_counts = generator.integers(1, 100, len(keys))
    tiles = list(split_into_tiles(keys, point_counts, 2000))
    assert sorted(np.concatenate(tiles)) == list(range(len(keys)))
    assert all(
        point_counts[tile].sum() <= 2000 and np.ptp(keys[tile], axis=0).max() < MAX_TILE_BLOCKS for tile in tiles
    )


def test_noise_rows_are_left_out_unless_their_code_is_a_class():
    cloud = pf.Cloud(np.ones((2, 3)), noise=np.array([True, False]))
    assert np.isnan(get_scene_points(cloud, None, ("2", "6"))[:, 0]).tolist() == [True, False]
    assert np.isfinite(get_scene_points(cloud, None, ("2", "6+7"))).all()
