"""`pointfold demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from pointfold.cli.evaluate import evaluate
from pointfold.cli.predict import predict
from pointfold.cli.printing import print_line
from pointfold.cli.train import train
from pointfold.cli.view import view
from pointfold.core.errors import PointfoldError
from pointfold.core.task import Task

_EPOCHS = 20
_TRAIN_CLOUD_COUNT = 30  # Per class, like the next.
_TEST_CLOUD_COUNT = 10
_SCENE_SEED = 123_456  # Not one of the scenes that `aerial` learned from.
_SCENE_SIZE = 100  # meters


def demo(
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="DIRECTORY", help="Keep the files in this new directory.")
    ] = None,
) -> None:
    """Classify a generated scene, then train and run a classifier and a segmenter on generated furniture."""
    if output and output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise PointfoldError(f"{output} exists and is not an empty directory. Give a new or empty one.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = output or Path(temporary_directory)
        dataset_directory = root / "furniture"
        cloud_path = root / "mystery.xyz"
        _write_synthetic_data(dataset_directory, cloud_path)
        print("The first run also compiles the kernels, which takes up to half a minute.")
        _run_scene(root)
        _run_task(Task.CLASSIFY, dataset_directory, root / "classes.safetensors", cloud_path, None)
        _run_task(Task.SEGMENT, dataset_directory, root / "parts.safetensors", cloud_path, root / "mystery_parts.ply")
    print()
    print_line(f"The files are in {output}." if output else "To keep the files, add -o DIRECTORY.")


def _run_scene(root: Path) -> None:
    """Write a generated airborne scan to `root`, then classify, score and draw it with the bundled model."""
    from pointfold import io
    from pointfold.datasets.scenes.synthetic import generate_scene

    scene_path = root / "village.laz"
    output_path = root / "village_classified.laz"
    view_path = root / "village.html"
    io.write(generate_scene(_SCENE_SEED, _SCENE_SIZE, buildings=25), scene_path, {}, {})
    print(f"\n$ pointfold predict aerial {scene_path.name} -o {output_path.name}", flush=True)
    predict("aerial", [scene_path], output_path)
    print(f"\n$ pointfold evaluate aerial {scene_path.name}", flush=True)
    evaluate("aerial", scene_path)
    print(f"\n$ pointfold view {output_path.name} -o {view_path.name}", flush=True)
    view(output_path, view_path)


def _run_task(task: Task, data: Path, model_path: Path, cloud_path: Path, prediction_path: Path | None) -> None:
    print(f"\n$ pointfold train {data.name} -o {model_path.name} --task {task} --epochs {_EPOCHS}", flush=True)
    train(data, model_path, task, epochs=_EPOCHS)
    print(f"\n$ pointfold evaluate {model_path.name} {data.name}", flush=True)
    evaluate(str(model_path), data)
    output_option = f" -o {prediction_path.name}" if prediction_path else ""
    print(f"\n$ pointfold predict {model_path.name} {cloud_path.name}{output_option}", flush=True)
    predict(str(model_path), [cloud_path], prediction_path)


def _write_synthetic_data(dataset_directory: Path, cloud_path: Path) -> None:
    """Write a directory per class, with a sidecar of part names per cloud, and one more chair to `cloud_path`."""
    import numpy as np

    from pointfold.datasets.synthetic import CATEGORIES, make_shape
    from pointfold.io.atomic import atomic_write

    rng = np.random.default_rng(0)
    for category in CATEGORIES:
        for index in range(_TRAIN_CLOUD_COUNT + _TEST_CLOUD_COUNT):
            split = "train" if index < _TRAIN_CLOUD_COUNT else "test"
            path = dataset_directory / category / split / f"{category}_{index}.npy"
            points, part_names = make_shape(category, rng)
            with atomic_write(path) as temporary_path:
                np.save(temporary_path, points)
            path.with_suffix(".labels").write_text("\n".join(part_names))
    points, _ = make_shape("chair", rng, 5000)
    np.savetxt(cloud_path, points, "%.4f")
