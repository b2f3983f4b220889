import numpy as np
import pytest
from helpers import write_file

import pointfold as pf
from pointfold.core.scene_classes import parse_class_groups
from pointfold.core.settings import Settings
from pointfold.datasets.scenes.measurement import choose_voxel_size
from pointfold.datasets.scenes.sources import find_scene_sources
from pointfold.datasets.scenes.split import BUFFER_UNITS, split_blocks
from pointfold.datasets.scenes.synthetic import generate_scene
from pointfold.datasets.scenes.training_data import prepare_training_data
from pointfold.ops.blocks.lattice import BLOCK_UNITS

POINTS = np.random.default_rng(0).uniform(0, [100, 100, 1], (3000, 3))
LABELS = np.arange(3000) % 5


def prepare(data, labels=None, **settings):
    return prepare_training_data(find_scene_sources(data, labels), Settings(**settings), lambda fraction: None)


@pytest.mark.parametrize("classes", ["2, 3+04+5,6", [2, "3+4+5", 6.0], [2, [3, 4, 5], np.int64(6)]])
def test_class_groups_have_one_form(classes):
    assert parse_class_groups(classes) == ("2", "3+4+5", "6")


@pytest.mark.parametrize("classes", ["", "2,,3", "2+", "2,3+2", "-1,2", [[], 2]])
def test_malformed_class_groups_are_rejected(classes):
    with pytest.raises(pf.PointfoldError, match="classes"):
        parse_class_groups(classes)


def test_every_code_but_zero_is_a_class_by_default():
    assert list(prepare(POINTS, LABELS).names) == [1, 2, 3, 4]


def test_merged_codes_count_under_the_first():
    data = prepare(POINTS, LABELS, classes="4+1,2")
    assert list(data.names) == [4, 2]
    assert data.block_class_counts.sum(0).tolist() == [1200, 600]


def test_text_labels_are_numbered_from_one():
    assert prepare(POINTS, np.array(["tree", "road", ""])[LABELS % 3]).names == {1: "road", 2: "tree"}


def test_a_class_without_points_gives_a_warning():
    with pytest.warns(pf.PointfoldWarning, match="class 9"):
        prepare(POINTS, LABELS, classes="1,2,9")


@pytest.mark.parametrize(
    ("labels", "message"), [(None, "labels"), (LABELS * 0, "two classes"), (LABELS[:5], "5 labels")]
)
def test_data_without_usable_labels_is_rejected(labels, message):
    with pytest.raises(pf.PointfoldError, match=message):
        prepare(POINTS, labels)


def test_only_features_with_real_values_are_selected():
    cloud = pf.Cloud(POINTS, {"intensity": POINTS[:, 0], "rgb": np.zeros((3000, 3), np.uint8)})
    assert prepare([cloud, POINTS], [LABELS, LABELS]).settings.features == ("intensity",)


@pytest.mark.parametrize(("name", "message"), [("rgb", "absent or constant"), ("amplitud", "Did you mean 'amplitude'")])
def test_a_requested_feature_must_have_values(name, message):
    with pytest.raises(pf.PointfoldError, match=message):
        prepare(pf.Cloud(POINTS, {"amplitude": POINTS[:, 0]}), LABELS, features=name)


def test_the_voxel_size_follows_the_density():
    points = np.random.default_rng(0).uniform(0, [40, 40, 0.01], (40_000, 3))
    assert choose_voxel_size([points[:10_000]]) / choose_voxel_size([points]) == pytest.approx(2, rel=0.3)


def test_semantic_kitti_sweeps_have_their_split_and_low_label_bits(tmp_path):
    for sequence in "00", "08", "11":
        write_file(tmp_path / sequence / "velodyne/000000.bin", np.c_[POINTS, POINTS[:, 2]].astype("<f4").tobytes())
    for sequence in "00", "08":
        labels = np.where(LABELS > 1, 10, 40) + (LABELS << 16)
        write_file(tmp_path / sequence / "labels/000000.label", labels.astype("<u4").tobytes())
    assert [source.split for source in find_scene_sources(tmp_path)] == [None, "test"]
    data = prepare(tmp_path)
    assert data.names == {10: "car", 40: "road"}
    assert data.block_class_counts.sum() == len(POINTS)


def test_overlapping_scenes_hold_out_the_same_locations():
    data = prepare([POINTS, POINTS + np.array([20, 0, 0])], [LABELS, LABELS], voxel_size=0.3, validation=0.2)
    keys, is_validation = data.store.blocks.keys, data.split.is_validation
    assert not set(map(tuple, keys[is_validation])) & set(map(tuple, keys[~is_validation]))
    assert data.block_class_counts[is_validation].sum() / data.block_class_counts.sum() == pytest.approx(0.2, abs=0.05)


def test_labels_in_the_buffer_of_a_validation_block_are_excluded():
    keys = np.array([[0, 0], [1, 0]])
    split = split_blocks(keys, np.array([[90, 90], [10, 10]]), 0.1, 0)
    coordinates = np.array(
        [[BLOCK_UNITS - BUFFER_UNITS - 1, 0, 0], [BLOCK_UNITS - BUFFER_UNITS, 0, 0], [4000, 4000, 0]]
    )
    assert split.find_excluded_points(np.array([0, 0, 1]), coordinates).tolist() == [False, True, True]


def test_the_only_block_of_a_class_is_not_held_out():
    keys = np.c_[np.arange(10), np.zeros(10, int)]
    counts = np.c_[np.full(10, 100), np.arange(10) == 3]
    assert not any(split_blocks(keys, counts, 0.5, seed).is_validation[3] for seed in range(8))


def test_a_generated_scene_depends_on_its_seed_alone():
    first, second = (generate_scene(3, 60, 2, buildings=20) for _ in range(2))
    np.testing.assert_array_equal(first.points, second.points)
    assert set(first.field("classification")) == {1, 2, 5, 6}
