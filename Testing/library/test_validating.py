"""`evaluate` for a site: its active models or stored findings, the page, and a new threshold."""

import csv
import json
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import LiverLungCADLib as cad
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.labels import CaseVolume, Labels, ModelUsed, OrganLabels
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.datasets.scans import DataSet
from LiverLungCADLib.evaluation.detectors import DetectorRun
from LiverLungCADLib.evaluation.metrics import FalsePositive, Lesion, ScanResult
from LiverLungCADLib.evaluation.report import write_report
from LiverLungCADLib.registry.activation import active_cards, history
from LiverLungCADLib.registry.card import CARD_VERSION, read_card
from LiverLungCADLib.registry.store import SHIPPED, store_folder
from LiverLungCADLib.util.files import write_atomically
from LiverLungCADLib.util.records import to_json
from LiverLungCADLib.workspace.store import write_labels
from made_labels import results_for

pytestmark = pytest.mark.usefixtures("store")


def metrics_in(folder):
    (run,) = json.loads((folder / "metrics.json").read_text())["runs"]
    return run


def store_findings(data, workspace, findings_of, names=("s0", "s1", "s2", "s3")):
    for scan in read_data_set(data).scans:
        if scan.name in names:
            truth = scan.read()
            labels = Labels((CaseVolume(truth.identity),), {"liver": findings_of(truth)})
            write_labels(labels, workspace / scan.name)


def proposals(truth):
    """The first lesion above the threshold, the second below it, and one box on neither."""
    boxes = [Cuboid.centred((-70, 10, 60), [12] * 3), *truth.cuboids]
    return results_for(truth.image, boxes, (0.6, 0.9, 0.3)).of("liver")


def test_the_active_models_are_scored_without_torch_and_agree_with_their_stored_findings(
    data, tmp_path, models
):
    code = (
        "import sys; sys.modules.update(torch=None, sklearn=None, onnx=None, safetensors=None)\n"
        "from LiverLungCADLib.cli.main import app; app()"
    )
    options = ["--organ", "liver", "--data", data, "--out", tmp_path / "run", "--device", "cpu"]
    subprocess.run([sys.executable, "-c", code, "evaluate", *options], check=True)
    for scan in (data / "imagesTr").iterdir():
        cad.detect(scan, "liver", models=models).save(tmp_path / "cases" / scan.name)
    cad.evaluate(organ="liver", data=data, out=tmp_path / "stored", results=tmp_path / "cases")
    live, stored = metrics_in(tmp_path / "run"), metrics_in(tmp_path / "stored")
    assert (live["scans"], live["lesions"], live["figures"]["recall"]) == (4, 6, 1)
    assert live["figures"] == stored["figures"] and live["outlines"] == stored["outlines"]
    assert live["outlines"]["lesions"] == 6 and live["outlines"]["median_dice"] > 0.6


def test_stored_proposals_count_as_they_were_made_and_the_files_agree(data, tmp_path):
    def judged(truth):
        return Editor("liver", proposals(truth), "reader").reject(["liver-1"])

    store_findings(data, tmp_path / "cases", judged, ("s0", "s1", "s3"))
    notes, options = [], {"organ": "liver", "results": tmp_path / "cases"}
    cad.evaluate(data=data, out=tmp_path, announce=notes.append, **options)
    run, page = metrics_in(tmp_path), (tmp_path / "report.html").read_text()
    assert notes[-1] == f"s2 is left out: {tmp_path / 'cases'} has no results for it."
    assert run["by_patient"]["a"] == {"scans": 2, "lesions": 4, "found": 2, "false_findings": 2}
    with (tmp_path / "detections.csv").open() as table:
        outcomes = Counter(row["outcome"] for row in csv.DictReader(table))
    assert outcomes == {"hit": 2, "missed": 2, "false": 3}
    assert "found 2 of 4 lesions in 3 scans" in page and page.count("<figure>") == 5
    assert run["advised_threshold"] is None and "Keep the threshold" in page


def test_a_readers_own_findings_can_be_scored(data, tmp_path):
    def drawn(truth):
        blank = OrganLabels()
        return Editor("liver", blank, "reader").draw(truth.cuboids[0]) if truth.cuboids else blank

    store_findings(data, tmp_path / "cases", drawn)
    cad.evaluate(organ="liver", data=data, out=tmp_path, results=tmp_path / "cases")
    run = metrics_in(tmp_path)
    assert (run["name"], run["figures"]["recall"], run["figures"]["precision"]) == (
        "readers",
        0.5,
        1,
    )


def test_stored_findings_of_a_model_that_learned_from_the_patient_are_left_out(data, tmp_path):
    card = read_card(SHIPPED / "liver-detector")
    seen = read_data_set(data).scans[0].read().identity.voxels_sha256
    card = replace(card, training=replace(card.training, scans=(seen,)), weights_sha256="mine")
    write_atomically({store_folder() / "mine" / "card.json": to_json(card, CARD_VERSION)})

    def searched(truth):
        labels = proposals(truth)
        used = (ModelUsed("mine", "mine", ""),)
        return replace(labels, detection=replace(labels.detection, models=used))

    store_findings(data, tmp_path / "cases", searched)
    cad.evaluate(organ="liver", data=data, out=tmp_path, results=tmp_path / "cases")
    assert list(metrics_in(tmp_path)["by_patient"]) == ["b", "c"]


def test_recall_by_size_counts_the_false_findings_of_every_size_and_text_stays_text(tmp_path):
    rng, small, large = (
        np.random.default_rng(0),
        *(Cuboid.centred((0, 0, 0), [mm] * 3) for mm in (12, 60)),
    )
    results = [
        ScanResult(
            "scan",
            f"<b>{number}</b>",
            (Lesion(small, 0.95, 0.5), Lesion(large, 0.2, 0.5)),
            tuple(FalsePositive(small, score) for score in rng.uniform(0.3, 0.9, 3)),
        )
        for number in range(10)
    ]
    run = DetectorRun("liver", 0, results=results)
    (summary,) = write_report([run], tmp_path, can_adopt=True)["runs"]
    masses = summary["by_size"]["50 mm or more"]["figures"]
    assert (masses["recall_at_1_fp"], masses["recall_at_4_fp"]) == (0, 1)
    advised = summary["advised_threshold"]
    (row,) = (row for row in summary["thresholds"] if row["threshold"] == advised)
    page = (tmp_path / "report.html").read_text()
    assert row["false_findings"] == 10 and f"models threshold {advised} --organ liver" in page
    assert "&lt;b&gt;3" in page and "<b>3" not in page


def test_an_adopted_threshold_shows_what_that_lowest_score_would_and_one_step_undoes_it(
    phantom, run
):
    chest = phantom.volume.cropped(Cuboid((-200, -200, 20), (200, 200, 240)))
    before, expected = active_cards("lung"), cad.detect(chest, "lung", min_score=0.8)
    run("models", "threshold", "0.8", "--organ", "lung")
    adopted = cad.detect(chest, "lung")
    assert adopted.labels.of("lung").threshold == 0.8 and len(history()) == 1
    scores = ([f.score for f in own.labels.of("lung").findings] for own in (adopted, expected))
    assert next(scores) == pytest.approx(next(scores), abs=2e-4)
    run("models", "rollback")
    assert active_cards("lung") == before
    assert "between 0 and 1" in run("models", "threshold", "7", "--organ", "lung", status=2).output


def test_training_says_first_that_its_start_has_seen_the_held_out_patients(data, tmp_path):
    start = shutil.copytree(SHIPPED / "liver-detector", tmp_path / "start")
    card, lines = read_card(start), []
    seen = read_data_set(data).scans[2].read().identity.voxels_sha256
    card = replace(card, training=replace(card.training, scans=(seen,)))
    (start / "card.json").write_bytes(to_json(card, CARD_VERSION))
    options = {"start_from": start, "dry_run": True, "announce": lines.append}
    for fold in (0, 1):
        cad.train("liver-detector", data, tmp_path / "out", fold=fold, **options)
        assert any("learned from 1 of the 2 held-out" in line for line in lines) == (fold == 1)


def test_a_detector_for_another_phase_does_not_set_the_threshold(data, tmp_path, run):
    arterial = shutil.copytree(SHIPPED / "liver-detector", tmp_path / "arterial")
    card = read_card(arterial)
    own = replace(card, name="arterial", phases=("arterial",), threshold=0.9)
    (arterial / "card.json").write_bytes(to_json(own, CARD_VERSION))
    run("models", "activate", arterial)
    cad.evaluate(organ="liver", data=data, out=tmp_path)
    assert metrics_in(tmp_path)["threshold"] == card.threshold


def test_the_page_says_what_limits_its_figures_and_draws_no_size_without_lesions(
    tmp_path, monkeypatch
):
    figures, small = [], Cuboid.centred((0, 0, 0), [12] * 3)
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    results = [ScanResult("scan", "a", (Lesion(small, 0.9, 0.5),), ())]
    run = DetectorRun("liver", 0, results=results, seen_by_segmenter=1)
    write_report([run], tmp_path, DataSet("Our scans", (), ("b.nii is left out.",)))
    page = (tmp_path / "report.html").read_text()
    for words in ("Our scans", "b.nii is left out", "only 1 patient", "flatters", "under 10 mm"):
        assert words in page
    assert [line.get_label() for line in figures[0].axes[2].lines] == ["10 to 20 mm (1 lesion)"]


def test_the_page_is_written_for_scans_without_lesions_or_findings(tmp_path):
    write_report([DetectorRun("liver", 0, results=[ScanResult("scan", "a", (), ())])], tmp_path)
    assert "found 0 of 0 lesions" in (tmp_path / "report.html").read_text()
