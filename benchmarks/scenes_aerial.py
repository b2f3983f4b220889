"""Build and score the bundled `aerial` model.

    python -m benchmarks.scenes_aerial train AIRBORNE -o MODEL --leave-out
    python -m benchmarks.scenes_aerial train AIRBORNE -o aerial.safetensors --init MODEL --epochs 3
    python -m benchmarks.scenes_aerial score AIRBORNE MODEL
    python -m benchmarks.scenes_aerial pdal AIRBORNE

AIRBORNE holds the surveys that the model card lists. `score` and `pdal` use the four that `--leave-out` omits.
"""

import argparse
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import pointfold as pf
from benchmarks.measure import print_result
from benchmarks.scenes import select_rows
from pointfold.datasets.scenes.synthetic import generate_scene
from pointfold.datasets.scenes.synthetic.terrain import create_terrain

SETTINGS = {"classes": "1,2,5+3+4,6", "voxel_size": 1.0, "features": "returns", "validation": 0}
EPOCHS = 7
NAMES = ["other", "ground", "vegetation", "building"]
LEFT_OUT = "australia_adelaide_suburb", "saint_barthelemy_village", "france_isere_houses", "australia_steep_forest"
# By the start of a file's name: the codes that its producer labeled reliably. Class 3 is often at ground level.
RELIABLE_CODES = {
    "test_": (1, 2, 4, 5, 6),
    "Semis_": (2, 4, 5),
    "ahn_": (2, 6),
    "australia_": (2, 4, 5, 6),
    "usa_dallas": (2, 6),
    "usa_": (2, 4, 5),
    "spain_": (2, 6),
    "saint_": (2, 5, 6),
    "france_chablais": (2,),
    "france_": (2, 4, 5, 6),
    "canada_": (2,),
    "afghanistan_": (2,),
}
FORESTS = "canada_", "france_chablais"  # Only their ground is labeled, and all that is well above it is vegetation.
MIN_CANOPY_HEIGHT = 1.5
ARTIFICIAL_CODE = 66
MAX_SURVEY_POINTS = 250_000
GENERATED_SCENE_COUNT = 110


def read_survey(path):
    """Return the survey with 0 in `classification` wherever its label is not reliable, and 5 for all vegetation."""
    cloud = pf.read(path)
    codes = cloud.field("classification")
    reliable = next(value for prefix, value in RELIABLE_CODES.items() if path.name.startswith(prefix))
    labels = np.where(np.isin(codes, reliable), np.where(codes == 4, 5, codes), 0)
    if path.name.startswith(FORESTS):
        ground = cloud.points[codes == 2]
        _, nearest = KDTree(ground[:, :2]).query(cloud.points[:, :2], 3)
        labels[cloud.points[:, 2] > ground[nearest, 2].max(1) + MIN_CANOPY_HEIGHT] = 5
    fields = {name: cloud.field(name) for name in ("return_number", "number_of_returns")} | {"classification": labels}
    return select_rows(pf.Cloud(cloud.points, fields), codes != ARTIFICIAL_CODE)


def thin_cloud(cloud, fraction, generator):
    return select_rows(cloud, generator.random(len(cloud)) < fraction)


def drape_on_hills(cloud, generator):
    """Return a thinner copy of `cloud` on generated hills, as most labeled towns are flat."""
    cloud = thin_cloud(cloud, min(generator.uniform(0.1, 0.7), 50_000 / len(cloud)), generator)
    positions = cloud.points[:, :2] - cloud.points[0, :2]
    heights = create_terrain(generator, generator.uniform(0.05, 0.35), is_smooth=True)(positions)
    return replace(cloud, points=cloud.points + heights[:, None] * [0, 0, 1])


def generate_training_scene(index):
    """Return a suburb, a village in a forest, an industrial area, a bare mountain or a field, with some noise."""
    generator = np.random.default_rng([1, index])
    density = np.exp(generator.uniform(np.log(1), np.log(30)))
    size = min((45_000 / density) ** 0.5, 200)
    options = {"slope": generator.uniform(0, 0.65) ** 2, "building_size": generator.uniform(9, 20)}
    options |= {"buildings": generator.uniform(5, 50), "trees": generator.uniform(10, 100)}
    if index % 11 in (5, 6):
        options |= {"slope": generator.uniform(0.1, 0.7), "buildings": 4, "trees": generator.uniform(80, 300)}
    elif index % 11 in (7, 8):
        density = generator.uniform(0.7, 2)
        size = 300 / density**0.5
        options = {"slope": generator.uniform(0, 0.08), "building_size": generator.uniform(35, 110), "trees": 10}
        options["buildings"] = 8000 / options["building_size"] ** 2
    elif index % 11 == 9:
        options |= {"slope": generator.uniform(0.3, 1), "buildings": 0, "trees": generator.uniform(0, 20)}
    elif index % 11 == 10:
        options |= {"slope": generator.uniform(0, 0.2) ** 2, "buildings": 0, "trees": generator.uniform(0, 2)}
    cloud = generate_scene(1000 + index, size, density, **options)
    noise_rows = generator.integers(len(cloud), size=generator.integers(2) * generator.integers(20))
    cloud.points[noise_rows, 2] -= generator.uniform(25, 60, len(noise_rows))
    cloud.fields["classification"][noise_rows] = 1
    return cloud


def build_training_scenes(directory, left_out):
    generator = np.random.default_rng(0)
    scenes = [generate_training_scene(index) for index in range(GENERATED_SCENE_COUNT)]
    for path in sorted(directory.glob("*.laz")):
        if path.stem not in left_out:
            survey = read_survey(path)
            scenes.append(thin_cloud(survey, MAX_SURVEY_POINTS / len(survey), generator))
            is_dense = len(survey) > np.ptp(survey.points[:, :2], axis=0).prod()
            has_buildings = (survey.field("classification") == 6).any()
            scenes += [drape_on_hills(survey, generator) for _ in range(is_dense * (1 + 2 * has_buildings))]
    return scenes


def compute_iou(labels, predicted, code):
    """Return the IoU in percent of the class `code`, over the points that have a label."""
    is_true, is_predicted = labels[labels > 0] == code, predicted[labels > 0] == code
    return 100 * (is_true & is_predicted).sum() / (is_true | is_predicted).sum()


def train(arguments):
    scenes = build_training_scenes(arguments.directory, LEFT_OUT if arguments.leave_out else ())
    length = {"minutes": arguments.minutes} if arguments.minutes else {"epochs": arguments.epochs}
    model = pf.SceneSegmenter(device=arguments.device, init=arguments.init, **SETTINGS, **length).fit(scenes)
    metadata = model.model.metadata
    metadata.scene["class_names"] = NAMES
    metadata.training["terms"] = "Research only, as its training data is."
    model.save(arguments.output)
    print({name: metadata.training[name] for name in ("steps", "epochs", "points")})


def score(arguments):
    model = pf.load(arguments.model, arguments.device)
    ious = {2: [], 5: [], 6: []}
    for name in LEFT_OUT:
        survey = read_survey(arguments.directory / f"{name}.laz")
        labels = survey.field("classification")
        prediction = model.predict(survey)
        for code in ious.keys() & set(np.unique(labels)):
            ious[code].append(compute_iou(labels, prediction.labels, code))
            print_result(
                f"{name}: {prediction.names[code]} IoU", ious[code][-1], detail=f"novelty {prediction.novelty:.2f}"
            )
    print_result("mean ground IoU", np.mean(ious[2]))
    print_result("mean vegetation IoU", np.mean(ious[5]))
    print_result("mean building IoU", np.mean(ious[6]), 87)


def score_pdal(arguments):
    for method in "smrf", "csf":
        ious = []
        for name in LEFT_OUT:
            path = arguments.directory / f"{name}.laz"
            with tempfile.TemporaryDirectory() as directory:
                output = Path(directory, "ground.las")
                options = "--filters.assign.value=Classification=1", "--writers.las.forward=scale,offset"
                subprocess.run([arguments.pdal, "translate", path, output, "assign", method, *options], check=True)
                result = pf.read(output)
            survey = read_survey(path)
            # A filter may reorder the points.
            rows, result_rows = (np.lexsort(cloud.points.T) for cloud in (survey, result))
            assert np.array_equal(survey.points[rows], result.points[result_rows])
            ious.append(
                compute_iou(survey.field("classification")[rows], result.field("classification")[result_rows], 2)
            )
            print_result(f"{name}: ground IoU of {method}", ious[-1])
        print_result(f"mean ground IoU of {method}", np.mean(ious))


def main():
    commands = {"train": train, "score": score, "pdal": score_pdal}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("directory", type=Path)
    parser.add_argument("model", nargs="?")
    parser.add_argument("-o", "--output")
    parser.add_argument("--leave-out", action="store_true")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--init")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--device")
    parser.add_argument("--pdal", default="pdal")
    arguments = parser.parse_args()
    commands[arguments.command](arguments)


if __name__ == "__main__":
    main()
