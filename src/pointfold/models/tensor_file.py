"""The container of model and resume files: safetensors with a JSON document and a checksum. Nothing is unpickled."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from pointfold.core.errors import ModelFileError
from pointfold.io.atomic import atomic_write
from pointfold.models.metadata import FORMAT_VERSION

_METADATA_KEY = "pointfold"  # A single entry, because safetensors orders several at random.


def write_tensor_file(path: Path, arrays: Mapping[str, np.ndarray], document: dict[str, Any]) -> None:
    """Write the named `arrays` and the JSON `document` to `path`, atomically."""
    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    header = {"format_version": FORMAT_VERSION, "checksum": compute_checksum(arrays), **document}
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(safetensors.numpy.save(arrays, {_METADATA_KEY: json.dumps(header)}))


def read_tensor_file(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any], int]:
    """Return the arrays, the JSON document and the format version in `path`, or raise a ModelFileError."""
    if not path.is_file():
        raise ModelFileError(f"{path} is not a file")
    try:
        with safe_open(path, "np") as file:
            document = json.loads((file.metadata() or {})[_METADATA_KEY])
            version = int(document.pop("format_version"))
            if version > FORMAT_VERSION:
                raise ModelFileError(
                    f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                    "Upgrade Pointfold."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise ModelFileError(f"{path} is truncated, or not a model file ({error})") from error
    except (KeyError, ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ModelFileError(f"{path} is a safetensors file, but not a Pointfold model") from error
    if document.pop("checksum", None) != compute_checksum(arrays):
        raise ModelFileError(f"{path} is corrupt: its weights do not match their checksum")
    return arrays, document, version


def is_tensor_file(path: Path) -> bool:
    """Return whether Pointfold wrote the existing file `path`. Only its header is read."""
    try:
        with safe_open(path, "np") as file:
            return _METADATA_KEY in (file.metadata() or {})
    except (SafetensorError, OSError):
        return False


def compute_checksum(arrays: Mapping[str, np.ndarray]) -> int:
    """Return the CRC-32 of the bytes of `arrays`, in the order of their names."""
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return checksum
