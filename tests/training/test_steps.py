import copy

import pytest
import torch
from helpers import make_furniture

import pointfold as pf
from pointfold.models import compact
from pointfold.models.losses import TrainingBatch
from pointfold.models.recipe import OptimizerConfig, Recipe
from pointfold.networks import CompactNet
from pointfold.training.optimizer import Optimizer
from pointfold.training.steps import LossModule, TrainingStep


def test_two_workers_on_equal_shards_match_one_worker(monkeypatch, two_threads):
    monkeypatch.setattr("pointfold.networks.compact._KEEP_PROBABILITY", 1.0)
    monkeypatch.setenv("POINTFOLD_FLOAT32", "1")
    torch.manual_seed(0)
    network = CompactNet(classes=4)
    encoded = network.encode(pf.normalize(2 * make_furniture(2, seed=0)[0]))
    batch = TrainingBatch(encoded, torch.arange(16) // 2 % 4, torch.zeros(16, dtype=torch.bool))
    recipe = Recipe(None, None, batch_size=16, sample_count=16)
    states = []
    for thread_count in 1, 2:
        torch.set_num_threads(thread_count)
        training_step = TrainingStep(LossModule(copy.deepcopy(network), compact.compute_loss, recipe), seed=0)
        states.append(training_step.state | {"metrics": training_step.run(batch, 1, 1.0)})
    torch.testing.assert_close(*states, atol=1e-3, rtol=0.01)


def test_adam_update_equals_torch_adamw():
    torch.manual_seed(0)
    actual = torch.nn.Parameter(torch.randn(4, 20))
    expected = copy.deepcopy(actual)
    optimizer = Optimizer({"weight": actual}, OptimizerConfig(0.01, 0.1, 0.99, muon_learning_rate=0), torch.float32)
    reference = torch.optim.AdamW([expected], 0.005, (0.9, 0.99), weight_decay=0.1)
    for gradient in torch.randn(3, 4, 20):
        actual.grad = gradient.clone()
        expected.grad = gradient.clone()
        optimizer.apply_gradients(torch.tensor(0.5))
        reference.step()
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("shape", [(16, 64), (16, 8, 3, 3)])
def test_muon_update_is_nearly_orthogonal(shape):
    torch.manual_seed(0)
    weight = torch.nn.Parameter(torch.zeros(shape))
    weight.grad = torch.randn(shape)
    Optimizer({"weight": weight}, OptimizerConfig(muon_learning_rate=1), torch.float32).apply_gradients(torch.ones(()))
    singular_values = torch.linalg.svdvals(weight.detach().flatten(1))
    assert singular_values.min() > 0.4 and singular_values.max() < 1.6
