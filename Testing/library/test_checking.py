"""What `train` says of its data before it trains, and what it refuses there."""

import re
import shutil
from dataclasses import replace

import pytest
from PIL import Image
from test_classifier_training import BRIEF, options, pictures
from test_label_layouts import CASES, named

import made_layouts as made
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.datasets.scans import KnownLesion
from LiverLungCADLib.evaluation.studies import score_study
from LiverLungCADLib.registry.card import CARD_VERSION, read_card
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.util.records import to_json
from made_ct import render


@pytest.fixture
def dry_run(run, tmp_path):
    def check(recipe, data, *more, status=0):
        out = ("--out", tmp_path / "model", "--dry-run")
        return run("train", recipe, "--data", data, *out, *more, status=status).output

    return check


@pytest.mark.parametrize("recipe", ["liver-detector", "liver-outliner"])
def test_a_dry_run_counts_and_draws_the_lesions_and_trains_nothing(data, tmp_path, dry_run, recipe):
    output = dry_run(recipe, data, "--fold", 0)
    assert "Phantoms: 3 patients, 4 scans, 6 lesions." in output
    assert re.search(r"lesion +6 +0 +0 +6 +0 +4\n", output)
    assert "Fold 0 holds out 1 patient, 2 scans, 4 lesions." in output
    assert "unknown" not in output and "copy" not in output
    (picture,) = (tmp_path / "model").iterdir()
    assert (255, 255, 0) in {
        colour for _, colour in Image.open(picture).convert("RGB").getcolors(10**6)
    }


def test_a_copy_of_a_training_scan_among_those_held_out_is_named(data, tmp_path, dry_run):
    truth = read_data_set(data).scans[0].read()
    brighter = replace(truth.image, voxels=truth.image.voxels + 1)
    made.decathlon(tmp_path, [("a", truth.image, truth.mask), ("b", brighter, truth.mask)])
    output = dry_run("liver-detector", tmp_path, "--fold", 0)
    assert re.search("[ab] is a copy of [ab]", output) and "unknown for 2 scan" in output


def test_every_faulty_scan_is_named_at_once(tmp_path, dry_run):
    made.write_task(tmp_path, CASES, named("tumour"))
    output = dry_run("liver-detector", tmp_path, status=2)
    assert all(words in output for words in ("2 of 2 scans", "a.nii holds", "b.nii holds"))


def test_masks_without_any_lesion_train_no_detector(tmp_path, dry_run):
    made.write_task(tmp_path, CASES, named("liver", "vessel"))
    assert "No scan has a labelled lesion" in dry_run("liver-detector", tmp_path, status=2)
    assert "0 lesions" in dry_run("liver-finder", tmp_path)


def test_lesions_without_a_class_are_named_to_a_classifier(tmp_path, dry_run):
    made.decathlon(tmp_path, CASES)
    assert "a: 3 lesion(s) left out: it has no class" in dry_run("liver-types", tmp_path, status=2)


def test_each_row_that_a_recipe_does_not_learn_is_named(tmp_path, dry_run):
    classes = ["HCC", "cyst", "benign", "other", "Hema"]
    made.write(render(), tmp_path / "ct.nii")
    rows = (f"p,{name},ct.nii,16,21,-76,23,29,-70" for name in classes)
    header = "patient,class,file,min_l,min_p,min_s,max_l,max_p,max_s"
    (tmp_path / "manifest.csv").write_text("\n".join([header, *rows]))
    output = dry_run("firenet-paper", tmp_path)
    assert re.findall(r"line (\d) is left out: (\w+) is not", output) == [
        *zip("345", classes[1:4], strict=True)
    ]
    output = dry_run("liver-types", tmp_path)
    assert "5 examples" in output and "left out" not in output
    assert "'adenoma' is not in the data" in dry_run(
        "liver-types", tmp_path, "--set", "classes=['HCC','adenoma']", status=2
    )


def test_a_teams_own_class_trains_and_is_scored_once_it_is_listed(tmp_path, run, dry_run):
    data, model = pictures(tmp_path / "data", ["ADENOMA", "HCC"]), tmp_path / "model"
    assert "lesion-types.csv" in dry_run("firenet-paper", data, status=2)
    (data / "lesion-types.csv").write_text("type\nadenoma")
    settings = options(*BRIEF, "classes=[]", "refinements=['none']")
    run("train", "firenet-paper", "--data", data, "--fold", 0, "--out", model, *settings)
    assert read_card(model).classes == ("HCC", "adenoma")
    assert "adenoma" in run("evaluate", model, "--data", data, "--out", tmp_path).output


def test_the_couinaud_recipe_has_a_dry_run_and_evaluate_refuses_its_kind(tmp_path, run, dry_run):
    made.write(CASES[0][2], tmp_path / "maps/a.nii")
    assert "1 label maps" in dry_run("liver-couinaud", tmp_path / "maps")
    (tmp_path / "m").mkdir()
    card = replace(read_card(SHIPPED / "liver-finder"), task="name_segments")
    (tmp_path / "m/card.json").write_bytes(to_json(card, CARD_VERSION))
    output = run("evaluate", tmp_path / "m", "--data", tmp_path, "--out", tmp_path, status=2).output
    assert "Only detectors" in output


def test_unused_columns_of_every_table_beside_the_data_are_reported(data, tmp_path, run):
    scans = shutil.copytree(data, tmp_path / "scans")
    (scans / "segments.csv").write_text("name,meaning,colour\nspot,lesion,red\n")
    (scans / "lesion-types.csv").write_text("type,code\nadenoma,7\n")
    notes = " ".join(read_data_set(scans).notes)
    assert (
        "segments.csv are not used: 'colour'" in notes and "types.csv are not used: 'code'" in notes
    )
    folder = pictures(tmp_path / "pictures", ["HCC", "healthy"])
    rows = (f"{file.relative_to(folder)},{file.parent.name},3\n" for file in folder.rglob("*.png"))
    (folder / "patients.csv").write_text("file,patient,ward\n" + "".join(rows))
    output = run(
        "train", "firenet-paper", "--data", folder, "--out", tmp_path / "out", "--dry-run"
    ).output
    assert "patients.csv are not used: 'ward'" in output


def test_the_lesions_of_a_phase_that_cannot_be_searched_are_missed(data, models):
    scan = read_data_set(data).scans[0]
    truth = scan.read()
    portal = replace(truth, phases=(("portal", truth.image),))
    lesion = KnownLesion(render().bounds)
    arterial = replace(truth, phases=(("arterial", render()),), lesions=(lesion,))
    found = score_study([(scan, arterial), (scan, portal)], models)
    assert [one.cuboid for one in found.result.lesions if not one.iou] == [lesion.cuboid]
    assert len(found.result.lesions) == 3 and "was not used" in found.study.notes[0]
