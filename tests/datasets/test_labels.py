import numpy as np
import pytest
from dataset_files import SQUARE, open_dataset, read_examples, read_parts, write_classified_las, write_stack
from helpers import make_random_cloud, write_file

import pointfold as pf
from pointfold.core.task import Task
from pointfold.datasets.labels import find_labels
from pointfold.io import write

PREDICTED_FIELDS = {"label": np.array([1, 1, 2, 2], np.int32), "confidence": np.full(4, 0.5, np.float32)}


def write_columns(path, encoding="utf-8", **columns):
    rows = zip(
        ["x,y,z", *SQUARE.replace(" ", ",").split()],
        *([name, *values] for name, values in columns.items()),
        strict=True,
    )
    return write_file(path, "".join(",".join(map(str, row)) + "\n" for row in rows).encode(encoding))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.seg", "3\n17\n17\n3\n"),
        ("a.txt", "\ufeffMy labels\r\nLabel\r\n3\r\n\r\n17.0\r\n17\r\n3"),
        ("a.xyz.labels", "3 17 17 3"),
        ("labels/a.csv", "label\n3,\n17,\n17,\n3,\n"),
        ("a_labels.json", "[3, 17, 17, 3]"),
        ("a.csv", ",label\n0,3\n1,17\n2,17\n3,3\n"),
        ("a.csv", ",0\n0,3\n1,17\n2,17\n3,3\n"),
        ("a.csv", '"","x"\n"1",3\n"2",17\n"3",17\n"4",3\n'),
        ("a.csv", "Export\nid;Label;note\n9;3;ok\n8;17;\n7;17;ok\n6;3;ok\n"),
        ("a.label", "3\n17\n17\n3\n"),
        ("a.label", (np.array([3, 17, 17, 3], "<u4") + (5 << 16)).tobytes()),
    ],
)
def test_sidecar_labels_points(tmp_path, name, content):
    write_file(tmp_path / "a.xyz", SQUARE)
    write_file(tmp_path / name, content)
    assert read_parts(tmp_path) == [["3", "17", "17", "3"]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.seg", "top\nleg\ntop\n"),
        ("a.seg", "top\nleg\nTop\n"),
        ("a.csv", ",label\n0,top\n1,leg\n2,top\n"),
        ("a.json", '{"leg": [1], "top": [0, 2]}'),
        ("a_labels.txt", "top\n1 3\nleg\n2\n"),
        ("a.txt", "top: 0, 2\nleg: 1\n"),
    ],
)
def test_sidecar_labels_faces(tmp_path, name, text):
    write_file(tmp_path / "a.off", f"OFF\n4 3 0\n{SQUARE}4 0 1 2 3\n3 0 1 2\n3 1 2 3\n")
    write_file(tmp_path / name, text)
    assert [name.lower() for name in read_parts(tmp_path)[0]] == ["top", "top", "leg", "top"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.seg", "1\n2\n3\n4\n5\n", "5 labels for 4 points"),
        ("a.label", bytes(12), "SemanticKITTI"),
        ("a.csv", "7,top\n2,leg\n9,top\n4,leg\n", "one label on each line"),
        ("a.csv", ",label\n3,top\n0,leg\n1,top\n2,leg\n", "not ascending"),
        ("a.json", '{"scanner": "X"}', "expected a list of labels"),
        ("a.seg", "Tür\nTör\nTür\nTör\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_invalid_sidecar_is_rejected_with_the_cause(tmp_path, name, content, message):
    write_file(tmp_path / "a.xyz", SQUARE)
    write_file(tmp_path / name, content)
    with pytest.raises(pf.PointfoldError, match=message):
        read_parts(tmp_path)


def test_metadata_json_does_not_hide_a_label_field(tmp_path):
    write_columns(tmp_path / "a.csv", label="aabb")
    write_file(tmp_path / "a.json", '{"scanner": "X", "position": [0.5, 1, 2]}')
    assert read_parts(tmp_path) == [list("aabb")]


def test_sparse_json_beside_a_label_field_names_both_sources(tmp_path):
    write_columns(tmp_path / "a.csv", label="aabb")
    write_file(tmp_path / "a.json", '{"size": [1]}')
    with pytest.raises(pf.PointfoldError, match=r"a\.json.*'label'"):
        read_parts(tmp_path)


@pytest.mark.parametrize("code", [0, 1])
def test_las_file_without_its_sidecar_is_named(tmp_path, code):
    for name in "ab":
        write_classified_las(tmp_path / f"{name}.las", [code] * 4)
    write_file(tmp_path / "b.labels", "leg\nleg\ntop\ntop\n")
    with pytest.raises(pf.PointfoldError, match=r"a\.las: it has no sidecar"):
        read_parts(tmp_path)


@pytest.mark.parametrize("ignore_label", ["0,1", "1, 0", [0, 1]])
def test_ignore_label_takes_a_list(tmp_path, ignore_label):
    path = write_classified_las(tmp_path / "a.las", [0, 1, 2, 3])
    assert read_parts(path, ignore_label=ignore_label) == [[None, None, "2", "3"]]


def test_label_field_takes_a_column_index(tmp_path):
    write_file(tmp_path / "a.txt", "0.5 0 0 0.25 4\n1.5 0 0 0.75 -1\n")
    assert read_parts(tmp_path, label_field="4") == [["4", None]]


@pytest.mark.parametrize(
    ("label_field", "message"), [(None, "--label-field"), ("3", "integers"), ("colum4", "Did you mean 'column4'")]
)
def test_invalid_label_field_is_rejected(tmp_path, label_field, message):
    write_file(tmp_path / "a.txt", "0.5 0 0 0.25 4\n1.5 0 0 0.75 -1\n")
    with pytest.raises(pf.PointfoldError, match=message):
        read_parts(tmp_path, label_field=label_field)


def test_two_candidate_fields_are_both_named(tmp_path):
    with pytest.raises(pf.PointfoldError, match="'label' and 'part'"):
        read_parts(write_columns(tmp_path / "a.csv", label="1122", part="1212"))


@pytest.mark.parametrize("other", ["1212", "5555"])
def test_duplicate_or_constant_field_is_no_candidate(tmp_path, other):
    assert read_parts(write_columns(tmp_path / "a.csv", label=other, part="1212")) == [list("1212")]


def test_stack_takes_parts_from_its_per_point_array(tmp_path):
    write_stack(tmp_path / "train0.h5", label=[[0], [1]], seg=[[0, 1, 1, 0], [2, 3, 3, 2]])
    assert read_parts(tmp_path) == [list("0110"), list("2332")]


def test_stack_with_only_classes_has_no_parts(tmp_path):
    with pytest.raises(pf.PointfoldError, match="one value for each object"):
        read_parts(write_stack(tmp_path / "train0.h5", label=[[0], [1]]))


def test_label_field_in_another_encoding_is_rejected(tmp_path):
    with pytest.raises(pf.PointfoldError, match="UTF-8"):
        read_parts(write_columns(tmp_path / "a.csv", "cp1252", part=["Tür", "Tör", "Wand", "Wand"]))


def test_spellings_of_a_part_are_merged():
    labels = find_labels(pf.Cloud(make_random_cloud(0, 3)), ["Tür", "Tu\u0308r", "TÜR "], None, None)
    assert labels.names == ["Tür"]
    assert labels.codes.tolist() == [0, 0, 0]


@pytest.mark.parametrize("suffix", [".las", ".ply", ".csv", ".npz"])
def test_predicted_field_does_not_outrank_the_true_one(tmp_path, suffix):
    cloud = pf.read(write_classified_las(tmp_path / "a.las", [3, 4, 3, 4]))
    write(cloud, tmp_path / f"output{suffix}", PREDICTED_FIELDS, {})
    assert read_parts(tmp_path / f"output{suffix}") == [list("3434")]


def test_predicted_field_is_used_only_if_named():
    cloud = pf.Cloud(make_random_cloud(0, 4), PREDICTED_FIELDS)
    with pytest.raises(pf.PointfoldError, match="predictions"):
        find_labels(cloud, None, None, None)
    assert find_labels(cloud, None, "label", None).names == ["1", "2"]


@pytest.mark.parametrize(("has_sidecar", "expected"), [(False, [True] * 4), (True, [True, False, False, True])])
def test_noise_classes_are_excluded_unless_they_are_the_labels(tmp_path, has_sidecar, expected):
    write_classified_las(tmp_path / "a.las", [2, 7, 18, 2])
    if has_sidecar:
        write_file(tmp_path / "a.seg", "1\n1\n2\n2\n")
    (example,) = read_examples(open_dataset(tmp_path, Task.SEGMENT))
    assert np.isfinite(example.cloud.usable_points).all(1).tolist() == expected
