"""From a path or a list of clouds to a `Dataset`."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pointfold.core.cloud import find_field_name, format_label
from pointfold.core.errors import PointfoldError, PointfoldWarning
from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.datasets.dataset import SPLITS, Dataset, Source, is_single_cloud
from pointfold.datasets.directories import find_clouds, find_directory_sources, find_sidecars, is_hidden
from pointfold.datasets.manifest import find_manifest_header, read_manifest, read_manifest_up_axes
from pointfold.datasets.manifest_up import get_path_key
from pointfold.datasets.names import choose_spellings, compose_name
from pointfold.datasets.published import find_hdf5_split, find_published_dataset, is_modelnet
from pointfold.io import FORMATS, read

_STACK_SUFFIXES = (".h5", ".hdf5", ".npz")
_MAX_MANIFEST_CANDIDATE_COUNT = 1000  # Every CSV file in a flat directory may be a cloud.


def find_dataset(
    data: Any,
    settings: Settings,
    task: Task,
    categories: Sequence[Any] | None,
    parts: Sequence[Any] | None,
    allow_predicted_labels: bool = True,
) -> Dataset:
    """Return the dataset that `data` holds.

    Args:
        data: The path of a directory, a manifest or a file; or a list of clouds or paths; or a (B, N, 3) array.
        settings: Supplies `columns`, `split_by`, `label_field` and `ignore_label`.
        task: Whether the examples get classes or part labels.
        categories: The class of each cloud in a list, or None.
        parts: The part labels, or the sidecar, of each cloud in a list, or None.
        allow_predicted_labels: Whether `settings.label_field` may name a field that holds a model's predictions.
    """
    if not isinstance(data, str | os.PathLike):
        dataset = _create_in_memory_dataset(data, categories, parts)
    elif categories is not None or parts is not None:
        raise PointfoldError("labels can only be given with a list of clouds. A path has its own labels.")
    else:
        dataset = replace(_find_on_disk(Path(data), task), root=Path(data))
    # For a classifier, the label field holds each object's class.
    has_class_field = task is Task.CLASSIFY and settings.label_field and categories is None
    dataset = replace(
        dataset,
        sources=_merge_class_spellings(dataset),
        task=task,
        columns=settings.columns or dataset.columns,
        split_by=settings.split_by,
        label_field=settings.label_field or dataset.label_field,
        ignore_label=settings.ignore_label,
        category_field=settings.label_field if has_class_field else dataset.category_field,
        has_sidecars=any(isinstance(source.labels, str) for source in dataset.sources),
        allow_predicted_labels=allow_predicted_labels and bool(settings.label_field),
    )
    return _require_categories(dataset)


def expand_inputs(inputs: Any) -> Iterator[Any]:
    """Yield each cloud and file path in `inputs`, with each directory replaced by the cloud files under it."""
    return (item for item, _ in iter_inputs(inputs))


def expand_paths(paths: Iterable[Path]) -> tuple[list[str], list[str | None]]:
    """Return the files that `paths` name, which are files, directories or manifests, and each file's up direction."""
    items = [item for path in paths for item in iter_inputs(path)]
    return [path for path, _ in items], [up for _, up in items]


def iter_inputs(inputs: Any) -> Iterator[tuple[Any, str | None]]:
    """Yield each item of `expand_inputs` with the up direction that a manifest gives it, or None.

    If `inputs` is itself the path of a CSV manifest, the items are the files that it lists.
    """
    is_csv_path = isinstance(inputs, str | os.PathLike) and Path(inputs).suffix.lower() == ".csv"
    if is_csv_path and (header := find_manifest_header(Path(inputs))):
        yield from ((source.data, source.up) for source in read_manifest(Path(inputs), header, None))
        return
    if is_single_cloud(inputs) and getattr(inputs, "ndim", None) == 3:
        yield inputs, None  # An organized frame has the shape of a stack.
        return
    if getattr(inputs, "ndim", None) == 2 or not isinstance(inputs, Iterable | os.PathLike):
        raise PointfoldError(
            "expected many clouds: a list, a directory or a (B, N, 3) array. For one cloud, call predict."
        )
    for item in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        if not isinstance(item, str | os.PathLike):
            yield item, None
            continue
        paths = [cloud.path for cloud in find_clouds(Path(item))] if os.path.isdir(item) else []
        # A manifest, or a CSV file of earlier predictions, is not a cloud.
        headers = {path: find_manifest_header(Path(path)) for path in paths if path.lower().endswith(".csv")}
        up_axes = read_manifest_up_axes(headers)
        paths = [path for path in paths if not headers.get(path)] or [str(Path(item))]
        yield from ((path, up_axes.get(get_path_key(path)) if up_axes else None) for path in paths)


def _find_on_disk(root: Path, task: Task) -> Dataset:
    if not root.exists():
        raise PointfoldError(f"{root}: no such file or directory")
    if dataset := find_published_dataset(root):
        return dataset
    if root.is_dir():
        return _find_in_directory(root, task)
    if header := find_manifest_header(root):
        return Dataset(read_manifest(root, header, task))
    sidecar = find_sidecars([str(root)]).get(str(root)) if task is Task.SEGMENT else None
    return Dataset([Source(str(root), labels=sidecar)])


def _find_in_directory(root: Path, task: Task) -> Dataset:
    entries = [path for path in sorted(root.iterdir()) if not is_hidden(path.name)]
    if len(entries) == 1 and entries[0].is_dir() and _is_wrapper(entries[0]):
        return _find_on_disk(entries[0], task)
    candidates = [path for path in entries if path.suffix.lower() in (".csv", ".tsv") and path.is_file()]
    headers = {path: find_manifest_header(path) for path in candidates[:_MAX_MANIFEST_CANDIDATE_COUNT]}
    manifests = {str(path): header for path, header in headers.items() if header}
    sources = [source for source in find_directory_sources(root, task) if source.data not in manifests]
    up_axes = read_manifest_up_axes(manifests)
    manifests = {path: header for path, header in manifests.items() if not header.adds_up_only}
    if manifests:
        # A manifest may add splits or groups to the directories' classes. Otherwise it may hold earlier predictions.
        path, header = next(iter(manifests.items()))
        has_class_directories = len({source.category for source in sources} - {None}) > 1
        if {"split", "group"} & set(header.columns) or (task is Task.CLASSIFY and not has_class_directories):
            if len(manifests) > 1:
                raise PointfoldError(f"{root} holds several manifests. Give one: {', '.join(manifests)}")
            return Dataset(_assign_up_axes(read_manifest(Path(path), header, task), up_axes))
    sources = _assign_up_axes(sources, up_axes)
    sources = _assign_hdf5_splits(sources, root)
    return Dataset(sources, published="ModelNet" if is_modelnet(sources) else None)


def _assign_up_axes(sources: list[Source], up_axes: dict[str, str]) -> list[Source]:
    if not up_axes:
        return sources
    return [replace(source, up=source.up or up_axes.get(get_path_key(source.data))) for source in sources]


def _is_wrapper(directory: Path) -> bool:
    """Return whether a sole `directory` holds a dataset, as from an archive, and is not one class or one split."""
    if directory.name.lower() in SPLITS:
        return False
    subdirectories = [path for path in directory.iterdir() if path.is_dir() and path.name.lower() not in SPLITS]
    return len(subdirectories) > 1 or find_published_dataset(directory) is not None


def _assign_hdf5_splits(sources: list[Source], root: Path) -> list[Source]:
    """Give HDF5 files the splits in their names. Directories of files that hold their own classes are an error."""
    named_sources = [source for source in sources if source.category and find_hdf5_split(source.data)]
    if not named_sources:
        return sources
    if find_field_name("label", read(named_sources[0].data).fields):
        directories = ", ".join(dict.fromkeys(os.path.dirname(source.data) for source in named_sources))
        raise PointfoldError(
            f"the directories in {root} are variants of a dataset, each with its own splits and labels, and not "
            f"classes. Give one variant: {directories}"
        )
    return [replace(source, split=source.split or find_hdf5_split(source.data)) for source in sources]


def _create_in_memory_dataset(clouds: Any, categories: Sequence[Any] | None, parts: Sequence[Any] | None) -> Dataset:
    if is_single_cloud(clouds) or not hasattr(clouds, "__iter__"):
        raise PointfoldError("the data must be a path, a list of clouds, or a (B, N, 3) array, and not one cloud")
    items = [_convert_path_to_text(cloud) for cloud in clouds]
    for labels in categories, parts:
        if labels is not None and len(labels) != len(items):
            raise PointfoldError(f"there are {len(items)} clouds but {len(labels)} labels")
    names = [None] * len(items) if categories is None else [format_label(category) for category in categories]
    for index, name in enumerate(names):
        if name in ("None", "nan", ""):
            raise PointfoldError(f"the label of cloud {index} is missing")
    part_labels = [None] * len(items) if parts is None else [_convert_path_to_text(labels) for labels in parts]
    return Dataset(
        [Source(item, name, labels=labels) for item, name, labels in zip(items, names, part_labels, strict=True)]
    )


def _convert_path_to_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _merge_class_spellings(dataset: Dataset) -> Sequence[Source]:
    """Return the sources of `dataset`, with one spelling of each class."""
    names = [source.category for source in dataset.sources if source.category]
    spellings = choose_spellings(names)
    if dataset.root is None:  # In a program, the labels "a" and "A" may well be two letters to tell apart.
        spellings |= {name: compose_name(name) for name in spellings if len(compose_name(name)) == 1}
    changes = {name: spelling for name, spelling in spellings.items() if name != spelling}
    case_changes = [name for name, spelling in changes.items() if compose_name(name) != spelling]
    if case_changes:
        message = f"letter case is ignored, so {case_changes[0]!r} is the class {changes[case_changes[0]]!r}"
        warnings.warn(message, PointfoldWarning, stacklevel=3)
    return [
        replace(source, category=changes[source.category]) if source.category in changes else source
        for source in dataset.sources
    ]


def _require_categories(dataset: Dataset) -> Dataset:
    """Return `dataset` with a class for every source, or with none if it is for segmentation."""
    location = dataset.root or "the data"
    if not dataset.sources:
        raise PointfoldError(f"found no clouds in {location}. The formats are: {' '.join(FORMATS)}")
    unlabeled = [source for source in dataset.sources if source.category is None]
    if not unlabeled or dataset.category_field:
        return dataset
    if len(unlabeled) < len(dataset.sources):
        message = f"left out {len(unlabeled)} file(s) in no class directory, such as {unlabeled[0].data}"
        warnings.warn(message, PointfoldWarning, stacklevel=3)
        return replace(dataset, sources=[source for source in dataset.sources if source.category is not None])
    if dataset.task is Task.SEGMENT:
        return dataset
    if dataset.root and all(source.data.lower().endswith(_STACK_SUFFIXES) for source in unlabeled):
        return replace(dataset, category_field="label")  # As in PointNet's layout.
    raise PointfoldError(
        f"the clouds in {location} have no classes. Put them in a directory for each class, "
        "list them in a manifest of path,label, or name a field with --label-field."
    )
