import os

import pytest
import torch
from helpers import make_furniture
from hypothesis import HealthCheck, settings
from scene_files import make_training_scene

import pointfold as pf
from pointfold.models import voxel_net

# Two workers share the cores, and so do the processes that they start.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def use_temporary_cache(tmp_path_factory):
    os.environ["POINTFOLD_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def classifier():
    clouds, _, categories = make_furniture(12, seed=1)
    return pf.Classifier(verbose=False).fit(clouds, categories)


@pytest.fixture(scope="session")
def segmenter():
    return pf.Segmenter(epochs=30, verbose=False).fit(*make_furniture(10, seed=1))


@pytest.fixture(scope="session")
def scene_segmenter():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(voxel_net, "BATCH_VOXELS", 3000)
        return pf.SceneSegmenter(classes="2,5,6", voxel_size=1.0, epochs=7, verbose=False).fit(*make_training_scene())
