from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import make_random_cloud
from hypothesis import given
from hypothesis import strategies as st

import pointfold as pf
from pointfold.transforms.augment import (
    AugmentationConfig,
    PaperAugmentationConfig,
    augment_batch,
    augment_batch_as_papers,
    draw_uniform_samples,
)
from pointfold.transforms.preprocess import PreprocessingConfig, preprocess_clouds, transform_to_batch_frame

ALIGNED = PreprocessingConfig(1024, "aligned", "+z")


def augment_plane(orientation):
    normal = np.array([1, 2, 2]) / 3
    points = make_random_cloud(0, 500)
    plane = pf.Cloud(points - np.outer(points @ normal, normal), {"normals": np.tile(normal, (500, 1))})
    config = PreprocessingConfig(1024, orientation, "+y", ["normals"])
    batch = preprocess_clouds([plane], config).batch.to_tensors()
    return batch, augment_batch(batch, draw_uniform_samples(0, 5, 1), AugmentationConfig(jitter=0), config), config


@pytest.fixture(scope="module")
def paper_batches():
    batch = preprocess_clouds([pf.Cloud(make_random_cloud(0, 1000))] * 50, ALIGNED).batch.to_tensors()
    config = PaperAugmentationConfig((0.66, 1.5), 0.2)
    return batch, augment_batch_as_papers(batch, draw_uniform_samples(0, 0, 50), config, "aligned")


@given(seed=st.integers(0, 999), point_counts=st.lists(st.integers(1, 700), min_size=1, max_size=4))
def test_kernel_matches_reference(seed, point_counts):
    batch = preprocess_clouds(
        [pf.Cloud(make_random_cloud(seed, count)) for count in point_counts], ALIGNED
    ).batch.to_tensors()
    uniform_samples = draw_uniform_samples(seed, 0, len(point_counts))
    config = AugmentationConfig(point_dropout_probability=0.5, occlusion_probability=0.5, outlier_probability=0.5)
    differentiable_batch = replace(batch, points=batch.points.clone().requires_grad_())  # Selects the reference.
    actual = augment_batch(batch, uniform_samples, config, ALIGNED)
    expected = augment_batch(differentiable_batch, uniform_samples, config, ALIGNED)
    for name in "ptr", "points", "radii", "centers":
        torch.testing.assert_close(getattr(actual, name), getattr(expected, name), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("orientation", ["aligned", "upright", "any"])
def test_normals_stay_perpendicular_to_the_surface(orientation):
    _, augmented, _ = augment_plane(orientation)
    assert ((augmented.points - augmented.points[0]) * augmented.features).sum(1).abs().max() < 2e-3


@pytest.mark.parametrize("orientation", ["aligned", "upright", "any"])
def test_transform_maps_source_points_onto_the_sample(orientation):
    batch, augmented, config = augment_plane(orientation)
    transformed, _ = transform_to_batch_frame(augmented, slice(None), batch.points[None], batch.features[None], config)
    assert (augmented.points[:, None] - transformed[0]).norm(dim=2).amin(1).max() < 1e-5


def test_paper_augmentation_spans_its_scale_and_shift_ranges(paper_batches):
    _, augmented = paper_batches
    scales = augmented.transforms.diagonal(dim1=1, dim2=2)
    shifts = augmented.transforms @ augmented.centers[:, :, None]
    assert 0.66 <= scales.min() < 0.7
    assert 1.45 < scales.max() <= 1.5
    assert 0.19 < shifts.abs().max() <= 0.2


def test_paper_augmentation_jitters_by_its_standard_deviation(paper_batches):
    batch, augmented = paper_batches
    noiseless, _ = transform_to_batch_frame(augmented, slice(None), batch.points.view(50, -1, 3), None, ALIGNED)
    assert (augmented.points - noiseless.flatten(0, 1)).std() == pytest.approx(0.01, rel=0.02)


def test_uniform_samples_depend_only_on_their_index():
    np.testing.assert_array_equal(draw_uniform_samples(3, 0, 10)[7:], draw_uniform_samples(3, 7, 3))
