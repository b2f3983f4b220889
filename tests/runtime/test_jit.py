import importlib
import sys

import pytest
from numba.core import caching, config

from pointfold.runtime.jit import compute_kernel_digest

SOURCES = {
    "constants": "import numpy as np\nSCALE = 2\nTABLE = np.array([5, 6])\n",
    "inner": """
from pointfold.runtime.jit import jit_helper
from .constants import SCALE, TABLE

@jit_helper
def scale_value(value):
    return value * SCALE + TABLE[0]
""",
    "intrinsics": """
from numba.extending import intrinsic

@intrinsic
def double_value(_, value):
    return value(value), lambda context, builder, signature, values: builder.add(values[0], values[0])
""",
    "outer": """
from pointfold.runtime.jit import jit_helper
from . import intrinsics
from .inner import scale_value

@jit_helper
def transform_value(value):
    return intrinsics.double_value(scale_value(value))
""",
    "kernel": """
from pointfold.runtime.jit import jit_helper, jit_kernel
from .outer import transform_value

@jit_kernel
def run_dependent(value):
    return _defined_later(value)

@jit_kernel
def run_independent(value):
    return value + 1

@jit_helper
def _defined_later(value):
    return transform_value(value)
""",
}
EDITS = {
    "helper": ("value * SCALE", "value * SCALE * 3"),
    "intrinsic": ("builder.add", "builder.mul"),
    "constant": ("SCALE = 2", "SCALE = 30"),
    "array": ("[5, 6]", "[70, 6]"),
}


@pytest.fixture
def import_kernels(tmp_path, monkeypatch):
    """Return a function that writes SOURCES as a package, with one edit, and imports it as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(config, "CACHE_LOCATOR_CLASSES", "")
    monkeypatch.setattr(config, "CACHE_DIR", "")

    def unload_packages():
        for name in [name for name in sys.modules if name.startswith("jit_sample")]:
            del sys.modules[name]

    def import_package(package="jit_sample", edit=("", "")):
        (tmp_path / package).mkdir(exist_ok=True)
        for name, source in SOURCES.items():
            path = tmp_path / package / f"{name}.py"
            if not path.exists() or path.read_text() != source.replace(*edit):
                path.write_text(source.replace(*edit))
        unload_packages()
        importlib.invalidate_caches()
        return importlib.import_module(f"{package}.kernel")

    yield import_package
    unload_packages()


@pytest.mark.parametrize("dependency", EDITS)
def test_edit_changes_the_digest_of_dependent_kernels_only(import_kernels, dependency):
    original = import_kernels()
    edited = import_kernels("jit_sample_edited", EDITS[dependency])
    assert compute_kernel_digest(edited.run_dependent) != compute_kernel_digest(original.run_dependent)
    assert compute_kernel_digest(edited.run_independent) == compute_kernel_digest(original.run_independent)


def test_digest_does_not_depend_on_the_directory(import_kernels):
    original = import_kernels()
    moved = import_kernels("jit_sample_moved")
    assert compute_kernel_digest(moved.run_dependent) == compute_kernel_digest(original.run_dependent)


def test_unchanged_kernel_is_loaded_from_the_cache(import_kernels):
    import_kernels().run_dependent(1)
    kernel = import_kernels().run_dependent
    assert kernel(1) == 14
    assert kernel.stats.cache_hits.total() == 1


def test_kernel_is_recompiled_after_a_constant_in_another_file_changes(import_kernels):
    assert import_kernels().run_dependent(1) == 14
    assert import_kernels(edit=EDITS["constant"]).run_dependent(1) == 70


def test_kernel_runs_without_a_writable_cache_directory(import_kernels, monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    kernel = import_kernels().run_independent
    assert kernel(1) == 2
    assert kernel.stats.cache_path is None
