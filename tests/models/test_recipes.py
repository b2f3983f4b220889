from pathlib import Path

import pytest
import torch
from helpers import make_furniture

import pointfold as pf
from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.models import compact
from pointfold.models.specs import resolve_defaults
from pointfold.networks import CompactConfig, CompactNet, FisherNet
from pointfold.training.loaders import objects
from pointfold.training.optimizer import Optimizer
from pointfold.training.run import choose_recipe
from pointfold.transforms.augment import PaperAugmentationConfig


def build_recipe(task, cloud_count, pretrained=None, **settings):
    return choose_recipe(resolve_defaults(Settings(**settings), task), task, cloud_count, pretrained)


@pytest.mark.parametrize(
    ("task", "cloud_count", "settings", "expected"),
    [
        (Task.CLASSIFY, 500, {}, 96),
        (Task.CLASSIFY, 10_000, {}, 128),
        (Task.CLASSIFY, 1_000_000, {}, 128),
        (Task.CLASSIFY, 10_000, {"epochs": 80}, 128),
        (Task.CLASSIFY, 10_000, {"epochs": 120}, 192),
        (Task.CLASSIFY, 10_000, {"minutes": 5}, 128),
        (Task.CLASSIFY, 10_000, {"minutes": 60}, 192),
        (Task.CLASSIFY, 20, {"epochs": 2000}, 96),
        (Task.SEGMENT, 14_000, {}, 128),
        (Task.SEGMENT, 14_000, {"minutes": 90}, 256),
    ],
)
def test_longer_runs_get_more_partitions(task, cloud_count, settings, expected):
    assert build_recipe(task, cloud_count, **settings).architecture["partitions"] == expected


def test_fine_tuning_keeps_the_pretrained_partition_count():
    assert build_recipe(Task.CLASSIFY, 50, pf.load("modelnet40").model).architecture["partitions"] == 128


@pytest.mark.parametrize(
    ("cloud_count", "settings", "expected"),
    [
        (1000, {"orientation": "aligned"}, 0),
        (1000, {}, 2),
        (1000, {"orientation": "any"}, 3),
        (999, {"orientation": "any"}, 0),
        (1000, {"orientation": "any", "features": "normals"}, 0),
    ],
)
def test_frame_is_estimated_for_many_unaligned_clouds_without_normals(cloud_count, settings, expected):
    architecture = build_recipe(Task.CLASSIFY, cloud_count, **settings).architecture
    assert (architecture["descriptors"], architecture["estimated_axes"]) == (expected > 0, expected)


@pytest.mark.parametrize(("task", "expected"), [(Task.CLASSIFY, (61, 540)), (Task.SEGMENT, (13, 0))])
def test_only_a_classifier_takes_pixels_and_context(task, expected):
    config = CompactConfig(**build_recipe(task, 50).architecture)
    network = CompactNet(3, config=config)
    encoded = network.encode(pf.normalize(make_furniture(1, seed=0)[0]))
    assert (encoded.fine.shape[2], encoded.context.shape[1]) == expected


@pytest.mark.parametrize(("orientation", "expected"), [("aligned", 0), ("upright", 2), ("any", 3)])
def test_fine_tuning_keeps_estimating_a_frame(orientation, expected):
    recipe = build_recipe(Task.CLASSIFY, 50, pf.load("modelnet40").model, orientation=orientation)
    assert recipe.architecture["estimated_axes"] == expected


def test_version_1_model_can_be_fine_tuned(tmp_path):
    clouds, _, categories = make_furniture(2, seed=0)
    released_path = Path(__file__).parent / "released" / "v1_compact_classify.safetensors"
    classifier = pf.Classifier(init=released_path, epochs=2, validation=0).fit(
        clouds, categories, output=tmp_path / "m.safetensors"
    )
    assert CompactConfig(**classifier.info()["architecture"]).has_maps
    assert pf.load(tmp_path / "m.safetensors").predict(clouds[0]).label == classifier.predict(clouds[0]).label


def test_long_run_starts_at_half_the_partitions(monkeypatch):
    monkeypatch.setattr(compact, "_LARGE_SAMPLE_COUNT", 0)
    monkeypatch.setattr(compact, "_LONG_RUN_FACTOR", 0)
    monkeypatch.setattr(CompactNet, "encoding_batch_size", 64)
    partition_counts = []
    compute_outputs = CompactNet.outputs

    def record_partition_count(network, encoded, generator=None):
        partition_counts.append(encoded.fine.shape[1])
        return compute_outputs(network, encoded, generator)

    monkeypatch.setattr(CompactNet, "outputs", record_partition_count)
    clouds, _, categories = make_furniture(4, seed=0)
    classifier = pf.Classifier(epochs=20, validation=0).fit(clouds, categories)
    assert partition_counts == [96] * 3 + [192] * 2
    assert classifier.info()["architecture"]["partitions"] == 192


@pytest.mark.parametrize(("epoch", "expected"), [(0, 1e-3), (19, 1e-3), (20, 7e-4), (199, 1e-3 * 0.7**9)])
def test_published_3dmfv_learning_rate_decays_every_20_epochs(epoch, expected):
    recipe = build_recipe(Task.CLASSIFY, 9843, model="3dmfv", recipe="paper")
    scale = recipe.compute_learning_rate_scale(epoch / 200)
    assert recipe.optimizer.adam_learning_rate * scale == pytest.approx(expected)


@pytest.mark.parametrize(("model", "epoch_count"), [("3dmfv", 200), ("ellipsoid", 2000)])
def test_published_recipe_has_the_published_length(model, epoch_count):
    assert build_recipe(Task.CLASSIFY, 9843, model=model, recipe="paper").sample_count == epoch_count * 9843


@pytest.mark.parametrize(
    ("progress", "expected"),
    [
        (0, PaperAugmentationConfig((0.8, 1.25), 0.05, 0.01)),
        (0.6, PaperAugmentationConfig((0.8, 1.25), 0.05, 0.01)),
        (0.8, PaperAugmentationConfig((0.8**0.5, 1.25**0.5), 0.025, 0.005)),
        (1, PaperAugmentationConfig((1, 1), 0, 0)),
    ],
)
def test_fast_recipe_decays_its_augmentation(progress, expected):
    config = build_recipe(Task.CLASSIFY, 100, model="3dmfv").compute_augmentation(progress)
    assert [*config.scales, config.shift, config.jitter] == pytest.approx(
        [*expected.scales, expected.shift, expected.jitter]
    )


@pytest.mark.parametrize(("recipe", "expected_count"), [("fast", 2), ("paper", 1)])
def test_loader_follows_the_augmentation_schedule(monkeypatch, recipe, expected_count):
    jitters = []
    augment_batch = objects.augment_batch_as_papers

    def record_jitter(batch, uniform_samples, config, *arguments):
        jitters.append(config.jitter)
        return augment_batch(batch, uniform_samples, config, *arguments)

    monkeypatch.setattr(objects, "augment_batch_as_papers", record_jitter)
    clouds, _, categories = make_furniture(4, seed=0, points=256)
    pf.Classifier(model="3dmfv", grid=1, recipe=recipe, epochs=64, validation=0).fit(clouds, categories)
    assert jitters[0] == 0.01 == max(jitters)
    assert len(set(jitters)) == expected_count


def test_muon_updates_only_the_parameters_with_its_prefix():
    parameters = dict(FisherNet(2, grid=2, parts=3, body="voxnet").named_parameters())
    state = Optimizer(parameters, build_recipe(Task.SEGMENT, 100, model="3dmfv").optimizer, torch.float32).state
    assert {name for name in parameters if f"variance.{name}" not in state} == {
        "segmenter.category",
        "segmenter.terms.1.weight",
        "segmenter.terms.2.weight",
        "segmenter.hidden.0.linear.weight",
        "segmenter.hidden.1.linear.weight",
    }
