"""Preprocessed training clouds in memory-mapped files, so that a dataset may be larger than memory."""

import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from pointfold.core.batch import Batch, counts_to_offsets
from pointfold.core.errors import PointfoldError
from pointfold.datasets.cache import compute_digest, compute_source_digest, get_cache_directory
from pointfold.datasets.dataset import Dataset
from pointfold.datasets.store_writer import ARRAY_NAMES, INDEX_DTYPE, MAX_TARGETS, METADATA_NAME, write_store
from pointfold.transforms.preprocess import PreprocessingConfig
from pointfold.transforms.signature import SIGNATURE_LENGTH

__all__ = ["MAX_TARGETS", "ObjectStore", "Targets", "open_store"]

_READ_SIZE = 2**18  # In bytes. A block stays in the L2 cache.


class Targets(NamedTuple):
    """Q labeled points of each of B clouds, in the frames of the preprocessed clouds."""

    points: torch.Tensor  # (B, Q, 3)
    features: torch.Tensor  # (B, Q, F)
    labels: torch.Tensor  # (B, Q) indices into `ObjectStore.parts`


class ObjectStore:
    """The clouds that `write_store` wrote to `directory`.

    Attributes:
        index: One record of `INDEX_DTYPE` for each cloud.
        signatures: (clouds, SIGNATURE_LENGTH) int16 near-duplicate signatures.
        categories: The class names, where "" means none.
        parts: The category index and the label of each part.
        checksum: A CRC-32 of all the arrays.
        ups: The distinct up axes of the clouds.
    """

    def __init__(self, directory: Path) -> None:
        metadata = json.loads((directory / METADATA_NAME).read_bytes())
        self.index = np.fromfile(directory / "index", INDEX_DTYPE)
        self.categories: list[str] = metadata["categories"]
        self.parts: list[tuple[int, str]] = [(category, label) for category, label in metadata["parts"]]
        self.checksum: int = zlib.crc32(repr(metadata["checksums"]).encode())
        self.up_axes: list[str] = metadata["ups"]
        self.signatures = _map_array(directory / "signatures", np.int16, len(self), SIGNATURE_LENGTH)
        self._ptr = counts_to_offsets(self.index["points"])
        self._target_ptr = counts_to_offsets(self.index["targets"])
        point_count = self._ptr[-1]
        channel_count = metadata["channel_count"]
        self._points = _map_array(directory / "points", np.float32, point_count, 3)
        self._features = _map_array(directory / "features", np.float32, point_count, channel_count)
        self._labels = _map_array(directory / "labels", np.int64, point_count, int(metadata["has_point_labels"]))
        self._targets = _map_array(directory / "targets", np.float32, self._target_ptr[-1], 4 + channel_count)

    def __len__(self) -> int:
        return len(self.index)

    def load_batch(self, cloud_indices: np.ndarray) -> Batch:
        """Return the clouds at (B,) `cloud_indices` as one batch."""
        starts = self._ptr[cloud_indices].tolist()
        ends = self._ptr[cloud_indices + 1].tolist()

        def gather_rows(array: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(np.concatenate([array[start:end] for start, end in zip(starts, ends, strict=True)]))

        ptr = torch.from_numpy(counts_to_offsets(self.index["points"][cloud_indices]))
        radii = torch.from_numpy(self.index["size"][cloud_indices])
        points = gather_rows(self._points)
        return Batch(points, ptr, gather_rows(self._features), radii, labels=gather_rows(self._labels).ravel())

    def load_targets(self, cloud_indices: np.ndarray, start_fractions: np.ndarray, target_count: int) -> Targets:
        """Return `target_count` consecutive targets of each cloud, starting at (B,) `start_fractions` of its list.

        Targets are stored shuffled and the list wraps around, so a random start gives a random sample.
        """
        counts = self.index["targets"][cloud_indices, None]
        starts = (start_fractions[:, None] * counts).astype(np.int64)
        row_indices = self._target_ptr[cloud_indices, None] + (starts + np.arange(target_count)) % counts
        rows = torch.from_numpy(self._targets.take(row_indices, 0))
        return Targets(rows[..., :3], rows[..., 4:], rows[..., 3].long())


def open_store(
    dataset: Dataset,
    source_indices: list[int],
    config: PreprocessingConfig,
    up: str | None,
    report_progress: Callable[[float], None],
    with_point_labels: bool = False,
) -> ObjectStore:
    """Return the preprocessed clouds of some sources, from the cache if the entry there is current and intact.

    Args:
        dataset: The sources. Data in memory is not cached.
        source_indices: The sources to read.
        config: How to preprocess them.
        up: The up axis of every cloud. None means the axis that a file declares, or else that of `config`.
        report_progress: Called with the fraction of the sources that has been read.
        with_point_labels: Whether a segmenter's batches have `labels` even if `config` is not the papers' protocol.
    """
    cache_directory = get_cache_directory("prepared")
    entry = None
    if dataset.root:
        read_options = replace(dataset, sources=(), root=None)
        prefix = compute_digest(dataset.root.resolve(), read_options, config, up, with_point_labels)
        entry = cache_directory / f"{prefix}-{compute_source_digest(dataset, source_indices)}"
        with suppress(OSError, ValueError, KeyError):  # The entry is absent or corrupt.
            _verify_checksums(entry)
            os.utime(entry)  # Postpones its expiry.
            return ObjectStore(entry)
        for stale_entry in cache_directory.glob(f"{prefix}-*"):
            shutil.rmtree(stale_entry, ignore_errors=True)
    try:
        with tempfile.TemporaryDirectory(prefix="building-", dir=cache_directory, ignore_cleanup_errors=True) as parent:
            directory = Path(parent, "new")
            directory.mkdir()
            write_store(directory, dataset, source_indices, config, up, report_progress, with_point_labels)
            if entry:
                with suppress(OSError):  # Another process has created the entry meanwhile.
                    directory = directory.rename(entry)
            return ObjectStore(directory)  # A mapping stays valid after its file is removed.
    except OSError as error:
        raise PointfoldError(
            f"cannot write the cache in {cache_directory}: {error.strerror}. Set POINTFOLD_CACHE to move it."
        ) from error


def _verify_checksums(directory: Path) -> None:
    """Raise a `ValueError` unless each array file in `directory` has the CRC-32 that it was written with."""
    expected = json.loads((directory / METADATA_NAME).read_bytes())["checksums"]
    for name in ARRAY_NAMES:
        checksum = 0
        with (directory / name).open("rb", buffering=0) as file:
            while block := file.read(_READ_SIZE):
                checksum = zlib.crc32(block, checksum)
        if checksum != expected[name]:
            raise ValueError(f"the checksum of {name} does not match")


def _map_array(path: Path, dtype: type, row_count: int, column_count: int) -> np.ndarray:
    if not row_count * column_count:  # An empty file cannot be mapped.
        return np.empty((row_count, column_count), dtype)
    return np.asarray(np.memmap(path, dtype, "r", shape=(row_count, column_count)))
