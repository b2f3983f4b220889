"""A network with everything else that its file holds."""

import torch
from torch import Tensor, nn

from pointfold.core.task import Task
from pointfold.models.metadata import ModelMetadata
from pointfold.networks import Network
from pointfold.networks.novelty import NoveltyDetector
from pointfold.transforms.signature import SIGNATURE_LENGTH


class Model(nn.Module):
    """The PyTorch module that a model file stores.

    Attributes:
        metadata: Its settings, labels and training record.
        network: The network that `metadata` describes.
        novelty: The detector of clouds that are unlike the training data.
        fingerprints: (training clouds,) int64 hashes that identify exact copies of the training clouds.
        signatures: (signature_count, SIGNATURE_LENGTH) descriptors that identify near copies, or None for no rows.
    """

    signatures: Tensor | None

    def __init__(self, metadata: ModelMetadata) -> None:
        super().__init__()
        self.metadata = metadata
        self.network: Network = metadata.spec.implementation.build_network(metadata)
        if metadata.task is Task.SCENE:  # Its network holds its novelty detector, and it has no clouds to identify.
            self.float()
            return
        self.novelty = NoveltyDetector(len(metadata.classes), self.network.embedding_width, self.network.pooled_width)
        cloud_count = metadata.train_cloud_count + metadata.inherited_cloud_count
        self.fingerprints = nn.Buffer(torch.zeros(cloud_count, dtype=torch.int64))
        signatures = torch.zeros(metadata.signature_count, SIGNATURE_LENGTH, dtype=torch.int16)
        self.register_buffer("signatures", signatures if metadata.signature_count else None)
        self.float()  # The caller may have changed PyTorch's default dtype.
