"""The classifiers' opinions, and how they keep up with the boxes."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import slicer

from LiverLungCADLib.core.finding import Prediction
from LiverLungCADLib.organs.liver import PHANTOM_MODEL
from LiverLungCADLib.registry.activation import activate
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, DEMO_NODULES, make_phantom
from LiverLungCADLib.worker.protocol import Assessed, Failed, PredictionJob
from LiverLungCADLib.workspace.open_case import OpenCase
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

    def submit(self, job, on_reply, scans=()):
        if isinstance(job, PredictionJob):
            self.held.append((job, on_reply))
        else:
            on_reply(Assessed())

    def cancel(self, job):
        """Too late: the answer is on its way."""

    def next_question(self):
        wait_until(lambda: self.held, 10)
        job, on_reply = self.held.pop(0)

        def answer(error=None, predictions=()):
            on_reply(Failed(error) if error else Assessed(predictions=predictions))
            settle(0.3)

        return job, answer


@pytest.fixture
def worker(logic, with_runtime, monkeypatch):
    monkeypatch.setattr(logic.assessor, "worker", scripted := ScriptedWorker())
    monkeypatch.setattr(logic.models, "classifies", lambda choice: True)
    return scripted


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    script = Path(__file__).with_name("small_models.py")
    subprocess.run([sys.executable, script, folder], check=True)
    return folder


def pick_folder(panel, monkeypatch, folder):
    monkeypatch.setattr("qt.QFileDialog.getExistingDirectory", lambda *_: str(folder))
    choose(panel.ui.modelBox, panel.ui.modelBox.count - 1)


def type_cell(panel):
    table = panel.ui.findingsTable
    return table.item(table.currentRow(), 2).text()


def test_a_suggestion_is_shown_and_marked_and_is_no_work_of_the_readers(
    window, panel, logic, worker, scan
):
    job, answer = worker.next_question()
    assert job.cuboid == CUBOIDS[0]
    answer(predictions=(LESION, HCC))
    assert type_cell(panel) == "HCC? (sim.)" and "Only simulated." in panel.ui.meaningLabel.text
    assert panel.ui.adviceLabel.text.replace("\xa0", " ").splitlines() == [
        "Suggested type (simulated): HCC 80% (cyst 20%)",
        "Second opinion: uncertain (lesion 55%, healthy 45%)",
    ]
    saved = saved_findings(logic)["liver-1"]
    assert saved.predictions == (LESION, HCC) and not saved.has_readers_work
    press(window, "A")
    assert saved_findings(logic)["liver-1"].type is None
    press(window, "P")
    press(window, "6")
    assert type_cell(panel) == "cyst" and "your type counts" in panel.ui.adviceLabel.text


def test_an_answer_for_a_box_that_has_changed_waits_for_an_undo(window, panel, logic, worker, scan):
    _job, answer = worker.next_question()
    press(window, ".")
    answer(predictions=(HCC,))
    assert not logic.review.current.predictions and not panel.ui.adviceLabel.text
    job, answer = worker.next_question()
    assert job.cuboid == CUBOIDS[0].grown(1)
    answer(predictions=(LESION,))
    assert logic.review.current.predictions == (LESION,)
    press(window, "Z")
    assert logic.review.current.cuboid == CUBOIDS[0]
    wait_until(lambda: logic.review.current.predictions == (HCC,), 10)
    press(window, "Y")
    assert logic.review.current.predictions == (LESION,)


def test_an_answer_never_lands_on_another_case(logic, worker, scan):
    from LiverLungCADUI.scene.volume import add_scan

    _job, answer = worker.next_question()
    logic.cases.open([add_scan(other := render(body=90), "another patient")])
    logic.cases.current.work.merge(results_for(other))
    logic.review.select_first_unreviewed()
    answer(predictions=(HCC,))
    assert logic.review.current.cuboid == CUBOIDS[0] and not logic.review.current.predictions


def test_a_finished_case_stays_finished_and_keeps_its_date(logic, worker, scan):
    logic.review.accept_rest()
    logic.review.set_status("done")
    before = logic.cases.current.labels
    worker.next_question()[1](predictions=(HCC,))
    after = logic.cases.current.labels
    assert saved_findings(logic)["liver-1"].predictions == (HCC,)
    assert (after.modified, after.of("liver").review) == (
        before.modified,
        before.of("liver").review,
    )


def test_opinions_never_displace_another_readers_save(logic, worker, scan):
    work = logic.cases.current.work
    onlooker = OpenCase(work.folder, work.labels)
    onlooker.take_predictions("liver", {"liver-1": (HCC,)})
    onlooker.reconcile(work.labels)
    assert not work.changed_elsewhere and not onlooker.notices
    onlooker.merge(results_for(render(), CUBOIDS[:1]))
    worker.next_question()[1](predictions=(LESION,))
    assert not onlooker.changed_elsewhere and not list(work.folder.glob("labels-*"))


def test_a_failure_is_shown_and_not_asked_again(panel, logic, worker, scan):
    worker.next_question()[1](error="The weights are damaged.")
    assert "The weights are damaged." in panel.ui.adviceLabel.text
    worker.next_question()[1]()
    assert logic.assessor.is_settled and not worker.held


def test_without_a_runtime_nothing_is_started_or_offered(window, panel, logic, scan):
    press(window, ".")
    wait_until(lambda: logic.assessor.is_settled, 10)
    assert logic.worker.process is None and type_cell(panel) == "not assessed"
    assert not panel.messages.text and not panel.ui.adviceLabel.text


def test_the_simulated_model_runs_unasked_on_the_phantom_alone(logic, scan, monkeypatch):
    from LiverLungCADUI.scene.volume import add_scan

    def chosen():
        return logic.models.for_case(logic.cases.current, "liver").models

    small = replace(make_phantom(spacing=(10, 10, 10)), volume=render(body=60))
    monkeypatch.setattr("LiverLungCADUI.scene.volume.make_phantom", lambda phase: small)
    assert chosen() == ()
    logic.opener.open_demo(["portal"])
    assert chosen() == (str(SHIPPED / PHANTOM_MODEL),)
    (node,) = logic.cases.current.nodes
    logic.cases.open([node, add_scan(render(body=80), "a patient")])
    assert chosen() == ()
    logic.cases.close()
    slicer.util.updateVolumeFromArray(node, render(body=70).voxels)
    logic.cases.open([node])
    assert chosen() == ()


def test_a_folder_that_is_no_model_of_the_organ_is_refused(panel, models, tmp_path, monkeypatch):
    for folder, cause in ((models / "lung", "Choose Lung first"), (tmp_path, "is not a model")):
        pick_folder(panel, monkeypatch, folder)
        assert cause in panel.messages.text and panel.ui.modelBox.currentText == "Default models"


@pytest.mark.slow
def test_a_drawn_box_gets_the_answer_of_detection_from_the_models_as_they_are_now(
    panel, logic, with_runtime, models, store, tmp_path, monkeypatch
):
    def drawn(cuboid):
        logic.review.draw(cuboid)
        wait_until(lambda: logic.assessor.is_settled)
        assert logic.review.current.predictions, panel.ui.adviceLabel.text
        return logic.review.current.prediction_on("type").probabilities

    pick_folder(panel, monkeypatch, shutil.copytree(models / "types", tmp_path / "mine"))
    logic.opener.open_demo(["portal", "arterial"])
    drawn(DEMO_LESIONS[0].cuboid.moved((0, -60, 0)))
    panel.ui.detectButton.click()
    logic.review.grow(1)  # Its question must not cancel the detection.
    wait_until(lambda: logic.detection.progress is None and logic.assessor.is_settled)
    assert "ran on" in panel.ui.deviceLabel.text
    found = [one for one in logic.review.shown if one.proposal]
    answers = [one.prediction_on("type").probabilities for one in found]
    assert answers[0] != pytest.approx(answers[1], abs=0.005)
    for finding, probabilities in zip(found, answers, strict=True):
        assert drawn(finding.cuboid) == pytest.approx(probabilities, abs=1e-3)
    shutil.copytree(models / "retrained", tmp_path / "mine", dirs_exist_ok=True)
    assert drawn(found[0].cuboid.grown(0.001)) != pytest.approx(answers[0], abs=0.005)

    choose(panel.ui.organBox, 1)
    activate(models / "lung")
    for nodule, rated in zip(DEMO_NODULES, (True, False), strict=True):
        logic.review.draw(nodule.cuboid)
        wait_until(lambda: logic.assessor.is_settled)
        assert (logic.review.current.malignancy is not None) == rated
        assert ("It is a mass" in panel.ui.adviceLabel.text) != rated
        assert panel.ui.sizeLabel.text.startswith("mean diameter")
