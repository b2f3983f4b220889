"""Finding clouds, and the sidecars that label them, under a directory."""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pointfold.core.errors import PointfoldError, PointfoldWarning
from pointfold.core.task import Task
from pointfold.datasets.dataset import SPLITS, Source
from pointfold.datasets.names import compose_name
from pointfold.datasets.sidecars import is_sidecar
from pointfold.io import FORMATS

_SIDECAR_SUFFIXES = (".seg", ".labels", ".label", ".json")
_SIDECAR_OR_CLOUD_SUFFIXES = (".txt", ".csv", ".npy")
# Files that accompany clouds and hold no geometry, so that skipping them loses nothing.
_AUXILIARY_SUFFIXES = frozenset(
    ".mtl .prj .lax .jpg .jpeg .png .bmp .tga .webp .md .pdf .html .log .ini .db .safetensors .resume .onnx".split()
)
_LABEL_TAG = re.compile(r"[._-](labels?|seg|parts|gt)$", re.IGNORECASE)
_LABEL_DIRECTORIES = {"labels", "label", "points_label", "seg", "gt", "annotations"}
_CLOUD_DIRECTORIES = {"points", "clouds", "meshes", "shapes", "scans"}
_DOCUMENT_NAME = re.compile(r"(readme|licen[cs]e|notes?|copying)(\b.*\.txt)?$", re.IGNORECASE)


class CloudFile(NamedTuple):
    """A cloud under a root directory."""

    path: str
    directories: tuple[str, ...]  # The names between the root and the file.
    sidecars: list[str]


class _File(NamedTuple):
    path: str
    directories: tuple[str, ...]
    stem: str  # In lowercase, as is the suffix.
    suffix: str


def is_hidden(name: str) -> bool:
    """Return whether the file or directory `name` is hidden, or is an archive's macOS metadata."""
    return name.startswith((".", "__MACOSX"))


def find_clouds(root: Path, recursive: bool = True) -> list[CloudFile]:
    """Return the clouds under `root` in a fixed order, each with its sidecars.

    A `recursive` search warns of the files in unsupported formats. Otherwise, only subdirectories with generic names
    such as `points` and `labels` are searched.
    """
    files = []
    unsupported_files = []
    for file in _walk_directory(str(root), (), frozenset(), recursive):
        if file.suffix in FORMATS or file.suffix in _SIDECAR_SUFFIXES:
            files.append(file)
        elif file.suffix not in _AUXILIARY_SUFFIXES:
            unsupported_files.append(file)
    if recursive and unsupported_files:
        _warn_unsupported_files(unsupported_files)

    keys = [_get_pairing_key(file) for file in files]
    key_counts = Counter(keys)
    clouds = []
    sidecars = defaultdict(list)
    for file, key in zip(files, keys, strict=True):
        if file.suffix in _SIDECAR_SUFFIXES or (_may_be_sidecar(file, key_counts[key]) and is_sidecar(file.path)):
            sidecars[key].append(file.path)
        else:
            clouds.append((file, key))
    return [CloudFile(file.path, file.directories, sidecars.get(key, [])) for file, key in clouds]


def find_directory_sources(root: Path, task: Task) -> list[Source]:
    """Return the sources under `root`, which has a directory per class, with split directories at any level or none."""
    sources = []
    for path, directories, sidecars in find_clouds(root):
        names = _remove_generic_names(directories) if task is Task.SEGMENT else directories
        splits = [SPLITS[name.lower()] for name in names if name.lower() in SPLITS]
        split = "test" if "test" in splits else next(iter(splits), None)
        category = next((name for name in names if name.lower() not in SPLITS), None)
        sidecar = select_sidecar(path, sidecars) if task is Task.SEGMENT else None
        sources.append(Source(path, category, split, labels=sidecar))
    return sources


def select_sidecar(path: str, sidecars: list[str]) -> str | None:
    """Return the one of `sidecars` that labels the cloud at `path`, or None. Several candidates are an error."""
    # JSON beside a scan is often its metadata, so any other sidecar takes precedence.
    candidates = [name for name in sidecars if not name.lower().endswith(".json")] or sidecars
    if len(candidates) > 1:
        raise PointfoldError(f"{path} has several sidecars: {', '.join(candidates)}. Keep one.")
    return next(iter(candidates), None)


def find_sidecars(paths: list[str]) -> dict[str, str | None]:
    """Map each of `paths` to its sidecar, from its own directory or an adjacent directory of labels, or to None."""
    paths_by_absolute_path = {os.path.abspath(path): path for path in paths}
    parents = {Path(path).parent for path in paths_by_absolute_path}
    roots = {parent.parent if _is_generic_name(parent.name) else parent for parent in parents if parent.is_dir()}
    sidecars = {}
    for root in roots:
        for cloud in find_clouds(root, recursive=False):
            if cloud.path in paths_by_absolute_path:
                sidecars[paths_by_absolute_path[cloud.path]] = select_sidecar(cloud.path, cloud.sidecars)
    return sidecars


def _walk_directory(
    directory: str, parent_names: tuple[str, ...], ancestors: frozenset[str], recursive: bool
) -> Iterator[_File]:
    real_path = os.path.realpath(directory)
    if real_path in ancestors:  # A cycle of symbolic links.
        return
    try:
        entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(directory) if not is_hidden(entry.name))
    except OSError as error:
        raise PointfoldError(f"{directory}: {error.strerror}") from error
    has_gltf = any(name.lower().endswith(".gltf") for name, _ in entries)
    for name, is_directory in entries:
        path = os.path.join(directory, name)
        stem, suffix = os.path.splitext(name.lower())
        is_gltf_buffer = has_gltf and suffix == ".bin"
        if is_directory:
            if recursive or _is_generic_name(name):
                yield from _walk_directory(path, (*parent_names, name), ancestors | {real_path}, recursive)
        elif not is_gltf_buffer and not _DOCUMENT_NAME.match(name):
            yield _File(path, parent_names, stem, suffix)


def _warn_unsupported_files(files: list[_File]) -> None:
    counts = Counter(file.suffix or "with no suffix" for file in files)
    summary = ", ".join(f"{count:,} {suffix}" for suffix, count in counts.most_common(10))
    message = f"skipped {len(files):,} file(s) in unsupported formats ({summary}), such as {files[0].path}"
    warnings.warn(message, PointfoldWarning, stacklevel=3)


def _may_be_sidecar(file: _File, same_key_count: int) -> bool:
    if file.suffix not in _SIDECAR_OR_CLOUD_SUFFIXES:
        return False
    in_label_directory = any(name.lower() in _LABEL_DIRECTORIES for name in file.directories)
    return same_key_count > 1 or in_label_directory or _LABEL_TAG.search("_" + file.stem) is not None


def _get_pairing_key(file: _File) -> str:
    """Return what a cloud and its sidecar have in common, such as `chair.ply` and `labels/chair_labels.txt`."""
    stem = _LABEL_TAG.sub("", file.stem)
    inner_stem, inner_suffix = os.path.splitext(stem)
    names = [*_remove_generic_names(file.directories), inner_stem if inner_suffix in FORMATS else stem]
    return compose_name("/".join(names))


def _is_generic_name(name: str) -> bool:
    return name.lower() in _LABEL_DIRECTORIES or name.lower() in _CLOUD_DIRECTORIES


def _remove_generic_names(directories: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in directories if not _is_generic_name(name))
