import numpy as np
import pytest
import trimesh
from helpers import make_furniture, make_random_cloud, write_file
from scipy.spatial.transform import Rotation

import pointfold as pf
from pointfold.visualization.figures import Box
from pointfold.visualization.layers import DisplaySample

POINTS = make_random_cloud(0, 512)
CUBE = trimesh.creation.box()


def get_layers(*arguments, **options):
    return pf.view(*arguments, **options).sections[0][1][0].layers


def make_parts(cloud, labels, face_labels=None):
    return pf.Parts(cloud, labels, np.linspace(0, 1, len(cloud)), {0: "seat", 1: "leg"}, face_labels, None, False)


def compute_area_fractions(layers):
    areas = {layer.name: pf.Cloud(layer.points, faces=layer.faces).compute_face_areas().sum() for layer in layers}
    return {name: area / sum(areas.values()) for name, area in areas.items()}


def test_integer_field_gives_a_layer_for_each_value():
    layers = get_layers(pf.Cloud(POINTS, {"id": np.tile([3, 3, 7, np.nan], 128)}), color="id")
    assert {layer.name: len(layer.points) for layer in layers} == {"3": 256, "7": 128, "no label": 128}


def test_continuous_field_gives_a_color_scale():
    (layer,) = get_layers(pf.Cloud(POINTS, {"time": POINTS[:, 0]}), color="time")
    assert np.corrcoef(layer.color, layer.points[:, 0])[0, 1] == pytest.approx(1)


def test_colors_of_the_cloud_are_the_default():
    (layer,) = get_layers(pf.Cloud(POINTS, {"colors": np.abs(POINTS)}))
    assert layer.color.shape == (512, 3)


def test_error_colors_compare_with_the_sidecar(tmp_path):
    np.save(tmp_path / "a.npy", POINTS)
    write_file(tmp_path / "a.seg", "seat\n" * 492 + "leg\n" * 15 + "shade\n" * 5)
    layers = get_layers(make_parts(pf.read(tmp_path / "a.npy"), np.zeros(512, int)), color="error")
    assert {layer.name: len(layer.points) for layer in layers} == {"correct": 492, "incorrect": 20}


def test_segmenter_colors_by_predicted_part(segmenter):
    points = make_furniture(1, seed=2)[0][0]
    expected = {name for name, point_count in segmenter.predict(points).counts().items() if point_count}
    assert {layer.name for layer in get_layers(points, segmenter)} == expected


def test_classifier_titles_the_plot_and_lists_probabilities(classifier):
    plot, table = pf.view(POINTS, classifier).sections[0][1]
    label = classifier.predict(POINTS).label
    assert plot.title.startswith(label)
    assert table.rows[1][0] == label


@pytest.mark.parametrize("color", ["error", "part"])
def test_prediction_colors_need_a_segmenter(color):
    with pytest.raises(pf.PointfoldError, match="needs a segmenter"):
        pf.view(POINTS, color=color)


@pytest.mark.parametrize("mask_name", ["withheld", "noise"])
def test_excluded_rows_are_not_shown(mask_name):
    is_excluded = np.arange(512) < 100
    layers = get_layers(pf.Cloud(POINTS, {"excluded": is_excluded}, **{mask_name: is_excluded}), color="excluded")
    assert {layer.name: len(layer.points) for layer in layers} == {"False": 412}


def test_axes_with_different_units_are_shown_in_meters():
    (expected,) = get_layers(POINTS)
    (actual,) = get_layers(pf.Cloud(POINTS / [1, 1, 0.3048], unit_lengths=(1, 1, 0.3048)))
    np.testing.assert_allclose(np.ptp(actual.points, axis=0), np.ptp(expected.points, axis=0), rtol=1e-3)


def test_mesh_is_a_surface_in_the_unit_ball():
    (layer,) = get_layers(pf.Cloud(CUBE.vertices + 1000, faces=CUBE.faces))
    assert len(layer.faces) == 12
    assert np.linalg.norm(layer.points, axis=1).max() == pytest.approx(1)


def test_surface_is_colored_by_predicted_face_labels():
    parts = make_parts(pf.Cloud(CUBE.vertices, faces=CUBE.faces), np.zeros(8, int), np.repeat([0, 1], [9, 3]))
    assert compute_area_fractions(get_layers(parts)) == pytest.approx({"seat": 0.75, "leg": 0.25})


def test_surface_is_colored_by_face_errors():
    parts = make_parts(pf.Cloud(CUBE.vertices, faces=CUBE.faces), np.zeros(8, int), np.repeat([0, 1], [9, 3]))
    layers = get_layers(parts, color="error", labels=["seat"] * 12)
    assert compute_area_fractions(layers) == pytest.approx({"correct": 0.75, "incorrect": 0.25})


def test_vertex_label_colors_a_third_of_each_adjacent_triangle():
    layers = get_layers(pf.Cloud(CUBE.vertices, {"id": np.arange(8) == 0}, CUBE.faces), color="id")
    assert compute_area_fractions(layers)["True"] == pytest.approx(np.count_nonzero(CUBE.faces == 0) / 36)


def test_continuous_face_field_is_constant_within_each_triangle():
    values = np.linspace(0, 1, 12)
    (layer,) = get_layers(pf.Cloud(CUBE.vertices, faces=CUBE.faces, face_fields={"stress": values}), color="stress")
    np.testing.assert_array_equal(layer.color[layer.faces], np.tile(values, (3, 1)).T)


@pytest.mark.parametrize("coordinate", [np.nan, 1e4])
def test_surface_omits_invalid_and_outlying_triangles(coordinate):
    points = np.concatenate([CUBE.vertices, coordinate + np.eye(3) / 100])
    (layer,) = get_layers(pf.Cloud(points, faces=[*CUBE.faces, [8, 9, 10]]))
    assert len(layer.faces) == 12


def test_mesh_with_extreme_overdraw_is_shown_as_points():
    (layer,) = get_layers(pf.Cloud(POINTS, faces=np.random.default_rng(0).integers(0, 512, (10_000, 3))))
    assert layer.faces is None


@pytest.mark.parametrize("up", ["+z", "+y", "-x"])
def test_transformed_box_has_the_corners_of_its_mesh(up):
    box = Box(np.array([5e5, 2, 3]), np.array([1, 2, 3]), Rotation.from_rotvec([0.3, 0.2, 0.9]).as_matrix())
    mesh = pf.Cloud(box.center + (CUBE.vertices * box.size) @ box.rotation, faces=CUBE.faces)
    sample = DisplaySample.from_cloud(mesh, up, 1000, max_triangle_count=12)
    outline = sample.transform_box(box).compute_outline()
    distances = np.linalg.norm(outline[:, None] - sample.surface.points, axis=2)
    assert np.nanmin(distances, axis=0).max() < 1e-6


def test_box_outline_has_four_edges_along_each_axis():
    edges = np.diff(Box(np.zeros(3), np.array([1, 2, 3]), np.eye(3)).compute_outline(), axis=0)
    lengths = np.linalg.norm(edges, axis=1)
    assert sorted(lengths[np.isfinite(lengths)]) == [1] * 4 + [2] * 4 + [3] * 4
