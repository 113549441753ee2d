"""The classifiers' opinions, and how they keep up with the boxes."""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import slicer

from LiverLungCADLib.core.card import CropSpec
from LiverLungCADLib.core.finding import Prediction
from LiverLungCADLib.labels.open_case import OpenCase
from LiverLungCADLib.organs.liver import PHANTOM_MODEL
from LiverLungCADLib.registry.activation import activate
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, DEMO_NODULES, make_phantom
from LiverLungCADLib.worker.protocol import PredictionJob, Reply
from made_ct import render
from made_labels import CUBOIDS, results_for
from slicer_host.hands import choose, press, settle, wait_until
from slicer_host.probes import saved_findings

HCC = Prediction("made", "type", "HCC", {"cyst": 0.2, "HCC": 0.8}, True, "Only simulated.")
LESION = Prediction("second", "lesion", "uncertain", {"lesion": 0.55, "healthy": 0.45})


class ScriptedWorker:
    """Holds each question about a cuboid until the test answers it."""

    def __init__(self):
        self.held = []

    def submit(self, job, on_reply):
        self.held.append((job, on_reply))

    def cancel(self, job):
        """Too late: the answer is on its way."""

    def next_question(self):
        wait_until(lambda: self.held, 10)
        job, on_reply = self.held.pop(0)
        return job, lambda **answer: (on_reply(Reply(**answer)), settle(0.3))


@pytest.fixture
def worker(panel, with_torch, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(panel.predictions, "_worker", scripted := ScriptedWorker())
    monkeypatch.setattr(panel.models, "crop_specs", lambda choice: [CropSpec((0, 1), (1, 8, 8))])
    return scripted


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    script = Path(__file__).with_name("small_models.py")
    subprocess.run([sys.executable, script, folder], check=True)
    return folder


def pick_folder(panel, monkeypatch, folder):
    monkeypatch.setattr("qt.QFileDialog.getExistingDirectory", lambda *_: str(folder))
    choose(panel.detect.model, panel.detect.model.count - 1)


def type_cell(panel):
    table = panel.findings.table.widget
    return table.item(table.currentRow(), 2).text()


def test_a_suggestion_is_shown_and_marked_and_is_no_work_of_the_readers(
    window, panel, worker, scan
):
    job, answer = worker.next_question()
    assert job.cuboid == CUBOIDS[0]
    assert np.load(Path(job.folder, job.views[0].grid.file)).size < render().voxels.size / 5
    answer(predictions=(LESION, HCC))
    assert type_cell(panel) == "HCC? (sim.)" and "Only simulated." in panel.findings.meaning.text
    assert panel.findings.advice.text.replace("\xa0", " ").splitlines() == [
        "Suggested type (simulated): HCC 80% (cyst 20%)",
        "Second opinion: uncertain (lesion 55%, healthy 45%)",
    ]
    saved = saved_findings(panel)["liver-1"]
    assert saved.predictions == (LESION, HCC) and not saved.has_readers_work
    press(window, "A")
    assert saved_findings(panel)["liver-1"].type is None
    press(window, "P")
    press(window, "6")
    assert type_cell(panel) == "cyst" and "your type counts" in panel.findings.advice.text


def test_an_answer_for_a_box_that_has_changed_waits_for_an_undo(window, panel, worker, scan):
    _job, answer = worker.next_question()
    press(window, "=")
    answer(predictions=(HCC,))
    assert not panel.review.current.predictions and not panel.findings.advice.text
    job, answer = worker.next_question()
    assert job.cuboid == CUBOIDS[0].grown(1)
    answer(predictions=(LESION,))
    assert panel.review.current.predictions == (LESION,)
    press(window, "Z")
    assert panel.review.current.cuboid == CUBOIDS[0]
    wait_until(lambda: panel.review.current.predictions == (HCC,), 10)
    press(window, "Y")
    assert panel.review.current.predictions == (LESION,)


def test_an_answer_never_lands_on_another_case(panel, worker, scan):
    from LiverLungCADUI.scene.volume import add_scan

    _job, answer = worker.next_question()
    panel.cases.open([add_scan(other := render(body=90), "another patient")])
    panel.cases.current.work.merge(results_for(other))
    panel.review.select_first_unreviewed()
    answer(predictions=(HCC,))
    assert panel.review.current.cuboid == CUBOIDS[0] and not panel.review.current.predictions


def test_a_finished_case_stays_finished_and_keeps_its_date(panel, worker, scan):
    panel.review.accept_rest()
    panel.review.set_status("done")
    before = panel.cases.current.labels
    worker.next_question()[1](predictions=(HCC,))
    after = panel.cases.current.labels
    assert saved_findings(panel)["liver-1"].predictions == (HCC,)
    assert (after.modified, after.of("liver").review) == (
        before.modified,
        before.of("liver").review,
    )


def test_opinions_never_displace_another_readers_save(panel, worker, scan):
    work = panel.cases.current.work
    onlooker = OpenCase(work.folder, work.labels)
    onlooker.take_predictions("liver", {"liver-1": (HCC,)})
    onlooker.meet(work.labels)
    assert not work.changed_elsewhere and not onlooker.notices
    onlooker.merge(results_for(render(), CUBOIDS[:1]))
    worker.next_question()[1](predictions=(LESION,))
    assert not onlooker.changed_elsewhere and not list(work.folder.glob("labels-*"))


def test_a_failure_is_shown_and_not_asked_again(panel, worker, scan):
    worker.next_question()[1](error="The weights are damaged.")
    assert "The weights are damaged." in panel.findings.advice.text
    worker.next_question()[1]()
    assert panel.predictions.is_settled and not worker.held


def test_without_pytorch_nothing_is_started_or_offered(window, panel, scan):
    press(window, "=")
    wait_until(lambda: panel.predictions.is_settled, 10)
    assert panel.detection._worker.process is None and type_cell(panel) == "not assessed"
    assert not panel.message.text and not panel.findings.advice.text


def test_the_simulated_model_runs_unasked_on_the_phantom_alone(panel, scan, monkeypatch):
    from LiverLungCADUI.scene.volume import add_scan

    def chosen():
        return panel.models.for_case(panel.cases.current, "liver").models

    small = replace(make_phantom(spacing=(10, 10, 10)), volume=render(body=60))
    monkeypatch.setattr("LiverLungCADUI.scene.volume.make_phantom", lambda phase: small)
    assert chosen() == ()
    panel.scans.open_demo(["portal"])
    assert chosen() == (str(SHIPPED / PHANTOM_MODEL),)
    (node,) = panel.cases.current.nodes
    panel.cases.open([node, add_scan(render(body=80), "a patient")])
    assert chosen() == ()
    panel.cases.close()
    slicer.util.updateVolumeFromArray(node, render(body=70).voxels)
    panel.cases.open([node])
    assert chosen() == ()


def test_a_folder_that_is_no_model_of_the_organ_is_refused(panel, models, tmp_path, monkeypatch):
    for folder, cause in ((models / "lung", "Choose Lung first"), (tmp_path, "is not a model")):
        pick_folder(panel, monkeypatch, folder)
        assert cause in panel.message.text and panel.detect.model.currentText == "Default models"


@pytest.mark.slow
def test_a_drawn_box_gets_the_answer_of_detection_from_the_models_as_they_are_now(
    panel, with_torch, models, store, tmp_path, monkeypatch
):
    def drawn(cuboid):
        panel.review.draw(cuboid)
        wait_until(lambda: panel.predictions.is_settled)
        assert panel.review.current.predictions, panel.findings.advice.text
        return panel.review.current.prediction_on("type").probabilities

    pick_folder(panel, monkeypatch, shutil.copytree(models / "types", tmp_path / "mine"))
    panel.scans.open_demo(["portal", "arterial"])
    client, kinds = panel.detection._worker, []
    submit = client.submit
    monkeypatch.setattr(client, "submit", lambda job, hear: kinds.append(job) or submit(job, hear))
    drawn(DEMO_LESIONS[0].cuboid.moved((0, -60, 0)))
    panel.detect.start.click()
    panel.review.grow(1)  # Its question must not cancel the detection.
    wait_until(lambda: panel.detection.progress is None and panel.predictions.is_settled)
    assert "Ran on" in panel.message.text
    found = [one for one in panel.review.shown if one.proposal]
    answers = [one.prediction_on("type").probabilities for one in found]
    assert answers[0] != pytest.approx(answers[1], abs=0.005)
    for finding, probabilities in zip(found, answers, strict=True):
        assert drawn(finding.cuboid) == pytest.approx(probabilities, abs=1e-3)
    whole_scans = [job.find_organ for job in kinds if isinstance(job, PredictionJob)]
    assert whole_scans[0] and not any(whole_scans[1:])
    shutil.copytree(models / "retrained", tmp_path / "mine", dirs_exist_ok=True)
    assert drawn(found[0].cuboid.grown(0.001)) != pytest.approx(answers[0], abs=0.005)

    choose(panel.detect.organ, 1)
    activate(models / "lung")
    for nodule, rated in zip(DEMO_NODULES, (True, False), strict=True):
        panel.review.draw(nodule.cuboid)
        wait_until(lambda: panel.predictions.is_settled)
        assert (panel.review.current.malignancy is not None) == rated
        assert ("It is a mass" in panel.findings.advice.text) != rated
        assert panel.findings.details.text.startswith("mean diameter")
