"""The packed form in which clouds pass between preprocessing, augmentation and the encoders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pointfold.core.arrays import Array

if TYPE_CHECKING:
    import torch
    from torch import Tensor


def _make_empty() -> Any:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class Batch:
    """B clouds with T points in total, concatenated. An attribute that is not known has length 0.

    Preprocessing and prediction use NumPy arrays. Training and the PyTorch networks use tensors.
    """

    points: Array  # (T, 3) float32
    ptr: Array  # (B + 1,) int64, on the CPU: cloud b is points[ptr[b] : ptr[b + 1]]
    features: Array = field(default_factory=_make_empty)  # (T, F) float32
    radii: Array = field(default_factory=_make_empty)  # (B,) float64, in the source's unit
    centers: Array = field(default_factory=_make_empty)  # (B, 3) float64, in the source's coordinates
    transforms: Array = field(default_factory=_make_empty)  # (B, 3, 3) float64: points = (source - center) @ T.T
    labels: Array = field(default_factory=_make_empty)  # (T,) int64 part indices, or -1

    def __len__(self) -> int:
        return len(self.ptr) - 1

    def to_tensors(self) -> Batch:
        """Return the batch as tensors, which share the memory of any arrays."""
        import torch

        return Batch(*(torch.as_tensor(getattr(self, attribute.name)) for attribute in fields(self)))

    def to_arrays(self) -> Batch:
        """Return the batch as NumPy arrays, which share the memory of any CPU tensors."""
        values = (getattr(self, attribute.name) for attribute in fields(self))
        return Batch(*(array if isinstance(array, np.ndarray) else array.cpu().numpy() for array in values))

    def split_clouds(self) -> list[Tensor]:
        """Return each cloud as a (1, N, 3) tensor."""
        return [cloud[None] for cloud in self.points.split(self.ptr.diff().tolist())]

    def get_batch_indices(self) -> Array:
        """Return the (T,) index of each point's cloud, on the points' device."""
        if isinstance(self.ptr, np.ndarray):
            return np.repeat(np.arange(len(self)), np.diff(self.ptr))
        point_counts = self.ptr.diff().to(self.points.device)
        cloud_indices = point_counts.new_ones(len(self)).cumsum(0) - 1
        return cloud_indices.repeat_interleave(point_counts, output_size=len(self.points))

    def to(self, device: torch.device) -> Batch:
        """Return a batch with the per-point tensors on `device`. The per-cloud tensors stay on the CPU."""
        if self.points.device == device:
            return self
        per_point = {"points": self.points, "features": self.features, "labels": self.labels}
        return replace(self, **{name: values.to(device) for name, values in per_point.items() if len(values)})

    def slice_clouds(self, cloud_slice: slice) -> Batch:
        """Return the consecutive clouds in `cloud_slice`, without copying them."""
        start, stop, _ = cloud_slice.indices(len(self))
        if stop - start == len(self):
            return self
        ptr = self.ptr[start : stop + 1]
        point_slice = slice(int(ptr[0]), int(ptr[-1]))
        return Batch(
            points=self.points[point_slice],
            ptr=ptr - ptr[0],
            features=self.features[point_slice],
            radii=self.radii[cloud_slice],
            centers=self.centers[cloud_slice],
            transforms=self.transforms[cloud_slice],
            labels=self.labels[point_slice],
        )


def split_into_slices(count: int, step: int) -> list[slice]:
    """Return consecutive slices of `step` items that cover `count` items."""
    return [slice(start, start + step) for start in range(0, count, step)]


def counts_to_offsets(counts: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the (B + 1,) int64 `ptr` of B clouds with `counts` points."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def concatenate_ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the concatenation of `arange(start, start + count)` over `starts` and `counts`."""
    offsets = counts_to_offsets(counts)
    return np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])


def compact_ranges(rows: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Move the ascending ranges of `counts` rows from `starts` to the front of `rows`, in place. Return that view."""
    values = rows.reshape(-1)  # NumPy moves overlapping values without a copy only in one dimension.
    width = rows[:1].size
    offset = 0
    for start, count in zip((starts * width).tolist(), (counts * width).tolist(), strict=True):
        values[offset : offset + count] = values[start : start + count]
        offset += count
    return rows[: offset // width]
