"""Run by `test_devices`: every model on the accelerator that is present, or else on a simulated one."""

import numpy as np
import pytest
import simulated
import torch
from helpers import make_furniture

import pointfold as pf
from pointfold.datasets.scenes.synthetic import generate_scene
from pointfold.models import voxel_net
from pointfold.training import run
from pointfold.training.steps import TrainingStep
from pointfold.training.steps.scenes import SceneTrainingStep

DEVICE = simulated.get_accelerator()
POINTS, PARTS, CATEGORIES = make_furniture(3, seed=0, points=200)
CLOUDS = [pf.Cloud(points, {"normals": np.cos(points)}) for points in POINTS]
SETTINGS = {
    "compact": {"use_size": True, "features": "normals"},
    "3dmfv": {"grid": 1, "corrupt": "delete"},
    "ellipsoid": {"partitions": 2, "resolution": 4},
}


@pytest.fixture(scope="module", params=SETTINGS)
def model_path(request, tmp_path_factory):
    """A segmenter that was trained on the device. The fixture fails if a step after the first synchronizes."""
    run_step = TrainingStep.run

    def run_without_synchronization(training_step, batch, step, learning_rate_scale):
        if step == 1:
            return run_step(training_step, batch, step, learning_rate_scale)
        with simulated.forbid_synchronization():
            return run_step(training_step, batch, step, learning_rate_scale)

    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrainingStep, "run", run_without_synchronization)
        pf.Segmenter(model=request.param, epochs=3, **SETTINGS[request.param]).fit(
            CLOUDS, PARTS, CATEGORIES, output=path
        )
    return path


def test_steps_after_the_first_do_not_synchronize(model_path):
    assert pf.load(model_path).info()["training"]["steps"] >= 2


def test_reading_a_value_counts_as_synchronization():
    with simulated.forbid_synchronization(), pytest.raises((AssertionError, RuntimeError), match="synchroniz"):
        torch.ones(1, device=DEVICE).item()


def test_device_predicts_as_the_cpu_does(model_path):
    assert pf.load(model_path).device == DEVICE
    model = pf.load(model_path, str(DEVICE))
    expected = pf.load(model_path, "cpu").predict(CLOUDS[0])
    assert np.median(np.abs(model.predict(CLOUDS[0]).confidence - expected.confidence)) < 0.01


@pytest.mark.skipif(DEVICE.type != "cuda", reason="CUDA graphs need a GPU")
@pytest.mark.parametrize("name", SETTINGS)
def test_cuda_graph_learns_as_eager_steps_do(name, monkeypatch):
    def train():
        segmenter = pf.Segmenter(model=name, epochs=80, **SETTINGS[name]).fit(CLOUDS, PARTS, CATEGORIES)
        return np.mean(segmenter.info()["training"]["history"]["loss"][-10:])

    actual_loss = train()
    monkeypatch.setattr(run, "CudaGraphStep", TrainingStep)
    assert actual_loss == pytest.approx(train(), rel=0.1)


def test_encoders_return_on_the_input_device():
    clouds = pf.normalize(torch.from_numpy(np.stack(POINTS[:2])).float().to(DEVICE))
    vectors = pf.fisher_vectors(clouds, 3)
    maps = pf.ellipsoid_maps(clouds, 2, 4, channels=12).maps
    assert clouds.device.type == vectors.device.type == maps.device.type == DEVICE.type
    torch.testing.assert_close(vectors.cpu(), pf.fisher_vectors(clouds.cpu(), 3), atol=2e-4, rtol=0)


def test_scene_model_trains_without_synchronization_and_predicts_as_the_cpu_does(tmp_path, monkeypatch):
    def run_without_synchronization(training_step, batch, step, scale, run_step=SceneTrainingStep.run):
        shard = batch[0]().to(training_step.device)
        with simulated.forbid_synchronization():
            return run_step(training_step, [lambda: shard], step, scale)

    monkeypatch.setattr(SceneTrainingStep, "run", run_without_synchronization)
    monkeypatch.setattr(voxel_net, "BATCH_VOXELS", 200)
    scene = generate_scene(0, 16, 1, trees=200)
    model = pf.SceneSegmenter(epochs=1, voxel_size=1, device=str(DEVICE)).fit(
        scene, output=tmp_path / "model.safetensors"
    )
    expected = pf.load(tmp_path / "model.safetensors", "cpu").predict(scene)
    np.testing.assert_allclose(model.predict(scene).confidence, expected.confidence, atol=1e-3)
