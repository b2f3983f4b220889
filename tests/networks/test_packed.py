import json
import subprocess
import sys
from dataclasses import replace

import numba
import numpy as np
import pytest
import torch
from helpers import make_furniture
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import pointfold as pf
from pointfold.core.batch import Batch
from pointfold.inference.forward import forward_batch
from pointfold.models.checkpoint import convert_to_arrays, store_model
from pointfold.models.engines import create_engine
from pointfold.models.model import Model
from pointfold.networks import CompactConfig, CompactNet, packed_kernel
from pointfold.networks.packed import PackedNet
from pointfold.networks.packed_layers import Weights
from pointfold.networks.torch_engine import TorchEngine
from pointfold.runtime.devices import CPU
from pointfold.runtime.tensors import collate_clouds

CLOUDS = pf.normalize([*make_furniture(1, seed=5)[0], np.eye(3), np.ones((1, 3))])
SEGMENTERS = [
    (CompactConfig(partitions=32), {"parts": 21}),
    (CompactConfig(partitions=72, grid=0, fine_width=48, coarse_width=80), {"parts": 21}),
    (CompactConfig(partitions=128, descriptors=True, estimated_axes=3), {"parts": 21, "features": 2}),
]
CLASSIFIERS = [
    (CompactConfig(descriptors=True, estimated_axes=2), {"predicts_up_axis": True}),
    (CompactConfig(grid=0), {}),
    (CompactConfig(partitions=256, fine_blocks=2, coarse_blocks=0), {"features": 2, "use_size": True}),
]


@pytest.fixture(scope="module", params=[False, True], ids=["one panel", "two panels"])
def apply_linear(request):
    """The kernel as compiled for each kind of CPU, whichever this one is."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packed_kernel, "_USE_TWO_PANELS", request.param)
        yield numba.njit(packed_kernel.apply_linear.py_func)


@given(st.integers(1, 140), st.integers(1, 70), st.integers(1, 5), st.booleans(), st.sampled_from([0.0, -np.inf]))
def test_linear_kernel_equals_matrix_product(apply_linear, row_count, input_count, panel_count, residual, min_output):
    rng = np.random.default_rng([row_count, input_count])
    x = rng.standard_normal((row_count, input_count), np.float32)
    panels = rng.standard_normal((panel_count, input_count, 16), np.float32)
    initial = rng.standard_normal((row_count if residual else 1, 16 * panel_count), np.float32)
    expected = np.maximum(initial + x @ np.hstack(panels), min_output)
    np.testing.assert_allclose(apply_linear(x, panels, initial, min_output), expected, atol=1e-4)


def make_random_network(config, **options):
    """Its batch norms have scales of both signs."""
    torch.manual_seed(0)
    network = CompactNet(5, config=config, **options).eval().requires_grad_(False)
    for name, tensor in network.state_dict().items():
        if name.endswith(("norm.weight", "norm.bias", "running_mean")):
            tensor.normal_()
    return network


def make_batch(network):
    batch = collate_clouds(CLOUDS)[0]
    features = torch.randn(len(batch.points), network.feature_count)
    return Batch(batch.points, batch.ptr, features, torch.rand(len(batch)).double() + 1).to_arrays()


def create_engines(config, options):
    """Return a batch, and the packed and the reference engine of one network."""
    network = make_random_network(config, **options)
    defaults = {"parts": 0, "features": 0, "use_size": False, "predicts_up_axis": False}
    packed = PackedNet(Weights(convert_to_arrays(network.state_dict())), 5, config=config, **defaults | options)
    return make_batch(network), packed, TorchEngine(network, CPU)


@pytest.mark.parametrize(("config", "options"), CLASSIFIERS + SEGMENTERS)
def test_packed_outputs_equal_reference(config, options):
    batch, *engines = create_engines(config, options)
    outputs = [forward_batch(engine, batch) for engine in engines]
    actual, expected = ([output.logits, output.misoriented_logits, *output.novelty_features] for output in outputs)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("part_indices", [[3, 0, -1], list(range(21))], ids=["padded", "all"])
@pytest.mark.parametrize(("config", "options"), SEGMENTERS)
def test_packed_part_logits_equal_reference(config, options, part_indices):
    batch, *engines = create_engines(config, options)
    queries = torch.rand(37, 3).numpy(), torch.randn(37, options.get("features", 0)).numpy()
    actual, expected = (
        engine.compute_point_logits(
            forward_batch(engine, batch).decoder_features[1], *queries, 0, np.array(part_indices)
        )
        for engine in engines
    )
    np.testing.assert_allclose(softmax(actual, 0), softmax(expected, 0), atol=1e-4)


@pytest.mark.parametrize("changes", [{"fine_width": 40}, {"expansion": 1.1}])
def test_widths_that_are_not_whole_vectors_run_in_pytorch(changes):
    metadata = pf.load("modelnet40").metadata
    model = Model(replace(metadata, architecture=metadata.architecture | changes))
    assert isinstance(create_engine(store_model(model), None), TorchEngine)


def run_without_pytorch(*arguments):
    """Return the standard output of the command with `arguments`, in a process that cannot import PyTorch."""
    program = "import sys; sys.modules['torch'] = None; from pointfold.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("name", ["modelnet40", "shapenetpart", "aerial"])
def test_prediction_from_the_command_line_does_not_import_pytorch(tmp_path, name):
    np.save(tmp_path / "cloud.npy", CLOUDS[0])
    output = run_without_pytorch("predict", name, tmp_path / "cloud.npy", "--json")
    assert json.loads(output)["novelty"] == pytest.approx(pf.load(name).predict(CLOUDS[0]).novelty, rel=1e-4)


def test_evaluate_and_view_do_not_import_pytorch(tmp_path):
    path = tmp_path / "data" / "chair" / "cloud.npy"
    path.parent.mkdir(parents=True)
    np.save(path, CLOUDS[0])
    assert json.loads(run_without_pytorch("evaluate", "modelnet40", tmp_path / "data", "--json"))["count"] == 1
    run_without_pytorch("view", path, "--model", "shapenetpart", "-o", tmp_path / "view.html")
    assert (tmp_path / "view.html").stat().st_size > 0
