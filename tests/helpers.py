"""Generated clouds and files that many tests use."""

from pathlib import Path

import numpy as np
import pytest

from pointfold.datasets.synthetic import CATEGORIES, make_shape

SHARED_DIRECTORY = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED_DIRECTORY.is_dir(), reason="the real data in ../shared is absent")

_rng = np.random.default_rng(0)
DEGENERATE_CLOUDS = {
    "one point": np.array([[0.1, 0.2, 0.3]]),
    "identical points": np.full((50, 3), 0.1),
    "line": np.linspace(-0.5, 0.5, 100)[:, None] * [1, 0.5, 0.2],
    "plane": _rng.uniform(-0.5, 0.5, (200, 3)) * [1, 1, 0],
    "few points": _rng.uniform(-0.5, 0.5, (7, 3)),
    "lattice": np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 9)] * 3), -1).reshape(-1, 3),
}


def make_random_cloud(seed, point_count):
    """Return (point_count, 3) float32 points that fill a box inside the unit ball."""
    return (np.random.default_rng(seed).uniform(-1, 1, (point_count, 3)) * [0.8, 0.5, 0.3]).astype(np.float32)


def make_furniture(count_per_class, seed, points=512, kinds=CATEGORIES):
    """Return lists of clouds, of their per-point part names and of their categories, grouped by category."""
    rng = np.random.default_rng(seed)
    shapes = [(*make_shape(category, rng, points), category) for category in kinds for _ in range(count_per_class)]
    return tuple(map(list, zip(*shapes, strict=True)))


def write_class_directories(root, count_per_class, seed, split=""):
    """Write furniture to `root`/category/`split`, with a sidecar of part names for each cloud. Return `root`."""
    for index, (cloud, parts, category) in enumerate(zip(*make_furniture(count_per_class, seed), strict=True)):
        path = root / category / split / f"{seed}_{index}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, cloud)
        path.with_suffix(".seg").write_text("\n".join(parts))
    return root


def write_file(path, content):
    """Write text or bytes to `path`, creating its directory. Return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def get_probabilities(prediction):
    """Return a classifier's probabilities as an array, in the order of its classes."""
    return np.array(list(prediction.probabilities.values()))
