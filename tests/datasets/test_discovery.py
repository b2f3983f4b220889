import unicodedata
import warnings

import numpy as np
import pytest
from dataset_files import SQUARE, open_dataset, read_classes, read_examples, write_classified_las, write_stack
from helpers import make_random_cloud, write_file

import pointfold as pf
from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.datasets.dataset import to_cloud
from pointfold.datasets.discovery import expand_inputs, find_dataset
from pointfold.datasets.names import match_name

DECOMPOSED = unicodedata.normalize("NFD", "Tür")
STREET = "x,y,z,id,kind\n0,0,0,7,car\n1,0,0,2,tree\n2,0,0,7,car\n3,0,0,0,ground\n"


def make_frame():
    x, y = np.meshgrid(np.linspace(0, 1, 12), np.linspace(0, 1, 10))
    return np.stack([x, y, 2 + x * y], -1)


@pytest.mark.parametrize("pattern", ["{c}/{s}/a.xyz", "{s}/{c}/a.XYZ", "wrapped/{c}/{s}/deeper/a.xyz"])
@pytest.mark.filterwarnings("error")
def test_class_directories_give_classes_and_splits_despite_other_files(tmp_path, pattern):
    for category in "ab":
        for split in "Train", "test":
            path = write_file(tmp_path / pattern.format(c=category, s=split), SQUARE)
            for name in "README.txt", "LICENSE", ".hidden.xyz", "photo.jpg", "a.txt", "a_labels.csv":
                write_file(path.with_name(name), "1\n2\n1\n2\n")
    assert sorted(read_classes(tmp_path)) == [("a", "test"), ("a", "train"), ("b", "test"), ("b", "train")]


def test_unsupported_files_are_counted_and_reported(tmp_path):
    for name in "a/1.xyz", "b/1.xyz", "a/2.step", "a/3.STEP", "b/2.fbx", "c/1.ptx":
        write_file(tmp_path / name, SQUARE)
    with pytest.warns(pf.PointfoldWarning, match=r"4 file.*2 \.step, 1 \.fbx, 1 \.ptx.*2\.step"):
        assert len(read_classes(tmp_path)) == 2


def test_directories_that_differ_in_case_are_one_class(tmp_path):
    for name in "train/chair/1.xyz", "train/chair/2.xyz", "test/Chair/3.xyz":
        write_file(tmp_path / name, SQUARE)
    with pytest.warns(pf.PointfoldWarning, match="'Chair' is the class 'chair'"):
        assert {category for category, _ in read_classes(tmp_path)} == {"chair"}


def test_directories_that_differ_in_unicode_form_are_one_class(tmp_path):
    for name in "train/Tür/1.xyz", f"test/{DECOMPOSED}/2.xyz":
        write_file(tmp_path / name, SQUARE)
    assert {category for category, _ in read_classes(tmp_path)} == {"Tür"}


def test_in_memory_labels_are_merged_unless_they_are_single_letters():
    labels = ["Tür", DECOMPOSED, "tür", "a", "A"]
    with warnings.catch_warnings(action="ignore"):
        dataset = find_dataset([make_random_cloud(0, 4)] * 5, Settings(), Task.CLASSIFY, labels, None)
    assert [source.category for source in dataset.sources] == ["Tür", "Tür", "Tür", "a", "A"]


@pytest.mark.parametrize(("name", "expected"), [("A", "A"), ("a", "a"), ("TÜR", DECOMPOSED), ("Tor", None)])
def test_match_name_prefers_the_closest_spelling(name, expected):
    assert match_name(name, ["a", "A", DECOMPOSED]) == expected


def test_objects_take_their_class_from_a_field(tmp_path):
    path = write_file(tmp_path / "street.csv", STREET)
    assert read_classes(path, split_by="ID", label_field="kind") == [("ground", None), ("tree", None), ("car", None)]


def test_ignore_label_leaves_out_several_classes(tmp_path):
    path = write_file(tmp_path / "street.csv", STREET)
    assert read_classes(path, split_by="id", label_field="kind", ignore_label="Ground, tree") == [("car", None)]


def test_rows_with_a_missing_id_or_class_form_no_example(tmp_path):
    path = write_file(tmp_path / "a.csv", "x,y,z,id,kind\n0,0,1,1,5\n1,0,1,nan,5\n2,0,1,2,nan\n")
    assert read_classes(path, split_by="id", label_field="kind") == [("5", None)]


def test_noise_class_is_usable_as_an_object_id(tmp_path):
    path = write_classified_las(tmp_path / "a.las", [2, 2, 7, 7])
    examples = read_examples(open_dataset(path, split_by="classification", label_field="classification"))
    assert [example.category for example in examples] == ["2", "7"]
    assert np.isfinite(examples[1].cloud.usable_points).all()


def test_hdf5_files_in_class_directories_take_the_splits_in_their_names(tmp_path):
    for category in "ab":
        for split in "train", "test":
            write_stack(tmp_path / category / f"{split}.h5")
    assert set(read_classes(tmp_path)) == {(category, split) for category in "ab" for split in ("train", "test")}


def test_organized_frame_is_one_cloud():
    frame = make_frame()
    (item,) = expand_inputs(frame)
    np.testing.assert_array_equal(to_cloud(item).points, frame.reshape(-1, 3))


def test_stack_is_many_clouds():
    assert len(list(expand_inputs(make_random_cloud(0, 120).reshape(10, 12, 3)))) == 10


def test_organized_frame_takes_labels_by_pixel():
    labels = np.arange(120).reshape(10, 12) % 7
    (example,) = read_examples(find_dataset([make_frame()], Settings(), Task.SEGMENT, None, [labels]))
    np.testing.assert_array_equal(example.parts.codes, labels.ravel())
