"""A changed copy of a training scan is never held out, and another patient's scan always is."""

import base64
import json
from dataclasses import replace

import numpy as np
import pytest
from test_label_layouts import CASES
from test_training import CPU, TINY

import made_layouts as made
from benchmarks.recognising import CHANGES
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.datasets.landmarks import FingerprintIndex, Landmarks
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.datasets.recognition import Recogniser
from LiverLungCADLib.registry.activation import default_cards
from LiverLungCADLib.registry.card import read_card
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.training.detectors import train_detector
from LiverLungCADLib.training.recipe_files import read_recipe
from made_ct import SHARED, needs_shared_data


@pytest.fixture(scope="module")
def truths(data):
    return {scan.name: scan.read() for scan in read_data_set(data).scans}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_scan_is_taken_for_itself_alone(truths, change):
    index = FingerprintIndex({name: truth.landmarks.fingerprint for name, truth in truths.items()})
    truth = truths["s2"]
    copy = CHANGES[change](truth.image, truth.mask.trimmed().bounds)
    assert index.matches(Landmarks.of(copy)) == {"s2"}


def test_a_fingerprint_is_a_kilobyte_and_a_blank_scan_has_none(truths):
    assert len(base64.b64decode(truths["s0"].landmarks.fingerprint)) == 1024
    index = FingerprintIndex({"s0": truths["s0"].landmarks.fingerprint})
    for shape in ((1, 1, 1), (30, 30, 30)):
        blank = Landmarks.of(Volume(np.full(shape, 50), grid_affine((2, 2, 2), (0, 0, 0))))
        assert not blank.fingerprint and not index.matches(blank)
    with pytest.raises(InputError, match="damaged"):
        FingerprintIndex({"s0": "AAAA"})


@pytest.mark.slow
def test_evaluate_leaves_out_the_patient_of_a_training_scan_with_1_hu_added(
    data, truths, tmp_path, run
):
    scans = read_data_set(data)
    train_detector(read_recipe("liver-detector", TINY), scans, tmp_path / "model", CPU, fold=0)
    brighter = [
        (name, replace(truth.image, voxels=truth.image.voxels + 1), truth.mask)
        for name, truth in truths.items()
    ]
    made.decathlon(tmp_path, brighter)
    (tmp_path / "cases.csv").write_text("case,patient\ns0,x\ns1,y\ns2,y\ns3,z")
    output = run("evaluate", tmp_path / "model", "--data", tmp_path, "--out", tmp_path).output
    (metrics,) = json.loads((tmp_path / "metrics.json").read_text())["runs"]
    assert (metrics["scans"], metrics["patients_left_out"]) == (1, 2)
    assert "2 patient(s) are left out" in output


@needs_shared_data
@pytest.mark.parametrize(
    ("model", "folder"),
    [
        ("liver-detector", "liver-lits"),
        ("liver-second-opinion", "liver-more"),
        ("lung-nodule-detector", "lung-scans"),
        ("lung-mass-detector", "lung-more"),
    ],
)
def test_a_shipped_card_tells_a_changed_copy_of_a_training_scan(model, folder):
    card = read_card(SHIPPED / model)
    scan = read_data_set(SHARED / folder, card.organ).scans[1]
    truth = scan.read()
    copy = CHANGES["all at once"](truth.image, truth.image.bounds)
    changed = replace(truth, identity=ScanIdentity.of(copy), phases=((None, copy),))
    assert truth.identity.voxels_sha256 in Recogniser([card]).hashes_of(scan, changed)


def test_task03s_first_scans_stand_for_those_that_the_shipped_models_learned_from(tmp_path):
    made.decathlon(tmp_path, [(name, *CASES[0][1:]) for name in ("liver_49", "liver_51")])
    listing = json.loads((tmp_path / "dataset.json").read_text())
    cards = [card for card in default_cards("liver").values() if card.task == "detect"]

    def seen(**about):
        (tmp_path / "dataset.json").write_text(json.dumps(listing | about))
        hashes = Recogniser(cards).by_patient(read_data_set(tmp_path))
        return [patient for patient, own in hashes.items() if own & {*cards[0].training.scans}]

    assert seen(name="Liver", numTraining=131) == ["liver_49"]
    assert seen(name="Liver", numTraining=2) == []
