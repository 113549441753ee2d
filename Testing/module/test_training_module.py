"""The training module. A few steps on phantoms test the machinery, not accuracy."""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace

import pytest
import slicer
from PIL import Image

from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.registry.activation import activate, history, list_models
from LiverLungCADLib.registry.card import CARD_VERSION, read_card
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.registry.trainings import list_runs
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom
from LiverLungCADLib.util.records import to_json
from LiverLungCADLib.worker.protocol import Failed, NeedsDownload, Progressed, Trained
from LiverLungCADLib.workspace.store import write_labels
from made_ct import render
from made_labels import results_for
from slicer_host.hands import choose, click_row, settle, tick_row, wait_until
from slicer_host.probes import assert_fits
from slicer_host.theme import set_theme

pytestmark = pytest.mark.usefixtures("store")
PARENT = read_card(SHIPPED / "liver-detector")


@pytest.fixture
def start_module(window, store):
    """Ends the training module, if it runs, as closing Slicer does, and starts it."""

    def start():
        window.open_training()
        slicer.util.reloadScriptedModule("LiverLungCADTraining")
        return window.open_training()

    yield start
    window.open_training().close()


class NotingWorker:
    def __init__(self):
        self.jobs = []

    def submit(self, job, on_reply, scans=()):
        self.jobs.append(job)
        self.answer = on_reply

    def close(self):
        pass


@pytest.fixture
def training(start_module, logic, tmp_path, monkeypatch):
    """With three finished cases and an unreviewed one, and a worker that only takes notes."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for number in range(1, 5):
        labels = results_for(render(body=number))
        if number < 4:
            liver = Editor("liver", labels.of("liver"), "me").accept(["liver-1", "liver-2"])
            labels = labels.with_organ("liver", Editor("liver", liver, "me").set_status("done"))
        write_labels(labels, logic.cases.workspace / f"case-{number}")
    training = start_module()
    training.activity.worker = NotingWorker()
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
    box = training.ui.recipeBox
    choose(box, next(n for n in range(box.count) if words in box.itemText(n)))


def finish(training):
    wait_until(lambda: training.activity.job is None)
    return training.messages.text


@pytest.mark.slow
def test_the_loop_from_a_batch_to_a_new_default_model_and_back(
    panel, logic, start_module, tmp_path, monkeypatch
):
    for seed in (1, 2):
        phantom = make_phantom(seed, spacing=(2.5, 2.5, 5), lesions=DEMO_LESIONS[:2], nodules=())
        write_volume(phantom.volume, tmp_path / f"Phantom {seed}.nrrd")
    # Patient "d" is in the fold that is kept out.
    (tmp_path / "list.csv").write_text("path,patient\nPhantom 1.nrrd,a\nPhantom 2.nrrd,d")
    batch = ["batch", tmp_path / "list.csv", "--organ", "liver", "--out", logic.cases.workspace]
    subprocess.run([sys.executable, "-m", "LiverLungCADLib", *batch], check=True)

    logic.worklist.reload()
    logic.worklist.step(1)
    for _ in range(2):
        logic.review.reject_rest()
        for lesion in DEMO_LESIONS[:2]:
            logic.review.draw(lesion.cuboid)
        logic.worklist.finish("done")

    training = start_module()
    assert training.ui.startBox.currentText == "liver-detector"
    training.ui.epochsBox.setValue(6)
    training.ui.settingsField.setText(
        "optimisation.batch_size=2; optimisation.patches_per_epoch=2;"
    )
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    training.ui.trainButton.click()
    folder, (cache,) = training.runs.chosen.folder, tmp_path.glob("liverlungcad-*")
    wait_until(lambda: (folder / "checkpoint.ckpt").exists() or training.activity.job is None)
    assert list(cache.rglob("*.npy")), training.messages.text
    process = training.activity.worker.process
    training.ui.stopButton.click()
    process.wait(30)
    assert not cache.exists() and not (folder / "card.json").exists()
    first_epoch = (folder / "curves.csv").read_text().splitlines()[1]

    training = start_module()
    assert (
        training.ui.runBox.currentText.endswith("stopped")
        and not training.ui.progressSection.collapsed
    )
    pictures = set()
    training.activity.progressed.connect(
        lambda: pictures.add(training.ui.curvesLabel.pixmap.cacheKey())
    )
    training.ui.resumeButton.click()
    wait_until(lambda: len(pictures) > 1 or training.activity.job is None)
    assert training.activity.job is not None, "The curves must change while it trains"
    assert "Trained liver-detector-tuned" in finish(training)
    epochs = (folder / "curves.csv").read_text().splitlines()[1:]
    assert len(epochs) == 6 and epochs[0] == first_epoch
    new = training.models.selected
    assert len(new.card.training.scans) == len(PARENT.training.scans) + 1

    training.ui.compareButton.click()
    assert finish(training) == ""
    view = training.models.comparison
    assert "Too few patients" in view.verdict.text and view.table.rowCount == 4
    assert "Patients: 1, with 2" in view.details.text and "on them: 1." in view.details.text

    def detectors_used():
        panel.enter()
        panel.ui.detectButton.click()
        wait_until(lambda: logic.detection.progress is None)
        used = {model.weights_sha256 for model in logic.review.labels.detection.models}
        return used & {PARENT.weights_sha256, new.card.weights_sha256}

    questions = answer_questions(monkeypatch, True)
    training.ui.activateButton.click()
    assert "Too few patients" in questions[0]
    assert "is now the default" in finish(training)
    assert detectors_used() == {new.card.weights_sha256} != {PARENT.weights_sha256}
    training.ui.rollBackButton.click()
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
    training.ui.noneButton.click()
    assert cases.table.rowCount == 3 and not training.ui.trainButton.enabled
    training.ui.allButton.click()
    tick_row(cases.table, 1)
    training.ui.trainButton.click()
    (run,) = list_runs()
    assert (run.plan.cases, run.plan.fold) == (("case-1", "case-3"), 0)
    assert not training.ui.trainButton.enabled and not training.ui.deleteButton.enabled


def test_a_recipe_starts_only_from_its_own_kind_of_network(training):
    from LiverLungCADUI.training.plan_section import offered_recipes, starts_for

    models = list_models()
    for recipe in offered_recipes():
        starts = [one.folder.name for one in starts_for(recipe, models) if one]
        assert ("liver-detector" in starts) == (recipe.name == "liver-detector")


def test_a_failed_start_leaves_no_run_but_a_failed_resume_keeps_it(training, monkeypatch):
    worker = training.activity.worker
    training.ui.trainButton.click()
    worker.answer(Failed("<b>Too few</b>"))
    assert training.messages.text == "<b>Too few</b>" and not list_runs()
    assert not training.ui.trainSection.collapsed
    training.ui.trainButton.click()
    training.ui.stopButton.click()
    training.ui.resumeButton.click()
    worker.answer(Failed("The disk is full."))
    assert training.messages.text == "The disk is full."
    assert worker.jobs[1].run == worker.jobs[2].run == str(list_runs()[0].folder)
    worker.answer(Trained(("mine",), "CPU", ("Left out: case-2", "  Class  All", "  cyst     3")))
    assert training.ui.dataSummary.plainText == "Class  All\ncyst     3"
    assert training.messages.text.splitlines()[1:] == ["Left out: case-2"]
    answer_questions(monkeypatch, True)
    training.ui.deleteButton.click()
    assert not list_runs()


@pytest.mark.parametrize("consent", [False, True])
def test_weights_are_fetched_only_with_consent(training, tmp_path, monkeypatch, consent):
    questions, worker = answer_questions(monkeypatch, consent), NotingWorker()
    training.activity.worker = worker
    pick_recipe(training, "Xception")
    assert not training.ui.trainButton.enabled and not training.plan.cases.table.visible
    pick_file(monkeypatch, "getExistingDirectory", tmp_path)
    training.ui.folderButton.click()
    training.ui.trainButton.click()
    assert (list_runs()[0].plan.data, list_runs()[0].plan.cases) == (str(tmp_path), ())
    worker.answer(NeedsDownload("timm/some-weights"))
    assert "huggingface.co/timm/some-weights" in questions[0]
    assert [job.may_download for job in worker.jobs] == [False, True][: 1 + consent]


def test_a_model_travels_as_a_zip_and_is_offered_for_reading(
    training, panel, logic, tmp_path, monkeypatch
):
    models = training.models
    training.ui.modelsSection.collapsed = False
    click_row(models.table, [one.card for one in list_models()].index(PARENT))
    pick_file(monkeypatch, "getSaveFileName", tmp_path / "mine")
    models.commands.entries["export"].trigger()
    (tmp_path / "cut.zip").write_bytes((tmp_path / "mine.zip").read_bytes()[:999])
    for name, news in {"cut.zip": "cannot be unpacked", "mine.zip": "Imported"}.items():
        pick_file(monkeypatch, "getOpenFileName", tmp_path / name)
        models.commands.entries["importFile"].trigger()
        assert news in training.messages.text
    assert not models.selected.is_shipped and not history()
    questions = answer_questions(monkeypatch, False)
    training.ui.activateButton.click()
    assert "not been compared" in questions[0] and not training.activity.worker.jobs
    panel.enter()
    box = panel.ui.modelBox
    choose(box, box.findText(models.selected.folder.name))
    assert logic.models.picked("liver") == models.selected.folder


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_running_training_fits_the_dock_and_never_widens_it(window, training, theme):
    set_theme(theme)
    training.ui.trainButton.click()
    for epoch in range(8):
        Image.new("RGB", (1100, 700), (epoch, 0, 0)).save(
            training.runs.chosen.folder / "curves.png"
        )
        training.activity.worker.answer(Progressed(f"Epoch {epoch} " * 20, epoch / 8))
        settle()
    assert 300 < training.ui.curvesLabel.pixmap.width() <= training.ui.curvesLabel.width
    assert_fits(window)
    for section in ("train", "models", "processor"):
        getattr(training.ui, f"{section}Section").collapsed = False
    assert_fits(window)
    set_theme("default")


def test_a_lost_active_model_can_be_rolled_back(start_module, store, tmp_path):
    mine = shutil.copytree(SHIPPED / "liver-detector", tmp_path / "mine")
    (mine / "card.json").write_bytes(to_json(replace(PARENT, name="mine"), CARD_VERSION))
    shutil.rmtree(store / activate(mine).model)
    training = start_module()
    assert "is missing" in training.messages.text
    training.ui.rollBackButton.click()
    assert "is missing" not in training.messages.text and training.models.table.rowCount > 1
