"""Each network trains in a user's own loop."""

import numpy as np
import pytest
import torch
from helpers import make_furniture
from torch.nn.functional import cross_entropy

import pointfold as pf
from pointfold.networks import CompactNet, EllipsoidNet, FisherDecoder, FisherNet

CLOUD_LIST, PARTS, _ = make_furniture(2, seed=0, points=256)
CLOUDS = torch.from_numpy(pf.normalize(np.stack(CLOUD_LIST)))
CLASS_INDICES = torch.arange(8) // 2
PART_INDICES = torch.from_numpy(np.unique(PARTS[:2], return_inverse=True)[1])


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def overfit(network, compute_loss, step_count):
    """The learning rate reaches 0 early, so that batch norm's running statistics converge."""
    optimizer = torch.optim.Adam(network.parameters(), 1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count * 3 // 4)
    for _ in range(step_count):
        optimizer.zero_grad()
        compute_loss().backward()
        optimizer.step()
        schedule.step()
    network.eval()


@pytest.fixture(scope="module", params=["compact", "3dmfv", "ellipsoid"])
def trained_classifier(request):
    torch.manual_seed(0)
    if request.param == "compact":
        network = CompactNet(classes=4)
        encoded = network.encode(CLOUDS)
    elif request.param == "3dmfv":
        network = FisherNet(classes=4, grid=2, body="voxnet")
        encoded = pf.fisher_vectors(CLOUDS, grid=2)
    else:
        network = EllipsoidNet(classes=4, partitions=4)
        encoded = pf.ellipsoid_maps(CLOUDS, 4, resolution=8)
    overfit(network, lambda: cross_entropy(network(encoded), CLASS_INDICES), 40)
    return network, encoded


def test_classifier_fits_its_training_clouds(trained_classifier):
    network, encoded = trained_classifier
    assert torch.equal(network(encoded).argmax(1), CLASS_INDICES)


def test_fused_layers_give_the_same_logits(trained_classifier):
    network, encoded = trained_classifier
    expected = network(encoded)
    torch.testing.assert_close(network.fuse_layers()(encoded), expected, atol=1e-3, rtol=1e-3)


def test_fisher_segmenter_fits_its_training_clouds():
    network = FisherNet(classes=1, grid=2, parts=3, body="mlp", category_input=False)
    encoded = pf.fisher_vectors(CLOUDS[:2], grid=2)

    def compute_logits():
        return network.point_logits(network.outputs(encoded).fields, CLOUDS[:2])

    overfit(network, lambda: cross_entropy(compute_logits(), PART_INDICES), 40)
    assert (compute_logits().argmax(1) == PART_INDICES).float().mean() > 0.9


def test_ellipsoid_segmenter_fits_its_training_clouds():
    network = EllipsoidNet(classes=1, partitions=8, parts=3)
    encoded = pf.ellipsoid_maps(CLOUDS[:2], 8, resolution=4)
    targets = PART_INDICES.gather(1, encoded.index.flatten(1)).view(encoded.index.shape)

    def compute_logits():
        return torch.cat(network.pixel_logits(network.outputs(encoded).fields), 1).transpose(1, 2)

    overfit(network, lambda: cross_entropy(compute_logits(), targets), 60)
    assert (compute_logits().argmax(1) == targets).float().mean() > 0.85


def test_decoder_loss_decreases():
    clouds = CLOUDS[::2, ::4]
    decoder = FisherDecoder(grid=1, points=64)
    vectors = pf.fisher_vectors(clouds, grid=1)
    initial_loss = decoder.compute_loss(decoder(vectors), clouds).item()
    overfit(decoder, lambda: decoder.compute_loss(decoder(vectors), clouds), 16)
    assert decoder.compute_loss(decoder.train()(vectors), clouds) < initial_loss / 2
