"""The figures that are more than a set of training runs."""

import numpy as np
from matplotlib.figure import Figure

import pointfold as pf
from benchmarks.data import load_clouds, select_split
from benchmarks.measure import print_result
from benchmarks.papers.training import train_or_load
from pointfold.fisher import inversion

CORRUPTION_AMOUNTS = {  # A model that trains with a corruption sees every amount up to the last.
    "delete": (0, 0.25, 0.5, 0.75, 0.9),
    "occlude": (0, 0.1, 0.2, 0.35, 0.5),
    "outliers": (0, 0.01, 0.05, 0.2, 0.5),
    "jitter": (0, 0.01, 0.03, 0.06, 0.1),
    "rotate": (0, 15, 45, 90, 180),
}
CORRUPTION_UNITS = {"jitter": "radii", "rotate": "degrees"}


def plot_representation(method, options):
    """Draw an airplane in the representation `method`."""
    (airplane,), _ = load_clouds(options.datasets / "shapenetpart", select_split("test", "Airplane", 1))
    pf.view(airplane, method=method).save(options.output / f"{method}.png")


def plot_robustness(options):
    """3DmFV-Net's Figure 6. On a budget, it uses ModelNet10 and the VoxNet body."""
    dataset, fisher_model = ("modelnet10", "3dmfv-voxnet") if options.has_budget else ("modelnet40", "3dmfv")
    test_data = load_clouds(options.datasets / dataset, select_split("test"))
    figure = Figure((13, 3), layout="constrained")
    panels = dict(zip(CORRUPTION_AMOUNTS, figure.subplots(1, 5, sharey=True), strict=True))
    for model, color in ("compact", "C0"), (fisher_model, "C1"):
        settings = {"model": model, "orientation": "aligned"}
        for corruption, amounts in CORRUPTION_AMOUNTS.items():
            variants = [("without", ":o", {}), ("with", "-o", {"corrupt": f"{corruption}:{amounts[-1]}"})]
            for preposition, style, corruption_settings in variants:
                classifier, _, _ = train_or_load(options, dataset, settings | corruption_settings)
                scores = [classifier.evaluate(*test_data, corrupt={corruption: amount}) for amount in amounts]
                accuracies = [100 * score.accuracy for score in scores]
                label = f"{model}, trained {preposition} it"
                print(f"  {corruption} {amounts}, {label}: {np.round(accuracies, 1)}", flush=True)
                panels[corruption].plot(amounts, accuracies, style, color=color, ms=3, label=label)
            unit = CORRUPTION_UNITS.get(corruption, "fraction of points")
            panels[corruption].set(title=corruption, xlabel=unit, ylim=(0, 100))
    panels["delete"].set_ylabel(f"{dataset} accuracy, %")
    panels["delete"].legend(fontsize=8, frameon=False, loc="lower left")
    figure.savefig(options.output / "robustness.png", dpi=90)


def evaluate_plane_recovery(options):
    """3DmFV-Net's appendix 6.1: recover a plane from its Fisher vector."""
    normal = np.array([0, 1, 1]) / 2**0.5
    distance = 0.05
    in_plane_axes = np.linalg.svd([normal])[2][1:]
    points = np.random.default_rng(0).uniform(-1.5, 1.5, (200_000, 2)) @ in_plane_axes + distance * normal
    vector = pf.fisher_vectors([points[np.abs(points).max(1) < 1]], 5, 0.1, "fv", raw=True)[0]
    normals, distances, fractions, centers = inversion.local_planes(vector, 0.1)
    weights = fractions * (np.abs(centers).max(1) < 0.5)  # The plane is not symmetric about a border Gaussian.
    signed_weights = np.sign(normals @ normal) * weights
    mean_normal = signed_weights @ normals
    estimates = {
        f"equations 22 and 23, mean of {np.count_nonzero(weights)} inner Gaussians": (
            mean_normal / np.linalg.norm(mean_normal),
            signed_weights @ distances / weights.sum(),
        ),
        "recover_plane": inversion.recover_plane(vector, 0.1),
    }
    for name, (estimated_normal, estimated_distance) in estimates.items():
        angle = np.degrees(np.arccos(min(estimated_normal @ normal, 1)))
        print_result(f"  {name}: error in degrees", angle, 2, is_upper_bound=True)
        print_result("    distance error × 1000", 1000 * abs(estimated_distance - distance), 10, is_upper_bound=True)
