"""Recognizing single views after training on complete shapes: `python -m benchmarks.simulated_scans NAME PATH`.

`tabletop DIRECTORY` takes the meshes in `cad/` and the Kinect views in `views/`, which has their `up.csv`.
`modelnet40 DIRECTORY [MODEL ...]` takes ModelNet40, and scores the bundled model unless others are named.
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull

import pointfold as pf
from benchmarks.data import load_clouds, rotate_randomly, select_split
from benchmarks.measure import print_result

CAMERA_POSITION = 3 * np.array([np.cos(np.radians(30)), 0, np.sin(np.radians(30))])  # In radii.
FLIP_RADIUS = 300


def remove_hidden_points(cloud):
    """Return the points of `cloud` that the hidden-point removal of Katz, Tal and Basri (2007) keeps."""
    centered = cloud - cloud.mean(0)
    rays = centered / np.linalg.norm(centered, axis=1).max() - CAMERA_POSITION
    flipped = rays * (2 * FLIP_RADIUS / np.linalg.norm(rays, axis=1, keepdims=True) - 1)
    vertices = ConvexHull(np.vstack([flipped, np.zeros(3)])).vertices
    return cloud[vertices[vertices < len(cloud)]]


def benchmark_tabletop(directory):
    """Train on meshes with and without simulation, and test on real views."""
    for simulate_scans in True, False:
        start_time = time.process_time()
        classifier = pf.Classifier(simulate_scans=simulate_scans, use_size=True).fit(directory / "cad")
        cpu_minutes = (time.process_time() - start_time) / 60
        scores = classifier.evaluate(directory / "views")
        print_result(
            f"real views, {simulate_scans=}",
            100 * scores.accuracy,
            90 if simulate_scans else None,
            f"{scores.unknown_fraction:.1%} unknown; validation {classifier.validation.accuracy:.1%}",
        )
        print_result("  training, in CPU minutes", cpu_minutes, 6, is_upper_bound=True)


def benchmark_modelnet40(directory, *model_names):
    """Test on partial views from a method that training does not use, and on the complete shapes."""
    clouds, labels = load_clouds(directory, select_split("test"))
    shapes = rotate_randomly(clouds, yaw_only=True)
    views = [remove_hidden_points(cloud) for cloud in shapes]
    for model_name in model_names or ["modelnet40"]:
        classifier = pf.load(model_name)
        for name, inputs, target in ("partial views", views, 80), ("complete shapes", shapes, None):
            for up in "+z", "auto":
                predictions = list(classifier.predict_many(inputs, up=up))
                accuracy = np.mean(np.array([prediction.label for prediction in predictions]) == labels)
                detail = f"{np.mean([prediction.unknown for prediction in predictions]):.1%} unknown"
                print_result(f"{model_name}, {name}, up {up}", 100 * accuracy, target, detail)


BENCHMARKS = {"tabletop": benchmark_tabletop, "modelnet40": benchmark_modelnet40}

if __name__ == "__main__":
    BENCHMARKS[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
