import numpy as np
import pytest
from dataset_files import write_classified_las
from helpers import make_furniture, make_random_cloud

import pointfold as pf
from pointfold.datasets.dataset import Example
from pointfold.evaluation.corruption import corrupt_examples

TRAIN_CLOUDS, TRAIN_PARTS, TRAIN_CLASSES = make_furniture(2, seed=5, kinds=["chair", "table"])
CLOUDS, PARTS, CLASSES = make_furniture(30, seed=6, kinds=["chair", "table"])
OPTIONS = {"epochs": 1, "validation": 0, "points": 128, "verbose": False}


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    pf.Classifier(**OPTIONS).fit(TRAIN_CLOUDS, TRAIN_CLASSES).save(path)
    return path


@pytest.fixture(scope="module")
def model(model_path):
    return pf.load(model_path)


@pytest.fixture(scope="module")
def part_model():
    clouds = [pf.Cloud(points, {"label": parts}) for points, parts in zip(TRAIN_CLOUDS, TRAIN_PARTS, strict=True)]
    return pf.Segmenter(label_field="label", **OPTIONS).fit(clouds)


def save_copy(path, points):
    if path.suffix == ".las":
        write_classified_las(path, [0] * len(points), points)
    elif path.suffix == ".xyz":
        np.savetxt(path, points, "%.4f")
    else:
        np.save(path, (points + 100).astype(np.float32))
    return path


@pytest.mark.parametrize("suffix", [".las", ".xyz", ".npy"])
def test_training_clouds_in_another_format_are_left_out(model, tmp_path, suffix):
    paths = [save_copy(tmp_path / f"{index}{suffix}", points) for index, points in enumerate(TRAIN_CLOUDS)]
    scores = model.evaluate([*paths, CLOUDS[0]], [*TRAIN_CLASSES, CLASSES[0]])
    assert (scores.count, scores.left_out) == (1, 4)


def test_corrupted_copies_are_left_out(model):
    scores = model.evaluate([TRAIN_CLOUDS[0].round(3), CLOUDS[0]], ["chair"] * 2, corrupt="jitter:0.05")
    assert (scores.count, scores.left_out) == (1, 1)


def test_fine_tuned_model_leaves_out_copies_of_inherited_clouds(model_path):
    model = pf.Classifier(init=model_path, **OPTIONS).fit(CLOUDS[29:31], CLASSES[29:31])
    scores = model.evaluate([TRAIN_CLOUDS[0].round(3), CLOUDS[0]], ["chair"] * 2)
    assert (scores.count, scores.left_out) == (1, 1)


def test_copy_in_a_given_validation_split_is_not_scored(tmp_path):
    clouds_by_split = {"train": CLOUDS[29:31], "val": [CLOUDS[29].round(3), CLOUDS[31]]}
    for split, clouds in clouds_by_split.items():
        for category, points in zip(["chair", "table"], clouds, strict=True):
            (tmp_path / split / category).mkdir(parents=True)
            np.save(tmp_path / split / category / "a.npy", points)
    assert pf.Classifier(**OPTIONS | {"validation": None}).fit(tmp_path).validation.count == 1


@pytest.mark.parametrize(
    ("name", "copy_count", "expected"),
    [("{}_{:04}.npy", 1, (61, 1, 0)), ("{}_{:04}.npy", 4, (60, 0, 4)), ("{}-scan{}.npy", 1, (60, 0, 1))],
)
def test_only_a_published_test_split_keeps_a_small_overlap(model, tmp_path, name, copy_count, expected):
    clouds = CLOUDS + [points.round(3) for points in TRAIN_CLOUDS[:copy_count]]
    for index, (points, category) in enumerate(zip(clouds, CLASSES + TRAIN_CLASSES, strict=False)):
        (tmp_path / category / "test").mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / category / "test" / name.format(category, index), points)
    scores = model.evaluate(tmp_path)
    assert (scores.count, scores.overlap, scores.left_out) == expected


def test_classes_match_the_models_spelling(model):
    assert list(model.evaluate(CLOUDS[29:31], ["CHAIR", "Table"]).classes) == ["chair", "table"]


def test_unknown_fraction_counts_the_flagged_predictions(classifier, tmp_path):
    clouds = CLOUDS[:7] + [make_random_cloud(seed, 512) for seed in range(3)]
    expected = np.mean([prediction.unknown for prediction in classifier.predict_many(clouds)])
    scores = classifier.evaluate(clouds, ["chair"] * 10, report=tmp_path / "report.html")
    assert scores.unknown_fraction == expected >= 0.3
    assert "flagged unknown" in (tmp_path / "report.html").read_text()


def test_parts_match_by_id_as_well_as_by_name(part_model):
    assert part_model.evaluate([CLOUDS[0]], [part_model.predict(CLOUDS[0]).labels]).instance_miou == 1


def test_parts_match_in_any_letter_case(part_model):
    assert part_model.evaluate([CLOUDS[0]], [np.char.title(PARTS[0])]) == part_model.evaluate([CLOUDS[0]], [PARTS[0]])


@pytest.mark.parametrize("is_mesh", [False, True])
def test_remembered_label_field_never_selects_predictions(part_model, tmp_path, is_mesh):
    faces = np.arange(300).reshape(-1, 3) if is_mesh else None
    part_model.predict(pf.Cloud(CLOUDS[0], faces=faces)).save(tmp_path / "output.ply")
    with pytest.raises(pf.PointfoldError, match="predictions"):
        part_model.evaluate(tmp_path)
    assert part_model.evaluate(tmp_path, label_field="label").accuracy == 1


def test_corruption_does_not_restore_withheld_rows():
    cloud = pf.Cloud(make_random_cloud(0, 40), withheld=np.arange(40) < 10)
    (example,) = corrupt_examples([Example(cloud, "cloud", 0, 0)], {"jitter": 0.01})
    assert len(example.cloud) == 30
