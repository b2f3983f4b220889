"""`pointfold info`."""

import numpy as np
from command_line import run_command

import pointfold as pf
from pointfold.api.describe import describe_cloud

RELEASED_KEYS = set(
    "task format_version parameters calibrated settings architecture classes parts trained_on size_range table "
    "inherited guesses_up temperature part_temperature least_shares training".split()
)


def test_model_json_has_the_stored_keys():
    (description,) = run_command("info shapenetpart --json").parse_json_lines()
    assert description.keys() >= RELEASED_KEYS
    assert description["task"] == "segment"
    assert description["parameters"] > 100_000


def test_model_text_lists_the_classes():
    assert "airplane, bathtub, bed" in run_command("info modelnet40").stdout


def test_cloud_bounds_ignore_non_finite_rows():
    np.save("cloud.npy", [[0, 1, 2], [np.nan, 9, 9], [3, 4, 5], [1, 1, 3]])
    (description,) = run_command("info cloud.npy --json").parse_json_lines()
    assert (description["points"], description["finite_points"]) == (4, 3)
    assert (description["min"], description["max"]) == ([0, 1, 2], [3, 4, 5])


def test_cloud_description_has_the_declared_units_and_excluded_rows():
    rows = np.arange(5)
    cloud = pf.Cloud(np.ones((5, 3)), withheld=rows < 2, noise=rows == 4, unit_lengths=(1, 1, 0.3048))
    description = describe_cloud(cloud)
    assert (description["withheld_points"], description["noise_points"]) == (2, 1)
    assert description["meters_per_unit"] == (1, 1, 0.3048)
