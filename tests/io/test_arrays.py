import sys
import tracemalloc

import numpy as np
import pytest
from helpers import make_random_cloud
from hypothesis import given
from hypothesis import strategies as st

import pointfold as pf
from pointfold import io
from pointfold.io.arrays import is_organized_frame

POINTS = make_random_cloud(0, 20)
LABELS = np.arange(20, dtype=np.int32)
STACK = np.stack([make_random_cloud(seed, 64) for seed in range(16)])


def write_npz(path, **arrays):
    np.savez_compressed(path, **arrays)
    return path


def write_hdf5(path, arrays):
    with pytest.importorskip("h5py").File(path, "w") as file:
        file.update(arrays)
    return path


def make_depth_frame(hole_value=None):
    """A (40, 32, 3) view of a sphere, with `hole_value` around it, or else a wall behind it."""
    v, u = np.mgrid[-0.5:0.5:40j, -0.4:0.4:32j]
    is_background = u**2 + v**2 > 0.09
    depth = np.where(is_background, 3, 2 - np.sqrt(np.abs(0.09 - u**2 - v**2)))
    depth += np.random.default_rng(0).normal(0, 0.005, depth.shape)
    frame = np.stack([u * depth, v * depth, depth], -1)
    if hole_value is not None:
        frame[is_background] = hole_value
    return frame


def test_reads_separate_coordinate_arrays(tmp_path):
    cloud = pf.read(write_npz(tmp_path / "cloud.npz", i=LABELS, Z=POINTS[:, 2], X=POINTS[:, 0], Y=POINTS[:, 1]))
    np.testing.assert_array_equal(cloud.points, POINTS)
    assert list(cloud.fields) == ["i"]


def test_reads_coordinate_arrays_in_hdf5_group(tmp_path):
    arrays = {f"scan/{axis}": values for axis, values in zip("XYZ", POINTS.T, strict=True)}
    cloud = pf.read(write_hdf5(tmp_path / "cloud.h5", arrays | {"scan/intensity": LABELS}))
    np.testing.assert_array_equal(cloud.points, POINTS)
    assert list(cloud.fields) == ["intensity"]


def test_several_hdf5_groups_with_coordinates_are_rejected(tmp_path):
    arrays = {f"{group}/{axis}": LABELS for group in "ab" for axis in "xyz"}
    with pytest.raises(pf.ReadError, match=r"several groups.*'a', 'b'"):
        pf.read(write_hdf5(tmp_path / "cloud.h5", arrays))


def test_hdf5_without_h5py_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (tmp_path / "cloud.h5").write_bytes(b"\x89HDF")
    with pytest.raises(pf.PointfoldError, match=r"h5py.*[iI]nstall|[iI]nstall.*h5py"):
        pf.read(tmp_path / "cloud.h5")


def test_stack_exposes_per_object_and_per_point_arrays(tmp_path):
    part_ids = np.arange(16 * 64).reshape(16, 64)
    cloud = pf.read(write_npz(tmp_path / "stack.npz", data=STACK, label=np.arange(5, 21)[:, None], seg=part_ids))
    assert cloud.object_field == "cloud"
    np.testing.assert_array_equal(cloud.fields["cloud"], np.repeat(np.arange(16), 64))
    np.testing.assert_array_equal(cloud.fields["label"], cloud.fields["cloud"] + 5)
    np.testing.assert_array_equal(cloud.fields["seg"], part_ids.ravel())


@pytest.mark.parametrize("hole_value", [np.nan, 0, None])
def test_organized_frame_is_one_object(tmp_path, hole_value):
    np.save(tmp_path / "frame.npy", make_depth_frame(hole_value))
    cloud = pf.read(tmp_path / "frame.npy")
    assert len(cloud) == 40 * 32
    assert cloud.object_field is None


@pytest.mark.parametrize("variant", ["random", "nan_padded", "sorted", "copies", "sequence", "same_grid"])
def test_stack_is_not_an_organized_frame(variant):
    rng = np.random.default_rng(0)
    stacks = {
        "random": STACK,
        "nan_padded": np.where(np.arange(64)[:, None] < rng.integers(20, 64, (16, 1, 1)), STACK, np.nan),
        "sorted": np.sort(STACK, axis=1),
        "copies": STACK[0] + rng.normal(0, 0.001, STACK.shape),
        "sequence": STACK[0] + np.linspace(0, 1, 16)[:, None, None],
        "same_grid": make_depth_frame().reshape(-1, 3) * rng.uniform(0.5, 1.5, (16, 1, 3)),
    }
    assert not is_organized_frame(stacks[variant])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [({"a": POINTS, "b": POINTS}, "which array"), ({"points": np.array([{}])}, "pickled"), ({"a": POINTS.T}, "shape")],
)
def test_unusable_point_array_is_rejected(tmp_path, arrays, message):
    with pytest.raises(pf.ReadError, match=message):
        pf.read(write_npz(tmp_path / "cloud.npz", **arrays))


def test_unused_array_is_not_loaded_by_read_or_write(tmp_path):
    path = write_npz(tmp_path / "cloud.npz", points=POINTS, volume=np.zeros(2**23, np.uint8))
    pf.read(path)  # imports the modules
    tracemalloc.start()
    io.write(pf.read(path), tmp_path / "output.npz", {"label": LABELS}, {})
    peak_size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_size < 2**22
    assert np.load(tmp_path / "output.npz")["volume"].shape == (2**23,)


def test_one_long_object_name_does_not_pad_the_others(tmp_path):
    names = [b"n" * 30_000] + [b"short"] * 15
    field = pf.read(write_hdf5(tmp_path / "stack.h5", {"data": STACK, "name": names})).fields["name"]
    assert field[[0, 64]].tolist() == ["n" * 30_000, "short"]
    assert field.nbytes <= 16 * len(field)


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
def test_variable_length_field_is_rejected_by_name(tmp_path, suffix):
    neighbors = np.array([np.arange(count) for count in range(20)], object)
    with pytest.raises(pf.PointfoldError, match=r"'neighbors'.*variable length"):
        io.write(pf.Cloud(POINTS, {"neighbors": neighbors}), tmp_path / f"output{suffix}", {}, {})


def test_python_strings_are_saved_without_pickling(tmp_path):
    names = np.array(["é" * 100] + ["a"] * 19, object)
    io.write(pf.Cloud(POINTS, {"name": names}), tmp_path / "output.npz", {}, {})
    assert pf.read(tmp_path / "output.npz").fields["name"].tolist() == names.tolist()


@given(
    layout=st.sampled_from(["matrix", "axes", "records", "stack", "mesh"]),
    dtype=st.sampled_from(["f4", ">f8", "i2"]),
    seed=st.integers(0, 999),
)
def test_write_back_keeps_every_array(tmp_path, layout, dtype, seed):
    rng = np.random.default_rng(seed)
    table = rng.uniform(-100, 100, (20, 4)).astype(dtype)
    arrays = {
        "matrix": {"xyz": table, "normals": table[:, :3]},
        "axes": dict(zip(["X", "Y", "Z", "intensity"], table.T, strict=True)),
        "records": {"pos": table.view([(name, dtype) for name in "izyx"]).ravel()},
        "stack": {"data": table.reshape(2, 10, 4), "category": np.array(["a", "b"])},
        "mesh": {"vertices": table, "faces": np.array([[0, 1, 2]], "u2"), "face_part": np.array([3])},
    }[layout] | {"pose": rng.normal(size=(4, 4)), "crs": np.array("EPSG:25832")}
    cloud = pf.read(write_npz(tmp_path / "input.npz", **arrays))
    io.write(cloud, tmp_path / "output.npz", {"label": LABELS}, {})
    output = np.load(tmp_path / "output.npz")
    assert list(output) == [*arrays, "label"]
    for name, values in arrays.items():
        np.testing.assert_array_equal(output[name], values, strict=True)
    np.testing.assert_array_equal(pf.read(tmp_path / "output.npz").fields["label"], LABELS)


def test_write_back_replaces_column_inside_point_array(tmp_path):
    cloud = pf.read(write_npz(tmp_path / "input.npz", xyz=np.pad(POINTS, ((0, 0), (0, 1)))))
    io.write(cloud, tmp_path / "output.npz", {"column3": LABELS}, {})
    expected = np.column_stack([POINTS, LABELS]).astype(np.float32)
    np.testing.assert_array_equal(np.load(tmp_path / "output.npz")["xyz"], expected, strict=True)


def test_write_back_does_not_replace_metadata_array(tmp_path):
    cloud = pf.read(write_npz(tmp_path / "input.npz", xyz=POINTS, label=7))
    with pytest.raises(pf.PointfoldError, match="'label' that is not a field"):
        io.write(cloud, tmp_path / "output.npz", {"label": LABELS}, {})


def test_changed_source_is_not_copied(tmp_path):
    cloud = pf.read(write_npz(tmp_path / "input.npz", xyz=POINTS))
    write_npz(tmp_path / "input.npz", xyz=POINTS[::-1])
    with pytest.warns(pf.PointfoldWarning, match="no longer matches"):
        io.write(cloud, tmp_path / "output.npz", {"label": LABELS}, {})
    np.testing.assert_array_equal(pf.read(tmp_path / "output.npz").points, POINTS)
