"""Encoding many files into one NPZ file, in chunks."""

import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError
from pointfold.datasets.dataset import Dataset, Source, add_error_source, iter_chunks, raise_collected_errors
from pointfold.datasets.discovery import expand_inputs
from pointfold.io.arrays import write_npz
from pointfold.io.atomic import atomic_write, check_no_overwrite, check_replaceable
from pointfold.transforms.normalize import normalize
from pointfold.transforms.surface import sample_surface

MESH_POINT_COUNT = 2048  # As both papers sample.
_CHUNK_LENGTH = 32
_OUTPUT_KEYS = ({"paths", "fisher_vectors"}, {"paths", "maps", "index", "ellipsoids"})

Encoder = Callable[[list[np.ndarray]], dict[str, np.ndarray]]


def encode_files(
    inputs: Sequence[Path], output: Path, encoder: Encoder, columns: str | None, split_by: str | None, overwrite: bool
) -> int:
    """Write the stacked arrays of `encoder`, and the clouds' names as `paths`. Return the number of clouds.

    Args:
        inputs: Files and directories.
        output: The NPZ file to write.
        encoder: Maps B normalized (N, 3) clouds to (B, ...) arrays by name. `index` holds point indices, or -1.
        columns: As for `read`.
        split_by: The field whose ids separate a file into objects, or None.
        overwrite: Whether `output` may replace a file that is not an earlier output of this function.
    """
    if output.suffix.lower() != ".npz":
        raise PointfoldError(f"the output must be a .npz file, not {output}")
    paths = list(expand_inputs(inputs))
    check_no_overwrite([output], paths, overwrite)
    check_replaceable(output, _is_encoded_output, overwrite)
    dataset = Dataset([Source(path) for path in paths], columns=columns, split_by=split_by)
    with atomic_write(output) as temporary_path, tempfile.TemporaryDirectory(dir=output.parent) as directory:
        arrays = _encode_dataset(dataset, encoder, Path(directory))
        cloud_count = len(arrays["paths"])
        write_npz(temporary_path, arrays)
        del arrays  # Windows cannot remove a file that is mapped.
    return cloud_count


def extract_paper_points(cloud: Cloud) -> tuple[np.ndarray, np.ndarray]:
    """Return the (S, 3) points to encode and their (S,) rows in `cloud`. A surface sample has its nearest vertex's."""
    points = cloud.usable_points
    if surface := sample_surface(cloud, MESH_POINT_COUNT):
        return surface.interpolate(points), surface.find_nearest_vertices()
    row_indices = np.flatnonzero(np.isfinite(points).all(1))
    return points[row_indices], row_indices


def _encode_dataset(dataset: Dataset, encoder: Encoder, directory: Path) -> dict[str, np.ndarray]:
    """Return `paths` and the encoder's arrays, which are mapped from files in `directory`."""
    names: list[str] = []
    errors: list[PointfoldError] = []
    encoded: dict[str, np.ndarray] = {}
    for chunk in iter_chunks(dataset.iter_examples(range(len(dataset.sources))), _CHUNK_LENGTH):
        clouds = []
        cloud_rows = []
        for item in chunk:
            if isinstance(item, PointfoldError):
                errors.append(item)
                continue
            points, row_indices = extract_paper_points(item.cloud)
            if not len(points):
                errors.append(add_error_source(item.name, "the cloud has no points with finite coordinates"))
            clouds.append(points)
            cloud_rows.append(row_indices)
            names.append(item.name)
        if errors:
            continue  # The remaining files are read only to list their errors.
        encoded = encoder(normalize(clouds))
        for point_indices, row_indices in zip(encoded.get("index", ()), cloud_rows, strict=False):
            point_indices[...] = np.where(point_indices < 0, -1, row_indices[point_indices])
        for key, values in encoded.items():
            with (directory / key).open("ab") as file:
                values.tofile(file)
    raise_collected_errors(errors, "encode")
    arrays: dict[str, np.ndarray] = {
        key: np.memmap(directory / key, values.dtype, "r", shape=(len(names), *values.shape[1:]))
        for key, values in encoded.items()
    }
    return arrays | {"paths": np.array(names)}


def _is_encoded_output(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return {name.removesuffix(".npy") for name in archive.namelist()} in _OUTPUT_KEYS
    except (OSError, zipfile.BadZipFile):
        return False
