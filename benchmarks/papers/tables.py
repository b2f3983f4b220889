"""Every table and figure that is a set of training runs, as rows of settings beside the paper's result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    name: str
    dataset: str
    paper_result: float | None  # Accuracy or instance mIoU, in percent. The papers do not give a plot's values.
    settings: dict


def define_fisher_run(name, dataset, paper_result, model="3dmfv", **settings):
    return Run(name, dataset, paper_result, {"model": model} | settings)


def define_ellipsoid_runs(name, accuracy, miou, **settings):
    """Return a ModelNet40 run if the paper gives `accuracy`, and a ShapeNetPart run if it gives `miou`."""
    results = {"modelnet40": accuracy, "shapenetpart": miou}
    settings = {"model": "ellipsoid"} | settings
    return [Run(name, dataset, result, settings) for dataset, result in results.items() if result]


_TABLE_2_COLUMNS = ("em", "linear"), ("em", "mlp"), ("grid", "mlp")
_TABLE_2_ROWS = {
    "fv": (58.4, 82.8, 84.5),
    "ss": (58.8, 85.0, 84.4),
    "min": (67.7, 87.7, 86.1),
    "max": (68.6, 87.4, 85.3),
    "full": (76.8, 88.0, 87.7),
}

TABLES = {
    "3dmfv-table-1": [
        define_fisher_run("1024 points", "modelnet10", 95.2, points=1024),
        define_fisher_run("1024 points", "modelnet40", 91.4, points=1024),
        define_fisher_run("2048 points", "modelnet40", 91.6),
        define_fisher_run("VoxNet", "modelnet10", 94.3, "3dmfv-voxnet"),
        define_fisher_run("VoxNet", "modelnet40", 88.5, "3dmfv-voxnet"),
    ],
    "3dmfv-table-2": [
        define_fisher_run(
            f"{variant}, {mixture}, {body}", "modelnet40", result, f"3dmfv-{body}", variant=variant, mixture=mixture
        )
        for variant, results in _TABLE_2_ROWS.items()
        for (mixture, body), result in zip(_TABLE_2_COLUMNS, results, strict=True)
    ],
    "3dmfv-table-3": [
        define_fisher_run("with the category", "shapenetpart", 84.3),
        define_fisher_run("without the category", "shapenetpart", 84.1, category_input=False),
    ],
    "3dmfv-figure-5": [
        *(define_fisher_run(f"grid {grid}", "modelnet40", None, grid=grid) for grid in (3, 5, 8, 16)),
        *(define_fisher_run(f"{2**power} points", "modelnet40", None, points=2**power) for power in range(6, 12)),
    ],
    "3dmfv-figure-11": [
        define_fisher_run(f"σ {sigma}", "modelnet40", None, sigma=sigma)
        for sigma in (0.001, 0.01, 0.05, 0.125, 0.25, 0.5)
    ],
    "ellipsoid-table-5": [
        *define_ellipsoid_runs("point-wise", 91.3, 83.4, inputs="points"),
        *define_ellipsoid_runs("ellipsoid-wise", 89.2, None, inputs="ellipsoids"),
        *define_ellipsoid_runs("both", 92.5, 86.5),
    ],
    "ellipsoid-table-6": [
        *define_ellipsoid_runs("1 × 32²", 73.9, 56.4, partitions=0),
        *define_ellipsoid_runs("16 × 32²", 87.3, 77.1, partitions=16),
        *define_ellipsoid_runs("25 × 32²", 89.2, 80.6, partitions=25),
        *define_ellipsoid_runs("36 × 32²", 92.5, 86.5),
    ],
    "ellipsoid-table-7": [
        *define_ellipsoid_runs("36 × 16²", 91.8, 81.4, resolution=16),
        *define_ellipsoid_runs("36 × 32²", 92.5, 86.5),
        *define_ellipsoid_runs("36 × 64²", 92.7, 86.2, resolution=64),
    ],
    "ellipsoid-table-8": define_ellipsoid_runs("36 × 64²", 92.7, None, resolution=64),
    "ellipsoid-table-9": define_ellipsoid_runs("36 × 32²", None, 86.9),
    # 3DmFV-Net at grid sizes that a CPU can train. The paper's results are for grid 8.
    "cpu-runs": [
        define_fisher_run("grid 5", "modelnet10", 95.2, grid=5),
        define_fisher_run("grid 3", "shapenetpart", 84.3, grid=3),
    ],
}
