"""Encoding files with one of the papers' representations, for `pointfold encode`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointfold.core.errors import PointfoldError
from pointfold.core.validation import validate_choice
from pointfold.datasets.encoding import encode_files
from pointfold.ellipsoid import ellipsoid_maps
from pointfold.fisher import fisher_vectors


class _Method(NamedTuple):
    encode: Callable[..., dict[str, np.ndarray]]  # From normalized clouds and options to arrays by NPZ key.
    option_names: tuple[str, ...]


_METHODS = {
    "3dmfv": _Method(
        lambda clouds, **options: {"fisher_vectors": fisher_vectors(clouds, **options)}, ("grid", "sigma", "variant")
    ),
    "ellipsoid": _Method(
        lambda clouds, **options: ellipsoid_maps(clouds, **options)._asdict(),
        ("partitions", "resolution", "spherical", "channels", "frame"),
    ),
}


def write_encodings(
    inputs: Sequence[Path],
    output: Path,
    method_name: str,
    options: Mapping[str, Any],
    *,
    columns: str | None,
    split_by: str | None,
    overwrite: bool,
) -> int:
    """Normalize and encode each cloud into the NPZ file `output`. Return the number of clouds.

    Args:
        inputs: Cloud files, or directories of them.
        output: The `.npz` file.
        method_name: "3dmfv" or "ellipsoid".
        options: Keyword arguments of `fisher_vectors` or `ellipsoid_maps`. None selects the default.
        columns, split_by: As for `Classifier.predict_many`.
        overwrite: Whether to replace a file that is not an earlier output of this function.
    """
    method = _METHODS[validate_choice("method", method_name, list(_METHODS))]
    options = {name: value for name, value in options.items() if value is not None}
    for name in options:
        if name not in method.option_names:
            raise PointfoldError(f"--{name} is not an option of {method_name}")
    return encode_files(inputs, output, partial(method.encode, **options), columns, split_by, overwrite)
