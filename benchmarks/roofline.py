"""Each kernel's time against its roofline bound: `python -m benchmarks.roofline [DATASETS]`.

Everything runs on one thread. An operation is a multiplication, addition, fused multiply-add, comparison, selection,
minimum or maximum of one value. Operation and byte counts are per cloud.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import pointfold as pf
from benchmarks.measure import describe_machine, measure_seconds, print_result
from benchmarks.speed import CLOUD_COUNT, load_benchmark_clouds
from pointfold.ellipsoid import KMEANS_STEPS
from pointfold.ellipsoid.patch_kernel import PIXELS
from pointfold.ellipsoid.patches import compute_patches
from pointfold.fisher import build_grid_mixture
from pointfold.models.checkpoint import build_model
from pointfold.models.engines import create_engine
from pointfold.models.model_file import find_model_file, read_model_file
from pointfold.ops.interpolation import interpolate_features
from pointfold.ops.neighbors import find_neighbors
from pointfold.ops.pooling import max_pool_neighbors
from pointfold.runtime import simd
from pointfold.runtime.jit import jit_kernel
from pointfold.runtime.tensors import collate_clouds
from pointfold.transforms.augment import AugmentationConfig, augment_batch, draw_uniform_samples
from pointfold.transforms.preprocess import PreprocessingConfig, preprocess_clouds

# Per candidate of a nearest-point search: three differences, three products, a comparison, a selection and a minimum.
SEARCH_OPERATION_COUNT = 9


@jit_kernel
def _run_peak_arithmetic(iteration_count, values):
    """Run nine vector operations per iteration. No product depends on the previous one, so latency is no limit."""
    x = a = b = c = d = simd.load(values, 0)
    for _ in range(iteration_count):
        x = x + 1.0
        a = simd.maximum(a, x * 0.5 + 0.25)
        b = simd.minimum(b, x * 0.25 + 0.5)
        c = simd.maximum(c, x * 0.75 + 0.5)
        d = simd.minimum(d, x * 0.125 + 0.25)
    return simd.reduce_sum(a + b + c + d)


@dataclass(frozen=True)
class Roofline:
    """One thread's peak arithmetic rate and memory bandwidth."""

    operations_per_second: float
    bytes_per_second: float

    def print_ratio(self, name, call, operation_count, byte_count):
        """Print the time per cloud of `call` as a multiple of the greater of its arithmetic and memory bounds."""
        microseconds = 1e6 * measure_seconds(call) / CLOUD_COUNT
        arithmetic_bound = 1e6 * operation_count / self.operations_per_second
        memory_bound = 1e6 * byte_count / self.bytes_per_second
        bounds = f"arithmetic {arithmetic_bound:.1f}, memory {memory_bound:.1f}"
        detail = f"times the bound; {microseconds:.0f} µs per cloud; {bounds}"
        print_result(name, microseconds / max(arithmetic_bound, memory_bound), detail=detail)


def measure_roofline():
    """Print and return this machine's `Roofline`."""
    iteration_count = 10**7
    seconds = measure_seconds(lambda: _run_peak_arithmetic(iteration_count, np.ones(simd.LANES, np.float32)))
    operations_per_second = 9 * simd.LANES * iteration_count / seconds
    destination, source = np.ones((2, 2**27), np.uint8)
    bytes_per_second = 2 * source.nbytes / measure_seconds(lambda: np.copyto(destination, source))
    print(f"{operations_per_second / 1e9:.0f} billion operations and {bytes_per_second / 1e9:.0f} GB per second")
    return Roofline(operations_per_second, bytes_per_second)


def benchmark_fisher_vectors(roofline, clouds):
    """The grid and the free-mixture kernels, on clouds of 1024 points."""
    # A point-Gaussian pair costs 7 products, 7 sums and 13 extrema. A posterior below 1e-9 changes no output by 1e-4.
    axis_offsets = 8 * torch.from_numpy(clouds)[..., None] - torch.arange(-7, 8, 2)
    axis_posteriors = (-0.5 * axis_offsets**2).softmax(3).unbind(2)
    pair_count = (torch.einsum("bni,bnj,bnk->bnijk", *axis_posteriors) > 1e-9).sum().item() / CLOUD_COUNT
    roofline.print_ratio(
        "fisher_vectors, m = 8", lambda: pf.fisher_vectors(clouds), 27 * pair_count, 12 * 1024 + 80 * 512
    )
    mixture = build_grid_mixture(5)
    roofline.print_ratio(
        "  on 125 free Gaussians",
        lambda: pf.fisher_vectors(clouds, mixture=mixture),
        55 * 1024 * 125,  # Per pair: 6 for the offset, 12 for the posterior, 9 for the terms, 28 for their statistics.
        12 * 1024 + 80 * 125,
    )


def benchmark_ellipsoid_maps(roofline, clouds):
    """The default maps, on clouds of 2048 points."""
    roofline.print_ratio(
        "ellipsoid_maps, 36 × 32²",
        lambda: pf.ellipsoid_maps(clouds),
        2048 * (2 * 1024 * 4 + (KMEANS_STEPS + 1) * 36 * SEARCH_OPERATION_COUNT),
        12 * 2048 + 20 * 37 * 1024,
    )


def benchmark_patch_operations(roofline, clouds):
    """The operations on 96 patches with 256 channels, on clouds of 1024 points."""
    batch, _ = collate_clouds(clouds)
    roofline.print_ratio(
        "compact's 96 patches",
        lambda: compute_patches(batch, 96, PIXELS),
        SEARCH_OPERATION_COUNT * (1024 * (96 + 16) + 96 * 96),
        20 * 1024 + 96 * 4 * (58 + 3 + 8),
    )
    patches = compute_patches(batch, 96)
    features = torch.randn(CLOUD_COUNT, 96, 256)
    roofline.print_ratio(
        "max over neighbors", lambda: max_pool_neighbors(features, patches.neighbors, True), 8 * 96 * 256, 8 * 96 * 256
    )
    queries = torch.from_numpy(clouds)
    roofline.print_ratio(
        "3 nearest patches", lambda: find_neighbors(patches.centers, queries, 3), 1024 * 96 * (6 + 3 * 3), 24 * 1024
    )
    nearest_patches = find_neighbors(patches.centers, queries, 3)
    roofline.print_ratio(
        "interpolation",
        lambda: interpolate_features(features, patches.centers, queries, nearest_patches),
        1024 * 12 * 64,
        4 * (96 * 256 + 1024 * 70),
    )


def benchmark_layers(roofline, clouds):
    """The bundled classifier and its encoding, bounded by its matrix multiplications."""
    stored = read_model_file(find_model_file("modelnet40"))
    reference = build_model(stored).network
    with FlopCounterMode(display=False) as counter:
        reference.outputs(reference.encode(clouds))
    engine = create_engine(stored, "cpu")
    batch = collate_clouds(clouds)[0].to_arrays()
    roofline.print_ratio(
        "compact, encoding included",
        lambda: list(engine.iter_outputs(batch)),
        counter.get_total_flops() / 2 / CLOUD_COUNT,
        12 * 1024 + sum(parameter.numel() for parameter in reference.parameters()) / 2,  # Eight clouds share them.
    )


def benchmark_transforms(roofline, arrays):
    """Upright preprocessing and the default augmentation, on clouds of 1024 points."""
    clouds = [pf.Cloud(points) for points in arrays]
    config = PreprocessingConfig(1024, "upright", "+z")
    roofline.print_ratio(
        "preprocess, upright", lambda: preprocess_clouds(clouds, config), 1024 * (64 * 8 + 100), 44 * 1024
    )
    batch = preprocess_clouds(clouds, config).batch.to_tensors()
    uniform_samples = draw_uniform_samples(0, 0, CLOUD_COUNT)
    roofline.print_ratio(
        "augment", lambda: augment_batch(batch, uniform_samples, AugmentationConfig(), config), 1024 * 40, 32 * 1024
    )


def main(root):
    torch.set_num_threads(1)
    describe_machine()
    roofline = measure_roofline()
    small_clouds = load_benchmark_clouds(root, "modelnet40/*/test/*.npy", 1024).astype(np.float32)
    large_clouds = load_benchmark_clouds(root, "shapenetpart/*/points/*.pts", 2048).astype(np.float32)
    benchmark_fisher_vectors(roofline, small_clouds)
    benchmark_ellipsoid_maps(roofline, large_clouds)
    benchmark_patch_operations(roofline, small_clouds)
    benchmark_layers(roofline, small_clouds)
    benchmark_transforms(roofline, small_clouds)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
