"""The Triton kernels against their references. `test_devices` runs this on a GPU, or with TRITON_INTERPRET=1."""

import pytest
import simulated
import torch
from helpers import DEGENERATE_CLOUDS, make_random_cloud

import pointfold as pf
from pointfold import ellipsoid, fisher
from pointfold.core.batch import Batch
from pointfold.ellipsoid.descriptors import compute_descriptors
from pointfold.ellipsoid.patch_reference import compute_patches_reference
from pointfold.ellipsoid.patches import Patches, compute_patches
from pointfold.networks import CompactConfig, CompactNet
from pointfold.runtime.devices import select_backend
from pointfold.runtime.tensors import collate_clouds
from pointfold.transforms.augment import (
    AugmentationConfig,
    PaperAugmentationConfig,
    augment_batch,
    augment_batch_as_papers,
    draw_uniform_samples,
)
from pointfold.transforms.preprocess import PreprocessingConfig, preprocess_clouds

DEVICE = torch.device(simulated.get_accelerator().type)
if DEVICE.type == "sim":
    simulated.unwrap_triton_launches()
RAGGED_CLOUDS = [torch.from_numpy(make_random_cloud(seed, count)) for seed, count in enumerate([130, 61, 600])]
DEGENERATE = [torch.from_numpy(cloud[:: 1 + len(cloud) // 100]).float() for cloud in DEGENERATE_CLOUDS.values()]
PREPROCESSING = PreprocessingConfig(64, "upright", "+z", ["normals"])
UNIFORM_SAMPLES = draw_uniform_samples(0, 0, 2)


def run_kernel_and_reference(encode, clouds, *arguments, **options):
    device_clouds = [cloud.to(DEVICE) for cloud in clouds]
    assert select_backend(device_clouds[0]) == "triton"
    actual = encode(device_clouds, *arguments, **options)
    assert actual[0].device.type == DEVICE.type
    return actual, encode([cloud.clone().requires_grad_() for cloud in clouds], *arguments, **options)


@pytest.fixture(scope="module")
def batch():
    clouds = [pf.Cloud(cloud, {"normals": cloud.cos()}) for cloud in RAGGED_CLOUDS[:2]]
    return preprocess_clouds(clouds, PREPROCESSING).batch.to_tensors()


@pytest.mark.parametrize(
    ("clouds", "options"),
    [
        (RAGGED_CLOUDS[:2], {"grid": 3, "sigma": 0.05}),
        (RAGGED_CLOUDS[1:2], {"grid": 8}),
        (RAGGED_CLOUDS[:2], {"grid": 3, "variant": "ss"}),
        (DEGENERATE, {"grid": 5, "raw": True}),
    ],
)
def test_fisher_vectors_match_reference(clouds, options):
    actual, expected = run_kernel_and_reference(pf.fisher_vectors, clouds, **options)
    torch.testing.assert_close(actual.cpu(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("clouds", "options"),
    [
        (RAGGED_CLOUDS, {"partitions": 3}),
        (RAGGED_CLOUDS[:1], {"partitions": (2, 2), "frame": "parent", "channels": 12}),
        (RAGGED_CLOUDS[:2], {"partitions": 0, "spherical": True}),
    ],
)
def test_ellipsoid_maps_match_reference(clouds, options):
    actual, expected = run_kernel_and_reference(pf.ellipsoid_maps, clouds, resolution=12, **options)
    has_same_point = actual.index.cpu() == expected.index
    assert has_same_point.float().mean() > 0.99
    assert (actual.maps.cpu() - expected.maps).abs().amax(2)[has_same_point].max() < 1e-5
    torch.testing.assert_close(actual.ellipsoids.cpu(), expected.ellipsoids, atol=1e-4, rtol=0)


def test_ellipsoid_maps_of_degenerate_clouds_match_reference_up_to_rounding():
    """Rounding decides their ties and their flat axes, so only what is invariant to it is compared."""
    actual, expected = run_kernel_and_reference(pf.ellipsoid_maps, DEGENERATE, 2, 3)
    assert actual.maps.isfinite().all()
    assert actual.ellipsoids.isfinite().all()
    assert torch.equal(actual.index.cpu() < 0, expected.index < 0)
    torch.testing.assert_close(actual.ellipsoids[:5, 0, 3:].cpu(), expected.ellipsoids[:5, 0, 3:], atol=1e-5, rtol=0)
    for cloud, maps, index in zip(DEGENERATE, actual.maps.cpu(), actual.index.cpu(), strict=True):
        pixel_distances = torch.pdist(maps[0].flatten(1).T)
        torch.testing.assert_close(pixel_distances, torch.pdist(cloud[index[0].flatten()]), atol=1e-5, rtol=0)


@pytest.mark.parametrize("pixel_count", [0, 16])
def test_patches_match_reference(pixel_count):
    host_batch, _ = collate_clouds([RAGGED_CLOUDS[2], DEGENERATE[4]])
    actual = compute_patches(host_batch.to(DEVICE), 32, pixel_count)
    expected = Patches(*compute_patches_reference(host_batch.points, host_batch.ptr, 32, pixel_count))
    assert torch.equal(actual.assignments.cpu(), expected.assignments)
    assert (actual.neighbors.cpu() == expected.neighbors).float().mean() > 0.99
    assert ((actual.maps.cpu() - expected.maps).abs() < 1e-3).float().mean() > 0.995


def test_augmentation_on_the_device_matches_the_cpu(batch):
    actual = augment_batch(batch.to(DEVICE), UNIFORM_SAMPLES, AugmentationConfig(), PREPROCESSING)
    expected = augment_batch(batch, UNIFORM_SAMPLES, AugmentationConfig(), PREPROCESSING)
    torch.testing.assert_close(actual.features.cpu(), expected.features, atol=1e-5, rtol=0)


def test_paper_augmentation_stays_on_the_device(batch):
    augmented_batch = augment_batch_as_papers(batch.to(DEVICE), UNIFORM_SAMPLES, PaperAugmentationConfig(), "any")
    assert augmented_batch.points.device.type == DEVICE.type


def test_compact_network_encodes_on_the_device(batch):
    network = CompactNet(2, features=3, use_size=True, config=CompactConfig(partitions=32)).to(DEVICE)
    assert network(network.encode(batch.to(DEVICE))).isfinite().all()


@pytest.mark.parametrize(
    "encode",
    [
        lambda batch: fisher.encode_batch(batch, 2, variant="max"),
        lambda batch: ellipsoid.encode_batch(batch, [2], 2, False, 12, "parent").maps,
        lambda batch: compute_descriptors(compute_patches(batch, 4), 3).fine,
    ],
    ids=["fisher", "ellipsoid", "descriptors"],
)
def test_encoder_does_not_synchronize_after_its_first_call(encode):
    device_batch = Batch(RAGGED_CLOUDS[1].to(DEVICE), torch.tensor([0, 40, 61]).to(DEVICE))
    expected = encode(device_batch)
    with simulated.forbid_synchronization():
        actual = encode(device_batch)
    assert torch.equal(actual.cpu(), expected.cpu())
