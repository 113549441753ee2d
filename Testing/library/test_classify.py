"""Classifiers' opinions, and the `classify` command."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Finding, Prediction, Proposal
from LiverLungCADLib.core.labels import OrganLabels
from LiverLungCADLib.core.lesion_types import MALIGNANT_TYPES
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.study import Scan
from LiverLungCADLib.importers.tables import read_csv_boxes
from LiverLungCADLib.inference.classify import best_class, extract_patch, prediction_of
from LiverLungCADLib.inference.patches import surroundings
from LiverLungCADLib.inference.slices import pictures_in
from LiverLungCADLib.models.device import choose_device
from LiverLungCADLib.models.ready import ready_classifier
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.reporting.summary import FindingSummary, prediction_in_words
from LiverLungCADLib.reporting.table import COORDINATES
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, DEMO_NODULES, make_phantom
from LiverLungCADLib.training.recipe_files import read_recipe
from made_ct import SHARED, needs_shared_data, reordered

SIX = ("HCC", "ICC", "metastasis", "hemangioma", "FNH", "cyst")
NODULE = DEMO_NODULES[1].cuboid


def shipped(name):
    return ready_classifier(SHIPPED / name, choose_device("cpu"))


@pytest.fixture
def classify(run, tmp_path):
    def command(scan, cuboids, organ, *options, status=0):
        write_volume(scan, tmp_path / "scan.nii")
        lines = [COORDINATES, *((*one.low, *one.high) for one in cuboids)]
        (tmp_path / "boxes.csv").write_text("\n".join(",".join(map(str, one)) for one in lines))
        given = (tmp_path / "scan.nii", "--boxes", tmp_path / "boxes.csv", "--organ", organ)
        result = run("classify", *given, "--out", tmp_path / "out", *options, status=status)
        if status:
            return result.output
        with (tmp_path / "out" / "findings.csv").open() as file:
            return sorted(csv.DictReader(file), key=lambda row: row["id"])

    return command


@settings(derandomize=True, max_examples=60)
@given(st.lists(st.floats(0.01, 1), min_size=6, max_size=6))
def test_the_type_agrees_with_benign_or_malignant(weights):
    probabilities = np.array(weights) / sum(weights)
    if abs(probabilities[:3].sum() - 0.5) > 1e-6:
        assert (SIX[best_class(probabilities, SIX)] in MALIGNANT_TYPES) == (
            probabilities[:3].sum() > 0.5
        )


@pytest.mark.parametrize("name", ["liver-second-opinion", "liver-types", "firenet-simulated"])
def test_a_frame_shows_each_corner_of_the_cuboid_in_its_place(name):
    crop_spec = replace(read_recipe(name).input, margin=0.0, margin_mm=(0, 0, 0))
    volume = Volume(np.zeros((30, 60, 60)), grid_affine((1, 1, 2), (100.5, -29.5, -299)))
    cuboid = Cuboid((110, -20, -290), (150, 20, -250))
    volume.voxels[volume.region_of(Cuboid((140, -20, -280), (150, 10, -250)))] = 100
    values = extract_patch(surroundings(volume, cuboid, crop_spec), cuboid, crop_spec) > 50
    axial = values[0 if len(values) < 4 else 32]
    assert axial[2:46, 50:62].all() and not axial[50:].any() and not axial[:, :46].any()
    if len(values) != 1:
        up = values[1].any(axis=1) if len(values) == 3 else values.any(axis=(1, 2))
        assert up[18:62].all() and not up[:14].any()


def test_the_phases_vote_by_their_mean():
    model, cuboid = shipped("liver-types-simulated"), DEMO_LESIONS[2].cuboid
    plain = replace(model.card.calibration, temperatures=(1.0,), sure_from=1.0)
    model = replace(model, card=replace(model.card, calibration=plain))
    views = [
        Scan.of(make_phantom(phase=p, spacing=(2.5, 2.5, 5)).volume, p)
        for p in ("arterial", "portal")
    ]
    alone = [list(prediction_of(model, [view], cuboid).probabilities.values()) for view in views]
    both = prediction_of(model, [*views, Scan.of(views[0].volume, "delayed")], cuboid)
    assert list(both.probabilities.values()) == pytest.approx(np.mean(alone, axis=0), abs=1e-3)
    assert prediction_in_words(both) == "uncertain (simulated)"


def test_a_patients_lesion_is_measured_but_gets_no_type_from_a_simulated_model(phantom, classify):
    healthy = Cuboid.centred((-120, -10, 20), (16, 16, 16))
    lesion, other = classify(phantom.volume, [DEMO_LESIONS[0].cuboid, healthy], "liver")
    assert not lesion["second_opinion"]
    chosen = ("--model", "liver-second-opinion")
    lesion, other = classify(phantom.volume, [DEMO_LESIONS[0].cuboid, healthy], "liver", *chosen)
    assert (lesion["type"], lesion["malignancy"]) == ("not assessed", "")
    assert lesion["enhancement"].startswith("darker than liver")
    assert float(lesion["second_opinion"]) > 0.5 > float(other["second_opinion"])


@pytest.mark.parametrize("name", ["liver-types-simulated", "firenet-simulated"])
def test_a_simulated_model_marks_every_file(phantom, classify, tmp_path, name):
    classify(phantom.volume, [DEMO_LESIONS[1].cuboid], "liver")
    (row,) = classify(phantom.volume, [DEMO_LESIONS[1].cuboid], "liver", "--model", name)
    assert row["type"].endswith("(simulated)") and (row["type_by"], row["malignancy"]) == (name, "")
    assert "(simulated)" in (tmp_path / "out" / "findings.mrk.json").read_text()
    assert '"simulated": true' in (tmp_path / "out" / "labels.json").read_text()


def test_a_suggestion_comes_back_from_a_table_only_if_someone_typed_over_it(
    phantom, classify, tmp_path
):
    (row,) = classify(phantom.volume, [NODULE], "lung")
    path = tmp_path / "out" / "findings.csv"
    assert row["type"] == row["suggested_type"] and not read_csv_boxes(path, [], [], [])[0].type
    path.write_text(path.read_text().replace(f",{row['type']},", ",other,", 1))
    assert read_csv_boxes(path, [], [], [])[0].type == "other"


def test_the_readers_type_wins_and_a_moved_box_loses_its_opinions():
    prediction = Prediction("m", "type", "HCC", {"HCC": 0.7, "ICC": 0.1, "cyst": 0.2})
    finding = Finding(
        "liver-1", "unreviewed", Proposal(NODULE, 0.9, "d"), predictions=(prediction,)
    )
    assert (
        FindingSummary.of(finding, "liver").type,
        finding.malignancy,
        finding.has_readers_work,
    ) == (
        "HCC",
        0.8,
        False,
    )
    editor = Editor("liver", OrganLabels((finding,)), "reader")
    assert FindingSummary.of(editor.set_type("liver-1", "cyst").findings[0], "liver").type == "cyst"
    assert (
        FindingSummary.of(editor.reshape("liver-1", NODULE.grown(2)).findings[0], "liver").type
        == "not assessed"
    )


def test_a_nodule_gets_one_answer_as_a_crop_and_in_its_scan(phantom, classify, tmp_path):
    small = DEMO_NODULES[0].cuboid
    rows = classify(phantom.volume, [small, NODULE], "lung")
    assert [row["side"] for row in rows] == ["right", "left"]
    assert [float(row["mean_diameter_mm"]) for row in rows] == pytest.approx([9, 21], abs=2)
    assert float(rows[0]["malignancy"]) < float(rows[1]["malignancy"])
    for cuboid, row in zip((small, NODULE), rows, strict=True):
        (tmp_path / "out").rename(tmp_path / row["id"])
        crop = reordered(phantom.volume.cropped(cuboid.grown((8, 8, 0))), (0, 1, 2), (0, 1, 1))
        (alone,) = classify(crop, [cuboid], "lung")
        assert float(alone["malignancy"]) == pytest.approx(float(row["malignancy"]), abs=0.1)


def test_a_crop_of_two_slices_is_rated(phantom, classify):
    cuboid = Cuboid.centred((-108, 52, 127.5), (9, 9, 5))
    crop = phantom.volume.cropped(cuboid.grown((10, 10, 0)))
    assert len(crop.voxels) == 2 and classify(crop, [cuboid], "lung")[0]["malignancy"]


def test_a_mass_is_named_and_not_rated(classify):
    mass = replace(DEMO_NODULES[1], size=(48, 44, 46))
    scan = make_phantom(spacing=(2, 2, 4), nodules=[mass]).volume
    (row,) = classify(scan, [mass.cuboid], "lung")
    assert (row["type"], row["malignancy"]) == ("mass", "")


def test_a_box_outside_the_scan_is_refused_and_nothing_is_written(phantom, classify, tmp_path):
    output = classify(phantom.volume, [NODULE, NODULE.moved((0, 0, 900))], "lung", status=2)
    assert "Box 2" in output and not (tmp_path / "out").exists()


def test_a_corrected_table_leaves_one_finding_with_its_new_size(classify, phantom):
    crop = phantom.volume.cropped(NODULE.grown(30))
    (first,) = classify(
        crop, [Cuboid.centred(NODULE.centre, np.multiply(NODULE.size, 0.6))], "lung"
    )
    (second,) = classify(crop, [NODULE], "lung")
    assert (second["id"], float(second["max_l"])) == (first["id"], NODULE.high[0])
    assert float(second["long_axis_mm"]) > 1.2 * float(first["long_axis_mm"])
    assert second["malignancy"]


@needs_shared_data
def test_of_the_real_table_of_nodules_a_scan_gets_its_own(run, tmp_path):
    scan, table = SHARED / "lung-scans/LIDC-IDRI-0001.nii.gz", SHARED / "lung-scans/nodules.csv"
    run("classify", scan, "--boxes", table, "--organ", "lung", "--out", tmp_path)
    (box,) = read_csv_boxes(tmp_path / "findings.csv", [], [], [])
    assert box.cuboid == Cuboid((43.88, 69.12, -126.25), (69.9, 100.76, -106.25))


def test_a_mistyped_folder_of_slices_is_named_and_not_passed_over(tmp_path):
    (tmp_path / "slice.png").touch()
    assert pictures_in([tmp_path]) == [tmp_path / "slice.png"]
    with pytest.raises(InputError, match="mistyped does not exist"):
        pictures_in([tmp_path, tmp_path / "mistyped"])
