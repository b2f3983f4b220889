"""The input and output paths of `SceneSegmenter.predict_file`."""

import os
from collections.abc import Iterable
from pathlib import Path

from pointfold.api.outputs import get_output_name, map_output_paths
from pointfold.core.errors import PointfoldError
from pointfold.datasets.discovery import expand_inputs
from pointfold.datasets.scenes.sources import is_sweep
from pointfold.inference.scenes.writeback import LABEL_SUFFIX, ClassWriter
from pointfold.io import PathLike
from pointfold.io.atomic import check_no_overwrite


def plan_scene_files(
    inputs: PathLike | Iterable[PathLike], output: PathLike | None, writer: ClassWriter
) -> tuple[list[Path], list[Path | None]]:
    """Return the files in `inputs` and the output path of each, which is None if `output` is."""
    items = list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        raise PointfoldError("predict_file takes a file, a directory or a list of them. For a cloud, call predict.")
    input_paths = list(map(Path, items))
    output_path = None if output is None else Path(output)
    files_by_target: dict[str, str] = {}
    for input_path in input_paths:
        for file in _list_scene_files(input_path, output_path):
            files_by_target.setdefault(os.path.realpath(file), file)
    files = list(files_by_target.values())
    if output_path is None:
        return list(map(Path, files)), [None] * len(files)
    outputs = map_output_paths(input_paths, files, output_path, _get_output_name)
    for path in outputs.values():
        writer.check_path(path)
    check_no_overwrite(outputs.values(), files, writer.overwrite)
    return list(map(Path, files)), [outputs[file] for file in files]


def _list_scene_files(root: Path, output: Path | None) -> list[str]:
    """Leave out an output directory that lies within `root`, and the poses and calibration beside sweeps."""
    files = list(expand_inputs([root]))
    if output and output.is_dir() and root.resolve() in output.resolve().parents:
        files = [file for file in files if not Path(file).parent.resolve().is_relative_to(output.resolve())]
    return list(filter(is_sweep, files)) or files or [str(root)]


def _get_output_name(input_name: str) -> str:
    """A sweep's labels go to `predictions` in place of `velodyne`, which is SemanticKITTI's layout for results."""
    path = Path(input_name)
    if path.suffix.lower() != ".bin":
        return get_output_name(input_name)
    directory = path.parent.with_name("predictions") if path.parent.name == "velodyne" else path.parent
    return str(directory / (path.stem + LABEL_SUFFIX))
