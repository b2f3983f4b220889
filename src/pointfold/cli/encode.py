"""`pointfold encode`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pointfold.cli import options
from pointfold.cli.printing import print_line


def encode(
    inputs: options.Inputs,
    output: Annotated[Path, Option("-o", "--output", metavar="OUT.npz", help="The file to write.")],
    method: Annotated[str, Option(help="3dmfv or ellipsoid.")],
    grid: options.Grid = None,
    sigma: options.Sigma = None,
    variant: options.Variant = None,
    partitions: options.Partitions = None,
    resolution: options.Resolution = None,
    spherical: options.Spherical = None,
    channels: options.Channels = None,
    frame: options.Frame = None,
    columns: options.Columns = None,
    split_by: options.SplitBy = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Normalize clouds and write a paper's representation of each."""
    from pointfold.api.encode import write_encodings

    method_options = {
        "grid": grid,
        "sigma": sigma,
        "variant": variant,
        "partitions": partitions,
        "resolution": resolution,
        "spherical": spherical,
        "channels": channels,
        "frame": frame,
    }
    cloud_count = write_encodings(
        inputs, output, method, method_options, columns=columns, split_by=split_by, overwrite=overwrite
    )
    print_line(f"encoded {cloud_count:,} clouds into {output}")
