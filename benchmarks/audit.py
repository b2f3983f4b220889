"""`check` and `similar`: `python -m benchmarks.audit DATASETS MESHES [NAME ...]`.

MESHES is a directory of ModelNet10 meshes, named like the clouds in DATASETS/modelnet10.
"""

import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import pointfold as pf
from benchmarks.data import load_clouds, open_dataset, sample_per_class
from benchmarks.measure import print_result
from pointfold.transforms.matching.registration import refine_registration, register_coarsely
from pointfold.transforms.matching.shapes import sample_shape
from pointfold.transforms.surface import sample_surface

SEED = 2027
SWAP_FRACTION = 0.05
COPY_COUNT = 50
DENSE_POINT_COUNT = 50_000


def sample_mesh(mesh, point_count, rng):
    """Return `point_count` independent random points on `mesh`."""
    areas = mesh.compute_face_areas()
    faces = mesh.faces[rng.choice(len(areas), point_count, p=areas / areas.sum())]
    return np.einsum("sc,sck->sk", rng.dirichlet([1, 1, 1], point_count), mesh.points[faces])


def get_index(shape):
    """Return the index of an audited shape or a match among clouds in memory."""
    return int(shape.path.removeprefix("cloud "))


def load_modelnet10(datasets):
    """Return the clouds and labels of ModelNet10, and the index of each by its file's stem."""
    path = datasets / "modelnet10"
    clouds, labels = load_clouds(path, lambda sources: range(len(sources)))
    return clouds, labels, {Path(source.data).stem: index for index, source in enumerate(open_dataset(path).sources)}


def make_copy(mesh_path, original, rng):
    """Return a new sample of the mesh at `mesh_path`, with the size of the cloud `original`, in a random pose."""
    points = sample_mesh(pf.read(mesh_path), len(original), rng)
    points -= points.mean(0)
    return Rotation.random(rng=rng).apply(points * np.sqrt(original.var(0).sum() / points.var(0).sum()))


def benchmark_check(datasets, mesh_paths):
    """Audit ModelNet10 with swapped labels, and with copies that share no point with their originals."""
    rng = np.random.default_rng(SEED)
    clouds, labels, indices_by_stem = load_modelnet10(datasets)
    original_count = len(clouds)
    classes = sorted(set(labels))
    originals = {}
    for mesh_path in rng.choice(mesh_paths, COPY_COUNT, replace=False):
        original = indices_by_stem[mesh_path.stem]
        originals[len(clouds)] = original
        clouds.append(make_copy(mesh_path, clouds[original], rng))
        labels.append(labels[original])
    true_labels = list(labels)
    swapped = set(rng.choice(original_count, round(SWAP_FRACTION * original_count), replace=False).tolist())
    for index in sorted(swapped):
        labels[index] = str(rng.choice([name for name in classes if name != labels[index]]))

    start_seconds = time.process_time()
    audit = pf.check_dataset(clouds, labels, verbose=False)
    print_result(f"CPU seconds for {len(clouds):,} shapes", round(time.process_time() - start_seconds, 1))
    flagged = {get_index(item.shape) for item in audit.wrong_labels}
    hit_count = len(flagged & swapped)
    print_result("swaps found, %", round(100 * hit_count / len(swapped), 1), 85, f"{hit_count} of {len(swapped)}")
    print_result("precision, %", round(100 * hit_count / len(flagged), 1), 70, f"{len(flagged)} flagged")

    pairs = {(get_index(pair.first), get_index(pair.second)) for pair in audit.duplicates}
    planted_pairs = {(original, copy) for copy, original in originals.items()}
    print_result("copies found, %", round(100 * len(pairs & planted_pairs) / COPY_COUNT, 1), 95)
    native_pairs = {pair for pair in pairs if pair[1] < original_count}
    other_pairs = pairs - planted_pairs - native_pairs
    explained_pairs = {pair for pair in other_pairs if tuple(sorted(originals.get(i, i) for i in pair)) in native_pairs}
    print_result("pairs of a copy and another shape", len(other_pairs))
    print_result("of those, not also reported for its original", len(other_pairs - explained_pairs), 5, "", True)
    print_result("pairs among ModelNet10's own shapes", len(native_pairs))
    print_result("of those, with the same points", sum(pair.same_points for pair in audit.duplicates))
    print_result("of those, across true classes", sum(true_labels[i] != true_labels[j] for i, j in native_pairs))
    print("their classes:", Counter(true_labels[first] for first, _ in native_pairs).most_common())
    print_result("shapes in another unit", len(audit.mixed_units))


def measure_mesh_distance(first, second):
    """Return the larger 95th percentile of the distances between two registered meshes, in RMS radii."""
    shapes = [sample_shape(mesh) for mesh in (first, second)]
    transform = refine_registration(*shapes, register_coarsely(*shapes))
    source, target = (
        (sample_surface(mesh, DENSE_POINT_COUNT).interpolate(mesh.points) - shape.center) @ shape.axes.T / shape.radius
        for mesh, shape in zip((first, second), shapes, strict=True)
    )
    source = source @ transform[:, :3].T + transform[:, 3]
    return max(np.quantile(KDTree(a).query(b[::10])[0], 0.95) for a, b in ((source, target), (target, source)))


def benchmark_meshes(datasets, mesh_paths):
    """Audit the meshes beside their clouds. The meshes tell how far apart the shapes of any other pair really are."""
    clouds, _, indices_by_stem = load_modelnet10(datasets)
    meshes = [pf.read(path) for path in mesh_paths]
    audit = pf.check_dataset(meshes + [clouds[indices_by_stem[path.stem]] for path in mesh_paths], verbose=False)
    pairs = [sorted(get_index(shape) % len(meshes) for shape in (pair.first, pair.second)) for pair in audit.duplicates]
    print_result("meshes matched with their clouds", sum(i == j for i, j in pairs), None, f"of {len(meshes)}")
    mesh_pairs = [(get_index(pair.first), get_index(pair.second)) for pair in pf.check_dataset(meshes).duplicates]
    for name, found_pairs in ("with clouds", pairs), ("meshes alone", mesh_pairs):
        other_pairs = {(i, j) for i, j in found_pairs if i != j}
        distances = sorted(round(float(measure_mesh_distance(meshes[i], meshes[j])), 3) for i, j in other_pairs)
        print_result(f"pairs of different models, {name}", len(other_pairs), None, f"distances: {distances}")


def benchmark_similar(datasets, mesh_paths):
    """Search ModelNet10, 50 shapes a class, for rotated and resampled copies. The baseline ranks by `embed` alone."""
    rng = np.random.default_rng(SEED)
    clouds, labels, indices_by_stem = load_modelnet10(datasets)
    query_paths = rng.choice(mesh_paths, 20, replace=False)
    originals = [indices_by_stem[path.stem] for path in query_paths]
    indices = np.union1d(sample_per_class(labels, 50, SEED), originals)
    library = [clouds[index] for index in indices]
    model = pf.load("modelnet40")
    embeddings = model.embed(library)
    rankings = {"similar": [], "embed": []}
    for path, original in zip(query_paths, originals, strict=True):
        query = make_copy(path, clouds[original], rng)
        rankings["similar"].append([get_index(match) for match in pf.find_similar(model, query, library, 11)])
        rankings["embed"].append(np.argsort(-embeddings @ model.embed(query))[:11])
    labels = np.array(labels)
    for name, ranking in rankings.items():
        ranked = indices[np.array(ranking)]
        print_result(f"{name}: original first, %", 100 * np.mean(ranked[:, 0] == originals))
        is_same_class = labels[ranked[:, 1:]] == labels[originals][:, None]
        print_result(f"{name}: same class in ranks 2 to 11, %", round(100 * is_same_class.mean(), 1))


BENCHMARKS = {"check": benchmark_check, "meshes": benchmark_meshes, "similar": benchmark_similar}

if __name__ == "__main__":
    for benchmark_name in sys.argv[3:] or BENCHMARKS:
        BENCHMARKS[benchmark_name](Path(sys.argv[1]), sorted(Path(sys.argv[2]).rglob("*.off")))
