import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import DEGENERATE_CLOUDS, make_furniture, make_random_cloud
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import pointfold as pf
from pointfold.transforms.preprocess import PreprocessingConfig, preprocess_clouds
from pointfold.transforms.preprocess.reference import preprocess_reference

ALIGNED = PreprocessingConfig(1024, "aligned", "+z")
CHAIR = make_furniture(1, seed=0, points=3000)[0][0]


def preprocess_points(points, config=ALIGNED, **declarations):
    return preprocess_clouds([pf.Cloud(points, **declarations)], config).batch.to_tensors()


def restore_source_points(batch):
    return (batch.points.double() @ batch.transforms[0].inverse().T + batch.centers[0]).numpy()


def make_outliers(seed, count, distance):
    rng = np.random.default_rng(seed)
    directions = rng.normal(size=(count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True) * distance * rng.uniform(1, 3, (count, 1))


@given(
    seed=st.integers(0, 999),
    point_count=st.integers(1, 4000),
    orientation=st.sampled_from(["aligned", "upright", "any"]),
    up=st.sampled_from(["+z", "-y", "+x"]),
    outlier_count=st.integers(0, 30),
    paper_protocol=st.booleans(),
)
def test_kernel_matches_reference(seed, point_count, orientation, up, outlier_count, paper_protocol):
    pole = np.linspace(0, 6, point_count // 20)[:, None] * [0, 0.1, 1]
    outliers = make_outliers(seed, outlier_count, 20)
    points = np.vstack([make_random_cloud(seed, point_count + 20), pole, outliers, [[np.nan, 0, 0]]])
    config = PreprocessingConfig(256, orientation, up, paper_protocol=paper_protocol)
    actual = preprocess_points(points, config)
    expected = preprocess_reference(torch.from_numpy(points), torch.empty(len(points), 0), config, [up])
    for name in "points", "ptr", "radii", "centers", "transforms":
        torch.testing.assert_close(getattr(actual, name), getattr(expected, name), atol=1e-4, rtol=1e-4)


def test_kernel_modules_do_not_import_pytorch():
    modules = ", ".join(f"pointfold.transforms.{name}.kernel" for name in ("augment", "normalize", "preprocess"))
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True)


@pytest.mark.parametrize("points", [CHAIR, *DEGENERATE_CLOUDS.values()], ids=["chair", *DEGENERATE_CLOUDS])
@pytest.mark.parametrize("orientation", ["upright", "any"])
def test_result_is_invariant_to_row_order_position_unit_and_duplicates(points, orientation):
    config = PreprocessingConfig(512, orientation, "+z")
    expected = preprocess_points(points, config).points
    assert expected.isfinite().all()
    variants = [
        np.random.default_rng(0).permutation(points),
        np.vstack([[[np.nan] * 3, [0, np.inf, 0]], points]),
        points * 1000,
        points + np.array([5e5, 5.4e6, 300]),
        np.vstack([points, points]),
    ]
    for variant in variants:
        assert torch.equal(preprocess_points(variant, config).points, expected)


@pytest.mark.parametrize(
    "outliers",
    [
        make_outliers(0, 30, 3),
        make_outliers(1, 30, 1e5),
        make_outliers(2, 30, 3) * np.logspace(0, 6, 30)[:, None],
        make_random_cloud(0, 60) * 0.01 + 50,
        np.full((100, 3), -5e6),
    ],
    ids=["near", "far", "every distance", "cluster", "sentinel value"],
)
def test_outliers_do_not_change_the_sample(outliers):
    assert torch.equal(preprocess_points(np.vstack([CHAIR, outliers])).points, preprocess_points(CHAIR).points)


@pytest.mark.parametrize("dense_count", [2000, 200_000])
@pytest.mark.parametrize("shape", ["pole", "wire", "fence"])
def test_sparse_thin_structure_is_kept(dense_count, shape):
    t = np.linspace(0, 1, 60)
    structure = {
        "pole": np.outer(t, [0, 0, 10]),
        "wire": np.column_stack([10 * t, 0 * t, (2 * t - 1) ** 2 - 1]),
        "fence": np.column_stack([10 * t, 0 * t, np.arange(60) % 3 / 3]),
    }[shape]
    batch = preprocess_points(np.vstack([make_random_cloud(0, dense_count), structure, make_outliers(0, 10, 100)]))
    assert 9 < np.linalg.norm(restore_source_points(batch), axis=1).max() < 11


def test_dense_patch_does_not_dominate_the_sample():
    patch = CHAIR[0] + np.random.default_rng(0).normal(0, 0.01, (300_000, 3))
    batch = preprocess_points(np.vstack([CHAIR, patch]))
    assert len(batch.points) == 1024
    assert (np.linalg.norm(restore_source_points(batch) - CHAIR[0], axis=1) < 0.06).mean() < 0.1
    assert batch.radii.item() == pytest.approx(preprocess_points(CHAIR).radii.item(), rel=0.05)


@pytest.mark.parametrize("yaw", [0.3, 1.4, 2.9])
def test_upright_orientation_aligns_the_long_side_with_x(yaw):
    rotated = Rotation.from_euler("z", yaw).apply(make_random_cloud(0, 1000))
    points = preprocess_points(rotated, PreprocessingConfig(1024, "upright", "+z")).points
    np.testing.assert_allclose(points.amax(0) / points[:, 2].max() * 0.3, [0.8, 0.5, 0.3], atol=0.02)


def test_paper_protocol_only_normalizes():
    points = np.vstack([CHAIR[:500], [[9, 0, 0]]])
    actual = preprocess_points(points, PreprocessingConfig(1024, "upright", "+z", paper_protocol=True)).points
    assert torch.cdist(actual, torch.from_numpy(pf.normalize([points])[0])).amin(0).max() < 1e-3


def test_undeclared_degrees_are_rejected_but_a_pole_is_not():
    degrees = make_random_cloud(0, 100) * [1e-4, 1e-4, 10] + [-94.6, 31, 50]
    pole = make_random_cloud(0, 100) * [0.05, 0.05, 10] + [-94.6, 31, 50]
    result = preprocess_clouds([pf.Cloud(degrees), pf.Cloud(pole)], ALIGNED)
    assert list(result.errors) == [0]
    assert "longitude" in result.errors[0]
    assert len(result.batch) == 1


def test_declared_degrees_are_rejected_at_any_extent():
    cloud = pf.Cloud(make_random_cloud(0, 100) * [0.003, 0.005, 1] + [4, 50, 0], is_geographic=True)
    assert "declares x and y as longitude" in preprocess_clouds([cloud], ALIGNED).errors[0]


@pytest.mark.parametrize("mask_name", ["withheld", "noise"])
def test_excluded_rows_do_not_change_the_sample(mask_name):
    points = np.vstack([CHAIR, make_random_cloud(0, 2000)])
    batch = preprocess_points(points, **{mask_name: np.arange(len(points)) >= len(CHAIR)})
    assert torch.equal(batch.points, preprocess_points(CHAIR).points)


def test_cloud_with_only_withheld_rows_is_rejected():
    cloud = pf.Cloud(CHAIR, withheld=np.ones(len(CHAIR), bool))
    assert "withheld" in preprocess_clouds([cloud], ALIGNED).errors[0]


def test_declared_units_are_converted_to_meters():
    actual = preprocess_points(CHAIR / [1, 1, 0.25], unit_lengths=(1, 1, 0.25))
    assert torch.equal(actual.points, preprocess_points(CHAIR).points)
