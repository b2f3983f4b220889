"""Rebuild the bundled object models: `python -m benchmarks.bundle DATASETS [NAME ...]`."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pointfold as pf
from benchmarks.data import open_dataset
from pointfold.core.settings import Settings
from pointfold.models.checkpoint import save_model
from pointfold.models.model_file import BUNDLED_DIRECTORY
from pointfold.training.progress import ProgressReporter
from pointfold.training.trainer import Trainer
from pointfold.transforms.simulate import SimulationConfig

SIMULATION_EPOCHS = 24


def train_modelnet40(directory):
    """Return a model that is trained on complete shapes, and then fine-tuned on those and on simulated views."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        parent_path = Path(temporary_directory, "complete_shapes.safetensors")
        parent = pf.Classifier().fit(directory, output=parent_path)
        settings = Settings(init=str(parent_path), simulate_scans=True, epochs=SIMULATION_EPOCHS)
        trainer = Trainer(open_dataset(directory), settings, ProgressReporter(True), parent.device, False)
        # The model estimates the up axis from an object's pose, so no view is of a toppled one.
        trainer.simulator = replace(trainer.simulator, config=SimulationConfig(topple_probability=0))
        model = trainer.fit(Path(temporary_directory, "views.resume")).model
    remove_inherited_clouds(model)
    return model


def train_shapenetpart(directory):
    """Return a model that is trained for longer than the default."""
    return pf.Segmenter(epochs=24).fit(directory).model


def remove_inherited_clouds(model):
    """Keep one record of each training cloud in a `model` whose parent was trained on the same clouds."""
    metadata = model.metadata
    model.fingerprints = model.fingerprints[: metadata.train_cloud_count]
    model.signatures = model.signatures[: metadata.train_cloud_count]
    metadata.inherited_cloud_count = 0
    metadata.signature_count = metadata.train_cloud_count


def save_bundled_model(model, name):
    """Replace the file of the bundled model `name` with the trained `model`."""
    metadata = model.metadata
    metadata.auto_up_axis = True
    metadata.train_layouts = []  # A bare plane is far more often a floor or a wall than a door or a curtain.
    metadata.training["terms"] = f"research only, like its data: see {name}.md in pointfold/bundled"
    save_model(model, BUNDLED_DIRECTORY / f"{name}.safetensors")


TRAINING_FUNCTIONS = {"modelnet40": train_modelnet40, "shapenetpart": train_shapenetpart}

if __name__ == "__main__":
    for model_name in sys.argv[2:] or TRAINING_FUNCTIONS:
        trained = TRAINING_FUNCTIONS[model_name](Path(sys.argv[1], model_name))
        save_bundled_model(trained, model_name)
        print(model_name, "validation:", trained.metadata.training["validation"])
