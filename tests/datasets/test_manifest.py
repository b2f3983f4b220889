import unicodedata

import pytest
from dataset_files import SQUARE, read_classes, read_parts
from helpers import write_file

import pointfold as pf


@pytest.mark.parametrize(
    "text",
    [
        "path,label,split,group\ns/1.xyz,chair,train,g\ns/2.xyz,chair,,g\ns/3.xyz,table,test,h\n",
        '\ufeffMy scans\n\nGroup;"Label"; Path ;SPLIT\r\n'
        "G;chair;s\\1.xyz;Train\r\n;;;\r\ng;Chair ;./s/2.xyz;\r\nh;table;s/3.xyz;TEST\r\n",
        'path,label,split,note\ns/1.xyz,chair,train,"old, worn,\nand red"\ns/2.xyz,chair,train,\ns/3.xyz,table,test,',
    ],
)
@pytest.mark.filterwarnings("ignore:.*letter case is ignored")
def test_manifest_gives_classes_and_splits(tmp_path, text):
    for name in "123":
        write_file(tmp_path / f"s/{name}.xyz", SQUARE)
    for root in write_file(tmp_path / "scans.csv", text), tmp_path:
        assert read_classes(root) == [("chair", "train"), ("chair", "train"), ("table", "test")]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1.xyz,a,train,g\n2.xyz,a,test,g", "group 'g' is in both"),
        ("1.xyz,,train,g", "line 2: the label"),
        ("1.xyz,a,tset,g", "Did you mean 'test'"),
        ('1.xyz,a\n2.xyz,"a\n3.xyz,b\n', "line 3: a quote"),
        ('1.xyz,a\n2.xyz,"a', "line 3: a quote"),
        ('1.xyz,"a\n2.xyz,"a\n3.xyz,b\n', "line 2: a quote"),
        ('1.xyz,a,,,"12\n2.xyz,a,,,14"\n3.xyz,b\n', "line 2: a quote"),
        pytest.param('1.xyz,"a\n' + "2.xyz,b\n" * 20_000, "line 2: a quote", id="long"),
    ],
)
def test_invalid_manifest_is_rejected_with_the_cause(tmp_path, rows, message):
    with pytest.raises(pf.PointfoldError, match=message):
        read_classes(write_file(tmp_path / "scans.csv", "path,label,split,group,note\n" + rows))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_manifest_in_another_encoding_is_rejected(tmp_path, encoding):
    with pytest.raises(pf.PointfoldError, match="UTF-8"):
        read_classes(write_file(tmp_path / "scans.csv", "path,label\r\n1.xyz,Tür\r\n".encode(encoding)))


def test_path_matches_a_file_name_in_another_unicode_form(tmp_path):
    write_file(tmp_path / unicodedata.normalize("NFD", "Tür.xyz"), SQUARE)
    assert read_classes(write_file(tmp_path / "scans.csv", "path,label\nTür.xyz,door\n")) == [("door", None)]


def test_manifest_or_single_file_finds_sidecar_in_sibling_directory(tmp_path):
    cloud_path = write_file(tmp_path / "points/a.xyz", SQUARE)
    write_file(tmp_path / "labels/a.txt", "1\n1\n2\n2\n")
    for root in cloud_path, write_file(tmp_path / "list.csv", "path,split\npoints/a.xyz,train\n"):
        assert read_parts(root) == [["1", "1", "2", "2"]]
