"""The operators' registrations, and their results under `torch.compile`."""

import pytest
import torch
from helpers import make_random_cloud

import pointfold as pf
from pointfold.ellipsoid.descriptors import descriptors_operator
from pointfold.ellipsoid.patch_registration import occupied_volume_operator, patches_operator
from pointfold.ellipsoid.registration import ellipsoid_maps_operator
from pointfold.fisher.registration import fisher_vectors_operator
from pointfold.ops.interpolation.interface import interpolate_features
from pointfold.ops.interpolation.registration import interpolate_backward_operator, interpolate_operator
from pointfold.ops.neighbors.interface import find_neighbors
from pointfold.ops.neighbors.registration import find_neighbors_operator
from pointfold.ops.pooling.interface import max_pool_neighbors
from pointfold.ops.pooling.registration import max_pool_backward_operator, max_pool_operator

RAGGED_CLOUDS = [torch.from_numpy(make_random_cloud(seed, count)) for seed, count in enumerate([100, 300, 200])]
POINTS = torch.cat(RAGGED_CLOUDS)
PTR = torch.tensor([0, 100, 400, 600])
CENTERS = POINTS[:20].view(2, 10, 3)
QUERIES = POINTS[20:32].view(2, 6, 3)
FEATURES = torch.arange(2 * 10 * 64.0).cos().view(2, 10, 64)
NEIGHBORS = torch.arange(36, dtype=torch.int32).view(2, 6, 3) % 10


@pytest.mark.parametrize(
    ("operator", "arguments"),
    [
        (fisher_vectors_operator, (POINTS, PTR, 3, 0.3, None, False, False)),
        (fisher_vectors_operator, (POINTS, PTR, 3, 0.3, torch.full((5, 7), 0.2), True, False)),
        (ellipsoid_maps_operator, (POINTS, PTR, [3, 2], 4, False, 3, "cloud")),
        (ellipsoid_maps_operator, (POINTS, PTR, [], 4, False, 12, "parent")),
        (patches_operator, (POINTS, PTR, 32, 16)),
        (descriptors_operator, (*patches_operator(POINTS, PTR, 32, 0)[:4], 3)),
        (occupied_volume_operator, (FEATURES[:, :, :58],)),
        (find_neighbors_operator, (CENTERS, QUERIES, 3)),
        (max_pool_operator, (FEATURES, NEIGHBORS, True)),
        (max_pool_backward_operator, (FEATURES, NEIGHBORS, True, FEATURES[:, :6])),
        (interpolate_operator, (FEATURES, CENTERS, QUERIES, NEIGHBORS)),
        (interpolate_backward_operator, (FEATURES[:, :6, :16], CENTERS, QUERIES, NEIGHBORS)),
    ],
)
def test_registered_schema_and_shapes_match_the_kernel(operator, arguments):
    results = torch.library.opcheck(operator, arguments, test_utils=("test_schema", "test_faketensor"))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("function", [pf.normalize, pf.fisher_vectors, pf.ellipsoid_maps])
def test_compiled_function_equals_eager_on_ragged_clouds(function):
    compiled_function = torch.compile(function, backend="aot_eager")
    torch.testing.assert_close(compiled_function(RAGGED_CLOUDS), function(RAGGED_CLOUDS), atol=0, rtol=0)


def test_compiled_reference_equals_eager_on_ragged_clouds():
    clouds = [cloud.clone().requires_grad_() for cloud in RAGGED_CLOUDS]
    compiled_function = torch.compile(pf.fisher_vectors, backend="eager")
    torch.testing.assert_close(compiled_function(clouds, 3), pf.fisher_vectors(clouds, 3))


def test_feature_operations_compile_to_one_graph_with_the_eager_gradient():
    def compute_loss(features):
        pooled = max_pool_neighbors(features, find_neighbors(CENTERS, CENTERS, 4), relative=True)
        return interpolate_features(pooled, CENTERS, QUERIES, NEIGHBORS).square().sum()

    features = FEATURES.clone().requires_grad_()
    compiled_loss = torch.compile(compute_loss, backend="aot_eager", fullgraph=True)(features)
    expected = torch.autograd.grad(compute_loss(features), features)
    torch.testing.assert_close(torch.autograd.grad(compiled_loss, features), expected)
