import os
import sys
from dataclasses import replace

import numpy as np
import pytest
from dataset_files import open_dataset, write_stack
from helpers import make_random_cloud, write_class_directories, write_file

import pointfold as pf
from pointfold.core.task import Task
from pointfold.datasets.cache import compute_code_digest, get_cache_directory
from pointfold.datasets.dataset import Dataset, Source
from pointfold.datasets.store import open_store
from pointfold.transforms.preprocess import PreprocessingConfig

CONFIG = PreprocessingConfig(64, "aligned", "+z")


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("POINTFOLD_CACHE", str(tmp_path / "cache"))
    return write_class_directories(tmp_path / "data", 1, seed=0)


def build_store(dataset, config=CONFIG, report_progress=lambda fraction: None):
    return open_store(dataset, list(range(len(dataset.sources))), config, None, report_progress)


def get_state(root, config=CONFIG):
    """Return the store's checksum, and whether any file was read for it."""
    progress = []
    return build_store(open_dataset(root, Task.SEGMENT), config, progress.append).checksum, bool(progress)


def test_unchanged_files_are_not_read_again(root):
    checksum, _ = get_state(root)
    assert get_state(root) == (checksum, False)


def test_changed_setting_rebuilds_the_entry(root):
    assert get_state(root)[0] != get_state(root, replace(CONFIG, points=32))[0]


def test_changed_file_with_the_same_size_and_time_rebuilds_the_entry(root):
    checksum, _ = get_state(root)
    path = next(root.glob("chair/*.npy"))
    status = path.stat()
    np.save(path, np.load(path) ** 2)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert get_state(root)[0] != checksum


def test_changed_sidecar_rebuilds_the_entry(root):
    checksum, _ = get_state(root)
    write_file(next(root.glob("chair/*.seg")), "leg\n" * 512)
    assert get_state(root)[0] != checksum


@pytest.mark.parametrize("name", ["index", "signatures", "points", "targets", "metadata.json"])
def test_half_zeroed_cache_file_rebuilds_the_entry(root, name):
    checksum, _ = get_state(root)
    (path,) = get_cache_directory("prepared").glob(f"*/{name}")
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert get_state(root) == (checksum, True)
    assert path.read_bytes() == content


def test_code_digest_ignores_the_layout(tmp_path):
    for name, text in (
        ("first/a.py", "x = 1"),
        ("first/b.py", "y = 1"),
        ("second/z/c.py", "x = 1"),
        ("second/a.py", "y = 1"),
    ):
        write_file(tmp_path / name, text)
    assert compute_code_digest(tmp_path / "first") == compute_code_digest(tmp_path / "second")


def test_code_digest_covers_nested_modules(tmp_path):
    path = write_file(tmp_path / "a/b/c.py", "x = 1")
    digest = compute_code_digest(tmp_path)
    write_file(path, "x = 2")
    assert compute_code_digest(tmp_path) != digest


def test_cache_variable_makes_platformdirs_unnecessary(root, monkeypatch):
    monkeypatch.setitem(sys.modules, "platformdirs", None)
    assert get_cache_directory("runs") == root.parent / "cache/runs"


def test_error_lists_every_unreadable_file(root):
    for name, text in ("chair/bad.ply", "junk"), ("lamp/nan.xyz", "nan nan nan\n"), ("table/empty.xyz", ""):
        write_file(root / name, text)
    with pytest.raises(pf.PointfoldError) as caught:
        build_store(open_dataset(root))
    assert all(name in str(caught.value) for name in ("bad.ply", "nan.xyz", "empty.xyz"))


def test_category_in_a_stack_gets_only_its_own_parts(tmp_path):
    write_stack(tmp_path / "train0.h5", label=[[0], [1]], seg=[[0, 1, 1, 0], [2, 3, 3, 2]])
    assert build_store(open_dataset(tmp_path, Task.SEGMENT)).parts == [(0, "0"), (0, "1"), (1, "2"), (1, "3")]


def test_spellings_of_a_part_in_different_clouds_are_merged():
    sources = [Source(make_random_cloud(0, 2), labels=labels) for labels in (["Tür", "a"], ["TU\u0308R", "A"])]
    assert build_store(Dataset(sources, Task.SEGMENT)).parts == [(0, "Tür"), (0, "a")]


def test_withheld_rows_are_not_targets():
    withheld = np.arange(40) < 10
    source = Source(pf.Cloud(make_random_cloud(0, 40), withheld=withheld), labels=np.arange(40) % 2)
    assert build_store(Dataset([source], Task.SEGMENT)).index["targets"].tolist() == [30]
