"""Reading and writing each format, against the usual library call: `python -m benchmarks.formats`."""

import tempfile
from functools import partial
from pathlib import Path

import h5py
import laspy
import numpy as np
import trimesh

import pointfold as pf
from benchmarks.data import make_scan
from benchmarks.measure import describe_machine, print_timing
from pointfold import io

ELEMENT_COUNTS = 50_000, 500_000  # Points, or a mesh's triangles.
_PLY_HEADER = (
    "ply\nformat ascii 1.0\nelement vertex {count}\nproperty float x\nproperty float y\nproperty float z\nend_header"
)
_PCD_HEADER = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {count}\nHEIGHT 1\nPOINTS {count}\nDATA ascii"


def write_with_pointfold(path, points):
    io.write(pf.Cloud(points), path, {}, {})


def write_with_laspy(path, points):
    las = laspy.create()
    las.header.scales = [1e-4] * 3
    las.xyz = points
    las.write(path)


def write_hdf5(path, points):
    with h5py.File(path, "w") as file:
        file["points"] = points


def write_ascii(header_template, path, points):
    np.savetxt(path, points, "%.4f", header=header_template.format(count=len(points)), comments="")


def write_spreadsheet_csv(path, points):
    """Write as a German spreadsheet does: a title, a header, a text column, decimal commas and an empty row."""
    rows = [f"{x:.4f};{y:.4f};{z:.4f};roof".replace(".", ",") for x, y, z in points.tolist()]
    path.write_text("\n".join(["Survey", "X;Y;Z;Code", *rows[:1000], ";;;", *rows[1000:]]))


def write_nuscenes_sweep(path, points):
    np.pad(points, ((0, 0), (0, 2))).astype(np.float32).tofile(path)


def write_mesh(path, points):
    """Write a mesh with grid connectivity and about `len(points)` triangles."""
    side = int((len(points) / 2) ** 0.5) + 1
    cell_corners = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    faces = (cell_corners + np.array([0, 1, side, 1, side + 1, side])).reshape(-1, 3)
    trimesh.Trimesh(points[: side * side], faces, process=False).export(path)


def split_csv_lines(path):
    return [line.split(";") for line in path.read_text().splitlines()]


# A baseline is a name and a function.
TRIMESH_READ = "trimesh", partial(trimesh.load, process=False)
BYTES_READ = "reading the bytes", Path.read_bytes
LASPY_READ = "laspy", lambda path: laspy.read(path).xyz
BYTES_WRITE = "writing the bytes", lambda path, points: points.tofile(path)
READ_CASES = {  # The function that writes the file, and the baseline that reads it.
    "binary.ply": (write_with_pointfold, TRIMESH_READ),
    "ascii.ply": (partial(write_ascii, _PLY_HEADER), TRIMESH_READ),
    "binary.pcd": (write_with_pointfold, BYTES_READ),
    "ascii.pcd": (partial(write_ascii, _PCD_HEADER), ("loadtxt", partial(np.loadtxt, skiprows=7))),
    "scan.las": (write_with_laspy, LASPY_READ),
    "scan.laz": (write_with_laspy, LASPY_READ),
    "scan.xyz": (partial(write_ascii, ""), ("loadtxt", np.loadtxt)),
    "untidy.csv": (write_spreadsheet_csv, ("splitting lines", split_csv_lines)),
    "scan.npy": (np.save, ("load", np.load)),
    "scan.npz": (np.savez, ("load", lambda path: np.load(path)["arr_0"])),
    "scan.h5": (write_hdf5, ("h5py", lambda path: h5py.File(path)["points"][:])),
    "scan.pcd.bin": (write_nuscenes_sweep, BYTES_READ),
    **{f"mesh.{suffix}": (write_mesh, TRIMESH_READ) for suffix in ("ply", "off", "obj", "stl", "glb")},
}
WRITE_BASELINES = {
    "out.ply": BYTES_WRITE,
    "out.pcd": BYTES_WRITE,
    "out.npz": ("savez", np.savez),
    "out.las": ("laspy", write_with_laspy),
    "out.laz": ("laspy", write_with_laspy),
    "out.xyz": ("savetxt", np.savetxt),
}


def benchmark_formats(directory):
    """Time every case, with its files in `directory`."""
    clouds = [make_scan(count) for count in ELEMENT_COUNTS]
    for name, (write_file, baseline) in READ_CASES.items():
        paths = [directory / f"{count}-{name}" for count in ELEMENT_COUNTS]
        for path, points in zip(paths, clouds, strict=True):
            write_file(path, points)
        print_timing(f"read {name}", pf.read, paths, *baseline)
    for name, (baseline_name, write_file) in WRITE_BASELINES.items():
        path = directory / name
        write = partial(write_with_pointfold, path)
        print_timing(f"write {name}", write, clouds, baseline_name, partial(write_file, path))


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_formats(Path(temporary_directory))
