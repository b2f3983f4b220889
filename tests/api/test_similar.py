"""`find_similar` and `pointfold similar`."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import make_furniture, write_file
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import pointfold as pf
from pointfold.cli import app
from pointfold.inference.similarity import rotate_cloud
from pointfold.transforms.features import read_features

ROTATION = Rotation.from_rotvec([0.9, -1.3, 0.4])
CLOUDS, _, _ = make_furniture(3, seed=2, points=1600)
LIBRARY = [cloud[:800] for cloud in CLOUDS]
QUERY = ROTATION.apply(CLOUDS[1][800:])


@pytest.fixture(scope="module")
def model():
    return pf.load("modelnet40")


@pytest.fixture
def directory(tmp_path):
    for index in 0, 1, 4:
        np.save(tmp_path / f"{index}.npy", LIBRARY[index])
    np.save(tmp_path / "query.npy", QUERY)
    return tmp_path


def test_rotated_resampled_copy_comes_first_and_its_class_follows(model):
    matches = pf.find_similar(model, QUERY, LIBRARY, top=3)
    assert (matches[0].path, matches[0].is_copy, matches[0].similarity) == ("cloud 1", True, 1)
    assert {match.path for match in matches[1:]} == {"cloud 0", "cloud 2"}


def test_copy_comes_first_in_a_library_of_arbitrary_poses(model):
    rotations = Rotation.random(6, np.random.default_rng(0))
    library = [rotation.apply(cloud) for rotation, cloud in zip(rotations, LIBRARY, strict=False)]
    assert pf.find_similar(model, QUERY, library, top=1)[0].path == "cloud 1"


def test_similarities_do_not_depend_on_the_pose_of_the_query(model):
    rankings = [pf.find_similar(model, query, LIBRARY[:3]) for query in (QUERY, ROTATION.apply(QUERY))]
    first, second = ({match.path: match.similarity for match in matches} for matches in rankings)
    assert first == pytest.approx(second, abs=0.03)


def test_invalid_library_file_is_left_out_with_a_warning(model, directory):
    write_file(directory / "corrupt.ply", "not a PLY file")
    with pytest.warns(pf.PointfoldWarning, match="corrupt.ply"):
        assert len(pf.find_similar(model, QUERY, directory)) == 4


def test_rotation_applies_to_normals():
    normals = np.eye(3)
    cloud = rotate_cloud(pf.Cloud(np.eye(3), {"normals": normals}), ROTATION.as_matrix())
    np.testing.assert_allclose(read_features(cloud, ["normals"]), ROTATION.apply(normals), atol=1e-6)


@pytest.mark.parametrize(
    ("query", "library", "top", "message"),
    [(QUERY, LIBRARY, 0, "top must be"), (QUERY, [], 1, "no valid cloud"), (QUERY * np.nan, LIBRARY, 1, "the query")],
)
def test_invalid_argument_is_an_error(model, query, library, top, message):
    with pytest.raises(pf.PointfoldError, match=message):
        pf.find_similar(model, query, library, top)


def test_command_leaves_out_the_file_of_the_query(directory):
    arguments = ["similar", "modelnet40", str(directory / "query.npy"), str(directory), "--top", "2", "--json"]
    lines = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.splitlines()
    assert [Path(json.loads(line)["path"]).name for line in lines] == ["1.npy", "0.npy"]
