"""Reading a model file as validated metadata and NumPy arrays. This does not import PyTorch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointfold.core.errors import ModelFileError, PointfoldError
from pointfold.io import PathLike
from pointfold.models.file_schema import parse_metadata
from pointfold.models.metadata import ModelMetadata
from pointfold.models.migrations import migrate_model_file
from pointfold.models.tensor_file import read_tensor_file

BUNDLED_DIRECTORY = Path(__file__).parents[1] / "bundled"
BUNDLED_NAMES = tuple(sorted(path.stem for path in BUNDLED_DIRECTORY.glob("*.safetensors")))


@dataclass(frozen=True)
class StoredModel:
    """The content of a model file. `checkpoint.build_model` makes a PyTorch module of it."""

    metadata: ModelMetadata
    arrays: dict[str, np.ndarray]
    path: Path | None = None

    def create_mismatch_error(self, cause: Exception) -> ModelFileError:
        """Return the error for arrays that are not those that the metadata describes."""
        return ModelFileError(f"{self.path} is corrupt: its metadata does not fit its weights ({cause!s:.200})")


def find_model_file(name: PathLike) -> Path:
    """Return the path `name` if it exists, or else the file of the bundled model of that name."""
    path = Path(name)
    if not path.is_file() and isinstance(name, str) and name.lower() in BUNDLED_NAMES:
        return BUNDLED_DIRECTORY / f"{name.lower()}.safetensors"
    if not path.exists():
        raise ModelFileError(f"{path}: no such model file. The bundled models are: {', '.join(BUNDLED_NAMES)}.")
    return path


def read_model_file(path: Path) -> StoredModel:
    """Return the metadata and the arrays in `path`, migrated to the current format, or raise a ModelFileError."""
    arrays, document, version = read_tensor_file(path)
    try:
        migrate_model_file(version, document, arrays)
        metadata = parse_metadata(document)
    except PointfoldError as error:
        raise ModelFileError(f"{path} is corrupt: {error}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise ModelFileError(f"{path} is corrupt: its metadata does not match format version {version}") from error
    for name, array in arrays.items():
        if array.dtype.kind == "f" and np.isnan(array).any():
            raise ModelFileError(f"{path} is corrupt: the tensor {name!r} contains NaN")
    metadata.format_version = version
    return StoredModel(metadata, arrays, path)
