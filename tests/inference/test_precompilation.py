import numba
import pytest
from helpers import make_random_cloud

import pointfold as pf
from pointfold.ellipsoid.descriptor_kernel import describe_patches
from pointfold.ellipsoid.patch_kernel import encode_patches
from pointfold.inference import precompilation
from pointfold.inference.layout_kernel import find_plane_candidates
from pointfold.networks.packed_kernel import add_pooled, apply_linear
from pointfold.ops.interpolation.kernel import interpolate_forward


@pytest.fixture
def commands(monkeypatch, two_threads):
    """The commands of the processes that are started."""
    started_commands = []
    popen = precompilation.subprocess.Popen

    def record_and_start(command, **options):
        started_commands.append(command)
        return popen(command, **options)

    monkeypatch.setattr(precompilation.subprocess, "Popen", record_and_start)
    return started_commands


def test_no_process_starts_if_nothing_is_compiled(commands):
    with precompilation.compile_in_parallel("modelnet40"):
        pass
    assert commands == []


def test_one_process_starts_for_any_number_of_compilations(commands):
    with precompilation.compile_in_parallel("modelnet40"):
        increment = numba.njit(lambda value: value + 1)
        assert (increment(1), increment(1.5)) == (2, 2.5)
    assert [command[-2:] for command in commands] == [(precompilation.__name__, "modelnet40")]


@pytest.mark.parametrize("name", ["modelnet40", "shapenetpart"])
def test_precompiled_signatures_are_those_of_a_prediction(name):
    kernels = encode_patches, describe_patches, apply_linear, add_pooled, find_plane_candidates, interpolate_forward
    pf.load(name).predict(make_random_cloud(0, 300))
    expected = [list(kernel.signatures) for kernel in kernels]
    precompilation.compile_kernels(name)
    assert [kernel.signatures for kernel in kernels] == expected
