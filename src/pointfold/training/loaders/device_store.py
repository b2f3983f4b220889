"""A copy of the preprocessed clouds in an accelerator's memory."""

import numpy as np
import torch

from pointfold.core.batch import Batch, counts_to_offsets
from pointfold.datasets.store import ObjectStore

_MAX_MEMORY_FRACTION = 0.2
_BYTES_PER_POINT = 20  # Coordinates and a label.


class DeviceStore:
    """All clouds of `store` on `device`, so that loading a batch copies no points from the host."""

    def __init__(self, store: ObjectStore, device: torch.device) -> None:
        self._clouds = store.load_batch(np.arange(len(store))).to(device)

    def load_batch(self, cloud_indices: np.ndarray) -> Batch:
        """As `ObjectStore.load_batch`, with the per-point tensors on the device."""
        clouds = self._clouds
        starts = clouds.ptr.numpy()[cloud_indices]
        offsets = counts_to_offsets(clouds.ptr.numpy()[cloud_indices + 1] - starts)
        point_count = int(offsets[-1])
        device = clouds.points.device
        shifts = torch.from_numpy(starts - offsets[:-1]).to(device)
        point_counts = torch.from_numpy(np.diff(offsets)).to(device)
        rows = torch.arange(point_count, device=device) + shifts.repeat_interleave(
            point_counts, output_size=point_count
        )
        return Batch(
            points=clouds.points[rows],
            ptr=torch.from_numpy(offsets),
            features=clouds.features[rows],
            radii=clouds.radii[cloud_indices],
            labels=clouds.labels[rows] if len(clouds.labels) else clouds.labels,
        )


def fits_on_device(store: ObjectStore, feature_count: int, device: torch.device) -> bool:
    """Return whether `device` is a CUDA GPU with ample free memory for `store`, with `feature_count` features."""
    if device.type != "cuda":
        return False
    byte_count = store.index["points"].sum() * (_BYTES_PER_POINT + 4 * feature_count)
    free_byte_count, _ = torch.cuda.mem_get_info(device)
    return bool(byte_count < _MAX_MEMORY_FRACTION * free_byte_count)
