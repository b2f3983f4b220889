import pytest
import torch

from pointfold.networks.novelty import NoveltyDetector
from pointfold.networks.novelty_scores import NoveltyFeatures
from pointfold.training.calibration import fit_temperature

WIDTH = 64
SAMPLES_PER_CLOUD = 16
CLASS_MEANS = 6 * torch.eye(WIDTH)  # Classes 0 to 4 are known.


def draw_embeddings(class_indices, generator):
    return CLASS_MEANS[class_indices] + 0.3 * torch.randn(len(class_indices), WIDTH, generator=generator)


def build_features(embeddings):
    return NoveltyFeatures(embeddings, embeddings[:, None], torch.zeros(len(embeddings)))


def fit_detector(cloud_count, validation_count, generator):
    """Samples of one cloud are much closer to each other than to other clouds, as augmented copies are."""
    cloud_indices = torch.arange(cloud_count).repeat(SAMPLES_PER_CLOUD)
    samples = draw_embeddings(torch.arange(cloud_count) % 5, generator)[cloud_indices]
    samples += 0.05 * torch.randn(samples.shape, generator=generator)
    validation = build_features(draw_embeddings(torch.arange(validation_count) % 5, generator))
    scenes = build_features(draw_embeddings(torch.full((128,), 5), generator))
    detector = NoveltyDetector(5, WIDTH, WIDTH)
    detector.fit(
        build_features(samples), cloud_indices % 5, cloud_indices, validation if validation_count else None, scenes
    )
    return detector


def measure_unknown_fraction(detector, class_indices, generator):
    features = build_features(draw_embeddings(class_indices, generator))
    return (detector.scorer.compute_novelty(features) > 1).float().mean()


@pytest.mark.parametrize(("cloud_count", "validation_count"), [(15, 0), (15, 1), (50, 0), (50, 10), (250, 0)])
def test_few_new_clouds_of_known_classes_are_unknown(cloud_count, validation_count):
    generator = torch.Generator().manual_seed(0)
    detector = fit_detector(cloud_count, validation_count, generator)
    assert measure_unknown_fraction(detector, torch.arange(500) % 5, generator) < 0.1


@pytest.mark.parametrize("cloud_count", [50, 250])
def test_other_classes_are_unknown_without_a_validation_split(cloud_count):
    generator = torch.Generator().manual_seed(0)
    detector = fit_detector(cloud_count, 0, generator)
    assert measure_unknown_fraction(detector, 6 + torch.arange(500) % 50, generator) > 0.8


def test_single_training_cloud_gives_finite_thresholds():
    assert fit_detector(1, 0, torch.Generator().manual_seed(0)).limits.isfinite().all()


def test_temperature_equates_mean_confidence_with_accuracy():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(4000, 5, generator=generator)
    targets = torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]
    assert fit_temperature(2.5 * logits, targets) == pytest.approx(2.5, rel=0.1)
