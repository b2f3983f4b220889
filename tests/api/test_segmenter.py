"""Training, prediction and evaluation of a segmenter."""

import numpy as np
import pytest
import trimesh
from helpers import DEGENERATE_CLOUDS, make_furniture, make_random_cloud

import pointfold as pf

pytestmark = pytest.mark.filterwarnings("ignore:.*the pretrained model's .* classes")

CLOUDS, PART_LABELS, CATEGORIES = make_furniture(5, 2)
CHAIR = CLOUDS[0]
TABLE = CLOUDS[-1]


def make_box(height):
    """Return a box mesh and the part name of each face."""
    box = trimesh.creation.box([1, 1.5, height])
    return pf.Cloud(box.vertices, faces=box.faces), np.where(box.face_normals[:, 2] > 0.5, "lid", "body")


@pytest.fixture(scope="module")
def dense_chair():
    """A chair of 20,000 points, with two non-finite rows and one outlier, and its part names."""
    (points,), (part_names,), _ = make_furniture(1, 3, 20_000, ["chair"])
    points[5] = np.nan, 0, 0
    points[9000] = 0, np.inf, 0
    points[7] = 1e6
    return points, part_names


@pytest.fixture(scope="module")
def box_segmenter():
    meshes, face_labels = zip(*map(make_box, [0.6, 0.8, 1.0, 1.2]), strict=True)
    return pf.Segmenter(epochs=200, validation=0).fit(meshes, face_labels)


@pytest.fixture(scope="module")
def uncategorized_segmenter():
    """Trained on chairs and tables as one category, in which only the chairs have a back."""
    clouds, part_labels, _ = make_furniture(6, 0, 512, ["chair", "table"])
    return pf.Segmenter(init="shapenetpart", epochs=60, points=256, validation=0).fit(clouds, part_labels)


@pytest.mark.parametrize("infer_category", [False, True])
def test_segments_unseen_clouds(segmenter, infer_category):
    assert segmenter.evaluate(CLOUDS, PART_LABELS, CATEGORIES, infer_category=infer_category).instance_miou > 0.8


def test_category_is_predicted_by_default(segmenter):
    assert segmenter.predict(CHAIR).category == "chair"


def test_category_restricts_the_parts(segmenter):
    parts = segmenter.predict(CHAIR, "Lamp")
    assert {parts.names[label] for label in parts.labels} <= {"base", "leg", "shade"}


def test_misspelled_category_gets_a_suggestion(segmenter):
    with pytest.raises(pf.PointfoldError, match="Did you mean 'chair'"):
        segmenter.predict(CHAIR, "chiar")


def test_every_row_of_a_dense_cloud_is_labeled(segmenter, dense_chair):
    points, expected = dense_chair
    parts = segmenter.predict(points)
    actual = np.array([parts.names.get(label, "") for label in parts.labels])
    assert np.mean(actual == expected) > 0.9
    assert parts.confidence.max() <= 1
    assert parts.face_labels is None


def test_only_non_finite_rows_are_unlabeled(segmenter, dense_chair):
    parts = segmenter.predict(dense_chair[0])
    assert np.flatnonzero(parts.labels < 0).tolist() == [5, 9000]
    assert np.flatnonzero(parts.confidence == 0).tolist() == [5, 9000]


def test_labels_follow_the_row_order(segmenter, dense_chair):
    points, _ = dense_chair
    order = np.random.default_rng(0).permutation(len(points))
    np.testing.assert_array_equal(segmenter.predict(points[order]).labels, segmenter.predict(points).labels[order])


@pytest.mark.parametrize("name", DEGENERATE_CLOUDS)
def test_degenerate_cloud_gets_valid_labels(segmenter, name):
    parts = segmenter.predict(DEGENERATE_CLOUDS[name])
    assert set(parts.labels) <= set(parts.names)
    assert (parts.confidence > 0).all()


def test_split_by_segments_each_object_separately(segmenter):
    cloud = pf.Cloud(np.vstack([CHAIR, TABLE + 9]), {"id": np.repeat([12, 3], 512)})
    expected = np.concatenate([segmenter.predict(CHAIR).labels, segmenter.predict(TABLE).labels])
    assert np.mean(segmenter.predict(cloud, split_by="id").labels == expected) > 0.995


def test_merged_result_is_unknown_if_any_object_is(segmenter):
    noise = np.random.default_rng(0).uniform(8, 10, (512, 3))
    cloud = pf.Cloud(np.vstack([CHAIR, noise]), {"id": np.repeat([1, 2], 512)})
    parts = segmenter.predict(cloud, split_by="id")
    assert parts.unknown
    assert parts.unknown_reason == segmenter.predict(noise).unknown_reason


def test_partly_labeled_clouds_teach_their_original_ids():
    intensities = [make_random_cloud(seed + 50, 400)[:, 0] for seed in range(7)]
    clouds = [pf.Cloud(make_random_cloud(seed, 400), {"intensity": intensities[seed]}) for seed in range(7)]
    targets = [np.where(intensity > 0, 40, 6) for intensity in intensities]
    sparse_targets = [np.where(np.arange(400) % 4, 255, target) for target in targets]
    segmenter = pf.Segmenter(epochs=120, ignore_label=255, features="intensity", validation=0)
    parts = segmenter.fit(clouds[1:], sparse_targets[1:]).predict(clouds[0])
    assert parts.names == {6: "6", 40: "40"}
    assert parts.category is None
    assert np.mean(parts.labels == targets[0]) > 0.9


def test_mesh_gets_face_labels_and_vertex_labels(box_segmenter):
    mesh, expected = make_box(0.7)
    parts = box_segmenter.predict(mesh)
    assert [parts.names[label] for label in parts.face_labels] == expected.tolist()
    assert len(parts.labels) == 8


def test_face_labels_are_saved(box_segmenter, tmp_path):
    parts = box_segmenter.predict(make_box(0.7)[0])
    parts.save(tmp_path / "box.ply")
    np.testing.assert_array_equal(pf.read(tmp_path / "box.ply").face_fields["scalar_label"], parts.face_labels)


def test_mesh_accuracy_is_weighted_by_area(box_segmenter):
    mesh, _ = make_box(0.7)
    lid_fraction = 1.5 / mesh.compute_face_areas().sum()
    assert box_segmenter.evaluate([mesh], [["body"] * 12]).accuracy == pytest.approx(1 - lid_fraction)


def test_evaluate_matches_targets_by_id(segmenter):
    assert segmenter.evaluate([CHAIR], [segmenter.predict(CHAIR).labels]).instance_miou == 1


def test_part_names_match_in_any_letter_case():
    segmenter = pf.Segmenter(epochs=1, validation=0).fit(CLOUDS[:2], [PART_LABELS[0], np.char.upper(PART_LABELS[1])])
    assert sorted(segmenter.predict(CLOUDS[2]).names.values()) == ["back", "leg", "top"]
    expected = segmenter.evaluate([CLOUDS[2]], [PART_LABELS[2]])
    assert segmenter.evaluate([CLOUDS[2]], [np.char.title(PART_LABELS[2])]) == expected


def test_only_an_optional_part_has_a_minimum_fraction(uncategorized_segmenter):
    metadata = uncategorized_segmenter.model.metadata
    min_fractions = dict(zip([part.name for part in metadata.parts], metadata.min_part_fractions, strict=True))
    assert min_fractions["leg"] == min_fractions["top"] == 0
    assert 0.05 < min_fractions["back"] < 0.25


@pytest.mark.parametrize("point_count", [1000, 9000])
def test_optional_part_of_ordinary_size_is_kept(uncategorized_segmenter, point_count):
    (chair,), _, _ = make_furniture(1, 5, point_count, ["chair"])
    assert uncategorized_segmenter.predict(chair).counts()["back"] > 0.15 * point_count


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_huge_coordinate_changes_no_other_label(segmenter):
    cloud = 1e-12 * make_furniture(1, seed=7)[0][0].astype(np.float64)
    labels = segmenter.predict(np.vstack([cloud, [[1e300, 0, 0]]])).labels
    assert np.array_equal(labels[:-1], segmenter.predict(cloud).labels)
