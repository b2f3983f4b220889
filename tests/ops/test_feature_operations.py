"""Pooling, interpolation and neighbor search against their references."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pointfold.ops.interpolation import interpolate_features
from pointfold.ops.interpolation.reference import interpolate_features_reference
from pointfold.ops.neighbors import find_neighbors
from pointfold.ops.neighbors.reference import find_neighbors_reference
from pointfold.ops.pooled_convolution import convolve_and_pool
from pointfold.ops.pooled_convolution.reference import convolve_and_pool_reference
from pointfold.ops.pooling import max_pool_neighbors
from pointfold.ops.pooling.reference import max_pool_neighbors_reference

TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 0.05}


def assert_same_output_and_gradient(function, reference, values, *arguments):
    """Compare `function` in the dtype of `values` with `reference` in float32."""
    inputs = values.clone().requires_grad_()
    reference_inputs = values.float().clone().requires_grad_()
    actual = function(inputs, *arguments)
    expected = reference(reference_inputs, *arguments)
    output_gradient = torch.randn_like(actual)
    actual.backward(output_gradient)
    expected.backward(output_gradient.float())
    tolerance = TOLERANCES[values.dtype]
    torch.testing.assert_close(actual.float(), expected, atol=tolerance, rtol=tolerance)
    torch.testing.assert_close(inputs.grad.float(), reference_inputs.grad, atol=tolerance, rtol=tolerance)


def make_interpolation_arguments():
    torch.manual_seed(0)
    centers = torch.rand(2, 10, 3)
    points = torch.rand(2, 30, 3)
    return torch.randn(2, 10, 4 * 32), centers, points, find_neighbors(centers, points, 3)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("relative", [False, True])
def test_pooling_matches_reference(dtype, relative):
    torch.manual_seed(0)
    distinct_values = torch.rand(2, 20, 32).argsort(1).to(dtype)  # The reference splits the gradient of a tie.
    neighbors = torch.randint(20, (2, 7, 4), dtype=torch.int32)
    assert_same_output_and_gradient(
        max_pool_neighbors, max_pool_neighbors_reference, distinct_values, neighbors, relative
    )


@given(
    seed=st.integers(0, 999),
    map_count=st.integers(1, 20),
    size=st.sampled_from([4, 8, 12]),
    channel_count=st.sampled_from([1, 3, 12, 16]),
    needs_map_gradient=st.booleans(),
)
def test_pooled_convolution_matches_reference(seed, map_count, size, channel_count, needs_map_gradient):
    """Small integers make the sums exact, and ties frequent."""
    torch.manual_seed(seed)
    maps = torch.randint(-3, 4, (map_count, size, size, channel_count)).float().requires_grad_(needs_map_gradient)
    weight = torch.randint(-3, 4, (32, channel_count, 3, 3)).float().requires_grad_()
    output_gradient = torch.randint(-3, 4, (map_count, size // 4, size // 4, 32)).float()
    inputs = [maps, weight] if needs_map_gradient else [weight]
    actual, expected = convolve_and_pool(maps, weight), convolve_and_pool_reference(maps, weight)
    assert torch.equal(actual, expected)
    gradients = [torch.autograd.grad(output, inputs, output_gradient) for output in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=0, rtol=0)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_interpolation_matches_reference(dtype):
    coefficients, *arguments = make_interpolation_arguments()
    assert_same_output_and_gradient(
        interpolate_features, interpolate_features_reference, coefficients.to(dtype), *arguments
    )


@pytest.mark.parametrize("argument_index", [1, 2], ids=["centers", "points"])
def test_interpolation_has_gradients_for_positions(argument_index):
    arguments = make_interpolation_arguments()
    positions = arguments[argument_index].requires_grad_()
    actual = torch.autograd.grad(interpolate_features(*arguments).sum(), positions)
    torch.testing.assert_close(actual, torch.autograd.grad(interpolate_features_reference(*arguments).sum(), positions))


@given(seed=st.integers(0, 999), center_count=st.integers(3, 40), query_count=st.integers(1, 40))
def test_neighbor_search_matches_reference_including_ties(seed, center_count, query_count):
    torch.manual_seed(seed)
    centers = torch.randint(4, (2, center_count, 3)).float()
    queries = torch.randint(4, (2, query_count, 3)).float()
    assert torch.equal(find_neighbors(centers, queries, 3), find_neighbors_reference(centers, queries, 3))


@pytest.mark.parametrize(
    ("function", "shapes", "options"),
    [
        (max_pool_neighbors, [(2, 5, 16), (3, 5, 4)], [False]),
        (convolve_and_pool, [(2, 4, 4, 3), (16, 2, 3, 3)], []),
        (find_neighbors, [(2, 5, 3), (3, 5, 3)], [1]),
        (interpolate_features, [(2, 5, 64), (2, 6, 3), (2, 9, 3), (2, 9, 3)], []),
        (interpolate_features, [(2, 5, 64), (2, 5, 3), (2, 9, 3), (2, 8, 3)], []),
    ],
)
def test_mismatched_shapes_are_rejected(function, shapes, options):
    with pytest.raises(ValueError, match="must have shapes"):
        function(*map(torch.zeros, shapes), *options)
