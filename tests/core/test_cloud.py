import numpy as np
import pytest
from helpers import make_random_cloud

from pointfold.core.cloud import Cloud, format_label, mask_invalid_depth
from pointfold.core.errors import PointfoldError

CAMERA_VIEW = make_random_cloud(0, 1000) + np.array([0, 0, 2.0])


def append_zeros(points, row_count):
    return np.concatenate([points, np.zeros((row_count, 3), points.dtype)])


def get_excluded_rows(cloud):
    return np.flatnonzero(np.isnan(cloud.usable_points).all(1)).tolist()


@pytest.mark.parametrize("unit_lengths", [None, (1.0, 1.0, 1.0)])
def test_usable_points_are_not_copied_when_nothing_changes(unit_lengths):
    cloud = Cloud(CAMERA_VIEW, unit_lengths=unit_lengths)
    assert cloud.usable_points is cloud.points


def test_usable_points_are_in_meters():
    assert Cloud([[1, 1, 10]], unit_lengths=(1.0, 1.0, 0.3048)).usable_points.tolist() == [[1, 1, 3.048]]


def test_withheld_and_noise_rows_are_excluded_without_changing_points():
    cloud = Cloud(np.eye(3), withheld=np.array([True, False, False]), noise=np.array([False, False, True]))
    assert get_excluded_rows(cloud) == [0, 2]
    np.testing.assert_array_equal(cloud.points, np.eye(3))


@pytest.mark.parametrize("zero_count", [2, 400, 5000])
def test_depth_camera_zeros_are_excluded(zero_count):
    assert get_excluded_rows(Cloud(append_zeros(CAMERA_VIEW, zero_count))) == list(range(1000, 1000 + zero_count))


def test_zeros_are_excluded_despite_nan_rows_and_outliers_near_the_sensor():
    points = np.concatenate([CAMERA_VIEW, [[0.01, 0, 0.1], [0, 0.02, 0.3], [np.nan] * 3]])
    assert get_excluded_rows(Cloud(append_zeros(points, 2))) == [1002, 1003, 1004]


def test_zeros_of_a_rotating_lidar_are_excluded():
    random = np.random.default_rng(0)
    ring = random.uniform(2, 50, 5000) * np.exp(2j * np.pi * random.random(5000))
    points = np.column_stack([ring.real, ring.imag, np.full(5000, -1.7)])
    assert len(get_excluded_rows(Cloud(append_zeros(points, 30)))) == 30


def test_masking_keeps_the_dtype_of_an_array():
    assert mask_invalid_depth(append_zeros(CAMERA_VIEW.astype(np.float32), 9)).dtype == np.float32


@pytest.mark.parametrize(
    "points",
    [
        append_zeros(CAMERA_VIEW, 1),
        append_zeros(make_random_cloud(0, 1000), 400),
        append_zeros(np.abs(make_random_cloud(0, 1000)), 5),
        np.repeat(np.mgrid[-4:5, -4:5, -4:5].reshape(3, -1).T, 8, axis=0),
        np.zeros((50, 3)),
    ],
    ids=["single zero", "inside the object", "at a corner", "every point repeated", "only zeros"],
)
def test_an_object_keeps_its_points_at_the_origin(points):
    assert get_excluded_rows(Cloud(points)) == []


def test_mesh_vertices_at_the_origin_are_kept():
    assert get_excluded_rows(Cloud(append_zeros(CAMERA_VIEW, 400), faces=[[0, 1, 1000]])) == []


def test_objects_inherit_the_declarations_of_their_file():
    cloud = Cloud(
        np.ones((4, 3)),
        {"id": [2, 1, 2, 1]},
        up="+z",
        withheld=np.array([True, False, False, False]),
        noise=np.array([False, False, False, True]),
        unit_lengths=(2.0, 2.0, 3.0),
        is_geographic=True,
    )
    objects = [item for _, _, item in cloud.iter_objects("id")]
    assert [get_excluded_rows(item) for item in objects] == [[1], [0]]
    assert {(item.up, item.unit_lengths, item.is_geographic) for item in objects} == {("+z", (2, 2, 3), True)}


def test_a_nan_id_belongs_to_no_object():
    objects = Cloud(np.eye(3), {"id": [2, np.nan, 1]}).iter_objects("id")
    assert [(object_id, rows.tolist()) for object_id, rows, _ in objects] == [("1", [2]), ("2", [0])]


def test_fractional_ids_are_rejected():
    with pytest.raises(PointfoldError, match="does not hold ids"):
        list(Cloud(np.eye(3), {"id": [0.5, 1, 2]}).iter_objects("id"))


def test_field_names_match_without_case_or_prefix():
    assert Cloud(np.eye(3), {"scalar_Tree_ID": [1, 2, 3]}).field("tree id").tolist() == [1, 2, 3]


def test_equal_numbers_are_one_label():
    assert {format_label(value) for value in (3, 3.0, "3", np.float32(3))} == {"3"}
