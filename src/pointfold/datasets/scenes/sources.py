"""Finding labeled scenes, and reading them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pointfold.core.cloud import Cloud
from pointfold.core.errors import PointfoldError
from pointfold.core.settings import Settings
from pointfold.datasets.dataset import SPLITS, Source, add_error_source, to_cloud
from pointfold.datasets.directories import find_clouds, find_sidecars, select_sidecar
from pointfold.datasets.label_fields import list_default_fields
from pointfold.datasets.labels import PartLabels, find_labels
from pointfold.io import FORMATS, find_predicted_fields, is_las, las, read

SWEEP_COLUMNS = "x,y,z,intensity"
_SEMANTIC_KITTI_TEST_SEQUENCE = "08"  # The publisher's validation sequence. Its test sequences have no public labels.


@dataclass(frozen=True)
class LabeledScene:
    """A cloud with a label for each point."""

    name: str
    cloud: Cloud
    labels: PartLabels


def find_scene_sources(data: Any, labels: Any = None) -> list[Source]:
    """List the scenes in a file or a directory, or in one or several clouds with their per-point `labels`.

    A scene in a directory named train, val or test has that split, as has SemanticKITTI's sequence 08 (test).
    """
    if isinstance(data, str | os.PathLike):
        if labels is None:
            return _find_files(Path(data))
        data, labels = [data], [labels]
    elif isinstance(data, Cloud) or getattr(data, "ndim", 0) == 2:
        data, labels = [data], None if labels is None else [labels]
    elif not hasattr(data, "__iter__"):
        raise PointfoldError("the data must be a path, a cloud, or a list of paths or clouds")
    items = [_normalize_path(item) for item in data]
    if labels is not None and len(labels) != len(items):
        raise PointfoldError(f"there are {len(items)} clouds but {len(labels)} arrays of labels")
    sources = []
    for index, item in enumerate(items):
        if labels is not None:
            sources.append(Source(item, labels=_normalize_path(labels[index])))
        else:
            sources += _find_files(Path(item)) if isinstance(item, str) else [Source(item)]
    if not sources:
        raise PointfoldError("the list of scenes is empty")
    return sources


def iter_labeled_scenes(
    sources: Sequence[Source], settings: Settings, indices: Iterable[int] | None = None
) -> Iterator[LabeledScene]:
    """Read `sources`, or those at `indices`, with the `columns`, `label_field` and `ignore_label` of `settings`."""
    for index in range(len(sources)) if indices is None else indices:
        source = sources[index]
        name = source.data if isinstance(source.data, str) else f"cloud {index}"
        try:
            yield LabeledScene(name, *_read_scene(source, settings))
        except PointfoldError as error:
            raise add_error_source(name, error) from error


def find_scene_labels(
    cloud: Cloud, labels: Any, label_field: str | None, ignore_label: Any, allow_predicted: bool
) -> PartLabels:
    """As `find_labels`, for the points of a scene."""
    found = find_labels(cloud, labels, label_field, ignore_label, allow_predicted=allow_predicted)
    if found.on_faces:
        raise PointfoldError("the labels are on the faces of a mesh, and a scene model needs one for each point")
    return found


def is_sweep(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is a sweep in SemanticKITTI's layout: a `.bin` file in a directory named velodyne."""
    return Path(path).suffix.lower() == ".bin" and Path(path).absolute().parent.name == "velodyne"


def read_scene(path: str | os.PathLike[str], columns: Any = None) -> Cloud:
    """As `pf.read`, but a sweep in SemanticKITTI's layout has four columns, and a LAS file may be empty."""
    path = Path(path)
    if is_las(path) and not (header := las.read_header(path)).point_count:
        return las.build_cloud(header, np.zeros((0, header.record_length), np.uint8), path)
    return read(path, columns or (SWEEP_COLUMNS if is_sweep(path) else None))


def _normalize_path(item: Any) -> Any:
    return os.fspath(item) if isinstance(item, os.PathLike) else item


def _find_files(root: Path) -> list[Source]:
    if not root.exists():
        raise PointfoldError(f"{root}: no such file or directory")
    if root.is_file():
        sources = [Source(str(root), labels=None if is_sweep(root) else find_sidecars([str(root)]).get(str(root)))]
    else:
        sources = []
        for path, directories, sidecars in find_clouds(root):
            splits = [SPLITS[name.lower()] for name in directories if name.lower() in SPLITS]
            split = "test" if "test" in splits else next(iter(splits), None)
            sources.append(Source(path, split=split, labels=select_sidecar(path, sidecars)))
    if any(is_sweep(source.data) for source in sources):
        return _label_sweeps([source for source in sources if is_sweep(source.data)])
    if not sources:
        raise PointfoldError(f"found no clouds in {root}. The formats are: {' '.join(FORMATS)}")
    return sources


def _label_sweeps(sweeps: list[Source]) -> list[Source]:
    """Return the sweeps that have a label file, with the publisher's split unless the directories give one."""
    sequences = {source.data: Path(source.data).absolute().parents[1] for source in sweeps}
    paths = {path: sequence / "labels" / f"{Path(path).stem}.label" for path, sequence in sequences.items()}
    labeled = [replace(source, labels=str(paths[source.data])) for source in sweeps if paths[source.data].is_file()]
    if not labeled:
        raise PointfoldError(f"found no labels for the sweeps, such as {paths[sweeps[0].data]}")
    is_test = [sequences[source.data].name == _SEMANTIC_KITTI_TEST_SEQUENCE for source in labeled]
    if all(is_test) or any(source.split for source in labeled):
        return labeled
    return [replace(source, split="test" if test else None) for source, test in zip(labeled, is_test, strict=True)]


def _read_scene(source: Source, settings: Settings) -> tuple[Cloud, PartLabels]:
    cloud = read_scene(source.data, settings.columns) if isinstance(source.data, str) else to_cloud(source.data)
    if not len(cloud):
        return cloud, PartLabels(np.zeros(0, np.int16), [], on_faces=False)
    label_field = settings.label_field
    if source.labels is None and not label_field and not list_default_fields(cloud):
        # Surveyors correct a prediction and train on it.
        label_field = next(iter(find_predicted_fields(cloud)), None)
    return cloud, find_scene_labels(cloud, source.labels, label_field, settings.ignore_label, allow_predicted=True)
