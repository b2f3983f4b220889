"""3DmFV-Net's Figure 2: decoding a Fisher vector into a cloud."""

import time

import numpy as np
import torch
from matplotlib.figure import Figure

import pointfold as pf
from benchmarks.data import load_clouds, select_split
from benchmarks.measure import print_result
from pointfold.networks import FisherDecoder
from pointfold.networks.fisher_decoder import compute_chamfer_distance, compute_earth_movers_distance
from pointfold.runtime.devices import select_device, select_training_dtype

BATCH_SIZE = 32
PAPER_EPOCHS = 200
CANDIDATE_COUNT = 32


def evaluate_decoder(options):
    """On a budget, it uses ModelNet10, grid 3 and 256 points, as exact matching is cubic in the point count."""
    dataset, grid, point_count = ("modelnet10", 3, 256) if options.has_budget else ("modelnet40", 8, 1024)
    train_vectors, train_clouds = load_encoded_split(options.datasets / dataset, "train", grid, point_count)
    test_vectors, test_clouds = load_encoded_split(options.datasets / dataset, "test", grid, point_count)
    torch.manual_seed(0)
    device = select_device(None)
    network = FisherDecoder(grid, point_count).to(device)
    epoch_count = train_decoder(network, train_vectors, train_clouds, device, options)
    with torch.no_grad():
        decoded = torch.cat([network.eval()(vectors.to(device)).cpu() for vectors in test_vectors.split(BATCH_SIZE)])

    # The baselines retrieve a training cloud: by its Fisher vector, which is all that the decoder gets, and by its
    # Chamfer distance to the test cloud among those candidates.
    vector_distances = torch.cdist(test_vectors.flatten(1), train_vectors.flatten(1))
    candidates = vector_distances.topk(CANDIDATE_COUNT, largest=False).indices
    best_candidates = [
        indices[compute_chamfer_distance(train_clouds[indices], cloud.expand(CANDIDATE_COUNT, -1, -1)).argmin()]
        for indices, cloud in zip(candidates, test_clouds, strict=True)
    ]
    estimates = {
        "decoded": decoded,
        "nearest training cloud": train_clouds[candidates[:, 0]],
        f"best of the {CANDIDATE_COUNT} nearest": train_clouds[torch.stack(best_candidates)],
    }
    for name, clouds in estimates.items():
        pairs = list(zip(clouds.split(64), test_clouds.split(64), strict=True))
        chamfer_distance = torch.cat([compute_chamfer_distance(*pair) for pair in pairs]).mean()
        earth_movers_distance = torch.cat([compute_earth_movers_distance(*pair) for pair in pairs]).mean()
        detail = f"earth mover's {earth_movers_distance:.4f}; {epoch_count:.1f} epochs"
        print_result(f"  {name}: Chamfer × 1000", 1000 * chamfer_distance, detail=detail)
    plot_decoded_clouds(test_clouds, decoded, options.output / "decoder.png")


def load_encoded_split(path, split, grid, point_count):
    """Return the split's Fisher vectors, and the first `point_count` points of its normalized clouds."""
    clouds = torch.from_numpy(pf.normalize(np.stack(load_clouds(path, select_split(split))[0])))
    return pf.fisher_vectors(clouds, grid), clouds[:, :point_count]


def train_decoder(network, vectors, clouds, device, options):
    """Train `network` for the budget in `options`. Return the number of epochs."""
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    uses_bfloat16 = select_training_dtype(device) == torch.bfloat16
    start_time = time.monotonic()
    epoch_count = progress = 0
    while progress < 1:
        indices = torch.randint(len(clouds), (BATCH_SIZE,))
        optimizer.param_groups[0]["lr"] = 1e-3 * 0.7 ** int(10 * progress)
        with torch.autocast(device.type, torch.bfloat16, enabled=uses_bfloat16):
            decoded = network(vectors[indices].to(device))
        optimizer.zero_grad()
        network.compute_loss(decoded.float(), clouds[indices].to(device)).backward()
        optimizer.step()
        epoch_count += BATCH_SIZE / len(clouds)
        if options.minutes:
            progress = (time.monotonic() - start_time) / 60 / options.minutes
        else:
            progress = epoch_count / (options.epochs or PAPER_EPOCHS)
    return epoch_count


def plot_decoded_clouds(clouds, decoded, path):
    """Draw six of `clouds` above their `decoded` versions."""
    figure = Figure((10, 3.6), layout="constrained")
    limits = dict.fromkeys(("xlim", "ylim", "zlim"), (-0.7, 0.7))
    for row, (title, row_clouds) in enumerate((("test shape", clouds), ("decoded", decoded))):
        for column, index in enumerate(np.linspace(20, len(clouds) - 20, 6, dtype=int)):
            axes = figure.add_subplot(2, 6, 6 * row + column + 1, projection="3d", **limits)
            axes.scatter(*row_clouds[index].T, s=4, color=f"C{row}")
            axes.set_axis_off()
            axes.set_box_aspect((1, 1, 1), zoom=1.2)
        figure.text(0.005, 0.96 - row / 2, title, color=f"C{row}")
    figure.savefig(path, dpi=90)
