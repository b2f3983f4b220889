"""Up vectors in the API, the command line and manifests."""

import numpy as np
import pytest
from command_line import run_command
from helpers import make_furniture, write_file
from scipy.spatial.transform import Rotation

import pointfold as pf
from pointfold.api.outputs import map_output_paths
from pointfold.core.settings import Settings
from pointfold.core.task import Task
from pointfold.core.up_axis import parse_up_axis
from pointfold.datasets.discovery import find_dataset

UPRIGHT_CLOUDS, _, CATEGORIES = make_furniture(2, seed=7)
ROTATIONS = Rotation.random(len(CATEGORIES), np.random.default_rng(0)).as_matrix()
CLOUDS = [cloud @ rotation.T for cloud, rotation in zip(UPRIGHT_CLOUDS, ROTATIONS, strict=True)]
UP_VECTORS = ROTATIONS[:, :, 2]
UP_TEXTS = [parse_up_axis(vector) for vector in UP_VECTORS]


def write_views(root, header="file,x,y,z", row_format="{path},{up}"):
    """Write `CLOUDS` to class directories in `root`, and a manifest of their up vectors. Return its path."""
    lines = [header]
    for index, (cloud, category, up) in enumerate(zip(CLOUDS, CATEGORIES, UP_TEXTS, strict=True)):
        (root / category).mkdir(exist_ok=True)
        np.save(root / category / f"{index}.npy", cloud)
        lines.append(row_format.format(path=f"{category}/{index}.npy", label=category, up=up))
    return write_file(root / "up.csv", "\n".join(lines))


def find_sources(path):
    return find_dataset(path, Settings(), Task.CLASSIFY, None, None).sources


def test_tilted_cloud_with_its_up_vector_embeds_like_the_upright_one(classifier):
    similarities = (classifier.embed(CLOUDS, up=UP_VECTORS) * classifier.embed(UPRIGHT_CLOUDS)).sum(1)
    assert similarities.min() > 0.9


def test_prediction_reports_the_vector(classifier):
    prediction = classifier.predict(CLOUDS[0], up=3 * UP_VECTORS[0])
    assert (prediction.label, prediction.up) == (CATEGORIES[0], UP_TEXTS[0])


def test_evaluate_takes_a_vector_for_each_cloud(classifier):
    assert classifier.evaluate(CLOUDS, CATEGORIES, up=UP_VECTORS).accuracy == 1


@pytest.mark.parametrize("cloud_count", [1, 3])
def test_vector_count_must_match_the_clouds(classifier, cloud_count):
    with pytest.raises(pf.PointfoldError, match="up has 2 directions"):
        list(classifier.predict_many(CLOUDS[:cloud_count], up=UP_VECTORS[:2]))


@pytest.mark.parametrize(
    ("header", "row_format"),
    [("file,x,y,z", "{path},{up}"), ("path,label,up", '{path},{label},"{up}"'), ("path,up_x,up_y,up_z", "{path},{up}")],
)
def test_manifest_gives_each_source_its_vector(tmp_path, header, row_format):
    sources = find_sources(write_views(tmp_path, header, row_format))
    assert [(source.category, source.up) for source in sources] == list(zip(CATEGORIES, UP_TEXTS, strict=True))


def test_vectors_add_to_a_manifest_of_splits(tmp_path):
    write_views(tmp_path)
    write_file(tmp_path / "splits.csv", f"path,label,split\n{CATEGORIES[0]}/0.npy,seat,test")
    assert [(source.category, source.up) for source in find_sources(tmp_path)] == [("seat", UP_TEXTS[0])]


def test_view_rotates_the_vector_to_z():
    rod = np.linspace(0, 1, 50)[:, None] * UP_VECTORS[0]
    points = pf.view(rod, up=UP_VECTORS[0]).sections[0][1][0].layers[0].points
    np.testing.assert_allclose(points[:, :2], 0, atol=2e-3)


def test_position_columns_are_not_an_up_vector(tmp_path):
    sources = find_sources(write_views(tmp_path, "path,label,x,y,z", "{path},{label},10,20,3"))
    assert {source.up for source in sources} == {None}


def test_invalid_up_cell_names_its_line(tmp_path):
    with pytest.raises(pf.PointfoldError, match="line 2: up must be"):
        find_sources(write_views(tmp_path, "path,label,up", "{path},{label},0 0 0"))


def test_directory_takes_the_vectors_of_its_manifest(classifier, tmp_path):
    write_views(tmp_path)
    assert {source.up for source in find_sources(tmp_path)} == set(UP_TEXTS)
    assert {prediction.up for prediction in classifier.predict_many(tmp_path)} == set(UP_TEXTS)


@pytest.mark.parametrize(("option", "expected"), [("", UP_TEXTS), ("--up -0.6,0,-0.8", ["-0.6,0,-0.8"] * len(CLOUDS))])
def test_predict_command_prefers_its_option_to_the_manifest(classifier, tmp_path, option, expected):
    classifier.save(tmp_path / "model.safetensors")
    result = run_command(f"predict {tmp_path / 'model.safetensors'} {write_views(tmp_path)} --json {option}")
    assert [record["up"] for record in result.parse_json_lines()] == expected


def test_outputs_of_a_manifest_stay_in_the_output_directory(tmp_path):
    input_file = str(tmp_path / "scans" / "a.ply")
    output_paths = map_output_paths([tmp_path / "lists" / "up.csv"], [input_file], tmp_path / "output", str)
    assert output_paths[input_file] == tmp_path / "output" / "scans" / "a.ply"


def test_training_vector_is_saved_as_the_default(tmp_path):
    clouds = [cloud @ ROTATIONS[0].T for cloud in UPRIGHT_CLOUDS]
    trained = pf.Classifier(up=UP_VECTORS[0], epochs=1, validation=0, verbose=False).fit(clouds, CATEGORIES)
    trained.save(tmp_path / "model.safetensors")
    assert pf.load(tmp_path / "model.safetensors").predict(clouds[0]).up == UP_TEXTS[0]
