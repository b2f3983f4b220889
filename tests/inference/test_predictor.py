import copy
from dataclasses import replace

import numpy as np
import pytest
from helpers import SHARED_DIRECTORY, get_probabilities, make_furniture, make_random_cloud, needs_shared, write_file

import pointfold as pf
from pointfold import io
from pointfold.datasets.dataset import Example
from pointfold.inference.predictor import Predictor
from pointfold.models.checkpoint import store_model
from pointfold.runtime.devices import CPU

CHAIR = make_furniture(1, seed=0, points=1000, kinds=["chair"])[0][0].astype(float)
REGRESSIONS = SHARED_DIRECTORY / "regressions"


def add_excluded_rows(mask_name, points=CHAIR):
    rows = np.vstack([points, make_random_cloud(0, 500)])
    return pf.Cloud(rows, **{mask_name: np.arange(len(rows)) >= len(points)})


def edit_metadata(estimator, **changes):
    model = copy.copy(estimator.model)
    model.metadata = replace(model.metadata, **changes)
    return model


@pytest.mark.parametrize("mask_name", ["withheld", "noise"])
def test_excluded_rows_have_no_label_and_no_effect(shapenetpart, mask_name):
    labels = shapenetpart.predict(add_excluded_rows(mask_name), up="+z").labels
    np.testing.assert_array_equal(labels, [*shapenetpart.predict(CHAIR, up="+z").labels, *[-1] * 500])


def test_depth_camera_zeros_have_no_label_and_no_effect(shapenetpart):
    chair = CHAIR + np.array([0, 0, 3])
    labels = shapenetpart.predict(np.vstack([chair, np.zeros((400, 3))]), up="+z").labels
    np.testing.assert_array_equal(labels, [*shapenetpart.predict(chair, up="+z").labels, *[-1] * 400])


def test_up_axis_of_a_large_cloud_ignores_withheld_rows(modelnet40):
    chair = make_furniture(1, seed=0, points=9000, kinds=["chair"])[0][0][:, [1, 2, 0]]
    actual = modelnet40.predict(add_excluded_rows("withheld", chair))
    assert actual == modelnet40.predict(chair)
    assert actual.up == "+y"


def test_noise_classes_are_labeled_by_a_model_with_such_part_ids(shapenetpart):
    first_part, *other_parts = shapenetpart.model.metadata.parts
    model = edit_metadata(shapenetpart, parts=[replace(first_part, label=18), *other_parts])
    (prediction,) = Predictor(store_model(model), CPU).run(
        [Example(add_excluded_rows("noise"), "chair", 0, 0)], "+z", False
    )
    assert prediction.result.labels.min() >= 0


def test_vertical_unit_is_converted(modelnet40):
    cloud = pf.Cloud(CHAIR / [1, 1, 0.3048], unit_lengths=(1, 1, 0.3048))
    expected = get_probabilities(modelnet40.predict(CHAIR))
    np.testing.assert_allclose(get_probabilities(modelnet40.predict(cloud)), expected, atol=1e-3)


def test_declared_degrees_are_rejected(modelnet40):
    with pytest.raises(pf.PointfoldError, match="longitude and latitude"):
        modelnet40.predict(pf.Cloud(CHAIR, is_geographic=True))


def test_class_name_matches_in_any_case_and_unicode_form(modelnet40):
    model = edit_metadata(modelnet40, classes=[*modelnet40.classes[:-1], "Canapé"])
    assert Predictor(store_model(model), CPU).get_class_index("CANAPE\u0301") == 39


def test_model_trained_on_sydney_layout_predicts_las_with_z_up(tmp_path):
    clouds, _, categories = make_furniture(2, seed=0, points=64)
    names = [f"{category}.{index}.0" for index, category in enumerate(categories)]
    write_file(tmp_path / "sydney/folds/fold0.txt", "\n".join(f"{name}.bin" for name in names))
    for name, points in zip(names, clouds, strict=True):
        rows = [f"20111104T013210.9,17,56,{x},{-y},{-z},4.1,15.1,36622\n" for x, y, z in points]
        write_file(tmp_path / f"sydney/objects/{name}.csv", "".join(rows))
    model = pf.Classifier(epochs=1, points=64, verbose=False).fit(tmp_path / "sydney")
    io.write(pf.Cloud(CHAIR), tmp_path / "chair.las", {}, {})
    assert model.predict(CHAIR).up == "-z"
    assert model.predict(tmp_path / "chair.las").up == "+z"


@needs_shared
@pytest.mark.parametrize(
    ("name", "expected"),
    [("las_withheld.las", "chair"), ("las_xy_metres_z_feet.las", "table"), ("depth_camera_zeros.ply", "chair")],
)
def test_real_file_declarations_give_the_right_class(modelnet40, name, expected):
    prediction = modelnet40.predict(REGRESSIONS / name)
    assert (prediction.label, prediction.unknown) == (expected, False)
