import json

import pytest
from dataset_files import SQUARE, open_dataset, read_classes, read_examples, read_parts, write_stack
from helpers import write_file

import pointfold as pf


def test_modelnet_hdf5_has_class_names_and_splits(tmp_path):
    write_file(tmp_path / "shape_names.txt", "airplane\nbathtub\n")
    write_stack(tmp_path / "ply_data_train0.h5", label=[[0], [1]])
    write_stack(tmp_path / "ply_data_test0.h5", label=[[1], [1]])
    assert open_dataset(tmp_path).up == "+y"
    assert read_classes(tmp_path) == [("bathtub", "test")] * 2 + [("airplane", "train"), ("bathtub", "train")]


@pytest.mark.parametrize(("name", "expected"), [("{}_0001.xyz", "ModelNet"), ("scan.xyz", None)])
def test_modelnet_directories_are_recognized_by_file_name(tmp_path, name, expected):
    for category in "chair", "night_stand":
        for split in "train", "test":
            write_file(tmp_path / category / split / name.format(category), SQUARE)
    assert open_dataset(tmp_path).published == expected


@pytest.fixture
def scanobjectnn(tmp_path):
    for directory in "main_split", "split1":
        for split in "training", "test":
            write_stack(tmp_path / directory / f"{split}_objectdataset.h5", label=[0, 1])
            write_stack(tmp_path / directory / f"{split}_objectdataset_augmentedrot_scale75.h5", label=[4, 14])
    return tmp_path


@pytest.mark.parametrize("directory", [".", "main_split"])
def test_scanobjectnn_variants_are_never_mixed(scanobjectnn, directory):
    with pytest.raises(pf.PointfoldError, match="one variant"):
        open_dataset(scanobjectnn / directory)


def test_scanobjectnn_file_selects_its_variant(scanobjectnn):
    path = scanobjectnn / "main_split/training_objectdataset_augmentedrot_scale75.h5"
    assert read_classes(path) == [(name, split) for split in ("test", "train") for name in ("chair", "toilet")]


def test_resampled_modelnet_has_normals(tmp_path):
    for split, shape in ("train", "night_stand_0001"), ("test", "night_stand_0002"):
        write_file(tmp_path / f"modelnet40_{split}.txt", shape + "\n")
        write_file(tmp_path / f"night_stand/{shape}.txt", "0.1,0.2,0.3,0,0,1\n")
    assert read_classes(tmp_path) == [("night_stand", "train"), ("night_stand", "test")]
    assert list(read_examples(open_dataset(tmp_path))[0].cloud.fields) == ["nx", "ny", "nz"]


def test_sydney_has_folds_and_columns(tmp_path):
    for fold, name in enumerate(["car.0.1", "bus.2.7"]):
        write_file(tmp_path / f"folds/fold{fold}.txt", f"{name}.bin\n")
        write_file(tmp_path / f"objects/{name}.csv", "20111104T013210.9,17,56,1.5,2.5,3.5,4.1,15.1,36622\n")
    dataset = open_dataset(tmp_path)
    cloud = read_examples(dataset)[0].cloud
    assert dataset.up == "-z"
    assert [(source.category, source.fold) for source in dataset.sources] == [("car", 0), ("bus", 1)]
    assert cloud.points.tolist() == [[1.5, 2.5, 3.5]]
    assert cloud.fields["intensity"] == 17


@pytest.mark.parametrize("layout", ["v0", "normal", "hdf5"])
def test_shapenetpart_layouts_name_the_same_parts(tmp_path, layout):
    categories = "Airplane\t02691156\nBag\t02773838\n"
    if layout == "hdf5":
        write_file(tmp_path / "all_object_categories.txt", categories)
        write_stack(tmp_path / "ply_data_val0.h5", label=[[1], [1]], pid=[[4, 5, 5, 4]] * 2)
    else:
        write_file(tmp_path / "synsetoffset2category.txt", categories)
        for split, shapes in ("train", []), ("val", ["shape_data/02773838/f"]), ("test", []):
            write_file(tmp_path / f"train_test_split/shuffled_{split}_file_list.json", json.dumps(shapes))
    if layout == "v0":
        write_file(tmp_path / "02773838/points/f.pts", SQUARE)
        write_file(tmp_path / "02773838/points_label/f.seg", "1\n2\n2\n1\n")
    if layout == "normal":
        rows = (f"0.5 {index} 0 0 0 1 {label}.000000\n" for index, label in enumerate("4554"))
        write_file(tmp_path / "02773838/f.txt", "".join(rows))
    assert read_classes(tmp_path)[0] == ("Bag", "val")
    assert read_parts(tmp_path)[0] == ["handle", "body", "body", "handle"]
