import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pointfold.ops.blocks import rescale_features, sort_into_blocks, summarize_blocks
from pointfold.ops.blocks.lattice import MISSING, VOXEL_BITS
from pointfold.ops.blocks.reference import sort_into_blocks_reference, summarize_blocks_reference
from pointfold.ops.voxel_pooling import pool_voxels
from pointfold.ops.voxel_pooling.reference import pool_voxels_reference
from pointfold.ops.voxel_statistics.reference import describe_voxels_reference
from pointfold.ops.voxelization import coarsen_grid, find_voxel_neighbors, voxelize
from pointfold.ops.voxelization.reference import find_voxel_neighbors_reference, voxelize_reference
from pointfold.transforms.scenes.pyramid import build_pyramid

SEEDS = st.integers(0, 2**32 - 1)
EXTENTS = st.tuples(*[st.sampled_from([1, 300, 2000])] * 3)  # Points, lines, planes and volumes, in lattice units.


def make_coordinates(generator, count, extents):
    return (generator.integers(0, extents, (count, 3)) - [0, 0, 700]).astype(np.int32)


def make_features(generator, count):
    features = generator.integers(-2000, 2000, (count, 2)).astype(np.int16)
    features[generator.random(features.shape) < 0.3] = MISSING
    return features


@given(SEEDS, st.integers(0, 3000), st.sampled_from([0.01, 1.0, 50.0]))
def test_block_sort_matches_its_reference(seed, count, voxel_size):
    generator = np.random.default_rng(seed)
    points = generator.normal([-3e5, 6e6, 0], 100, (count, 3))
    points[generator.random(points.shape) < 0.01] = generator.choice([np.nan, np.inf, 1e30])
    actual = sort_into_blocks(points, voxel_size)
    for actual_array, expected in zip(actual, sort_into_blocks_reference(points, voxel_size), strict=True):
        np.testing.assert_array_equal(actual_array, expected)


@given(SEEDS)
def test_block_summaries_match_their_reference(seed):
    generator = np.random.default_rng(seed)
    blocks = sort_into_blocks(generator.normal(0, 30, (500, 3)), 1.0)
    features = make_features(generator, 500)
    expected = summarize_blocks_reference(blocks, features)
    for actual_array, expected_array in zip(summarize_blocks(blocks, features), expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array)


def test_rescaling_clips_values_and_keeps_missing_ones():
    features = np.array([[10], [MISSING], [9000], [10]], np.int16)
    rescale_features(features, np.array([0, 3, 4]), np.array([[4.0], [4.0]]), np.array([[2.0], [0.0]]))
    assert features[:, 0].tolist() == [12, MISSING, 4096, MISSING]


@given(SEEDS, st.integers(1, 400), EXTENTS)
def test_voxels_and_neighbors_match_their_references(seed, count, extents):
    coordinates = make_coordinates(np.random.default_rng(seed), count, extents)
    grid = voxelize(coordinates, VOXEL_BITS)
    for actual, expected in zip(grid[:3], voxelize_reference(coordinates, VOXEL_BITS), strict=True):
        np.testing.assert_array_equal(actual, expected)
    neighbors = zip(*find_voxel_neighbors(grid), find_voxel_neighbors_reference(grid.cells), strict=True)
    for edges, edge_count, expected in neighbors:
        np.testing.assert_array_equal(edges[:edge_count], expected)


@given(SEEDS, st.integers(1, 60), EXTENTS)
def test_descriptors_match_their_reference_at_each_level(seed, count, extents):
    generator = np.random.default_rng(seed)
    coordinates = make_coordinates(generator, count, extents)
    features = make_features(generator, count)
    grid = voxelize(coordinates, VOXEL_BITS)
    terrain = generator.integers(-3000, 0, (len(grid.cells), 2)).astype(np.int32)
    for index, level in enumerate(build_pyramid(grid, coordinates, features, terrain, 3)):
        expected = describe_voxels_reference(coordinates, features, terrain, index)
        np.testing.assert_allclose(level.describe(0, len(expected)), expected, atol=2e-3)


@pytest.mark.parametrize("width", [16, 48])
@pytest.mark.parametrize("is_relative", [True, False])
def test_pooling_and_its_gradients_match_the_reference(width, is_relative):
    grid = voxelize(make_coordinates(np.random.default_rng(0), 200, (2000, 2000, 600)), VOXEL_BITS)
    edges, counts = map(torch.from_numpy, find_voxel_neighbors(grid) if is_relative else coarsen_grid(grid)[1])
    generator = torch.Generator().manual_seed(0)
    row_counts = len(grid.cells), edges.shape[1], len(edges), len(edges)
    values, biases, addend, weights = (torch.randn(rows, width, generator=generator) for rows in row_counts)
    inputs = [tensor.requires_grad_() for tensor in (values, biases, addend)]
    results = []
    for function in pool_voxels, pool_voxels_reference:
        output = function(values, biases, edges, counts, addend, is_relative)
        results.append([output, *torch.autograd.grad(output, inputs, weights)])
    torch.testing.assert_close(*results)
