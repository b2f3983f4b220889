"""Streaming gives the labels of the whole scene in memory, however the scene is stored."""

import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scene_files import make_survey, read_classes, read_tile, split_into_quadrants, write_tile

import pointfold as pf
from pointfold.inference.scenes import spilled_scene, stream, tiling
from pointfold.inference.scenes.footprints import Footprint
from pointfold.inference.scenes.neighbor_context import find_copies
from pointfold.inference.scenes.predictor import SortedPoints
from pointfold.inference.scenes.spill import BlockSpill, read_blocks
from pointfold.io.las import read_header
from pointfold.io.las.wkt import get_crs_definition, is_same_crs
from pointfold.ops.blocks import sort_into_blocks

SURVEY = make_survey()
QUADRANTS = split_into_quadrants(SURVEY)


@pytest.fixture(scope="module")
def expected(scene_segmenter):
    return scene_segmenter.predict(SURVEY)


def write_tiles(directory, masks, **options):
    return [write_tile(directory / f"{index}.laz", SURVEY, mask, **options) for index, mask in enumerate(masks)]


def get_neighbor_names(results):
    return {result.path.name: sorted(path.name for path in result.neighbors) for result in results}


def assert_same_prediction(path, expected, rows):
    tile = read_tile(path)
    np.testing.assert_array_equal(tile.classification, expected.labels[rows])
    np.testing.assert_array_equal(tile.confidence, expected.confidence[rows])


def test_shuffled_rows_in_many_chunks_and_tiles(scene_segmenter, expected, tmp_path, monkeypatch, two_threads):
    monkeypatch.setattr(spilled_scene, "CHUNK_SIZE", 1500)
    monkeypatch.setattr(tiling, "MAX_TILE_BYTES", 9_000_000)
    order = np.random.default_rng(0).permutation(len(SURVEY))
    path = write_tile(tmp_path / "in.laz", SURVEY, order)
    (result,) = scene_segmenter.predict_file(path, tmp_path / "out.laz", confidence=True)
    assert_same_prediction(result.output, expected, order)
    assert result.counts == expected.counts()
    assert result.novelty == pytest.approx(expected.novelty)


@pytest.mark.parametrize("buffer", [0, 5, 20])
def test_neighbors_leave_no_seams_and_buffers_double_no_points(scene_segmenter, expected, tmp_path, buffer):
    masks = split_into_quadrants(SURVEY, buffer)
    write_tiles(tmp_path / "in", masks)
    results = scene_segmenter.predict_file(tmp_path / "in", tmp_path / "out", confidence=True)
    for result, mask in zip(results, masks, strict=True):
        assert_same_prediction(result.output, expected, mask)


def test_evicted_files_are_read_again(scene_segmenter, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "MAX_SPILLED_FILES", 1)
    write_tiles(tmp_path / "in", QUADRANTS)
    results = scene_segmenter.predict_file(tmp_path / "in", tmp_path / "out", confidence=True)
    for result, mask in zip(results, QUADRANTS, strict=True):
        assert_same_prediction(result.output, expected, mask)


def test_header_bounds_are_not_used(scene_segmenter, expected, tmp_path):
    for path in write_tiles(tmp_path / "in", QUADRANTS):
        content = bytearray(path.read_bytes())
        struct.pack_into("<6d", content, 179, *[0] * 6)
        path.write_bytes(content)
    results = scene_segmenter.predict_file(tmp_path / "in", tmp_path / "out", confidence=True)
    assert_same_prediction(results[0].output, expected, QUADRANTS[0])


def test_copies_that_were_rounded_differently_are_recognized():
    generator = np.random.default_rng(0)
    originals, others = generator.integers(0, 8192, (2, 3000, 3)).astype(np.int32)
    assert find_copies(originals + generator.integers(-2, 3, originals.shape), originals).all()
    assert not find_copies(others, originals).any()


@pytest.mark.parametrize("height", [1, 30])
def test_tiles_fit_the_budget_by_their_voxels(monkeypatch, height):
    monkeypatch.setattr(tiling, "MAX_TILE_BYTES", 100_000_000)
    points = np.random.default_rng(0).uniform(0, (160, 160, height), (200_000, 3))
    footprint = Footprint.from_blocks(sort_into_blocks(points, 1.0))
    voxel_count = len(np.unique(points.astype(np.int64) @ (1, 1000, 1000_000)))
    assert footprint.estimate_voxel_counts().sum() == pytest.approx(voxel_count, rel=0.35)
    tiles = tiling.plan_tiles(footprint, footprint.keys, 1)
    assert (len(tiles) == 1) == (height == 1)
    assert all(tile.byte_count <= 100_000_000 or tile.is_core.sum() == 1 for tile in tiles)
    assert sorted(index for tile in tiles for index in tile.indices[tile.is_core]) == list(range(len(footprint.keys)))


def test_files_in_different_coordinate_systems_are_not_neighbors(scene_segmenter, tmp_path):
    write_tiles(tmp_path, QUADRANTS[:2])
    write_tile(tmp_path / "other.laz", SURVEY, QUADRANTS[2], epsg=32632)
    names = get_neighbor_names(scene_segmenter.predict_file(tmp_path))
    assert names == {"0.laz": ["1.laz"], "1.laz": ["0.laz"], "other.laz": []}


def test_geotiff_keys_and_wkt_can_name_the_same_coordinate_system(tmp_path):
    paths = [write_tile(tmp_path / f"{number}.las", SURVEY, slice(9), point_format=number) for number in (1, 6)]
    assert is_same_crs(*(get_crs_definition(read_header(path)) for path in paths))


def test_a_repeat_survey_gets_context_only_from_its_own_tiles(scene_segmenter, tmp_path):
    for year, survey in ("2019", SURVEY), ("2024", make_survey(seed=2)):
        for name, mask in zip(("a", "b"), split_into_quadrants(survey), strict=False):
            write_tile(tmp_path / f"{name}_{year}.laz", survey, mask)
    names = get_neighbor_names(scene_segmenter.predict_file(tmp_path))
    assert names["a_2019.laz"] == ["b_2019.laz"]
    assert names["b_2024.laz"] == ["a_2024.laz"]


def test_a_thinned_copy_is_not_a_neighbor(scene_segmenter, tmp_path):
    write_tiles(tmp_path, [slice(0, None, 2), slice(0, None, 6)])
    assert get_neighbor_names(scene_segmenter.predict_file(tmp_path)) == {"0.laz": [], "1.laz": []}


def test_formats_may_be_mixed_among_neighbors(scene_segmenter, expected, tmp_path):
    write_tiles(tmp_path / "in", QUADRANTS[:3])
    fields = {name: values[QUADRANTS[3]] for name, values in SURVEY.fields.items()}
    pf.io.write(pf.Cloud(SURVEY.points[QUADRANTS[3]], fields), tmp_path / "in" / "3.ply", {}, {})
    scene_segmenter.predict_file(tmp_path / "in", tmp_path / "out")
    np.testing.assert_array_equal(pf.read(tmp_path / "out" / "3.ply").field("label"), expected.labels[QUADRANTS[3]])
    np.testing.assert_array_equal(read_classes(tmp_path / "out" / "0.laz"), expected.labels[QUADRANTS[0]])


def test_a_bad_file_is_reported_after_the_rest_are_written(scene_segmenter, tmp_path):
    paths = write_tiles(tmp_path / "in", QUADRANTS[:3])
    paths[0].write_bytes(paths[0].read_bytes()[:2000])
    with pytest.raises(pf.PointfoldError, match=r"0\.laz"):
        scene_segmenter.predict_file(tmp_path / "in", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["1.laz", "2.laz"]


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_an_empty_tile_is_valid(scene_segmenter, tmp_path, suffix):
    write_tiles(tmp_path / "in", QUADRANTS[:1])
    path = write_tile(tmp_path / "in" / f"empty{suffix}", SURVEY, slice(0), offsets=(0, 0, 0))
    scene_segmenter.predict_file(tmp_path / "in", tmp_path / "out")
    assert len(read_tile(tmp_path / "out" / path.name)) == 0
    assert scene_segmenter.evaluate(tmp_path / "in").count > 0
    assert len(scene_segmenter.predict(path).labels) == 0


@pytest.mark.parametrize("epsg", [4326, None])
def test_degrees_are_refused_whether_declared_or_not(scene_segmenter, tmp_path, epsg):
    cloud = pf.Cloud((SURVEY.points - SURVEY.points.min(0)) * (1e-5, 1e-5, 1) + (3, 43, 0))
    path = write_tile(tmp_path / "in.las", cloud, epsg=epsg, scale=1e-7)
    with pytest.raises(pf.PointfoldError, match="degrees"):
        scene_segmenter.predict_file(path, tmp_path / "out.las")
    assert list(tmp_path.iterdir()) == [path]


def test_a_cloud_is_refused_in_place_of_a_file(scene_segmenter):
    with pytest.raises(pf.PointfoldError, match="call predict"):
        scene_segmenter.predict_file(SURVEY, Path("out.laz"))


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), chunk_count=st.integers(1, 5))
def test_a_spill_returns_the_points_of_any_blocks(seed, chunk_count):
    generator = np.random.default_rng(seed)
    points = generator.uniform(-70, 70, (300, 3))
    spill = BlockSpill(1)
    for rows in np.array_split(np.arange(len(points)), chunk_count):
        blocks = sort_into_blocks(points[rows], 1.0)
        spill.append(SortedPoints(blocks, rows[blocks.rows, None].astype(np.int16)))
    whole = sort_into_blocks(points, 1.0)
    is_selected = generator.random(len(whole.keys)) < 0.5
    is_selected[0] = True
    actual = read_blocks([spill], whole.keys[is_selected]).points
    mask = np.repeat(is_selected, np.diff(whole.offsets))
    np.testing.assert_array_equal(actual.blocks.coordinates, whole.coordinates[mask])
    np.testing.assert_array_equal(actual.features[:, 0], whole.rows[mask])
