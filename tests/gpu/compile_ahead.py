"""Compile every Triton kernel for an H100, with the arguments that the public functions launch it with."""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime import JITFunction

from pointfold.runtime import devices

TRITON_TYPES = {torch.float32: "*fp32", torch.float64: "*fp64", torch.int64: "*i64", int: "i32", float: "fp32"}
KERNEL_NAMES = {"fill_tables", "fill_statistics", "partition_segments", "fit_ellipsoids", "fill_maps", "fill_patches"}
compiled_names = set()


def compile_kernel(kernel, *arguments, grid, warmup, **options):
    signature = {}
    constants = {}
    for parameter, value in zip(kernel.params, arguments, strict=True):
        if parameter.is_constexpr or (type(value) is int and value == 1):  # A launch specializes on the integer 1.
            signature[parameter.name] = "constexpr"
            constants[parameter.name] = value
        else:
            signature[parameter.name] = TRITON_TYPES[getattr(value, "dtype", type(value))]
    binary = triton.compile(ASTSource(kernel, signature, constants), GPUTarget("cuda", 90, 32), options)
    assert binary.asm["cubin"]
    compiled_names.add(kernel.__name__)


def launch_every_kernel():
    # These modules bind `has_triton` when they are imported.
    from pointfold import ellipsoid_maps, fisher_vectors
    from pointfold.ellipsoid.patches import compute_patches
    from pointfold.runtime.tensors import collate_clouds

    clouds = torch.rand(2, 50, 3)
    fisher_vectors(clouds, 8)
    ellipsoid_maps(clouds)
    ellipsoid_maps(clouds, 0, frame="parent")
    ellipsoid_maps(clouds, 0, spherical=True)
    compute_patches(collate_clouds(clouds)[0], 96)


JITFunction.run = compile_kernel
devices.has_triton = lambda _: True
launch_every_kernel()
assert compiled_names == KERNEL_NAMES
