import numpy as np
import pytest
import trimesh
from helpers import DEGENERATE_CLOUDS, make_furniture
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import chebyshev, legendre

from pointfold.core.cloud import Cloud
from pointfold.transforms.signature import SIGNATURE_LENGTH, SignatureIndex, compute_signature
from pointfold.transforms.signature_kernel import CODES_PER_UNIT, MOMENT_COUNT

(CHAIR,), _, _ = make_furniture(1, seed=0, points=1100, kinds=["chair"])


def compute_signatures(clouds):
    return np.stack([compute_signature(cloud if isinstance(cloud, Cloud) else Cloud(cloud)) for cloud in clouds])


def is_copy(first, second, use_size=False):
    return SignatureIndex(compute_signatures([first]), use_size).find_copies(compute_signatures([second]))[0]


def list_pairs(clouds):
    batches = SignatureIndex(compute_signatures(clouds), False).iter_matching_pairs()
    return sorted(sorted(pair) for left, right in batches for pair in zip(left, right, strict=True))


def test_moments_match_their_definition():
    points = CHAIR - CHAIR.mean(0)
    distances = np.linalg.norm(points, axis=1)
    directions = points / distances[:, None]
    distances /= distances.mean()
    radial = chebyshev.chebvander((1 - distances**2) / (1 + distances**2), 20).mean(0)[1:] / np.arange(1, 21)
    # By the addition theorem, the power of a degree is a sum of Legendre polynomials over pairs of points.
    sums = sum(
        distance * distances @ legendre.legvander(directions @ direction, 11)
        for distance, direction in zip(distances, directions, strict=True)
    )
    degrees = np.arange(12)
    angular = np.sqrt((2 * degrees + 1) * np.abs(sums)) / len(points) / (degrees + 1)
    expected = np.concatenate([radial, angular[2:]]) * CODES_PER_UNIT
    np.testing.assert_allclose(compute_signature(Cloud(CHAIR))[:MOMENT_COUNT], expected, atol=1)


@given(st.integers(0, 10_000), st.sampled_from([64, 500, 3000]), st.floats(1e-3, 1e3))
def test_copy_matches_after_jitter_rounding_shuffling_and_a_similarity(seed, point_count, scale):
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    for points in make_furniture(1, seed, point_count)[0]:
        copy = rng.permutation(points + rng.normal(0, 0.001, points.shape)).round(3)
        assert is_copy(points, copy @ rotation * scale + 5e6)


@pytest.mark.parametrize("point_count", [64, 512])
def test_similar_furniture_is_not_merged(point_count):
    assert list_pairs(make_furniture(75, seed=0, points=point_count)[0]) == []


def test_independent_samples_of_a_sphere_are_not_merged():
    points = np.random.default_rng(0).normal(size=(500, 256, 3))
    assert list_pairs(points / np.linalg.norm(points, axis=2, keepdims=True)) == []


def test_shared_far_outlier_does_not_merge_clouds():
    assert list_pairs([np.vstack([points, [[-9999.0] * 3] * 5]) for points in make_furniture(5, seed=0)[0]]) == []


def test_every_matching_pair_is_listed_once():
    assert list_pairs([CHAIR, CHAIR**2, CHAIR.round(3), CHAIR + 1]) == [[0, 2], [0, 3], [2, 3]]


@pytest.mark.parametrize(("scale", "expected"), [(1.001, True), (1.5, False), (0.5, False)])
def test_use_size_separates_clearly_different_sizes(scale, expected):
    assert is_copy(CHAIR, CHAIR * scale, use_size=True) == expected


def test_unusable_rows_are_ignored():
    assert is_copy(CHAIR, np.vstack([CHAIR, [[np.nan, 0, 0], [np.inf, 0, -np.inf]]]))


def test_mesh_matches_its_copy_with_unshared_vertices():
    faces = np.random.default_rng(0).integers(0, len(CHAIR), (400, 3))
    copy = Cloud(CHAIR[faces.ravel()].round(3), faces=np.arange(1200).reshape(-1, 3))
    assert is_copy(Cloud(CHAIR, faces=faces), copy)


@pytest.mark.parametrize("points", [DEGENERATE_CLOUDS["few points"], np.ones((50, 3)), np.full((50, 3), np.nan)])
def test_cloud_without_a_shape_matches_nothing(points):
    assert compute_signature(Cloud(points)).tolist() == [0] * SIGNATURE_LENGTH
    assert not is_copy(points, points)


@pytest.mark.parametrize(("height", "expected"), [(0.8002, True), (0.85, False), (0.9, False), (0.95, False)])
def test_box_meshes_match_only_at_the_same_proportions(height, expected):
    def compute_box_signature(box_height):
        box = trimesh.creation.box([1, 1.5, box_height])
        return compute_signature(Cloud(box.vertices, faces=box.faces))

    index = SignatureIndex([compute_box_signature(value) for value in (0.6, 0.8, 1.0, 1.2)], use_size=False)
    assert index.find_copies([compute_box_signature(height)]).tolist() == [expected]
