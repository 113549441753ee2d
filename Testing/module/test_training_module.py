"""The training module. A few steps on phantoms test the machinery, not accuracy."""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
import slicer

from LiverLungCADLib.core.card import CARD_VERSION, read_card
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.records import to_json
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.labels.store import write_labels
from LiverLungCADLib.registry.activation import activate, history
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.registry.training_runs import list_runs
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom
from LiverLungCADLib.worker.protocol import Reply
from made_ct import render
from made_labels import results_for
from slicer_host.hands import choose, click_row, tick_row, wait_until

pytestmark = pytest.mark.usefixtures("store")
PARENT = read_card(SHIPPED / "liver-detector")


@pytest.fixture
def start_module(window, store):
    """Ends the training module, if it runs, as closing Slicer does, and starts it."""
    running = []

    def stop():
        for module in running:
            module.self().cleanup()
            module.close()

    def start():
        stop()
        running[:] = [window.open_training()]
        return running[0].self().panel

    yield start
    stop()


class NotingWorker:
    def __init__(self):
        self.jobs = []

    def submit(self, job, on_reply):
        self.jobs.append(job)
        self.answer = lambda **fields: on_reply(Reply(1, **fields))

    def close(self):
        pass


@pytest.fixture
def training(start_module, panel, tmp_path, monkeypatch):
    """With three finished cases and an unreviewed one, and a worker that only takes notes."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for number in range(1, 5):
        labels = results_for(render(body=number))
        if number < 4:
            liver = Editor("liver", labels.of("liver"), "me").accept(["liver-1", "liver-2"])
            labels = labels.with_organ("liver", Editor("liver", liver, "me").set_status("done"))
        write_labels(labels, panel.cases.workspace / f"case-{number}")
    training = start_module()
    training.activity._worker = NotingWorker()
    return training


def answer_questions(monkeypatch, consent):
    questions = []
    monkeypatch.setattr(slicer.app, "_testing", False)
    monkeypatch.setattr(
        slicer.util, "confirmOkCancelDisplay", lambda q: questions.append(q) or consent
    )
    return questions


def pick_file(monkeypatch, dialog, path):
    import qt

    monkeypatch.setattr(qt.QFileDialog, dialog, staticmethod(lambda *_: str(path)))


def pick_recipe(training, words):
    box = training.plan.recipe
    choose(box, next(n for n in range(box.count) if words in box.itemText(n)))


def finish(training):
    wait_until(lambda: training.activity.job is None)
    return training.message.text


@pytest.mark.slow
def test_the_loop_from_a_batch_to_a_new_default_model_and_back(
    panel, start_module, tmp_path, monkeypatch
):
    for seed in (1, 2):
        phantom = make_phantom(seed, spacing=(2.5, 2.5, 5), lesions=DEMO_LESIONS[:2], nodules=())
        write_volume(phantom.volume, tmp_path / f"Phantom {seed}.nrrd")
    # Patient "d" is in the fold that is kept out.
    (tmp_path / "list.csv").write_text("path,patient\nPhantom 1.nrrd,a\nPhantom 2.nrrd,d")
    batch = ["batch", tmp_path / "list.csv", "--organ", "liver", "--out", panel.cases.workspace]
    subprocess.run([sys.executable, "-m", "LiverLungCADLib", *batch], check=True)

    panel.worklist.reload()
    panel.worklist.step(1)
    for _ in range(2):
        panel.review.reject_rest()
        for lesion in DEMO_LESIONS[:2]:
            panel.review.draw(lesion.cuboid)
        panel.worklist.finish("done")

    training = start_module()
    assert training.plan.start_from.currentText == "liver-detector"
    training.plan.epochs.setValue(6)
    training.plan.settings.setText("optimisation.batch_size=2; optimisation.patches_per_epoch=2;")
    training.plan.start.click()
    folder, cache = training.runs.chosen.folder, Path(training.activity.job.folder)
    wait_until(lambda: (folder / "checkpoint.ckpt").exists() or training.activity.job is None)
    assert list(cache.rglob("*.npy")), training.message.text
    process = training.activity._worker.process
    training.stop.click()
    process.wait(30)
    assert not cache.exists() and not (folder / "card.json").exists()
    first_epoch = (folder / "curves.csv").read_text().splitlines()[1]

    training = start_module()
    assert training.runs.list.currentText.endswith("stopped") and training.runs.resume.visible
    pictures = set()
    training.activity.progressed.connect(
        lambda: pictures.add(training.runs.curves.pixmap.cacheKey())
    )
    training.runs.resume.click()
    wait_until(lambda: len(pictures) > 1 or training.activity.job is None)
    assert training.activity.job is not None, "The curves must change while it trains"
    assert "Trained liver-detector-tuned" in finish(training)
    epochs = (folder / "curves.csv").read_text().splitlines()[1:]
    assert len(epochs) == 6 and epochs[0] == first_epoch
    new = training.models.selected
    assert len(new.card.training.scans) == len(PARENT.training.scans) + 1

    training.models.compare.click()
    assert finish(training) == ""
    view = training.models.comparison
    assert "Too few patients" in view.verdict.text and view.table.rowCount == 4
    assert "Patients: 1, with 2" in view.details.text and "on them: 1." in view.details.text

    def detectors_used():
        panel.enter()
        panel.detect.start.click()
        wait_until(lambda: panel.detection.progress is None)
        used = {model.weights_sha256 for model in panel.review.labels.detection.models}
        return used & {PARENT.weights_sha256, new.card.weights_sha256}

    questions = answer_questions(monkeypatch, True)
    training.models.activate.click()
    assert "Too few patients" in questions[0]
    assert "is now the default" in finish(training)
    assert detectors_used() == {new.card.weights_sha256} != {PARENT.weights_sha256}
    training.models.roll_back.click()
    assert detectors_used() == {PARENT.weights_sha256}


@pytest.mark.slow
def test_the_modules_own_self_test(start_module, store):
    start_module()
    case = sys.modules["LiverLungCADTraining"].LiverLungCADTrainingTest
    (name,) = (name for name in vars(case) if name.startswith("test_"))
    case(name).debug()
    assert not store.exists()


def test_only_the_ticked_finished_cases_train(training):
    cases = training.plan.cases
    cases.none.click()
    assert cases.table.rowCount == 3 and not training.plan.start.enabled
    cases.all.click()
    tick_row(cases.table, 1)
    training.plan.start.click()
    (run,) = list_runs()
    assert (run.plan.cases, run.plan.fold) == (("case-1", "case-3"), 0)
    assert not training.plan.start.enabled and not training.runs.delete.enabled


def test_a_recipe_starts_only_from_its_own_kind_of_network(training):
    from LiverLungCADUI.training.plan_section import offered_recipes, starts_for

    models = training.models._models
    for recipe in offered_recipes():
        starts = [one.folder.name for one in starts_for(recipe, models) if one]
        assert ("liver-detector" in starts) == (recipe.name == "liver-detector")


def test_a_failed_start_leaves_no_run_but_a_failed_resume_keeps_it(training, monkeypatch):
    worker = training.activity._worker
    training.plan.start.click()
    worker.answer(error="<b>Too few</b>")
    assert training.message.text == "<b>Too few</b>" and not list_runs()
    assert training.plan.start.visible
    training.plan.start.click()
    training.stop.click()
    training.runs.resume.click()
    worker.answer(error="The disk is full.")
    assert worker.jobs[1].run == worker.jobs[2].run == str(list_runs()[0].folder)
    answer_questions(monkeypatch, True)
    training.runs.delete.click()
    assert not list_runs()


@pytest.mark.parametrize("consent", [False, True])
def test_packages_and_weights_are_fetched_only_with_consent(
    training, tmp_path, monkeypatch, consent
):
    from LiverLungCADUI.logic import install

    questions, worker, installed = answer_questions(monkeypatch, consent), NotingWorker(), []
    training.activity._worker = worker
    pick_recipe(training, "Xception")
    assert not training.plan.start.enabled and not training.plan.cases.table.visible
    pick_file(monkeypatch, "getExistingDirectory", tmp_path)
    training.plan.folder.click()
    lacking = {"sklearn", "timm", "monai"}
    monkeypatch.setattr(install, "find_spec", lambda name: None if name in lacking else name)
    monkeypatch.setattr(
        slicer.packaging,
        "pip_ensure",
        lambda names, **_: (installed.extend(names), lacking.clear()),
    )
    training.plan.start.click()
    assert "timm" in questions[0] and len(worker.jobs) == consent
    assert installed == ["scikit-learn>=1.4", "timm>=1.0"] * consent
    if not consent:
        lacking.clear()
        training.plan.start.click()
    assert (list_runs()[0].plan.data, list_runs()[0].plan.cases) == (str(tmp_path), ())
    worker.answer(download="timm/some-weights")
    assert "huggingface.co/timm/some-weights" in questions[1]
    assert [job.may_download for job in worker.jobs] == [False, True][: 1 + consent]


def test_a_model_travels_as_a_zip_and_is_offered_for_reading(
    training, panel, tmp_path, monkeypatch
):
    models = training.models
    training.tabs.setCurrentWidget(models.widget)
    click_row(models.table, [one.card for one in models._models].index(PARENT))
    pick_file(monkeypatch, "getSaveFileName", tmp_path / "mine")
    models.exporter.click()
    (tmp_path / "cut.zip").write_bytes((tmp_path / "mine.zip").read_bytes()[:999])
    for name, news in {"cut.zip": "cannot be unpacked", "mine.zip": "Imported"}.items():
        pick_file(monkeypatch, "getOpenFileName", tmp_path / name)
        models.importer.click()
        assert news in training.message.text
    assert not models.selected.is_shipped and not history()
    questions = answer_questions(monkeypatch, False)
    models.activate.click()
    assert "not been compared" in questions[0] and not training.activity._worker.jobs
    panel.enter()
    box = panel.detect.model
    choose(box, box.findText(models.selected.folder.name))
    assert panel.models.picked("liver") == models.selected.folder


def test_a_lost_active_model_can_be_rolled_back(start_module, store, tmp_path):
    mine = shutil.copytree(SHIPPED / "liver-detector", tmp_path / "mine")
    (mine / "card.json").write_bytes(to_json(replace(PARENT, name="mine"), CARD_VERSION))
    shutil.rmtree(store / activate(mine).model)
    training = start_module()
    assert "is missing" in training.message.text
    training.models.roll_back.click()
    assert "is missing" not in training.message.text and training.models.table.rowCount > 1
