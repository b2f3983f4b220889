"""Writing the objects of one or several clouds: as a table, as footprints, as an instance field, or one to a file."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from pointfold import io
from pointfold.core.cloud import Cloud, find_field_name
from pointfold.core.errors import PointfoldError, PointfoldWarning
from pointfold.datasets.dataset import SPLITS
from pointfold.inference.instances.results import DetectedObject, Objects
from pointfold.inference.instances.sample import create_frame
from pointfold.io import object_tables
from pointfold.io.atomic import check_no_overwrite, check_replaceable, check_writable

_SIZE_SUFFIX = "_size"
_INSTANCE_FIELD = re.compile(r"(scalar_)?(predicted_)?instance(_\d+)?")
_RESERVED_NAME = re.compile(r"(?i)con|prn|aux|nul|com\d|lpt\d")  # on Windows
_MAX_NAME_BYTES = 100


class Writer(Protocol):
    """An output that receives the objects of each input in turn."""

    def add_objects(self, objects: Objects) -> None:
        """Add the objects of one input."""

    def finish(self) -> None:
        """Complete the output."""


def create_writer(path: Path, input_files: Sequence[str], overwrite: bool, crs: Any = None) -> Writer:
    """Return the writer that the suffix of `path` selects (see `Objects.save`), after checking that it may write."""
    suffix = path.suffix.lower()
    if path.is_dir() or not suffix:
        return _DirectoryWriter(path, input_files, overwrite)
    if suffix in object_tables.TABLE_SUFFIXES:
        check_no_overwrite([path], input_files, overwrite)
        check_replaceable(path, object_tables.is_object_table, overwrite)
        check_writable(path)
        return _GeoJsonWriter(path, crs) if suffix == ".geojson" else _TableWriter(path)
    if suffix not in io.WRITABLE:
        suffixes = ", ".join(dict.fromkeys([*object_tables.TABLE_SUFFIXES, *io.WRITABLE]))
        raise PointfoldError(f"cannot write {path}. Give a directory, or use one of: {suffixes}.")
    if len(input_files) > 1:
        raise PointfoldError(f"{len(input_files)} files cannot all be written to {path}. Use --copies DIRECTORY.")
    check_no_overwrite([path], input_files, overwrite)
    check_replaceable(path, is_instance_output, overwrite)
    return CopyWriter({input_files[0] if input_files else "": path})


class _TableWriter:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: list[object_tables.Record] = []

    def add_objects(self, objects: Objects) -> None:
        self.records += objects.to_records()

    def finish(self) -> None:
        write_table = object_tables.write_csv if self.path.suffix.lower() == ".csv" else object_tables.write_json
        write_table(self.path, self.records)


class _GeoJsonWriter:
    def __init__(self, path: Path, crs: Any) -> None:
        self.path = path
        self.crs = crs
        self.features: list[object_tables.Record] = []
        self.names_by_has_crs: dict[bool, str] = {}

    def add_objects(self, objects: Objects) -> None:
        if not objects:
            return
        name = str(objects.cloud.path or "the cloud")
        transformer = object_tables.create_wgs84_transformer(objects.cloud, self.crs)
        self.names_by_has_crs.setdefault(transformer is not None, name)
        if len(self.names_by_has_crs) > 1:
            raise PointfoldError(
                f"{self.names_by_has_crs[False]} has no CRS, unlike {self.names_by_has_crs[True]}, so they cannot "
                f"share {self.path}. Give their CRS with --crs."
            )
        frame = create_frame(objects[0].rotation[2])
        for item, record in zip(objects, objects.to_records(), strict=True):
            if transformer is None:
                ring = item.footprint @ frame[:2].T
            else:
                ring = np.column_stack(transformer.transform(*item.footprint[:, :2].T))
                if not (np.abs(ring) <= (360, 90)).all():
                    raise PointfoldError(
                        f"the coordinates of {name} are outside its CRS. Give the right one with --crs."
                    )
            self.features.append(object_tables.build_feature(ring, record))

    def finish(self) -> None:
        object_tables.write_geojson(self.path, self.features, False not in self.names_by_has_crs)
        if False in self.names_by_has_crs:
            message = (
                f"{self.names_by_has_crs[False]} has no CRS, so {self.path} is in its own coordinates and not in "
                'WGS 84: a GIS cannot place it. Give the CRS with --crs EPSG:CODE (crs="EPSG:CODE").'
            )
            warnings.warn(message, PointfoldWarning, stacklevel=3)


class CopyWriter:
    """Writes each input with an instance field to its entry of `output_paths`. A cloud without a path has key ""."""

    def __init__(self, output_paths: Mapping[str, Path]) -> None:
        self.output_paths = output_paths

    def add_objects(self, objects: Objects) -> None:
        """Write the cloud of `objects`."""
        path = self.output_paths[str(objects.cloud.path or "")]
        if not len(objects.cloud):
            warnings.warn(f"{path} is not written, as the cloud has no points", PointfoldWarning, stacklevel=3)
            return
        sizes = np.array([0, *(item.point_count for item in objects)], np.int32)
        _write_instances(objects.cloud, path, objects.instance_ids, sizes[objects.instance_ids])

    def finish(self) -> None:
        """Do nothing: each file is already complete."""


class _DirectoryWriter:
    def __init__(self, directory: Path, input_files: Sequence[str], overwrite: bool) -> None:
        if directory.exists() and not directory.is_dir():
            raise PointfoldError(f"cannot write objects to {directory}: it is not a directory")
        self.directory = directory
        self.input_files = input_files
        self.overwrite = overwrite
        self.stems = _assign_stems(input_files)
        self.class_directories: dict[str, str] = {}
        self.existing_paths = defaultdict(set)
        for path in directory.glob("*/*_*.ply"):
            stem, _, object_id = path.stem.rpartition("_")
            if object_id.isdecimal():
                self.existing_paths[stem].add(path)

    def add_objects(self, objects: Objects) -> None:
        stem = self.stems.get(str(objects.cloud.path), "cloud")
        paths = [self.directory / self._get_class_directory(item) / f"{stem}_{item.id}.ply" for item in objects]
        check_no_overwrite(paths, self.input_files, self.overwrite)
        for path in paths:
            check_replaceable(path, is_instance_output, self.overwrite)
        # These would be duplicates under another class, but a user may have sorted them there.
        stale_paths = sorted(filter(is_instance_output, self.existing_paths[stem] - set(paths)))
        if stale_paths and not self.overwrite:
            raise PointfoldError(
                f"{stale_paths[0]} is an earlier object of the same input that this run would not replace. "
                "Choose another directory, or remove such files with --overwrite (overwrite=True)."
            )
        for item, cloud, path in zip(objects, objects.iter_clouds(), paths, strict=True):
            _write_instances(cloud, path, *(np.full(len(cloud), value, np.int32) for value in (item.id, len(cloud))))
        for path in stale_paths:
            path.unlink()

    def finish(self) -> None:
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise PointfoldError(f"cannot create {self.directory}: {error.strerror}") from error

    def _get_class_directory(self, item: DetectedObject) -> str:
        label = "unlabeled" if item.label is None else "unknown" if item.unknown else str(item.label)
        if label not in self.class_directories:
            name = make_safe_name(label)
            name += "_" if name.lower() in SPLITS else ""
            self.class_directories[label] = _deduplicate_name(
                name, set(map(str.casefold, self.class_directories.values()))
            )
        return self.class_directories[label]


def make_safe_name(text: str) -> str:
    """Return `text` as one path component that is valid, and not hidden, on every file system."""
    name = re.sub(r"[^\w +-]", "_", text).encode()[:_MAX_NAME_BYTES].decode(errors="ignore").strip(" _-") or "unnamed"
    return name + "_" if _RESERVED_NAME.fullmatch(name) else name


def _deduplicate_name(name: str, folded_names: set[str]) -> str:
    """Return `name`, with a number if it is among the case-folded `folded_names`, and add the result to them."""
    candidates = chain([name], (f"{name}-{number}" for number in count(2)))
    unique_name = next(candidate for candidate in candidates if candidate.casefold() not in folded_names)
    folded_names.add(unique_name.casefold())
    return unique_name


def _assign_stems(input_files: Sequence[str]) -> dict[str, str]:
    """Return a distinct file name stem for each of `input_files`, from its path below their common directory."""
    if not input_files:
        return {}
    root = os.path.commonpath([Path(file).absolute().parent for file in input_files])
    folded_stems: set[str] = set()
    relative_paths = {file: os.path.splitext(os.path.relpath(file, root))[0] for file in input_files}
    return {file: _deduplicate_name(make_safe_name(path), folded_stems) for file, path in relative_paths.items()}


def _write_instances(cloud: Cloud, path: Path, instance_ids: np.ndarray, sizes: np.ndarray) -> None:
    """Write `cloud` with the fields `instance` and `instance_size`, or under other names if it has such fields."""
    reserved_names = dict.fromkeys([*cloud.fields, *getattr(cloud.header, "reserved_names", ())])
    candidates = chain(["instance", "predicted_instance"], (f"predicted_instance_{number}" for number in count(2)))
    name = next(
        name
        for name in candidates
        if not find_field_name(name, reserved_names) and not find_field_name(name + _SIZE_SUFFIX, reserved_names)
    )
    if path.suffix.lower() == ".ply":
        name = "scalar_" + name  # CloudCompare loads a PLY property only under this prefix.
    io.write(cloud, path, {name: instance_ids, name + _SIZE_SUFFIX: sizes}, {})


def is_instance_output(path: Path) -> bool:
    """Return whether `path` is a cloud file whose last two fields are an instance field and its size field."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if path.suffix.lower() in (".las", ".laz"):
                from pointfold.io.las import iter_chunks

                names = list(getattr(next(iter_chunks(path, 1024), None), "fields", ()))
            else:
                names = list(io.read(path).fields)
    except PointfoldError:
        return False
    return len(names) > 1 and names[-1] == names[-2] + _SIZE_SUFFIX and bool(_INSTANCE_FIELD.fullmatch(names[-2]))
