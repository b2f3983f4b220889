"""The papers' networks have the published sizes, and their rearranged layers equal their definitions."""

import pytest
import torch
from helpers import make_random_cloud
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import pointfold as pf
from pointfold.networks import EllipsoidNet, FisherNet
from pointfold.networks.ellipsoid_layers import ResBlock
from pointfold.networks.fisher_decoder import compute_chamfer_distance, compute_earth_movers_distance
from pointfold.networks.inception import PooledLinear, SamePaddedConv3d
from pointfold.networks.spectral_convolution import convolve_spectrally, is_spectral_faster
from pointfold.runtime.devices import CPU, select_training_dtype

CLOUD_PAIR = torch.tensor([[[0.0, 0, 0], [1, 0, 0]], [[3, 0, 0], [0, 0, 0]]]).split(1)


@pytest.mark.parametrize(
    ("network_class", "options", "expected"),
    [
        (FisherNet, {"classes": 40, "grid": 8}, 45_767_016),
        (FisherNet, {"classes": 40, "grid": 5}, 56_482_152),
        (EllipsoidNet, {"classes": 40}, 3_742_504),
        (EllipsoidNet, {"classes": 16, "parts": 50}, pytest.approx(4.78e6, rel=0.05)),
    ],
)
def test_parameter_count_matches_paper(network_class, options, expected):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in network_class(**options).parameters()) == expected


@pytest.mark.parametrize("grid", [1, 3, 4, 5, 6, 8, 11, 16])
@pytest.mark.parametrize("body", ["inception", "voxnet"])
def test_every_grid_size_has_a_network(grid, body):
    with torch.device("meta"):
        assert FisherNet(7, grid, body=body).eval()(torch.empty(2, 20, grid, grid, grid)).shape == (2, 7)


@pytest.mark.parametrize("window", [2, 3, 4])
@pytest.mark.filterwarnings("ignore:Using padding")
def test_convolution_uses_same_padding(window):
    x = torch.randn(2, 4, 5, 5, 5)
    layer = SamePaddedConv3d(4, 3, window)
    expected = functional.conv3d(x, layer.weight, layer.bias, padding="same")
    torch.testing.assert_close(layer(x.movedim(1, 4)), expected.movedim(1, 4))


@pytest.mark.parametrize("window", [2, 3, 4])
def test_pooled_linear_equals_average_pool_then_linear(window):
    x = torch.randn(2, 4, 5, 5, 5)
    layer = PooledLinear(4, 3, window)
    padding = ((window - 1) // 2, window // 2) * 3
    sums = functional.avg_pool3d(functional.pad(x, padding), window, 1)
    counts = functional.avg_pool3d(functional.pad(torch.ones_like(x), padding), window, 1)
    expected = functional.linear((sums / counts).movedim(1, 4), layer.weight, layer.bias)
    torch.testing.assert_close(layer(x.movedim(1, 4)), expected)


@pytest.mark.parametrize("size", [1, 2, 3, 5, 8])
def test_res_block_equals_pooled_sum_of_two_convolutions(size):
    x = torch.randn(2, 4, size, size)
    block = ResBlock(4, 16)
    expected = functional.max_pool2d(block.wide(functional.pad(x, (1,) * 4)) + block.narrow(x), 4, ceil_mode=True)
    torch.testing.assert_close(block(x.movedim(1, 3)), expected.movedim(1, 3))


@given(seed=st.integers(0, 999), size=st.integers(1, 6), window=st.integers(1, 5))
@pytest.mark.filterwarnings("ignore:Using padding")
def test_spectral_convolution_equals_direct_convolution(seed, size, window):
    torch.manual_seed(seed)
    x = torch.randn(2, size, size, size, 4)
    weight = torch.randn(3, 4, window, window, window) / window**1.5
    expected = functional.conv3d(x.movedim(4, 1), weight, padding="same").movedim(1, 4)
    torch.testing.assert_close(convolve_spectrally(x, weight), expected, atol=2e-5, rtol=0)


def test_convolution_gives_the_same_output_in_a_batch_that_is_large_enough_for_the_spectral_method():
    x = torch.randn(32, 5, 5, 5, 64)
    layer = SamePaddedConv3d(64, 32, 5)
    assert is_spectral_faster(x, layer.weight)
    assert not is_spectral_faster(x[:1], layer.weight)
    torch.testing.assert_close(layer(x)[:1], layer(x[:1]))


@pytest.mark.skipif(select_training_dtype(CPU) != torch.bfloat16, reason="this CPU trains in float32")
@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 8])
def test_bfloat16_gradients_are_correct_on_grids_smaller_than_the_window(size):
    cases = []
    for window, stride in (2, 1), (3, 1), (4, 1), (5, 1), (8, 1), (5, 2):
        cases.append((SamePaddedConv3d(32, 16, window, stride), torch.randn(4, size, size, size, 32)))
    for layer, x in cases:
        weight = next(layer.parameters())
        (expected,) = torch.autograd.grad(layer(x).square().sum(), weight)
        with torch.autocast("cpu"):
            out = layer(x)
        (actual,) = torch.autograd.grad(out.float().square().sum(), weight)
        assert (actual - expected).abs().max() < 0.03 * expected.abs().max()


def test_selected_pixel_logits_equal_those_of_the_whole_map():
    network = EllipsoidNet(2, 3, parts=4, resolution=10)
    fields = network.outputs(network.encode([make_random_cloud(0, 200)])).fields
    selected_logits = network.pixel_logits(fields, torch.tensor([[0, 4, 8], [1, 5, 9]]))
    for actual, all_logits in zip(selected_logits, network.pixel_logits(fields), strict=True):
        torch.testing.assert_close(actual, all_logits[..., 0::4, 1::4])


def test_cloud_coordinates_equal_the_first_three_of_twelve_channels():
    clouds = [make_random_cloud(0, 200), make_random_cloud(1, 3)]
    actual = EllipsoidNet(2, 4, resolution=4, cloud_coordinates=True).encode(clouds).maps
    expected = pf.ellipsoid_maps(clouds, 4, 4, channels=12).maps[:, :, :3]
    torch.testing.assert_close(actual, torch.from_numpy(expected), atol=1e-5, rtol=0)


def test_chamfer_distance_sums_both_directions():
    assert compute_chamfer_distance(*CLOUD_PAIR).item() == 0.5 + 2


def test_earth_movers_distance_uses_the_optimal_matching():
    assert compute_earth_movers_distance(*CLOUD_PAIR).item() == 1
