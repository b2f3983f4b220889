"""An end-to-end check of each row of ../shared/regressions/manifest.csv, on a temporary copy of its input."""

import csv
import os
import shutil
import struct
import tracemalloc
from pathlib import Path

import laspy
import numpy as np
import pytest
from command_line import run_command
from helpers import SHARED_DIRECTORY, needs_shared
from las_files import EXTRA_BYTES, GEOKEYS, get_vlrs

import pointfold as pf
from pointfold.transforms.features import read_features

pytestmark = needs_shared
REGRESSIONS_DIRECTORY = SHARED_DIRECTORY / "regressions"
COLOR_FIELDS = ["red", "green", "blue"]


@pytest.fixture(scope="module", autouse=True)
def working_directory(tmp_path_factory):
    """One copy serves every test: none changes an input, and each writes under its own name."""
    directory = tmp_path_factory.mktemp("regressions")
    shutil.copytree(REGRESSIONS_DIRECTORY, directory, dirs_exist_ok=True, copy_function=shutil.copyfile)
    directory.chmod(0o700)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        yield


@pytest.fixture(scope="module")
def modelnet40():
    return pf.load("modelnet40")


@pytest.fixture(scope="module")
def save_labels():
    """Return a function that labels an input file, saves the result with another suffix, and returns that path."""
    segmenter = pf.load("shapenetpart")

    def save(name, suffix, **options):
        path = Path(f"labeled_{Path(name).stem}{suffix}")
        segmenter.predict(name, up="+z").save(path, **options)
        return path

    return save


def train_segmenter(data, **settings):
    return pf.Segmenter(epochs=1, validation=0, verbose=False, **settings).fit(data)


def get_part_names(segmenter):
    return sorted(part["name"] for part in segmenter.info()["parts"])


def get_vlr_payload(path, key):
    (payload,) = [
        vlr[54:]
        for vlr in get_vlrs(Path(path).read_bytes())
        if (vlr[2:18].rstrip(b"\0"), *struct.unpack_from("<H", vlr, 18)) == key
    ]
    return payload


def get_columns(cloud, names):
    return np.column_stack([cloud.fields[name] for name in names])


def skip_without_hdf5(name):
    if "h5" in name:
        pytest.importorskip("h5py")


def test_every_row_of_the_manifest_is_checked():
    source = Path(__file__).read_text(encoding="utf-8")
    with open("manifest.csv", encoding="utf-8") as file:
        names = [name for row in csv.DictReader(file) for name in row["input"].split(", ")]
    assert [name for name in names if f'"{name}"' not in source] == []


# Reading


@pytest.mark.parametrize(
    ("name", "point_count", "triangle_count"),
    [
        ("ply_cr_header.ply", 4, 0),
        ("ply_free_whitespace.ply", 4, 0),
        ("off_nohead.off", 4, 1),
        ("kitti_200_points.bin", 200, 0),
        ("h5_xyz_in_group.h5", 50, 0),
        ("gltf_escaped_uri.gltf", 3, 1),
        ("gltf_deep_nodes.gltf", 3, 1),
    ],
)
def test_file_has_the_expected_element_counts(name, point_count, triangle_count):
    skip_without_hdf5(name)
    cloud = pf.read(name)
    assert (len(cloud), len(cloud.compute_face_areas())) == (point_count, triangle_count)


@pytest.mark.parametrize(
    ("name", "point_count", "triangle_count", "area"),
    [
        ("ply_tristrips.ply", 4, 2, 1),
        ("gltf_fan_only.gltf", 4, 2, 1),
        ("gltf_instancing.gltf", 12, 6, 3),
    ],
)
def test_mesh_has_the_expected_triangles(name, point_count, triangle_count, area):
    cloud = pf.read(name)
    assert (len(cloud), len(cloud.faces)) == (point_count, triangle_count)
    assert cloud.compute_face_areas().sum() == pytest.approx(area)


@pytest.mark.parametrize(
    ("name", "maximum"), [("gltf_sparse.gltf", [1, 3, 0]), ("gltf_quantised_normalised.gltf", [1, 1, 2])]
)
def test_gltf_accessor_is_decoded(name, maximum):
    cloud = pf.read(name)
    np.testing.assert_allclose(cloud.points.max(0), maximum)
    assert cloud.compute_face_areas().sum() == pytest.approx(2)


@pytest.mark.parametrize(
    ("name", "point_count", "field_names"),
    [
        ("e57_invalid_points.e57", 400, ["intensity", *COLOR_FIELDS]),
        ("e57_intensity_only.e57", 500, ["intensity"]),
        ("gltf_points_normals_label.gltf", 4, ["nx", "ny", "nz", "label"]),
        ("cloudcompare_names_with_spaces.txt", 50, ["Original cloud index", "Classification"]),
    ],
)
def test_file_has_the_expected_fields(name, point_count, field_names):
    cloud = pf.read(name)
    assert (len(cloud), list(cloud.fields)) == (point_count, field_names)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gltf_version_1.gltf", r"version '1\.0'"),
        ("point_numbers.csv", "--columns 1,2,3"),
        ("thousands.txt", "thousands separator"),
    ],
)
def test_read_error_names_the_cause(name, message):
    with pytest.raises(pf.ReadError, match=message):
        pf.read(name)


@pytest.mark.parametrize(
    ("name", "message", "point_count"),
    [
        ("ply_utm_already_float32.ply", "precision", 1000),
        ("gltf_points_beside_mesh.gltf", "triangles", 300),
    ],
)
def test_read_warning_names_the_cause(name, message, point_count):
    with pytest.warns(pf.PointfoldWarning, match=message):
        assert len(pf.read(name)) == point_count


def test_huge_gltf_accessor_is_rejected_before_allocation():
    tracemalloc.start()
    try:
        with pytest.raises(pf.ReadError):
            pf.read("gltf_huge_accessor.gltf")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 50e6


def test_gltf_faces_are_in_the_order_of_the_sidecar():
    nodes = pf.read("gltf_node_order.gltf").face_fields["node"].tolist()
    assert nodes == list("aabbcc")
    assert Path("gltf_node_order.seg").read_text().split() == list("001122")


def test_mirrored_gltf_keeps_its_normals():
    np.testing.assert_allclose(read_features(pf.read("gltf_mirrored.gltf"), ["normals"]), [[0, 0, 1]] * 4)


def test_obj_material_names_may_contain_a_hash():
    assert pf.read("obj_hash_in_names.obj").face_fields["material"].tolist() == ["Material #25", "Material #26"]


def test_obj_color_follows_the_homogeneous_coordinate():
    np.testing.assert_allclose(get_columns(pf.read("obj_xyzw_rgb.obj"), COLOR_FIELDS)[0], [0.2, 0.4, 0.6])


def test_e57_scan_without_color_leaves_gaps_in_the_fields():
    values = get_columns(pf.read("e57_one_scan_without_colour.e57"), ["intensity", *COLOR_FIELDS])
    assert np.isnan(values).sum(0).tolist() == [500] * 4


def test_ascii_pcd_color_printed_as_a_float_is_decoded():
    with pytest.warns(pf.PointfoldWarning, match="nan"):
        cloud = pf.read("pcd_ascii_rgb_float_alpha.pcd")
    np.testing.assert_allclose(read_features(cloud, ["rgb"])[1] * 255, [10, 20, 30], atol=1e-3)


def test_extra_bytes_descriptors_beyond_the_record_are_ignored_with_a_warning():
    with pytest.warns(pf.PointfoldWarning, match="Extra Bytes VLR"):
        cloud = pf.read("las_extra_bytes_vlr_too_long.las")
    assert len(cloud.fields["amplitude"]) == 400


def test_escape_code_in_a_header_does_not_reach_the_terminal():
    name = "terminal_escape.csv"
    result = run_command(f"info {name}")
    assert r"\x1b[31m" in result.stderr
    assert "\x1b" not in result.stdout + result.stderr


# Prediction


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("las_withheld.las", "chair"),
        ("las_xy_metres_z_feet.las", "table"),
        ("depth_camera_zeros.ply", "chair"),
        ("depth_frame_hw3.npy", "chair"),
    ],
)
def test_prediction_honors_what_the_file_declares(modelnet40, name, label):
    assert modelnet40.predict(name).label == label


def test_flying_pixels_give_no_confident_wrong_class(modelnet40):
    prediction = modelnet40.predict("depth_flying_pixels.ply")
    assert prediction.label == "chair" or prediction.unknown


def test_geographic_coordinates_are_rejected(modelnet40):
    with pytest.raises(pf.PointfoldError, match="degrees"):
        modelnet40.predict("las_degrees_wide_flat.las")


def test_no_data_id_is_not_an_object(modelnet40):
    predictions = modelnet40.predict_many("las_extra_no_data.las", split_by="treeID")
    assert [prediction.object for prediction in predictions] == ["1", "2"]


def test_predict_does_not_replace_the_manifest():
    directory = "scans"
    result = run_command(f"predict modelnet40 {directory} -o {directory}/labels.csv")
    assert result.status == 1
    assert Path("scans/labels.csv").read_bytes() == (REGRESSIONS_DIRECTORY / "scans/labels.csv").read_bytes()


# Writing labels back


@pytest.mark.parametrize("name", ["las_accent_header.las", "las_1_0.las", "las_undescribed_8_bytes.las"])
def test_unusual_las_file_is_labeled_and_reads_back(save_labels, name):
    original = pf.read(name)
    labeled = pf.read(save_labels(name, ".las"))
    assert (labeled.fields["label"] >= 0).all()
    np.testing.assert_array_equal(labeled.points, original.points)


def test_padded_geokeys_are_kept(save_labels):
    name = "las_padded_geokeys.las"
    payload = get_vlr_payload(save_labels(name, ".las"), GEOKEYS)
    assert struct.unpack_from("<H", payload, 6) == (2,)  # The key count.
    assert payload == get_vlr_payload(name, GEOKEYS)


def test_extra_bytes_keep_no_data_and_declare_no_wrong_range(save_labels):
    name = "las_extra_no_data.las"
    payload = get_vlr_payload(save_labels(name, ".las"), EXTRA_BYTES)
    assert payload[:192] == get_vlr_payload(name, EXTRA_BYTES)
    label_options = payload[192 + 3]
    assert not label_options & 0b110  # The bits that declare a minimum and a maximum.


def test_fields_of_a_second_extra_bytes_vlr_keep_their_names(save_labels):
    name = "las_two_extra_bytes_vlrs.las"
    np.testing.assert_array_equal(pf.read(save_labels(name, ".las")).fields["part"], pf.read(name).fields["part"])


def test_internal_waveform_record_is_kept(save_labels):
    def read_waveform_record(path):
        data = Path(path).read_bytes()
        return data[struct.unpack_from("<Q", data, 227)[0] :]

    name = "las_13_internal_waveform.las"
    assert read_waveform_record(save_labels(name, ".las")) == read_waveform_record(name)


def test_legacy_point_count_is_kept(save_labels):
    data = save_labels("las_14_legacy_count.las", ".las").read_bytes()
    assert struct.unpack_from("<I", data, 107) == (400,)


def test_saving_under_a_copc_name_warns(save_labels):
    with pytest.warns(pf.PointfoldWarning, match="COPC"):
        save_labels("small.copc.laz", ".laz")


def test_ply_converts_to_a_valid_las_file(save_labels):
    las = laspy.read(save_labels("ply_8bit_colour.ply", ".las"))
    assert set(las.red) <= {65280, 65535}
    assert las.header.global_encoding.wkt
    assert (np.asarray(las.return_number) == 1).all()


def test_packed_pcd_color_becomes_las_color(save_labels):
    las = laspy.read(save_labels("pcd_rgb_to_las.pcd", ".las"))
    assert las.header.point_format.id == 7
    assert [las[name][0] >> 8 for name in COLOR_FIELDS] == [200, 30, 10]


def test_float_intensity_survives_conversion_to_las(save_labels):
    name = "pcd_float_intensity.pcd"
    actual = read_features(pf.read(save_labels(name, ".las")), ["intensity"])
    np.testing.assert_allclose(actual, read_features(pf.read(name), ["intensity"]), atol=1e-4)


def test_packed_pcd_color_becomes_csv_columns(save_labels):
    colors = get_columns(pf.read(save_labels("pcd_packed_rgb.pcd", ".csv")), COLOR_FIELDS)
    assert colors.tolist() == [[200, 30, 10], [10, 20, 30], [144, 0, 0], [255, 255, 255]]


def test_replaced_pcd_label_stays_unsigned(save_labels):
    path = save_labels("pcd_label_u4.pcd", ".pcd", field="label", overwrite=True)
    assert b"\nTYPE F F F U" in path.read_bytes()


def test_pts_file_keeps_its_count_line(save_labels):
    assert save_labels("pts_count_line.pts", ".pts").read_text().splitlines()[0] == "1000"


def test_csv_lines_are_kept_verbatim(save_labels):
    comment, *original_lines = Path("survey.csv").read_text().splitlines()
    labeled_comment, *labeled_lines = save_labels("survey.csv", ".csv").read_text().splitlines()
    assert labeled_comment == comment
    assert [line.rsplit(",", 2)[0] for line in labeled_lines] == original_lines


def test_npz_arrays_keep_their_names(save_labels):
    labeled = np.load(save_labels("npz_metadata.npz", ".npz"))
    for name in "xyz", "pose", "crs":
        np.testing.assert_array_equal(labeled[name], np.load("npz_metadata.npz")[name], strict=True)


# Training data


@pytest.mark.parametrize(
    ("name", "settings", "part_names"),
    [
        ("las_classes_0_1_unlabelled.las", {"ignore_label": "0,1"}, ["2", "3"]),
        ("kitti_label", {}, ["10", "40"]),
        ("h5_label_and_seg", {}, ["0", "1", "2", "3"]),
    ],
)
def test_segmenter_learns_the_expected_parts(name, settings, part_names):
    skip_without_hdf5(name)
    assert get_part_names(train_segmenter(name, **settings)) == part_names


def test_index_column_of_a_pandas_sidecar_is_not_a_label():
    assert len(get_part_names(train_segmenter("pandas_sidecar"))) == 3


@pytest.mark.parametrize(
    ("name", "task", "message"),
    [
        ("scanobjectnn_h5_files", "classify", "variant"),
        ("stray_quote.csv", "classify", "line "),
        ("las_no_sidecar", "segment", f"{os.sep}0.las"),
        ("json_beside", "segment", "0.json: it labels under half of the cloud, and the field 'label'"),
        ("cp1252", "segment", "UTF-8"),
    ],
)
def test_training_error_names_the_cause(name, task, message):
    skip_without_hdf5(name)
    result = run_command(f"train {name} -o model.safetensors --task {task} --epochs 1")
    assert result.status == 1
    assert message in result.stderr


def test_evaluate_does_not_score_predictions_as_targets():
    segmenter = train_segmenter("las_train")
    segmenter.save("las_train.safetensors")
    assert run_command("predict las_train.safetensors las_test -o las_predicted").status == 0
    assert segmenter.evaluate("las_predicted").to_dict() == segmenter.evaluate("las_test").to_dict()
