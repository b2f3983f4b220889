"""A complete model in one module: a linear classifier on each cloud's extent along its axes."""

import torch
from torch import nn

from pointfold.models.losses import compute_cross_entropy
from pointfold.models.recipe import OptimizerConfig, Recipe
from pointfold.networks import Network, Output
from pointfold.transforms.augment import AugmentationConfig


class ExtentNet(Network):
    parts = 0
    embedding_width = pooled_width = 3
    inference_batch_size = encoding_batch_size = 256

    def __init__(self, class_count):
        super().__init__()
        self.classes = class_count
        self.logits = nn.Linear(3, class_count)

    def _encode_batch(self, batch, low_resolution):
        return torch.cat([cloud.amax(1) - cloud.amin(1) for cloud in batch.split_clouds()])

    def outputs(self, encoded):
        logits = self.logits(encoded)
        return Output(logits, logits[:, :0], encoded, encoded[:, None])


def build_network(metadata):
    return ExtentNet(len(metadata.classes))


def build_recipe(settings, task, cloud_count, pretrained_architecture):
    optimizer = OptimizerConfig(adam_learning_rate=0.1)
    return Recipe(None, AugmentationConfig(), batch_size=16, sample_count=1000, optimizer=optimizer)


def compute_loss(network, batch, recipe, generator):
    return compute_cross_entropy(network(batch.encoded), batch.class_indices)
